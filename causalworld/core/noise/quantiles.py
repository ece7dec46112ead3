"""Continuous quantiles that have no closed form, worked out on the device."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betaln, gammainc, gammaln, ndtr, ndtri, xlog1py, xlogy

from causalworld.core.compiling import jit
from causalworld.core.noise.double import doubles, in_double

LARGEST_SCORE = 5.5
"""No normal noise lies further out."""

_KNOTS = np.linspace(-LARGEST_SCORE, LARGEST_SCORE, 177)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(40)
_TERMS_AT_ONCE = 16


def betainc(a: Any, b: Any, x: Any, log_beta: Any = None) -> Any:
    """By its continued fraction. JAX's own seeks the last bit, which takes a hundred times as long."""
    log_beta, is_flipped = betaln(a, b) if log_beta is None else log_beta, x > (a + 1) / (a + b + 2)
    front = jnp.exp(xlogy(a, x) + xlog1py(b, -x) - log_beta)
    a, b, x = jnp.where(is_flipped, b, a), jnp.where(is_flipped, a, b), jnp.where(is_flipped, 1 - x, x)

    def improved(state: Any) -> Any:
        above, below, fraction, is_open, m = state
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        above, below = fraction + even * above, 1 + even * below
        scale = 1 / (below + odd)
        better = jnp.where(is_open, (above + odd * fraction) * scale, fraction)
        return above * scale, below * scale, better, jnp.abs(better - fraction) > 1e-11 * fraction, m + 1

    first = 1 / (1 - (a + b) * x / (a + 1))
    state = first, first, first, jnp.ones(first.shape, bool), 1.0
    part = (
        front * jax.lax.while_loop(lambda state: state[3].any() & (state[4] < 5000), improved, state)[2] / a
    )
    return jnp.where(is_flipped, 1 - part, part)


def _gamma_series(a: Any, y: Any, log_gamma: Any) -> Any:
    """The lower incomplete gamma at exp(y). It is quicker than JAX's, and less exact in the far upper tail."""
    x = jnp.exp(y := jnp.minimum(y, jnp.log(a + 10 * jnp.sqrt(a) + 30)))

    def added(state: Any) -> Any:
        term, total, count = state
        above, below, part = jnp.ones_like(x), jnp.ones_like(x), jnp.zeros_like(x)
        for step in range(1, _TERMS_AT_ONCE + 1):
            above, below, part = above * x, below * (a + count + step), part * (a + count + step) + above * x
        return term * above / below, total + term * part / below, count + _TERMS_AT_ONCE

    state = jnp.ones_like(x), jnp.ones_like(x), 0.0
    total = jax.lax.while_loop(lambda state: (state[0] > 1e-17 * state[1]).any(), added, state)[1]
    return jnp.minimum(total * jnp.exp(a * y - x - log_gamma) / a, 1)


# Each family is on the scale on which it is nearly normal, and has a bracket and a first guess.


class LogGamma:
    def __init__(self, shape: Any) -> None:
        self.shape, self.log_gamma, spread = shape, gammaln(shape), jnp.sqrt(1 / shape + 1 / shape**2)
        self.low, self.high = jnp.log(shape) - 40 * spread, jnp.log(shape + 40 * jnp.sqrt(shape) + 40)

    def guess(self, score: Any) -> Any:
        a = self.shape
        cube_root = 1 - 1 / (9 * a) + score / jnp.sqrt(9 * a)
        return jnp.fmax(jnp.log(a) + 3 * jnp.log(cube_root), (jnp.log(a * ndtr(score)) + self.log_gamma) / a)

    def cdf(self, y: Any) -> Any:
        a, is_large = self.shape, self.shape > 1e4
        # Wilson and Hilferty's form errs by under 1e-6 there, where the series would take thousands of terms.
        large = ndtr(jnp.sqrt(9 * a) * (jnp.exp((y - jnp.log(a)) / 3) - 1 + 1 / (9 * a)))
        return jnp.where(
            is_large,
            large,
            self._series(jnp.where(is_large, 1, a), jnp.where(is_large, 0, y), self.log_gamma),
        )

    _series = staticmethod(_gamma_series)

    def log_density(self, y: Any) -> Any:
        return self.shape * y - jnp.exp(y) - self.log_gamma


