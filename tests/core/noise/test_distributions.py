"""The table draws what NumPyro draws, and gives a value's noise back."""

from itertools import count

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats
from support.distributions import EXAMPLES, WITHOUT_INVERSE, assert_same_distribution

from causalworld.core.compiling import jit, tracing
from causalworld.core.noise import distributions as table

PEOPLE = 6_000


def noise_from(key):
    keys = (jax.random.fold_in(key, place) for place in count())
    return lambda kind, shape: table.fresh_noise(kind, next(keys), shape)


def drawn_with(distribution, parts):
    parts = iter(parts)
    return table.draw(distribution, distribution.shape(), lambda kind, shape: next(parts))


def subclasses(kind):
    return {each for child in kind.__subclasses__() for each in (child, *subclasses(child))}


def test_each_of_numpyros_distributions_is_in_the_table_or_listed():
    def sampler_of(kind):
        return next(each for each in kind.__mro__ if each in table.TABLE or "sample" in vars(each))

    kinds = {
        each for each in subclasses(dist.Distribution) if each.__module__.startswith("numpyro.distributions")
    }
    left = {
        each for each in kinds - {*table.REFUSED, *table.WITHOUT_RULE} if sampler_of(each) not in table.TABLE
    }
    assert len(kinds) > 100 and left == set()

    def parts(distribution):
        inner = getattr(distribution, "base_dist", None)
        return {*type(distribution).__mro__, *(parts(inner) if inner else ())}

    with tracing():
        tried = set()
        for example in EXAMPLES.values():
            jax.eval_shape(lambda m, example=example: tried.update(parts(example(m))), jnp.ones(5))
    assert {each.__name__ for each in (kinds & table.TABLE.keys()) - tried} == {"MaskedDistribution"}


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_rule_draws_as_numpyro_does_and_its_noise_is_recovered(name):
    def everything(key):
        first, second, third = jax.random.split(key, 3)
        m = jnp.linspace(1, 2, PEOPLE)
        distribution, other = EXAMPLES[name](m), EXAMPLES[name](3 - m)
        noise, source = [], noise_from(first)
        ours = table.draw(
            distribution, distribution.shape(), lambda *asked: noise.append(source(*asked)) or noise[-1]
        )
        found = {"ours": ours, "theirs": distribution.sample(jax.random.key(jax.random.bits(second)))}
        if name not in WITHOUT_INVERSE:
            recovered = table.recover(distribution, ours, noise_from(third))
            found["again"] = drawn_with(distribution, recovered)
            found["moved"] = drawn_with(other, noise), drawn_with(other, recovered)
        return found

    with tracing():
        found = jax.device_get(jit(everything)(jax.random.key(0, impl="philox4x32")))
    ours = found["ours"]
    assert ours.shape == found["theirs"].shape
    for some in slice(PEOPLE // 2), slice(PEOPLE // 2, None):
        assert_same_distribution(ours[some], found["theirs"][some])
    if name not in WITHOUT_INVERSE:
        assert np.isclose(found["again"], ours, 2e-3, 2e-3).mean() > 0.998
        truly, inferred = (
            np.c_[each.reshape(PEOPLE, -1), (each - ours).reshape(PEOPLE, -1)] for each in found["moved"]
        )
        assert_same_distribution(inferred, truly)


SCORES = np.linspace(-5.2, 5.2, 401)
CONTINUOUS = [
    *((dist.Gamma(a, 2.0), stats.gamma(a, scale=0.5)) for a in (0.03, 1.0, 40.0, 3e4)),
    *((dist.Beta(a, b), stats.beta(a, b)) for a, b in [(0.05, 0.3), (2.0, 1e5), (900.0, 1.0), (5e3, 5e3)]),
    *((dist.StudentT(df), stats.t(df)) for df in (0.7, 3.0, 1e6)),
    (dist.VonMises(0.0, 3.0), stats.vonmises(3.0)),
]
COUNTS = [
    *((dist.Poisson(rate), stats.poisson(rate)) for rate in (0.0, 1e-3, 7.0, 20.0, 300.0, 400.0, 3e3, 1e6)),
    *(
        (dist.Binomial(n, p), stats.binom(n, p))
        for n, p in [(0, 0.3), (2, 0.25), (5, 1.0), (1000, 1 - 2**-13), (10**6, 0.25)]
    ),
    *(
        (dist.GammaPoisson(a, b), stats.nbinom(a, b / (1 + b)))
        for a, b in [(2**-6, 2**-6), (3.0, 2**-11), (2.0**16, 4.0)]
    ),
]


def at_noise(distribution, noise):
    return np.asarray(
        jax.jit(lambda each, noise: table.draw(each, noise.shape, lambda *_: noise))(distribution, noise)
    )


@pytest.mark.parametrize(("ours", "exact"), CONTINUOUS, ids=lambda each: getattr(each, "args", ""))
def test_a_solved_quantile_is_scipys_far_into_the_tails(ours, exact):
    scores = SCORES[::4] if isinstance(ours, dist.VonMises) else SCORES
    expected = exact.ppf(special.ndtr(scores))
    # With this many people it is interpolated, and with few it is solved for each.
    many = at_noise(ours, np.resize(scores, 401).astype("f4"))[: len(scores)]
    np.testing.assert_allclose(many, expected, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(
        at_noise(ours, scores[::10].astype("f4")), expected[::10], rtol=1e-4, atol=1e-6
    )
    # Parameters that are not traced have a table made beforehand.
    fixed = jax.jit(lambda noise: table.draw(ours, noise.shape, lambda *_: noise))(scores.astype("f4"))
    np.testing.assert_allclose(fixed, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("ours", "exact"), COUNTS, ids=lambda each: getattr(each, "args", ""))
def test_a_count_is_scipys_quantile(ours, exact):
    uniform = (np.round(special.ndtr(SCORES + 0.013) * 2**23).clip(0, 2**23 - 1) + 0.5) / 2**23
    gaps = np.abs(at_noise(ours, uniform.astype("f4")) - exact.ppf(uniform))
    assert gaps.max() <= 1 and gaps.sum() <= 1


@pytest.mark.parametrize("count", [1, 17, 18, 40, 700])
def test_each_of_many_categories_has_its_own_range_of_noise(count):
    middles = ((np.arange(count) + 0.5) / count).astype("f4")
    assert np.array_equal(at_noise(dist.Categorical(np.full(count, 1 / count)), middles), range(count))


def test_a_truncated_student_has_its_quantiles():
    """NumPyro cannot draw one without TensorFlow Probability."""
    low, high = stats.t(4, 1, 2).cdf([0.5, 9])
    ours = dist.TruncatedDistribution(dist.StudentT(4.0, 1.0, 2.0), 0.5, 9.0)
    expected = stats.t(4, 1, 2).ppf(low + (high - low) * special.ndtr(SCORES))
    np.testing.assert_allclose(at_noise(ours, SCORES.astype("f4")), expected, rtol=1e-4)


def test_the_ends_of_uniform_noise_give_possible_values():
    ends, left_open = jnp.array([2.0**-24, 1 - 2.0**-24]), []
    with tracing():
        examples = {name: example(jnp.ones(2)) for name, example in EXAMPLES.items()}
        for name, each in (examples | {"half": dist.TruncatedNormal(jnp.zeros(2), low=0)}).items():
            rule = table.rule_of(each)
            if isinstance(rule, table.Direct) and rule.kind == "uniform" and not each.support.is_discrete:
                found = np.asarray(rule.value(each, ends))
                # A value may round to the edge of its support.
                is_inside = each.support(found) | each.support(np.nextafter(found, np.inf))
                left_open += [] if np.isfinite(found).all() and is_inside.all() else [name]
    assert left_open == []
