"""The table of distributions: how each is drawn from a person's own noise, and how that noise is recovered.

A distribution is either a function of one array of noise, or is built of others. Worlds are rebuilt from their
seeds, so a rule that has been released may change what it draws only by rounding.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import censored, conjugate, discrete, mixtures, truncated
from numpyro.distributions.transforms import CorrCholeskyTransform
from numpyro.distributions.util import (
    matrix_to_tril_vec,
    safe_normalize,
    signed_stick_breaking_tril,
    vec_to_tril_matrix,
)

from causalworld.base.errors import InputError
from causalworld.core.noise import counts, quantiles
from causalworld.core.noise.double import in_double
from causalworld.core.noise.generators import Kind
from causalworld.core.noise.people_first import PeopleFirst, unwrapped

Shape = tuple[int, ...]
Noise = Callable[[Kind, Shape], Any]
"""Gives more noise of a shape, each time that it is called."""
Part = Callable[[dist.Distribution, Shape], Any]
"""Draws a part, with a value of this shape."""

LEAST_UNIFORM = 2.0**-24


class NoRule(Exception):
    """A distribution's noise is not known."""


class ResampledRow(dist.DiscreteUniform):  # type: ignore[misc]
    """Which row of the data a person is."""


class Direct(NamedTuple):
    """`value(d, noise)`, and its inverse `noise(d, value, within)`. The uniform `within` picks among many answers."""

    kind: Kind
    value: Callable[..., Any]
    noise: Callable[..., Any]


class Built(NamedTuple):
    """`value(d, shape, part)`. `parts(d, value, part)` gives the parts' values in order, and draws any left open."""

    value: Callable[..., Any]
    parts: Callable[..., list[Any]] | None = None


def draw(d: dist.Distribution, shape: Shape, noise: Noise, otherwise: Part | None = None) -> Any:
    """A value of this shape. `otherwise` draws a distribution that has no rule."""
    if (rule := rule_of(d)) is None:
        if otherwise is None:
            raise NoRule(type(d).__name__)
        return otherwise(d, shape)
    if isinstance(rule, Direct):
        return rule.value(d, noise(rule.kind, shape))
    return rule.value(
        d, shape, lambda part, shape: jnp.broadcast_to(draw(part, shape, noise, otherwise), shape)
    )


def recover(d: dist.Distribution, value: Any, spare: Noise) -> list[Any]:
    """Noise from which `draw` gives this value, drawn from all such noise in its true proportions."""
    rule = rule_of(d)
    if isinstance(rule, Direct):
        found = rule.noise(d, value, spare("uniform", jnp.shape(value)))
        return [jnp.clip(found, LEAST_UNIFORM, 1 - LEAST_UNIFORM) if rule.kind == "uniform" else found]
    if rule is None or rule.parts is None:
        raise NoRule(type(d).__name__)
    values, noise = iter(rule.parts(d, value, lambda part, shape: draw(part, shape, spare))), []

    def known(part: dist.Distribution, shape: Shape) -> Any:
        noise.extend(recover(part, each := jnp.broadcast_to(next(values), shape), spare))
        return each

    rule.value(d, jnp.shape(value), known)
    return noise


def rule_of(d: dist.Distribution) -> Direct | Built | None:
    """A subclass has its parent's rule, unless it has a sampler of its own."""
    for kind in type(d).__mro__:
        if kind in REFUSED:
            raise InputError(REFUSED[kind])
        if kind in TABLE:
            rule = TABLE[kind]
            return rule if isinstance(rule, Direct | Built) else rule(d)
        if "sample" in vars(kind):
            break
    return None


def fresh_noise(kind: Kind, key: Any, shape: Shape) -> Any:
    """From a key of JAX's, for what is no world's own draw."""
    if kind in ("high", "low"):
        return jax.random.bits(key, shape, np.uint32)
    if kind == "normal":
        return jax.random.normal(key, shape, np.float32)
    return jax.random.uniform(key, shape, np.float32, minval=LEAST_UNIFORM)


def sample_from(key: Any, d: dist.Distribution, shape: Shape) -> Any:
    """By the distribution's own sampler, from two uniform numbers."""
    words = jax.lax.bitcast_convert_type(key.astype(np.float32), np.uint32)
    return d.expand(shape[: len(shape) - d.event_dim]).sample(
        jax.random.wrap_key_data(words, impl="threefry2x32")
    )