class LogitBeta:
    def __init__(self, a: Any, b: Any) -> None:
        self.a, self.b, self.log_beta = a, b, betaln(a, b)
        self.centre, self.spread = jnp.log(a / b), jnp.sqrt(1 / a + 1 / a**2 + 1 / b + 1 / b**2)
        self.low, self.high = self.centre - 40 * self.spread, self.centre + 40 * self.spread

    def guess(self, score: Any) -> Any:
        return self.centre + self.spread * score

    def cdf(self, y: Any) -> Any:
        a, b = self.a, self.b
        # So far out, the value itself rounds to 0 or 1.
        tails = jnp.exp(a * y - self.log_beta) / a, 1 - jnp.exp(-b * y - self.log_beta) / b
        conditions = [jnp.minimum(a, b) > 1e6, y < -60, y > 25]
        return jnp.select(
            conditions,
            [ndtr((y - self.centre) / self.spread), *tails],
            betainc(a, b, jax.nn.sigmoid(y), self.log_beta),
        )

    def log_density(self, y: Any) -> Any:
        return self.a * y - (self.a + self.b) * jnp.logaddexp(0, y) - self.log_beta


class ArcsinhStudent:
    def __init__(self, df: Any) -> None:
        self.df = jnp.minimum(df, 1e7)
        self.high = jnp.minimum(5 + 40 / df, 300)
        self.low, self.log_beta = -self.high, betaln(self.df / 2, 0.5)

    def guess(self, score: Any) -> Any:
        return jnp.arcsinh(score * (1 + (score**2 + 1) / (4 * self.df)))

    def cdf(self, y: Any) -> Any:
        tail = betainc(self.df / 2, 0.5, self.df / (self.df + jnp.sinh(y) ** 2), self.log_beta) / 2
        return jnp.where(y < 0, tail, 1 - tail)

    def log_density(self, y: Any) -> Any:
        df = self.df
        kernel = jnp.log(jnp.cosh(y)) - (df + 1) / 2 * jnp.log1p(jnp.sinh(y) ** 2 / df)
        return kernel - jnp.log(df) / 2 - self.log_beta


class VonMises:
    def __init__(self, concentration: Any) -> None:
        self.concentration, self.high = concentration, jnp.minimum(np.pi, 10 / jnp.sqrt(concentration))
        self.low, self.mass = -self.high, 2 * self._beyond(jnp.zeros(()))

    def guess(self, score: Any) -> Any:
        return self.high * score / 10

    def cdf(self, y: Any) -> Any:
        tail = self._beyond(jnp.minimum(jnp.abs(y), self.high)) / self.mass
        return jnp.where(y < 0, tail, 1 - tail)

    def log_density(self, y: Any) -> Any:
        return self.concentration * (jnp.cos(y) - 1) - jnp.log(self.mass)

    def _beyond(self, y: Any) -> Any:
        half = (self.high - y) / 2
        angles = y[..., None] + half[..., None] * (_NODES + 1)
        return half * (jnp.exp(self.concentration[..., None] * (jnp.cos(angles) - 1)) @ _WEIGHTS)


class _Truncated:
    whole: type

    def __init__(self, low: Any, high: Any, *parameters: Any) -> None:
        self._whole = whole = self.whole(*parameters)
        self.low, self.high = jnp.fmax(low, whole.low), jnp.fmin(high, whole.high)
        self._below = whole.cdf(self.low)
        mass = whole.cdf(self.high) - self._below
        self._mass = jnp.where(mass > 1e-10, mass, np.nan)

    def guess(self, score: Any) -> Any:
        return self._whole.guess(ndtri(self._below + self._mass * ndtr(score)))

    def cdf(self, y: Any) -> Any:
        return jnp.clip((self._whole.cdf(y) - self._below) / self._mass, 0, 1)

    def log_density(self, y: Any) -> Any:
        return self._whole.log_density(y) - jnp.log(self._mass)


class _LogGammaWithTail(LogGamma):
    _series = staticmethod(lambda a, y, log_gamma: gammainc(a, jnp.exp(y)))


