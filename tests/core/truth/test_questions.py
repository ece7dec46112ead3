"""Ratios, survival, rules and effects given covariates, against closed forms."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from scipy.special import expit, logit
from scipy.stats import norm

import causalworld as cw
from causalworld import Ask, Rule
from causalworld.base.errors import InputError
from causalworld.core.truth import effects

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)


def program(n):
    with plate("people", n):
        u, v, x = (sample(name, dist.Normal()) for name in "uvx")
        sex = sample("sex", dist.Bernoulli(0.3))
        age = sample("age", dist.Normal(u + v))
        a = sample("a", dist.Bernoulli(logits=age))
        sample("sick", dist.Bernoulli(logits=-2 + 0.8 * x + 1.5 * u))
        sample("over", dist.Delta(1 * (0.5 * x + u > 1)))
        sample("count", dist.Poisson(jnp.exp(0.4 * x + 0.5 * u)))
        sample("time", dist.Exponential(jnp.exp(-a) * (0.2 + 0.3 * sex)))
        sample("wait", dist.Exponential(jnp.exp(0.5 * x)))
        sample("y", dist.Normal(a * (age + 2 * sex + x) + 3 * u))
        sample("z", dist.Normal(a * v))
        level = sample("level", dist.Normal(-a))
        again = sample("again", dist.Bernoulli(0.5))
        sample("last", dist.Normal(a + again * level))
        sample("again_y", dist.Normal(again))
        sample("never", dist.Delta(1 * (u > 10)))


@pytest.fixture(scope="module")
def world():
    return cw.World(cw.models.from_numpyro(program, size="n", observed=["x", "y"]), seed=1)


def risk(mean, sd):
    return np.average(expit(mean + sd * NODES), weights=WEIGHTS)


def survival(a, time):
    return np.exp(-np.exp(-a) * np.array([0.2, 0.5]) * time) @ [0.7, 0.3]


def lived(a, time):
    rates = np.exp(-a) * np.array([0.2, 0.5])
    return -np.expm1(-rates * time) / rates @ [0.7, 0.3]


SD, EDGE = np.hypot(0.8, 1.5), 1 / np.hypot(0.5, 1)
HAZARDS = np.exp(0.5 * NODES)
ODDS_RATIO = Ask("x", "sick", (0, 1), scale="log_odds"), logit(risk(-1.2, 1.5)) - logit(risk(-2, 1.5))
ODDS_SLOPE = Ask("x", "sick", scale="log_odds"), 400 * (logit(risk(-1.999, SD)) - logit(risk(-2.001, SD)))
SURVIVAL_RATIO = Ask("a", "time", survival_at=4, scale="log_ratio"), np.log(survival(1, 4) / survival(0, 4))


@pytest.mark.parametrize(
    ("ask", "truth"),
    [
        ODDS_RATIO,
        ODDS_SLOPE,
        SURVIVAL_RATIO,
        (Ask("x", "sick", (0, 1), scale="log_ratio"), np.log(risk(-1.2, 1.5) / risk(-2, 1.5))),
        (Ask("x", "over", scale="log_ratio"), 0.5 * EDGE * norm.pdf(EDGE) / norm.sf(EDGE)),
        (Ask("x", "count", scale="log_ratio"), 0.4),
        (Ask("x", "count", (0, 2), scale="log_ratio"), 0.8),
        (Ask("a", "time", survival_at=4), survival(1, 4) - survival(0, 4)),
        (Ask("a", "time", survival_at=4, scale="log_odds"), logit(survival(1, 4)) - logit(survival(0, 4))),
        (Ask("a", "time", survival_at=4, doses=(0, 1)), np.array([survival(0, 4), survival(1, 4)])),
        (Ask("a", "time", restricted_mean=4), lived(1, 4) - lived(0, 4)),
        (Ask("x", "wait", survival_at=1), np.average(-0.5 * HAZARDS * np.exp(-HAZARDS), weights=WEIGHTS)),
        (Ask("a", "time", survival_at=4, rule=1), survival(1, 4)),
        (Ask("a", "y", rule=Rule(lambda age: age > 0)), 3**0.5 * norm.pdf(0) + 0.3),
        (Ask("a", "y", rule=Rule(lambda sex: sex), among={"sex": 1}), 2),
        (
            Ask(("a", "again"), "last", rule=(1, Rule(lambda level: level > 0))),
            1 + norm.pdf(1) - norm.sf(1),
        ),
        # Only the second rule makes `level`, and so the first treatment, matter.
        (Ask(("a", "again"), "again_y", rule=(1, Rule(lambda level: level > 0))), norm.sf(1)),
    ],
    ids=lambda each: each.label if isinstance(each, Ask) else "",
)
def test_an_answer_is_its_closed_form(world, ask, truth):
    found = world.effect(ask)
    assert np.all(np.abs(found.value - truth) < 4 * found.mcse)
    assert np.all(found.mcse < 0.02 * np.abs(truth))


@pytest.mark.parametrize(("ask", "truth"), [ODDS_RATIO, ODDS_SLOPE, SURVIVAL_RATIO])
def test_a_ratios_error_is_its_spread_over_other_people(world, monkeypatch, ask, truth):
    scores = []
    for block in range(100):
        monkeypatch.setattr(effects, "FIRST_RESERVED_PERSON", 2_048 * block)
        found = world.effect(ask, people=2_048)
        scores.append((found.value - truth) / found.mcse)
    # The SD of 100 normal scores has an error of 0.07.
    assert abs(np.sqrt(np.mean(np.square(scores))) - 1) < 4 * 0.07


def test_with_no_path_a_ratio_is_exactly_0(world):
    found = world.effect(Ask("a", "sick", scale="log_odds"))
    assert (found.value, found.mcse) == (0, 0)


def test_an_effect_given_covariates_averages_over_the_rest(world):
    found = world.effect(Ask("a", "y", given=("age", "sex")))
    scores = (found.value - found.given["age"] - 2 * found.given["sex"]) / found.mcse
    assert abs(scores.mean()) < 4 / len(scores) ** 0.5 and 0.95 < scores.std() < 1.2  # t, with 15 degrees
    assert found.given["age"].std() == pytest.approx(3**0.5, abs=0.11)
    assert "given age, sex" in str(found)


def test_a_point_at_which_nobody_changed_still_has_an_error(world):
    found = world.effect(Ask("x", "over", (0, 0.2), given="sex"))
    assert (found.value == 0).any() and found.mcse.min() > 0
    assert found.value.std() == pytest.approx(found.mcse.mean(), rel=0.08)  # 4 errors of an SD


def test_given_all_that_it_varies_with_an_effect_is_exact(world):
    found = world.effect(Ask("a", "z", given=("age", "v")))
    np.testing.assert_allclose(found.value, found.given["v"], atol=1e-6)


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda: Ask("x", "y", scale="log_odds"), "0 or 1"),
        (lambda: Ask("a", "time", restricted_mean=4, scale="log_odds"), "0 or 1"),
        (lambda: Ask("a", "last", scale="log_ratio"), "above 0"),
        (lambda: Ask("a", "never", scale="log_odds"), "between 0 and 1"),
        (lambda: Ask("a", "z", given="age"), "varies with 'v' too"),
        (lambda: Ask("a", "last", given="level"), "follows a"),
        (lambda: Ask("x", "y", given="age"), "which two values"),
        (lambda: Ask("a", "y", given="agee"), "no site"),
        (lambda: Ask("a", "y", rule=Rule(lambda level: level > 0)), "drawn after it"),
        (lambda: Ask("a", "y", rule=Rule(lambda age: age)), "only to one of"),
        (lambda: Ask("a", "y", rule=Rule(lambda agee: agee > 0)), "unknown site"),
        (lambda: Ask("a", "y", rule=lambda age: age > 0), "cw.Rule"),
        (lambda: Ask("a", "y", (0, 1), rule=1), "no contrast"),
        (lambda: Ask("a", "y", scale="odds"), "unknown scale"),
        (lambda: Ask("a", "time", survival_at=1, restricted_mean=1), "one at a time"),
    ],
)
def test_what_has_no_known_answer_is_refused(world, ask, cause):
    with pytest.raises(InputError, match=cause):
        world.effect(ask())


def test_a_world_that_asks_about_a_rule_is_not_saved_without_it(tmp_path):
    ask = Ask("treated", "event", rule=Rule(lambda age: age > 60))
    world = cw.World(cw.compose(cw.models.cardiac(drivers=1, proteins=100, variants=512), ask), seed=1)
    with pytest.raises(InputError, match="a Rule is code"):
        world.save(tmp_path / "world", 100)
