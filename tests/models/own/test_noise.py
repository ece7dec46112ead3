"""Users' programs get their own code and each person's own noise, or are refused."""

import random
import types

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers, sample
from numpyro.contrib.control_flow import scan
from scipy import stats

import causalworld as cw
from causalworld.core.engine.capture import tracing_once

config = types.ModuleType("config")
config.MEAN = 0.0
TABLE = {"mean": 0.0}
ARRAY = np.zeros(2)


class Holder:
    mean = 0.0


def custom(function):
    return cw.models.custom(function=function, roles={"liability": "y"}, observed=["y"], drivers=0)


def reads_its_surroundings():
    sample("y", dist.Delta(config.MEAN + TABLE["mean"] + jnp.asarray(ARRAY)[1] + Holder.mean + helper()))


def helper():
    return 0.0


def test_a_new_world_reads_whatever_has_changed(monkeypatch, compilations):
    disease = custom(reads_its_surroundings)
    changes = [
        lambda: None,
        lambda: monkeypatch.setattr(config, "MEAN", 1.0),
        lambda: monkeypatch.setitem(TABLE, "mean", 1.0),
        lambda: monkeypatch.setitem(globals(), "ARRAY", np.ones(2)),
        lambda: monkeypatch.setattr(Holder, "mean", 1.0),
        lambda: monkeypatch.setitem(globals(), "helper", lambda: 1.0),
    ]
    for total, change in enumerate(changes):
        change()
        assert cw.World(disease, seed=1).draw(1)["y"] == total
    compilations.clear()
    assert cw.World(disease, seed=2).draw(1)["y"] == total and not compilations


def test_untouched_code_is_traced_once():
    calls = []
    disease = custom(lambda: calls.append(sample("y", dist.Normal())))
    with tracing_once():
        assert cw.World(disease, seed=1).sites == ("y",)
        calls.clear()
        assert cw.World(disease, seed=2).sites == ("y",) and not calls


STRAY = {
    "own key": lambda x: dist.Normal(0.1 * x, 1).sample(jax.random.PRNGKey(3)),
    "asks for a key": lambda x: dist.Normal().sample(numpyro.prng_key()),
    "NumPy, seeded": lambda x: np.random.default_rng(0).normal(size=x.shape),
    "NumPy, one number": lambda x: np.random.normal(),
    "Python": lambda x: random.gauss(0, 1),
}


@pytest.mark.parametrize("noise", STRAY.values(), ids=STRAY)
def test_noise_outside_any_site_is_refused(noise):
    with pytest.raises(cw.InputError, match="noise outside any site"):
        custom(lambda: sample("y", dist.Normal(noise(sample("x", dist.Normal())))))

    class Noisy(cw.Trap):
        id = "Z1"

        def plant(self, stage):
            stage.shift("y", noise, x="x")

    with pytest.raises(cw.InputError, match="noise outside any site"):
        cw.World(cw.compose(custom(handlers.substitute(with_a_prior, {"b": 0.5})), Noisy()), seed=1).sample(1)


def test_a_loop_over_worlds_checks_each_new_function_for_stray_noise():
    class Shifting(cw.Trap):
        id = "Z1"
        noisy: bool

        def plant(self, stage):
            stage.shift("y", STRAY["Python"] if self.noisy else lambda x: 0.123 * x, x="x")

    disease = custom(handlers.substitute(with_a_prior, {"b": 0.5}))
    with tracing_once():
        cw.World(cw.compose(disease, Shifting(noisy=False)), seed=1).sample(1)
        with pytest.raises(cw.InputError, match="noise outside any site"):
            cw.World(cw.compose(disease, Shifting(noisy=True)), seed=1).sample(1)


def test_fixed_random_numbers_are_no_noise():
    def program():
        table = jax.random.normal(jax.random.key(0), (1024,)) + np.random.default_rng(0).normal(size=1024)
        sample("y", dist.Delta(table[sample("x", dist.Bernoulli(0.5))]))

    assert cw.World(custom(program), seed=1).sample(3_000).y.nunique() == 2


