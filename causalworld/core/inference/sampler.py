"""Draws each row's latent sites: Hamiltonian steps where there is a gradient, and fresh proposals where not.

Stock NUTS would accept or refuse all rows together, so that one row's discrete site could stall them all.
Here every chain of every row is a lane with a step size and a decision of its own.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.compiling import jit
from causalworld.core.inference.density import Density, Known

CHAINS = 4
_ROWS_AT_ONCE, _FEWEST_ROWS = 128, 8
_WARMUP, _CURVATURE_AT = 150, (0, 10, 30, 70)
_TRIES_TO_START = 200
_ACCEPTANCE, _LEAST_STEP, _PATH_LENGTH, _MOST_LEAPS = 0.8, 0.01, 1.7, 48
_NUDGE, _LEAST_CURVATURE = 0.03, 0.25  # in units of each site's usual spread


class _Point(NamedTuple):
    """Each field has a row for each lane."""

    position: Array
    """The smooth sites side by side, standardised."""
    rough: dict[str, Array]
    total: Array
    gradient: Array
    terms: dict[str, Array]
    values: dict[str, Array]

    def unless(self, accepted: Array, other: "_Point") -> "_Point":
        def pick(old: Array, new: Array) -> Array:
            return np.where(accepted.reshape(-1, *[1] * (old.ndim - 1)), new, old)

        point: _Point = jax.tree.map(pick, self, other)
        return point


def sample_rows(
    density: Density, draws: int, rng: np.random.Generator
) -> Iterator[tuple[Array, dict[str, Array]]]:
    """For a group of rows at a time: their places, and their needed sites, shaped (rows, chains, draws, ...)."""
    count = len(density.evidence.rows.labels)
    size = max(_FEWEST_ROWS, -(-count // -(-count // _ROWS_AT_ONCE)))
    chains = _Chains(density, size, rng)
    for first in range(0, count, size):
        rows = np.arange(first, min(first + size, count))
        values = chains.run(np.resize(rows, size), draws)
        yield rows, {site: value[: len(rows)] for site, value in values.items()}


class _Chains:
    def __init__(self, density: Density, rows: int, rng: np.random.Generator) -> None:
        self._density, self._rows, self._lanes, self._rng = density, rows, rows * CHAINS, rng
        self._smooth = [site for site in density.continuous if site not in density.rough]
        self._ends = np.cumsum([0, *(density.usual[site][0].size for site in self._smooth)])
        self._compiled = jit(self._evaluate, "often")

    def run(self, rows: Array, draws: int) -> dict[str, Array]:
        self._known = jax.device_put(Known.of(self._density.evidence, rows.repeat(CHAINS)))
        point, step, kept = self._start(rows), np.full(self._lanes, 0.3), []
        warmup = _WARMUP if self._density.evidence.latent else 0
        with np.errstate(all="ignore"):  # A proposal may be anything, and is then refused.
            for turn in range(warmup + draws):
                for site in self._density.rough:
                    point = self._redrawn(point, site)
                if self._smooth:
                    if turn in _CURVATURE_AT:
                        self._whiten(point)
                    point, acceptance = self._moved(point, step)
                    if turn < warmup:
                        step = np.clip(
                            step * np.exp((acceptance - _ACCEPTANCE) * 3 / (4 + turn) ** 0.5), _LEAST_STEP, 1
                        )
                if turn >= warmup:
                    kept.append(point.values)
        stacked = {site: np.stack([values[site] for values in kept], 1) for site in point.values}
        return {site: value.reshape(self._rows, CHAINS, *value.shape[1:]) for site, value in stacked.items()}

    def _start(self, rows: Array) -> _Point:
        point = self._from_prior()
        for _ in range(_TRIES_TO_START):
            if (possible := np.isfinite(point.total)).all():
                return point
            point = point.unless(~possible, self._from_prior())
        lane = np.argmin(possible)
        impossible = {site for site, term in point.terms.items() if not np.isfinite(term[lane])}
        site = next(site for site in self._density.evidence.needed if site in impossible)
        raise InputError(
            f"row {self._density.evidence.rows.labels[rows[lane // CHAINS]]} cannot come from this world: "
            f"{site} = {point.values[site][lane]} is impossible. Make a missing value a gap, not a code"
        )

    def _from_prior(self) -> _Point:
        density, places = self._density, self._density.evidence.prior.places
        people = self._rng.integers(len(next(iter(places.values()))), size=self._lanes)
        parts = [
            (places[site][people] - density.usual[site][0]) / density.usual[site][1] for site in self._smooth
        ]
        position = np.hstack([np.zeros((self._lanes, 0)), *(part.reshape(self._lanes, -1) for part in parts)])
        return self._at(position, {site: places[site][people] for site in density.rough})

    def _redrawn(self, point: _Point, site: str) -> _Point:
        """The proposal is the site's own distribution, which so cancels."""
        proposal = self._at(point.position, point.rough, site)
        gain = proposal.total - point.total - (proposal.terms[site] - point.terms[site])
        seen = np.asarray(self._known.seen.get(site, False))
        return point.unless(~seen & (np.log(self._rng.random(self._lanes)) < gain), proposal)

    def _whiten(self, point: _Point) -> None:
        """Scale each row's moves by the curvature of its density, so that it looks like a standard normal."""
        size = self._ends[-1]
        changes = [
            self._at(point.position + _NUDGE * unit, point.rough).gradient - point.gradient
            for unit in np.eye(size)
        ]
        hessian = np.nan_to_num(np.stack(changes, 1) / -_NUDGE, posinf=0, neginf=0).astype(float)
        hessian = hessian.reshape(self._rows, CHAINS, size, size).mean(1)
        curvature, axes = np.linalg.eigh((hessian + hessian.mT) / 2)
        self._root = (axes / np.sqrt(np.maximum(np.abs(curvature), _LEAST_CURVATURE))[:, None]).astype(
            np.float32
        )

    def _moved(self, point: _Point, step: Array) -> tuple[_Point, Array]:
        def times(vectors: Array, matrices: Array) -> Array:
            product: Array = vectors.reshape(self._rows, CHAINS, -1) @ matrices
            return product.reshape(vectors.shape)

        leaps = int(np.clip(np.ceil(_PATH_LENGTH / np.quantile(step, 0.1)), 3, _MOST_LEAPS))
        jitter = self._rng.uniform(0.6, 1.2, self._lanes)
        length = (np.minimum(step, _PATH_LENGTH / leaps) * jitter).astype(np.float32)[:, None]
        first = self._rng.standard_normal(point.position.shape, np.float32)
        end, momentum = point, first + length / 2 * times(point.gradient, self._root)
        for leap in range(1, leaps + 1):
            end = self._at(end.position + length * times(momentum, self._root.mT), point.rough)
            momentum += (length if leap < leaps else length / 2) * times(end.gradient, self._root)
        gain = end.total - point.total - (momentum**2 - first**2).sum(1) / 2
        acceptance = np.nan_to_num(np.exp(np.minimum(gain, 0)))
        return point.unless(self._rng.random(self._lanes) < acceptance, end), acceptance

    def _at(self, position: Any, rough: Any, redraw: str | None = None) -> _Point:
        flags = np.array([site == redraw for site in self._density.rough], bool)
        position = np.asarray(position, np.float32)
        point: _Point = jax.tree.map(
            np.asarray, self._compiled(position, rough, flags, self._known, self._seed())
        )
        return point

    def _seed(self) -> Array:
        return self._rng.integers(2**32, size=2, dtype=np.uint32)

    def _evaluate(self, position: Any, rough: Any, flags: Any, known: Known, seed: Any) -> _Point:
        density = self._density
        redraw = {site: jnp.full(self._lanes, flag) for site, flag in zip(density.rough, flags, strict=True)}

        def total(position: Any) -> Any:
            state = dict(rough)
            for site, low, high in zip(self._smooth, self._ends, self._ends[1:], strict=False):
                centre, spread = density.usual[site]
                state[site] = centre + spread * position[:, low:high].reshape(self._lanes, *centre.shape)
            scored = density.score(state, known, redraw, jax.random.wrap_key_data(seed, impl="threefry2x32"))
            return scored.total.sum(), scored

        gradient, scored = jax.grad(total, has_aux=True)(position)
        state = {site: scored.state[site] for site in rough}
        return _Point(position, state, scored.total, gradient, scored.terms, scored.values)