# Functions of one array of noise

_BY_ICDF = Direct("uniform", lambda d, u: d.icdf(u), lambda d, x, _: d.cdf(x))
# These quantiles of NumPyro's would round the last of the noise to infinity.
_BY_ROUNDED_ICDF = _BY_ICDF._replace(value=lambda d, u: d.icdf(u.clip(max=1 - 4 * LEAST_UNIFORM)))
_BERNOULLI = Direct(
    "uniform",
    lambda d, u: (u < d.probs).astype(np.int32),
    lambda d, x, within: jnp.where(x, within * d.probs, d.probs + within * (1 - d.probs)),
)
_CATEGORICAL = Direct(
    "uniform",
    lambda d, u: _count_below(jnp.cumsum(d.probs, -1)[..., :-1], u[..., None]),
    lambda d, x, within: (
        jnp.clip((x + within)[..., None] - np.arange(d.probs.shape[-1]), 0, 1) * d.probs
    ).sum(-1),
)
_GEOMETRIC = Direct(
    "uniform",
    lambda d, u: jnp.floor(jnp.log1p(-u) / jnp.log1p(-d.probs)).astype(np.int32),
    lambda d, x, within: 1 - (1 - d.probs) ** x * (1 - within * d.probs),
)


def _solved(
    family: type, parameters: Callable[..., Any], outward: Callable[..., Any], inward: Callable[..., Any]
) -> Direct:
    """`inward(d, value)` is on the family's own scale, and `outward` undoes it."""
    return Direct(
        "normal",
        lambda d, z: outward(d, quantiles.solved(family, z, *parameters(d))),
        lambda d, x, _: in_double(quantiles.normal_score, family, inward(d, x), *parameters(d)),
    )


def _counted(family: type, parameters: Callable[..., Any]) -> Direct:
    return Direct(
        "uniform",
        lambda d, u: in_double(counts.count_quantile, family, u, *parameters(d), dtype=np.int32),
        lambda d, x, within: in_double(counts.count_noise, family, x, within, *parameters(d)),
    )