def scanned():
    def visit(level, _):
        return sample("level", dist.Normal(0.5 * level, 1)), None

    last, _ = scan(visit, sample("x", dist.Normal()), None, length=3)
    sample("y", dist.Normal(last, 1))


def with_a_prior():
    b = sample("b", dist.Normal())
    sample("y", dist.Normal(b * sample("x", dist.Normal()), 1))


@pytest.mark.parametrize(
    ("function", "effect"), [(scanned, 0.125), (handlers.substitute(with_a_prior, {"b": 0.5}), 0.5)]
)
def test_a_scan_and_a_substituted_prior(function, effect):
    assert cw.World(custom(function), seed=1).effect(cw.Ask("x", "y")).value == pytest.approx(
        effect, abs=1e-5
    )


LAWS = {
    "poisson": (lambda m: dist.Poisson(20 * m), lambda m: stats.poisson(20 * m)),
    "binomial": (lambda m: dist.Binomial(90, m / 4), lambda m: stats.binom(90, m / 4)),
    "negative": (lambda m: dist.NegativeBinomial2(9 * m, 3.0), lambda m: stats.nbinom(3, 1 / (1 + 3 * m))),
    "gamma": (lambda m: dist.Gamma(m, 2.0), lambda m: stats.gamma(m, scale=0.5)),
    "beta": (lambda m: dist.Beta(m, 2.0), lambda m: stats.beta(m, 2)),
    "student": (lambda m: dist.StudentT(2 + m, 30 * m), lambda m: stats.t(2 + m, 30 * m)),
    "shifted": (lambda m: dist.StudentT(3, m), lambda m: stats.t(3, m)),
    "ordinal": (lambda m: dist.OrderedLogistic(m, jnp.arange(3.0)), None),
    "pair": (lambda m: dist.MultivariateNormal(jnp.stack([m, m], -1), jnp.eye(2) + 1), None),
}


def every_law():
    size = 1 + sample("x", dist.Bernoulli(0.5))
    values = {name: sample(name, law(1.0 * size)) for name, (law, _) in LAWS.items()}
    sample("later", dist.Poisson(1.0 + values["poisson"][:, None] * jnp.ones(2)).to_event(1))
    sample("y", dist.Normal())


@pytest.fixture(scope="module")
def arms():
    world = cw.World(custom(every_law), seed=1)
    return world.draw(4_000), world.do({"x": 0}).draw(4_000), world.do({"x": 1}).draw(4_000)


@pytest.mark.parametrize("site", [*LAWS, "later"])
def test_each_person_keeps_their_noise(arms, site):
    natural, low, high = (arm[site] for arm in arms)
    was_high = arms[0]["x"] == 1
    assert np.array_equal(natural[was_high], high[was_high]) and np.array_equal(
        natural[~was_high], low[~was_high]
    )
    assert np.all(high >= low) and np.any(high > low)
    if exact := LAWS.get(site, (None, None))[1]:
        assert stats.spearmanr(low, high).statistic > 0.98
        for moved, law in (low[was_high], exact(1)), (high[~was_high], exact(2)):
            points = law.ppf([0.05, 0.3, 0.5, 0.7, 0.95])
            share = law.cdf(points)
            error = np.mean(moved[:, None] <= points, 0) - share
            assert np.all(np.abs(error) < 5 * np.sqrt(share * (1 - share) / len(moved)))  # 5 SE


@pytest.mark.skipif(
    jax.__version_info__ >= (0, 11), reason="later versions of JAX have another Poisson sampler"
)
def test_a_world_of_format_2_draws_what_it_did():
    disease = custom(every_law)
    disease._stored_seed = 1
    world = cw.World(disease, seed=1)
    natural, high = world.draw(4), world.do({"x": 1}).draw(4)
    assert [natural[site].tolist() for site in ("poisson", "binomial", "negative")] == [
        [49, 18, 28, 15],
        [48, 22, 23, 22],
        [17, 29, 6, 5],
    ]
    assert [high[site].tolist() for site in ("poisson", "binomial", "negative")] == [
        [49, 37, 51, 33],
        [48, 44, 46, 44],
        [17, 55, 12, 11],
    ]
