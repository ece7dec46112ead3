"""An effect that lives in people whom nobody would draw is right within its error, alone and among many worlds."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import gamma, norm

import causalworld as cw
from causalworld import Ask
from causalworld.core.engine.capture import tracing_once

CROSSING = norm.sf(4.5) - norm.sf(5)
STEEP = quad(lambda at: expit(8 * (at - 5)) * (norm.pdf(at - 0.5) - norm.pdf(at)), -8, 12, points=[5])[0]


def all_of(name, probabilities, values):
    events = sample(name, dist.Bernoulli(np.array(probabilities)).to_event(1))
    return (events == np.array(values)).all(-1)


def mixture(name, shares, means):
    return sample(
        name, dist.MixtureSameFamily(dist.Categorical(np.array(shares)), dist.Normal(np.array(means)))
    )


def hidden(n):
    with plate("people", n):
        dose, other = sample("dose", dist.Normal()), sample("other", dist.Normal())
        x = sample("x", dist.Bernoulli(0.5))
        level = sample("level", dist.Normal(x / 2))
        score = sample("parts", dist.Normal().expand([30]).to_event(1)) @ np.resize([1, -1], 30) / 30**0.5
        sample("ill", dist.Bernoulli(jnp.where(level > 5, 0.9, 1e-6)))
        sample("fails_far_out", dist.Bernoulli(0.45 + x * (0.07 * other + 0.08)))
        means = {
            "threshold": 0.01 * x + 1e4 * (level > 5),
            "slope": 0.01 * dose + 1e4 * (dose / 2 + other > 5),
            "curve": dose + 1e6 * (other > 5),
            "early": x + 1e6 * (sample("time", dist.Exponential(1e-6 * (1 + x))) < 1),
            "common": x * (1e6 * all_of("twelve", [0.3] * 12, [1] * 12) - 0.1),
            "opposed": x * (1e6 * all_of("eight", [0.2, 0.8] * 4, [1, 0] * 4) - 0.1),
            "rare": x * (1e15 * all_of("five", [1e-3] * 5, [1] * 5) - 0.5),
            "last": x * mixture("two", [1 - 1e-5, 1e-5], [-0.5, 1e5]),
            "middle": x * mixture("three", [0.5, 1e-5, 0.5 - 1e-5], [-0.5, 1e5, -0.5]),
            "exponential": jnp.exp(3 * level),
            "sigmoid": 1e6 * jax.nn.sigmoid(8 * (level - 5)),
            "polygenic": x * (0.3 * other + 1e6 * (score > 5)),
            "either_end": x * (0.3 * dose + 1e6 * (jnp.abs(other) > 5)),
            "solved": x * 1e5 * (sample("gamma", dist.Gamma(2.0)) > 16),
            "infinite": x * jnp.minimum(sample("cauchy", dist.Cauchy()), 0),
        }
        for site, mean in means.items():
            sample(site, dist.Normal(mean))


MODEL = cw.models.from_numpyro(hidden, size="n")
CASES = [
    (Ask("x", "threshold"), 0.01 + 1e4 * CROSSING),
    (Ask("dose", "curve", doses=(0, 1)), np.array([0, 1]) + 1e6 * norm.sf(5)),
    (Ask("x", "exponential"), np.exp(4.5) * np.expm1(1.5)),
    (Ask("x", "either_end", rule=cw.Rule(lambda other: other > 0)), 1e6 * norm.sf(5)),
    (Ask("x", "ill"), 0.9 * CROSSING),
    (Ask("dose", "slope"), 0.01 + 5e3 * norm.pdf(5, 0, 1.25**0.5)),
    (Ask("x", "early"), 2),
    (Ask("x", "common"), 1e6 * 0.3**12 - 0.1),
    (Ask("x", "opposed"), 1e6 * 0.2**8 - 0.1),
    (Ask("x", "rare"), 0.5),
    (Ask("x", "last"), 0.5),
    (Ask("x", "middle"), 0.5),
    (Ask("x", "sigmoid"), 1e6 * STEEP),
    (Ask("x", "polygenic"), 1e6 * norm.sf(5)),
    (Ask("x", "either_end"), 2e6 * norm.sf(5)),
    (Ask("x", "solved"), 1e5 * gamma.sf(16, 2)),
    (Ask("x", "fails_far_out"), 0.08),
    (Ask("x", "level", survival_at=5, scale="log_ratio"), np.log(norm.sf(4.5) / norm.sf(5))),
]


def label(each):
    return each.label if isinstance(each, Ask) else ""


@pytest.fixture(scope="module")
def world():
    return cw.World(MODEL, seed=1)


@pytest.mark.parametrize(("ask", "truth"), CASES, ids=label)
def test_an_effect_in_a_tail_is_within_five_errors(world, ask, truth):
    effect = world.effect(ask)
    assert np.all(np.abs(effect.value - truth) < 5 * effect.mcse)
    assert np.all(effect.mcse < 0.04 * truth)


@pytest.mark.parametrize(
    ("ask", "truth"),
    [*CASES[:4], *(pytest.param(*each, marks=pytest.mark.slow) for each in CASES[4:])],
    ids=label,
)
def test_many_worlds_miss_it_no_more(ask, truth):
    drawn = cw.Worlds(MODEL, ask, people=200, sites=["x"])[range(2)]
    assert np.all(np.abs(drawn.truth - truth) < 5 * drawn.truth_mcse)
    assert np.all(drawn.truth_mcse < 0.15 * truth)


def test_it_counts_in_an_effect_given_covariates(world):
    effect = world.effect(Ask("x", "either_end", given="dose"))
    gaps = effect.value - 0.3 * effect.given["dose"] - 2e6 * norm.sf(5)
    assert abs(gaps.mean()) < 5 * np.linalg.norm(effect.mcse) / len(gaps) < 0.02


def test_a_mean_that_is_infinite_on_one_side_is_refused(world):
    with pytest.raises(cw.InputError, match="a few people dominate"):
        world.effect(Ask("x", "infinite"))


def test_a_threshold_that_do_has_set_counts_too():
    def linear(n):
        with plate("people", n):
            sample("y", dist.Normal(sample("level", dist.Normal(sample("x", dist.Bernoulli(0.5)) / 2))))

    world = cw.World(cw.models.from_numpyro(linear, size="n"), seed=1)
    effect = world.do({"level": lambda level: 1e4 * (level > 5)}).effect(Ask("x", "y"))
    assert abs(effect.value - 1e4 * CROSSING) < 5 * effect.mcse < 0.002


def test_a_tail_that_matters_in_only_some_worlds_is_found_in_each():
    def step(n):
        cut = sample("cut", dist.Uniform(0, 10))
        with plate("people", n):
            x = sample("x", dist.Bernoulli(0.5))
            sample("y", dist.Normal(x * (0.1 + 1e6 * (sample("level", dist.Normal()) > 10 - cut))))

    model, seeds = cw.models.from_numpyro(step, size="n"), range(24)
    drawn = cw.Worlds(model, Ask("x", "y"), people=200)[seeds]
    with tracing_once():
        cut = np.array([cw.World(model, seed).parameters["cut"] for seed in seeds], float)
    assert np.all(np.abs(drawn.truth - 0.1 - 1e6 * norm.sf(10 - cut)) < 5 * drawn.truth_mcse)


def test_the_error_covers_the_steps_of_uniform_noise():
    def program(n):
        with plate("people", n):
            time = sample("time", dist.Exponential(1 / (1 + sample("x", dist.Bernoulli(0.5)) / 10)))
            sample("late", dist.Delta(1.0 * (time > 16)))

    effect = cw.World(cw.models.from_numpyro(program, size="n"), 0).effect(Ask("x", "late"))
    assert abs(effect.value - (np.exp(-16 / 1.1) - np.exp(-16))) < 2 * effect.mcse < effect.value / 2  # 2 SE