class TruncatedLogGamma(_Truncated):
    whole = _LogGammaWithTail


class TruncatedArcsinhStudent(_Truncated):
    whole = ArcsinhStudent


def normal_score(family: type, y: Any, *parameters: Any) -> Any:
    return jnp.clip(ndtri(family(*doubles(*parameters)).cdf(*doubles(y))), -LARGEST_SCORE, LARGEST_SCORE)


def solved(family: type, score: Any, *parameters: Any) -> Any:
    """The value that has this normal score. Parameters that are plain numbers leave no loop to compile."""
    if all(
        isinstance(each, int | float | np.ndarray | np.number) and np.size(each) == 1 for each in parameters
    ):
        fixed = tuple(np.asarray(each, jnp.result_type(float)).item() for each in parameters)
        return in_double(_Tabulated(fixed), family, score)
    return in_double(quantile, family, score, *parameters)


@dataclass(frozen=True)
class _Tabulated:
    parameters: tuple[float, ...]

    def __call__(self, family: type, score: Any) -> Any:
        with jax.core.eval_context():
            table = _tabulator(family)(*map(np.float64, self.parameters))
        return _interpolated(*doubles(score), *map(np.asarray, table))


_tabulator = cache(lambda family: jit(partial(_table, family)))


def quantile(family: type, score: Any, *parameters: Any) -> Any:
    """Where many people share their parameters, it is interpolated."""
    score, parameters = score.astype(np.float64), tuple(doubles(*parameters))
    if score.size < len(_KNOTS) * np.prod(np.broadcast_shapes(*(each.shape for each in parameters))):
        return _solved(family(*parameters), score)
    return _interpolated(score, *_table(family, *parameters))


def _table(family: type, *parameters: Any) -> tuple[Any, Any]:
    shared = family(*(each[..., None] for each in jnp.broadcast_arrays(*parameters)))
    values = _solved(shared, _KNOTS)
    return values, (_KNOTS[1] - _KNOTS[0]) * _slope(shared.log_density(values), _KNOTS)


def _interpolated(score: Any, values: Any, slopes: Any) -> Any:
    step, shape = _KNOTS[1] - _KNOTS[0], values.shape[:-1]
    cell = jnp.clip(jnp.floor((score - _KNOTS[0]) / step), 0, len(_KNOTS) - 2)
    t = (score - _KNOTS[0]) / step - cell
    at = cell.astype(np.int32) + len(_KNOTS) * jnp.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(
        shape
    )
    (start, end), (first, last) = ((each[at], each[at + 1]) for each in map(jnp.ravel, (values, slopes)))
    rise = end - start
    return start + t * (rise + (1 - t) * ((1 - t) * (first - rise) + t * (rise - last)))


def _slope(log_density: Any, score: Any) -> Any:
    return jnp.exp(-(score**2) / 2 - log_density) / np.sqrt(2 * np.pi)


def _solved(family: Any, score: Any) -> Any:
    """Halley's method on the normal score, with bisection wherever a step would leave the bracket."""

    def improved(state: Any) -> Any:
        y, low, high, is_open, turn = state
        reached = ndtri(family.cdf(y))
        low, high = jnp.where(reached < score, y, low), jnp.where(reached > score, y, high)
        log_density, rate = jax.jvp(family.log_density, (y,), (jnp.ones_like(y),))
        gap, slope = score - reached, _slope(log_density, reached)
        halley = y + gap * slope / (1 + gap * (rate * slope + reached) / 2).clip(0.5, 2)
        better = jnp.where((low <= halley) & (halley <= high), halley, (low + high) / 2)
        better = jnp.where(jnp.isnan(reached), np.nan, better)
        return jnp.where(is_open, better, y), low, high, is_open & (jnp.abs(gap) > 2e-3), turn + 1

    start, low, high = jnp.broadcast_arrays(family.guess(score), family.low, family.high)
    state = jnp.clip(start, low, high), low, high, jnp.ones(start.shape, bool), 0
    return jax.lax.while_loop(lambda state: state[3].any() & (state[4] < 100), improved, state)[0]