def _count_below(edges: Any, u: Any) -> Any:
    """In short sums, since XLA takes twenty times as long over a long one."""
    step = max(16, edges.shape[-1] // 32)
    parts = [edges[..., first : first + step] for first in range(0, max(edges.shape[-1], 1), step)]
    return reduce(operator.add, ((u > part).sum(-1) for part in parts))


def _inside(values: Any, most: float = np.inf) -> Any:
    """Off the ends of the support, where rounding would put a value and a logarithm could not take it."""
    limits = np.finfo(values.dtype)
    return jnp.clip(values, limits.tiny, most * (1 - limits.epsneg))


def _wrapped(angle: Any) -> Any:
    return (angle + np.pi) % (2 * np.pi) - np.pi


_GAMMA = _solved(
    quantiles.LogGamma,
    lambda d: [d.concentration],
    lambda d, y: _inside(jnp.exp(y) / d.rate),
    lambda d, x: jnp.log(x * d.rate),
)
_STUDENT = _solved(
    quantiles.ArcsinhStudent,
    lambda d: [d.df],
    lambda d, y: d.loc + d.scale * jnp.sinh(y),
    lambda d, x: jnp.arcsinh((x - d.loc) / d.scale),
)
_RARER = _counted(counts.Binomial, lambda d: [d.total_count, jnp.minimum(d.probs, 1 - d.probs)])


def _binomial(d: dist.Distribution, u: Any) -> Any:
    """It counts the rarer of successes and failures, unless the trials are a few that everyone has."""
    if (
        not isinstance(trials := d.total_count, jax.core.Tracer)
        and np.size(trials) == 1
        and np.max(trials) <= 8
    ):
        trials, p = int(np.max(trials)), d.probs
        masses = (
            math.comb(trials, count) * p**count * (1 - p) ** (trials - count) for count in range(trials)
        )
        return sum(
            ((u > below).astype(np.int32) for below in accumulate(masses)), jnp.zeros(u.shape, np.int32)
        )
    rarer = _RARER.value(d, jnp.where(d.probs > 0.5, 1 - u, u))
    return jnp.where(d.probs > 0.5, jnp.asarray(d.total_count, np.int32) - rarer, rarer)


def _binomial_noise(d: dist.Distribution, count: Any, within: Any) -> Any:
    u = _RARER.noise(d, jnp.where(d.probs > 0.5, d.total_count - count, count), within)
    return jnp.where(d.probs > 0.5, 1 - u, u)


def _truncated(d: dist.Distribution) -> Direct:
    base = d.base_dist
    family: type
    outward: Callable[[Any], Any]
    inward: Callable[[Any], Any]
    if isinstance(base, dist.StudentT):
        family, shape, least = quantiles.TruncatedArcsinhStudent, base.df, -np.inf
        outward, inward = (
            (lambda y: base.loc + base.scale * jnp.sinh(y)),
            (lambda x: jnp.arcsinh((x - base.loc) / base.scale)),
        )
    elif isinstance(base, dist.Gamma):
        family, shape, least = quantiles.TruncatedLogGamma, base.concentration, 0
        outward, inward = (lambda y: jnp.exp(y) / base.rate), (lambda x: jnp.log(x * base.rate))
    else:
        return _BY_ICDF if isinstance(d, dist.TwoSidedTruncatedDistribution) else _BY_ROUNDED_ICDF
    ends = getattr(d, "low", least), getattr(d, "high", np.inf)
    return _solved(
        family,
        lambda _: [*map(inward, ends), shape],
        lambda _, y: jnp.clip(outward(y), *ends),
        lambda _, x: inward(x),
    )


class _LogGamma(dist.Distribution):  # type: ignore[misc]
    """A Gamma of a small shape rounds to 0, and its logarithm does not."""

    def __init__(self, concentration: Any) -> None:
        self.concentration = concentration


class _AboveZero(dist.Distribution):  # type: ignore[misc]
    def __init__(self, counts: dist.Distribution) -> None:
        self.counts, self.rule, self.at_zero = counts, rule_of(counts), jnp.exp(counts.log_prob(0))


class _Word(NamedTuple):
    kind: Kind


# Distributions that are built of others

_NORMAL, _UNIFORM = dist.Normal(validate_args=False), dist.Uniform(validate_args=False)
_ITS_BASE = Built(lambda d, shape, part: part(d.base_dist, shape), lambda d, x, _: [x])


def _times(matrix: Any, vector: Any) -> Any:
    return (matrix @ vector[..., None])[..., 0]


def _divided(triangle: Any, matrix: Any) -> Any:
    return solve_triangular(
        jnp.broadcast_to(triangle, matrix.shape[:-2] + triangle.shape[-2:]), matrix, lower=True
    )


def _whitened(d: dist.Distribution, value: Any) -> Any:
    return _divided(d.scale_tril, (value - d.loc)[..., None])[..., 0]


_MULTIVARIATE_NORMAL = Built(
    lambda d, shape, part: d.loc + _times(d.scale_tril, part(_NORMAL, shape)),
    lambda d, x, _: [_whitened(d, x)],
)


def _transformed(d: dist.Distribution, shape: Shape, part: Part) -> Any:
    for transform in reversed(d.transforms):
        shape = transform.inverse_shape(shape)
    value = part(d.base_dist, shape)
    for transform in d.transforms:
        value = transform(value)
    return value


def _untransformed(d: dist.Distribution, value: Any, part: Part) -> list[Any]:
    for transform in reversed(d.transforms):
        if isinstance(transform, dist.transforms.AbsTransform):
            raise NoRule(type(d).__name__)
        value = transform.inv(value)
    return [value]


def _unfolded(d: dist.Distribution, value: Any, part: Part) -> list[Any]:
    is_positive = part(
        dist.BernoulliLogits(d.base_dist.log_prob(value) - d.base_dist.log_prob(-value)), value.shape
    )
    return [jnp.where(is_positive, value, -value)]


def _discrete_uniform(d: dist.Distribution, shape: Shape, part: Part) -> Any:
    """One uniform has too few bits for a wide range, so two make up a word."""
    high, low = ((part(_UNIFORM, shape) * 2**16).astype(np.uint32) for _ in range(2))
    span = jnp.broadcast_to(jnp.asarray(d.high - d.low + 1, np.uint32), shape)
    return jnp.asarray(d.low, np.int32) + jax.lax.mulhi(high << 16 | low, span).astype(np.int32)


def _discrete_uniform_parts(d: dist.Distribution, value: Any, part: Part) -> list[Any]:
    u = (value - d.low + part(_UNIFORM, value.shape)) / (d.high - d.low + 1)
    return [u, u * 2**16 % 1]


def _resampled_row(d: dist.Distribution, shape: Shape, part: Part) -> Any:
    """The remainder of a number of two words."""
    rows = int(d.high) + 1
    high, low = (part(_Word(kind), shape) % np.uint32(rows) for kind in get_args(Kind)[2:])
    return ((high * np.uint32((2**16 % rows) ** 2 % 2**32 % rows) + low) % np.uint32(rows)).astype(np.int32)


def _gated(d: dist.Distribution, shape: Shape, part: Part) -> Any:
    is_zero = part(dist.BernoulliProbs(d.gate), shape)
    is_hurdle = isinstance(d, discrete.HurdleProbs) and d.base_dist.is_discrete
    return jnp.where(
        is_zero, 0, part(_AboveZero(unwrapped(d.base_dist)) if is_hurdle else d.base_dist, shape)
    )


def _gated_parts(d: dist.Distribution, value: Any, part: Part) -> list[Any]:
    is_zero, base = value == 0, d.base_dist
    if base.is_discrete and isinstance(d, discrete.HurdleProbs):
        base = _AboveZero(unwrapped(base))
    elif base.is_discrete:
        log_odds = jax.scipy.special.logit(d.gate) - base.log_prob(0)
        is_zero &= part(dist.BernoulliLogits(log_odds), value.shape) == 1
    return [is_zero, jnp.where(is_zero, part(base, value.shape), value)]


def _hurdle(d: dist.Distribution) -> Built | None:
    rule = rule_of(unwrapped(d.base_dist))
    return Built(_gated, _gated_parts) if not d.base_dist.is_discrete or isinstance(rule, Direct) else None


def _components(d: dist.Distribution, shape: Shape, part: Part) -> tuple[list[Any], Any]:
    """A value of each component, as the parts that were drawn and along an axis before the event's."""
    if isinstance(d, dist.MixtureGeneral):
        parts = [part(each, shape) for each in d.component_distributions]
        return parts, jnp.stack(parts, d.mixture_dim)
    batch = len(shape) - d.event_dim
    together = part(d.component_distribution, (*shape[:batch], d.mixture_size, *shape[batch:]))
    return [together], together


def _is_picked(d: dist.Distribution, component: Any) -> Any:
    return jnp.expand_dims(component[..., None] == np.arange(d.mixture_size), range(-d.event_dim, 0))


def _mixture(d: dist.Distribution, shape: Shape, part: Part) -> Any:
    picked = _is_picked(d, part(d.mixing_distribution, shape[: len(shape) - d.event_dim]))
    return jnp.where(picked, _components(d, shape, part)[1], 0).sum(d.mixture_dim)


def _mixture_parts(d: dist.Distribution, value: Any, part: Part) -> list[Any]:
    component = part(
        dist.CategoricalLogits(d.component_log_probs(value)), value.shape[: value.ndim - d.event_dim]
    )
    others = _components(d, value.shape, part)[1]
    values = jnp.where(_is_picked(d, component), jnp.expand_dims(value, d.mixture_dim), others)
    return [
        component,
        *(jnp.unstack(values, axis=d.mixture_dim) if isinstance(d, dist.MixtureGeneral) else [values]),
    ]


def _multinomial(d: dist.Distribution, shape: Shape, part: Part) -> Any:
    """Each category takes its share of the trials that the earlier ones left."""
    shares = d.probs / jnp.maximum(jax.lax.cumsum(d.probs, d.probs.ndim - 1, reverse=True), 1e-37)
    left, counts = jnp.broadcast_to(jnp.asarray(d.total_count, np.int32), shape[:-1]), []
    for category in range(shape[-1] - 1):
        counts.append(part(dist.BinomialProbs(shares[..., category], left), shape[:-1]))
        left = left - counts[-1]
    return jnp.stack([*counts, left], -1)


_MULTINOMIAL = Built(_multinomial, lambda d, x, _: list(jnp.unstack(x, axis=-1)))


def _compound(mixing: Callable[..., Any], given: Callable[..., Any], posterior: Callable[..., Any]) -> Built:
    """A distribution whose probabilities are drawn first, from its conjugate prior."""
    return Built(
        lambda d, shape, part: part(given(d, part(mixing(d), shape)), shape),
        lambda d, x, part: [part(posterior(d, x), x.shape), x],
    )


def _multivariate_student(d: dist.Distribution, shape: Shape, part: Part) -> Any:
    precision = part(dist.Gamma(d.df / 2, d.df / 2), shape[:-1])
    return d.loc + _times(d.scale_tril, part(_NORMAL, shape) / jnp.sqrt(precision)[..., None])


def _multivariate_student_parts(d: dist.Distribution, value: Any, part: Part) -> list[Any]:
    white = _whitened(d, value)
    precision = part(
        dist.Gamma((d.df + value.shape[-1]) / 2, (d.df + (white**2).sum(-1)) / 2), value.shape[:-1]
    )
    return [precision, white * jnp.sqrt(precision)[..., None]]


def _bartlett(inverse: bool) -> Built:
    """Bartlett's triangle has roots of chi-squares on its diagonal, and normals below."""

    def value(d: dist.Distribution, shape: Shape, part: Part) -> Any:
        size = shape[-1]
        df = jnp.asarray(d.concentration)[..., None] - np.arange(size)[:: -1 if inverse else 1]
        triangle = jnp.sqrt(part(dist.Chi2(df), shape[:-1]))[..., None] * np.eye(size)
        triangle += vec_to_tril_matrix(part(_NORMAL, (*shape[:-2], size * (size - 1) // 2)), -1)
        return d.scale_tril @ (
            _divided(triangle, jnp.broadcast_to(np.eye(size), shape)) if inverse else triangle
        )

    def parts(d: dist.Distribution, value: Any, _: Part) -> list[Any]:
        scale = jnp.broadcast_to(d.scale_tril, value.shape)
        triangle = _divided(value, scale) if inverse else _divided(scale, value)
        return [jnp.diagonal(triangle, 0, -2, -1) ** 2, matrix_to_tril_vec(triangle, -1)]

    return Built(value, parts)


def _lkj(d: dist.Distribution, shape: Shape, part: Part) -> Any:
    """By a vine of partial correlations, each from a Beta."""
    columns = np.tril_indices(d.dimension - 1)[1]
    concentration = jnp.asarray(d.concentration)[..., None] + (d.dimension - 2 - columns) / 2
    return signed_stick_breaking_tril(
        2 * part(dist.Beta(concentration, concentration), (*shape[:-2], len(columns))) - 1
    )


def _copula(d: dist.Distribution) -> Built | None:
    marginal = unwrapped(d.marginal_dist)
    if not isinstance(rule := rule_of(marginal), Direct):
        return None
    there, back = (
        (jax.scipy.special.ndtr, jax.scipy.special.ndtri) if rule.kind == "uniform" else (jnp.asarray,) * 2
    )
    return Built(
        lambda d, shape, part: rule.value(marginal, there(part(d.base_dist, shape))),
        lambda d, x, part: [back(rule.noise(marginal, x, part(_UNIFORM, x.shape)))],
    )


def _sine_skewed(d: dist.Distribution, shape: Shape, part: Part) -> Any:
    angles, centre = part(d.base_dist, shape), d.base_dist.mean
    kept = part(dist.BernoulliProbs(0.5 + (d.skewness * jnp.sin(angles - centre)).sum(-1) / 2), shape[:-1])
    return _wrapped(jnp.where(kept[..., None], angles, 2 * centre - angles))


def _polya_gamma(d: dist.Distribution, shape: Shape, part: Part) -> Any:
    terms = part(dist.Exponential(np.arange(0.5, d.num_gamma_variates) ** 2), (*shape, d.num_gamma_variates))
    return jnp.minimum(terms.sum(-1) / (2 * np.pi**2), d.truncation_point)


TABLE: dict[type, Any] = {
    dist.Delta: Built(lambda d, shape, part: d.v, lambda d, x, _: []),
    dist.Normal: Direct("normal", lambda d, z: d.loc + d.scale * z, lambda d, x, _: (x - d.loc) / d.scale),
    dist.HalfNormal: Direct("normal", lambda d, z: d.scale * jnp.abs(z), lambda d, x, _: x / d.scale),
    dist.HalfCauchy: Built(
        lambda d, shape, part: jnp.abs(part(dist.Cauchy(0, d.scale), shape)), lambda d, x, _: [x]
    ),
    **dict.fromkeys(
        [dist.Uniform, dist.Exponential, dist.Logistic, dist.Laplace, dist.SoftLaplace, dist.Cauchy], _BY_ICDF
    ),
    **dict.fromkeys(
        [dist.AsymmetricLaplace, dist.AsymmetricLaplaceQuantile, dist.Gompertz, dist.Gumbel], _BY_ICDF
    ),
    **dict.fromkeys([dist.DoublyTruncatedPowerLaw, dist.LowerTruncatedPowerLaw], _BY_ICDF),
    dist.Dagum: _BY_ICDF._replace(
        value=lambda d, u: d.scale * jnp.expm1(-jnp.log(u) / d.concentration) ** (-1 / d.sharpness)
    ),
    dist.Levy: _BY_ICDF._replace(value=lambda d, u: d.loc + d.scale / jax.scipy.special.ndtri(u / 2) ** 2),
    dist.Weibull: _BY_ICDF._replace(value=lambda d, u: d.scale * (-jnp.log1p(-u)) ** (1 / d.concentration)),
    dist.Kumaraswamy: Direct(
        "uniform",
        lambda d, u: _inside((-jnp.expm1(jnp.log1p(-u) / d.concentration0)) ** (1 / d.concentration1), 1),
        lambda d, x, _: -jnp.expm1(d.concentration0 * jnp.log1p(-(x**d.concentration1))),
    ),
    dist.Gamma: _GAMMA,
    _LogGamma: _solved(quantiles.LogGamma, lambda d: [d.concentration], lambda _, y: y, lambda _, y: y),
    dist.Beta: _solved(
        quantiles.LogitBeta,
        lambda d: [d.concentration1, d.concentration0],
        lambda d, y: _inside(jax.nn.sigmoid(y), 1),
        lambda d, x: jax.scipy.special.logit(x),
    ),
    dist.StudentT: _STUDENT,
    dist.VonMises: _solved(
        quantiles.VonMises,
        lambda d: [d.concentration],
        lambda d, y: _wrapped(d.loc + y),
        lambda d, x: _wrapped(x - d.loc),
    ),
    **dict.fromkeys([dist.LeftTruncatedDistribution, truncated.LeftTruncatedGamma], _truncated),
    **dict.fromkeys([dist.RightTruncatedDistribution, truncated.RightTruncatedGamma], _truncated),
    **dict.fromkeys([dist.TwoSidedTruncatedDistribution, truncated.TwoSidedTruncatedGamma], _truncated),
    **dict.fromkeys([dist.BernoulliProbs, dist.BernoulliLogits], _BERNOULLI),
    **dict.fromkeys([dist.CategoricalProbs, dist.CategoricalLogits], _CATEGORICAL),
    **dict.fromkeys([dist.GeometricProbs, dist.GeometricLogits], _GEOMETRIC),
    **dict.fromkeys([dist.BinomialProbs, dist.BinomialLogits], Direct("uniform", _binomial, _binomial_noise)),
    dist.Poisson: _counted(counts.Poisson, lambda d: [d.rate]),
    dist.GammaPoisson: _counted(counts.NegativeBinomial, lambda d: [d.concentration, d.rate]),
    _AboveZero: Direct(
        "uniform",
        lambda d, u: jnp.maximum(d.rule.value(d.counts, _inside(d.at_zero + u * (1 - d.at_zero), 1)), 1),
        lambda d, x, within: (d.rule.noise(d.counts, x, within) - d.at_zero) / (1 - d.at_zero),
    ),
    dist.DiscreteUniform: Built(_discrete_uniform, _discrete_uniform_parts),
    _Word: lambda d: Direct(d.kind, lambda _, word: word, lambda d, x, _: x.astype(np.uint32)),
    ResampledRow: Built(_resampled_row, lambda d, x, _: [0 * x, x]),
    **dict.fromkeys([dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution], _ITS_BASE),
    PeopleFirst: Built(
        lambda d, _, part: d.moved(part(d.base_dist, d.base_dist.shape())), lambda d, x, _: [d.restored(x)]
    ),
    dist.TransformedDistribution: Built(_transformed, _untransformed),
    dist.FoldedDistribution: Built(_transformed, _unfolded),
    discrete.ZeroInflatedProbs: Built(_gated, _gated_parts),
    discrete.HurdleProbs: _hurdle,
    mixtures._MixtureBase: Built(_mixture, _mixture_parts),
    **dict.fromkeys([dist.MultinomialProbs, dist.MultinomialLogits], _MULTINOMIAL),
    dist.Dirichlet: Built(
        lambda d, shape, part: _inside(jax.nn.softmax(part(_LogGamma(d.concentration), shape)), 1),
        lambda d, x, part: [jnp.log(x) + part(_LogGamma(d.concentration.sum(-1)), x.shape[:-1])[..., None]],
    ),
    dist.BetaBinomial: _compound(
        lambda d: dist.Beta(d.concentration1, d.concentration0),
        lambda d, p: dist.BinomialProbs(p, d.total_count),
        lambda d, x: dist.Beta(d.concentration1 + x, d.concentration0 + d.total_count - x),
    ),
    conjugate.BetaNegativeBinomial: _compound(
        lambda d: dist.Beta(d.concentration1, d.concentration0),
        lambda d, p: dist.NegativeBinomialProbs(d.n, p),
        lambda d, x: dist.Beta(d.concentration1 + x, d.concentration0 + d.n),
    ),
    dist.DirichletMultinomial: _compound(
        lambda d: dist.Dirichlet(d.concentration),
        lambda d, p: dist.MultinomialProbs(p, d.total_count),
        lambda d, x: dist.Dirichlet(d.concentration + x),
    ),
    **dict.fromkeys([dist.MultivariateNormal, dist.LowRankMultivariateNormal], _MULTIVARIATE_NORMAL),
    dist.CAR: _ITS_BASE._replace(
        value=lambda d, shape, part: part(
            dist.MultivariateNormal(d.mean, precision_matrix=d.precision_matrix), shape
        )
    ),
    dist.MatrixNormal: Built(
        lambda d, shape, part: d.loc + d.scale_tril_row @ part(_NORMAL, shape) @ d.scale_tril_column.mT,
        lambda d, x, _: [_divided(d.scale_tril_column, _divided(d.scale_tril_row, x - d.loc).mT).mT],
    ),
    dist.GaussianRandomWalk: Built(
        lambda d, shape, part: part(dist.Normal(0, jnp.asarray(d.scale)[..., None]), shape).cumsum(-1),
        lambda d, x, _: [jnp.diff(x, prepend=0)],
    ),
    dist.MultivariateStudentT: Built(_multivariate_student, _multivariate_student_parts),
    dist.WishartCholesky: _bartlett(inverse=False),
    dist.InverseWishartCholesky: _bartlett(inverse=True),
    dist.LKJCholesky: Built(_lkj, lambda d, x, _: [(jnp.tanh(CorrCholeskyTransform().inv(x)) + 1) / 2]),
    dist.GaussianCopula: _copula,
    dist.ProjectedNormal: Built(
        lambda d, shape, part: safe_normalize(d.concentration + part(_NORMAL, shape))
    ),
    dist.SineSkewed: Built(_sine_skewed),
    dist.TruncatedPolyaGamma: Built(_polya_gamma),
}

WITHOUT_RULE = dist.EulerMaruyama, dist.SineBivariateVonMises
"""These are drawn by their own samplers, as users' own distributions are."""

REFUSED = {
    dist.Unit: "is a factor, which changes a density and gives no way to draw. Write it as "
    "numpyro.sample(name, distribution, obs=column), or leave it out and give the fitted `posterior`",
    dist.ImproperUniform: "has an improper prior; give it a proper one, or give a `posterior`",
    **dict.fromkeys(
        [
            censored.LeftCensoredDistribution,
            censored.RightCensoredDistribution,
            censored.IntervalCensoredDistribution,
        ],
        "has a censored distribution, which does not say how people come to be censored, and draws "
        "uncensored values; draw the time and the time of censoring as two sites, and compute what is seen from those",
    ),
}
