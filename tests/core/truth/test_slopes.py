"""A slope is the mean derivative within its error, or is refused."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from scipy.special import expit
from scipy.stats import norm

import causalworld as cw

PRICES = np.repeat([0.5, 1, 2, 4, 8, 16, 32, 64], 5)
AGES = np.arange(40.0, 80)
CODES = np.arange(40) % 3 + 1.0


def drawn(n):
    with plate("people", n):
        normal, uniform = sample("normal", dist.Normal()), sample("uniform", dist.Uniform())
        skewed, wait = sample("skewed", dist.LogNormal(0, 1.5)), sample("wait", dist.Exponential())
        above = sample("above", dist.Uniform(normal, normal + 1))
        dose = sample("dose", dist.Delta(jnp.maximum(normal, 0)))
        flag = sample("flag", dist.Bernoulli(0.5))
        means = {
            "root": jnp.sqrt(jnp.maximum(uniform, 0)),
            "own_root": jnp.where(above < normal, 100, jnp.sqrt(jnp.abs(above - normal))),
            "cube": normal**3,
            "wave": jnp.sin(3 * normal),
            "kink": jnp.maximum(normal - 1, 0),
            "threshold": 1.0 * (normal > 0),
            "far_threshold": 1.0 * (normal > 4.5),
            "stairs": jnp.floor(normal),
            "log_skewed": jnp.log(skewed),
            "log_wait": jnp.log(wait),
            "inverse": 1 / normal,
            "drowned": 1e6 + 1e-3 * normal,
            "square": dose**2,
            "any_dose": 1.0 * (dose > 0),
            "after_event": 2.0 * sample("event", dist.Bernoulli(logits=normal)),
            "after_rare": normal + 1e6 * sample("rare", dist.Bernoulli(1e-6 * jnp.exp(normal))),
            "after_count": 1.0 * sample("count", dist.Poisson(jnp.exp(1 + 0.5 * normal))),
            "wild": flag * sample("cauchy", dist.Cauchy()),
        }
        for site, mean in means.items():
            sample(site, dist.Normal(mean))


def from_rows(price, age, code):
    with plate("people", len(price)):
        sample("sold", dist.Poisson(jnp.exp(3 - 0.2 * jnp.log(price))))
        sample("ill", dist.Bernoulli(logits=0.5 * code))
        means = {
            "line": 3 * code,
            "middle": jnp.where(code == 2, 3.0, 0.0),
            "upper": code + 3.0 * (code > 1.5),
            "spline": jnp.maximum(age - 59.5, 0),
            "hinge": jnp.maximum(age - 60, 0),
            "bent": jnp.abs(code - 2),
            "pension": 0.1 * age + (age >= 65),
            "old": 1.0 * (age > 64.5),
        }
        for site, mean in means.items():
            sample(site, dist.Normal(mean))


@pytest.fixture(scope="module")
def effect():
    worlds = [
        cw.World(cw.models.from_numpyro(drawn, size="n"), seed=1),
        cw.World(cw.models.from_numpyro(from_rows, {"price": PRICES, "age": AGES, "code": CODES}), seed=1),
    ]

    def effect(exposure, outcome, people=None, **settings):
        (world,) = (each for each in worlds if outcome in each.sites)
        return world.effect(cw.Ask(exposure, outcome, **settings), people=people)

    return effect


@pytest.mark.parametrize("people", [1_024, 65_536])
@pytest.mark.parametrize(
    ("exposure", "outcome", "truth", "largest_error"),
    [
        ("uniform", "root", 1, 0.01),
        ("above", "own_root", 1, 0.01),
        ("normal", "cube", 3, 0.03),
        ("normal", "wave", 3 * np.exp(-4.5), 0.015),
        ("normal", "kink", norm.sf(1), 0.003),
        ("normal", "threshold", norm.pdf(0), 0.012),
        ("normal", "far_threshold", norm.pdf(4.5), 1e-4),
        ("normal", "stairs", 1, 0.01),
        ("skewed", "log_skewed", np.exp(1.125), 0.06),
        ("normal", "drowned", 1e-3, np.inf),
        ("dose", "square", 2 * norm.pdf(0), 0.01),
        ("normal", "after_event", 0.41324, 0.002),
        ("normal", "after_rare", 1 + np.exp(0.5), 0.02),
        ("normal", "after_count", 0.5 * np.exp(1.125), 0.02),
        ("price", "sold", np.mean(-0.2 * np.exp(3) * PRICES**-1.2), 0.03),
        ("code", "ill", np.mean(0.5 * expit(0.5 * CODES) * expit(-0.5 * CODES)), 2e-4),
        ("code", "line", 3, 1e-5),
        ("age", "spline", 0.5, 0.003),
    ],
)
def test_a_slope_is_within_five_errors(effect, exposure, outcome, truth, largest_error, people):
    found = effect(exposure, outcome, people)
    assert abs(found.value - truth) < 5 * found.mcse
    assert found.mcse < largest_error * (65_536 / people) ** 0.5 * (1 if people > 1_024 else 2)


@pytest.mark.parametrize("people", [1_024, None])
@pytest.mark.parametrize(
    ("exposure", "outcome", "said"),
    [
        ("wait", "log_wait", "a few people dominate"),
        ("normal", "inverse", "a few people dominate"),
        ("flag", "wild", "a few people dominate"),
        ("dose", "any_dose", "jumps at values that many people have"),
        ("code", "middle", "jumps at values that many people have"),
        ("age", "pension", "jumps at values that many people have"),
        ("code", "upper", "changes in steps"),
        ("age", "old", "no slope"),
    ],
)
def test_what_cannot_be_measured_is_refused_with_the_remedy(effect, exposure, outcome, said, people):
    with pytest.raises(cw.InputError, match=f"{said}.*contrast"):
        effect(exposure, outcome, people)


def test_the_remedies_work(effect):
    assert effect("code", "middle", contrast=(1, 2)).value == 3
    within = effect("wait", "log_wait", among={"wait": (1, None)})
    assert abs(within.value - 0.59635) < 5 * within.mcse < 0.02  # E[1 / (1 + X)] of an exponential X


def test_an_event_that_defines_the_subgroup_keeps_its_luck(effect):
    # Those who had it lose it if their noise was above one half: E[(expit(X) - 1/2)+] over their share.
    found = effect("normal", "after_event", contrast=(-50, 0), among={"event": 1})
    above = norm.expect(lambda x: expit(x) - 0.5, lb=0) / 0.5
    assert abs(found.value - 2 * (1 - above)) < 5 * found.mcse < 0.08


@pytest.mark.parametrize(
    ("exposure", "outcome", "among"),
    [
        ("normal", "threshold", {"normal": (0, None)}),
        ("normal", "stairs", {"normal": (None, 1)}),
        ("normal", "after_event", {"event": 1}),
        ("code", "bent", None),
    ],
)
def test_slopes_that_differ_upward_and_downward_are_refused(effect, exposure, outcome, among):
    with pytest.raises(cw.InputError, match=r"one rate upward and another downward.*contrast"):
        effect(exposure, outcome, among=among)


def test_an_edge_away_from_the_jump_or_a_slight_kink_leaves_a_slope(effect):
    found = effect("normal", "threshold", among={"normal": (-1, None)})
    assert abs(found.value - norm.pdf(0) / norm.sf(-1)) < 5 * found.mcse < 0.06
    found = effect("age", "hinge")
    assert abs(found.value - 19.5 / 40) < found.mcse < 0.015  # 19 / 40 downward, and 20 / 40 upward


def test_a_slope_is_at_the_values_that_do_has_set():
    world = cw.World(cw.models.from_numpyro(drawn, size="n"), seed=1).do({"normal": 2})
    found = world.effect(cw.Ask("normal", "cube"), people=100)
    assert abs(found.value - 12) < 5 * found.mcse < 0.02


@pytest.mark.parametrize("table", range(8))
def test_a_hinge_in_a_tables_column_has_its_mean_derivative(table):
    def load(warmth):
        heating, cooling = 0.4 * jnp.maximum(15.5 - warmth, 0), 0.6 * jnp.maximum(warmth - 22, 0)
        sample("y", dist.Normal(heating + cooling, 0.5))

    column = np.random.default_rng(table).normal(18, 7, 400)
    effect = cw.World(cw.models.from_numpyro(load, {"warmth": column}), table).effect(cw.Ask("warmth", "y"))
    truth = 0.6 * (column > 22).mean() - 0.4 * (column < 15.5).mean()
    assert abs(effect.value - truth) < 3 * effect.mcse < 0.01  # 3 SE
