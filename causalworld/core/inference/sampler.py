"""Draws each row's latent sites: Hamiltonian steps where there is a gradient, and fresh proposals where not.

Stock NUTS would accept or refuse all rows together, so that one row's discrete site could stall them all.
Here every chain of every row is a lane with a step size and a decision of its own.

R-hat cannot see a mode that no chain visits. So each row's modes are first sought from many scattered points. Its
chains start in different ones, and propose jumps by the difference between two, so they either agree or are refused.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.compiling import jit
from causalworld.core.inference.density import BySite, Density, Known, Scored
from causalworld.core.inference.mixing import Mixing
from causalworld.core.inference.program import by_row

CHAINS = 4
_ROWS_AT_ONCE, _FEWEST_ROWS = 128, 8
_WARMUP, _CURVATURE_AT = 150, (0, 10, 30, 70)
_TRIES_TO_START, _SEARCHES, _CLIMBS, _PAIRS = 200, 8, 40, 4
_TAIL_SCALE, _NEGLIGIBLE = 3, 30  # No chain starts in a mode whose log density is so far below the best.
_FAINT_PRIOR = 0.001
_ATTEMPTS = (1, 0.8), (4, 0.9), (16, 0.97)  # how many steps a draw, and the share to accept
_FEWEST_JUDGED, _DIVERGENT_ENERGY = 250, 1000
_LEAST_STEP, _PATH_LENGTH, _MOST_LEAPS = 0.01, 1.7, 48
_NUDGE, _LEAST_CURVATURE = 0.03, 0.25  # in units of each site's usual spread


class _Point(NamedTuple):
    """Each field has a row for each lane."""

    position: Array
    """The smooth sites side by side, standardised."""
    rough: dict[str, Array]
    total: Array
    gradient: Array
    terms: dict[str, Array]
    priors: dict[str, Array]
    values: dict[str, Array]

    def unless(self, accepted: Array, other: "_Point") -> "_Point":
        def pick(old: Array, new: Array) -> Array:
            return np.where(accepted.reshape(-1, *[1] * (old.ndim - 1)), new, old)

        point: _Point = jax.tree.map(pick, self, other)
        return point


def sample_rows(
    density: Density, draws: int, rng: np.random.Generator
) -> Iterator[tuple[Array, dict[str, Array], Mixing]]:
    """For a group of rows at a time: their places, and their needed sites, shaped (rows, chains, draws, ...).

    Rows whose chains do not mix are run again for longer, and in the end refused.
    """
    labels, latent = density.evidence.rows.labels, density.evidence.latent
    count, judged = len(labels), max(draws, _FEWEST_JUDGED)
    size = max(_FEWEST_ROWS, -(-count // -(-count // _ROWS_AT_ONCE)))
    chains = cache(lambda rows: _Chains(density, rows, rng))

    def mixed(rows: Array, attempt: int) -> tuple[dict[str, Array], Mixing]:
        width = _FEWEST_ROWS if attempt and len(rows) <= _FEWEST_ROWS else size
        drawn = chains(width).run(np.resize(rows, width), judged, *_ATTEMPTS[attempt])
        values, divergent = jax.tree.map(lambda each: each[: len(rows)], drawn)
        mixing = Mixing.of([values[site] for site in latent], divergent, CHAINS * judged)
        if len(unmixed := np.flatnonzero(~mixing.is_enough)):
            if attempt + 1 == len(_ATTEMPTS):
                raise InputError(
                    f"the chains of row {labels[rows[unmixed[0]]]} did not mix, even when run {_ATTEMPTS[-1][0]} "
                    f"times as long: {mixing.in_words(unmixed[0])}. Its posterior may have several modes or a "
                    "narrow neck. Ask for more `draws`, or leave out such rows or the column that pins them down"
                )
            again = mixed(rows[unmixed], attempt + 1)
            for old, new in zip(jax.tree.leaves((values, mixing)), jax.tree.leaves(again), strict=True):
                old[unmixed] = new
        return values, mixing

    kept = np.arange(draws) * judged // draws
    for first in range(0, count, size):
        rows = np.arange(first, min(first + size, count))
        values, mixing = mixed(rows, 0)
        yield rows, {site: value[:, :, kept] for site, value in values.items()}, mixing


class _Chains:
    def __init__(self, density: Density, rows: int, rng: np.random.Generator) -> None:
        self._density, self._rows, self._lanes, self._rng = density, rows, rows * CHAINS, rng
        self._smooth = [site for site in density.continuous if site not in density.rough]
        self._ends = np.cumsum([0, *(density.usual[site][0].size for site in self._smooth)])
        self._sites, evidence = [*self._smooth, *density.rough], density.evidence
        sizes = [evidence.prior.places[site][0].size for site in self._sites]
        self._owners = np.repeat(np.arange(len(sizes)), sizes)
        counts = evidence.prior.discrete - evidence.prior.categories.keys()
        self._is_count = np.repeat([site in counts for site in self._sites], sizes)
        below = [nx.descendants(evidence.graph, site) | {site} for site in self._sites]
        self._below = np.array([[site in each for site in self._sites] for each in below])
        self._compiled, self._compiled_proposal = jit(self._evaluate, "often"), jit(self._propose)

    def run(self, rows: Array, draws: int, thinning: int, target: float) -> tuple[dict[str, Array], Array]:
        """The draws, and each row's share of divergent paths. Steps are tuned to be accepted at the rate `target`."""
        self._known = jax.device_put(Known.of(self._density.evidence, rows.repeat(CHAINS)))
        latent, step, kept = self._density.evidence.latent, np.full(self._lanes, 0.3), []
        warmup, divergent = _WARMUP * thinning if latent else 0, np.zeros(self._lanes)
        with np.errstate(all="ignore"):  # A proposal may be anything, and is then refused.
            point = self._start(rows)
            if latent:
                modes, heights = self._modes(point, _SEARCHES * thinning)
                point = self._unflattened(_far_apart(modes, heights).reshape(self._lanes, -1), point)
            for turn in range(warmup + draws * thinning):
                for site in self._density.rough:
                    point = self._redrawn(point, np.tile(np.array(self._sites) == site, (self._lanes, 1)))
                if latent:
                    blocks = self._blocks(self._rng.integers(len(self._sites), size=self._lanes))
                    point = self._jumped(self._redrawn(point, blocks), modes)
                if self._smooth:
                    if turn / thinning in _CURVATURE_AT:
                        self._whiten(point)
                    point, acceptance, diverged = self._moved(point, step)
                    if turn < warmup:
                        change = (acceptance - target) * 3 / (4 + turn) ** 0.5
                        step = np.clip(step * np.exp(change), _LEAST_STEP, 1)
                    else:
                        divergent += diverged / (draws * thinning)
                if turn >= warmup and not turn % thinning:
                    kept.append(point.values)
        stacked = {site: np.stack([values[site] for values in kept], 1) for site in point.values}
        by_row = {
            site: value.reshape(self._rows, CHAINS, *value.shape[1:]) for site, value in stacked.items()
        }
        return by_row, divergent.reshape(self._rows, CHAINS).mean(1)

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
        """Some sites come from its tails: a discrete one takes any value alike, and another is spread wider."""
        prior, rng, state = self._density.evidence.prior, self._rng, {}
        people, share = rng.integers(prior.people, size=self._lanes), rng.random(self._lanes)
        for site in self._sites:
            usual = prior.places[site][people]
            if site in prior.discrete:
                tail = rng.choice(prior.categories.get(site) or np.unique(prior.places[site]), usual.shape)
            else:
                tail = usual + (_TAIL_SCALE - 1) * (usual - self._density.usual[site][0])
            in_tail = by_row(rng.random(self._lanes) < share, usual)
            state[site] = np.where(in_tail, tail, usual).astype(usual.dtype)
        return self._at(*self._split(state, np))

    def _modes(self, possible: _Point, searches: int) -> tuple[Array, Array]:
        """Where climbs from scattered points end, shaped (rows, climbs, ...), and the log density there."""
        ends = []
        for search in range(searches):
            point = self._from_prior()
            point = possible.unless(np.isfinite(point.total), point)
            if not search % 4:  # Where the prior and the columns conflict, each may have a mode.
                point = self._climbed(point, _FAINT_PRIOR)
            point = self._climbed(point, 1)
            ends.append((self._flattened(point), point.total))
        places, heights = (np.stack(each, 1) for each in zip(*ends, strict=True))
        return places.reshape(self._rows, -1, len(self._owners)), heights.reshape(self._rows, -1)

    def _climbed(self, point: _Point, prior_weight: float) -> _Point:
        """Rprop reads only the gradient's sign, so a mode may be of any width."""
        point = self._at(point.position, point.rough, prior_weight)
        step = np.full(point.position.shape, 0.1)
        for _ in range(_CLIMBS if self._smooth else 0):
            end = self._at(point.position + step * np.sign(point.gradient), point.rough, prior_weight)
            inside = np.isfinite(end.total)
            step *= np.where(inside[:, None] & (end.gradient * point.gradient > 0), 1.3, 0.4)
            point = point.unless(inside, end)
        return point

    def _jumped(self, point: _Point, modes: Array) -> _Point:
        """Either mode of a pair is as likely to come first, so the proposal is symmetric. A count may move by one."""
        lanes, pairs = (
            np.arange(self._lanes),
            self._rng.integers(modes.shape[1], size=(2, self._lanes, _PAIRS)),
        )
        shifts = np.subtract(*modes[lanes[:, None] // CHAINS, pairs])
        # Favour a pair, and a site, in which the modes differ.
        gaps = (np.minimum(np.abs(shifts), 1) * self._rng.random(shifts.shape)).reshape(self._lanes, -1)
        pair, place = np.divmod(gaps.argmax(1), len(self._owners))
        shift = shifts[lanes, pair] * self._blocks(self._owners[place])[:, self._owners]
        shift = np.where(self._is_count & (self._rng.random((self._lanes, 1)) < 0.5), np.sign(shift), shift)
        return self._either(point, self._unflattened(self._flattened(point) + shift, point), {})

    def _redrawn(self, point: _Point, blocks: Array) -> _Point:
        """Drawing sites together with their effects crosses steps in the density, and leaves necks and tails."""
        flags = dict(zip(self._sites, blocks.T, strict=True))
        seed = self._rng.integers(2**32, size=2, dtype=np.uint32)
        proposed = self._compiled_proposal(point.position, point.rough, flags, self._known, seed)
        return self._either(point, self._at(*proposed), flags)

    def _blocks(self, firsts: Array) -> Array:
        """The sites that each lane moves: one with its descendants or, half the time, all."""
        blocks: Array = self._below[firsts] | (self._rng.random((self._lanes, 1)) < 0.5)
        return blocks

    def _flattened(self, point: _Point) -> Array:
        # Where a row has a discrete site, only its value means anything.
        rough = point.rough | {site: point.values[site] for site in self._density.discrete}
        parts = [rough[site].reshape(self._lanes, -1) for site in self._density.rough]
        return np.hstack([point.position, *parts], dtype=float)

    def _unflattened(self, flat: Array, like: _Point) -> _Point:
        rough = {}
        for owner, site in enumerate(self._density.rough, len(self._smooth)):
            part, dtype = flat[:, self._owners == owner], like.rough[site].dtype
            rough[site] = (
                (part % 2 if dtype.kind == "b" else part).astype(dtype).reshape(like.rough[site].shape)
            )
        return self._at(flat[:, : self._ends[-1]], rough)

    def _either(self, point: _Point, proposal: _Point, redrawn: BySite) -> _Point:
        """The proposal drew the flagged sites from their own distributions, which so cancel, where a row lacks them."""
        gain = proposal.total - point.total
        for site, flag in redrawn.items():
            gain -= np.where(flag, proposal.priors[site] - point.priors[site], 0)
        return point.unless(np.log(self._rng.random(self._lanes)) < gain, proposal)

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

    def _moved(self, point: _Point, step: Array) -> tuple[_Point, Array, Array]:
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
        kinetic = (momentum**2 - first**2).sum(1) / 2
        gain = end.total - point.total - kinetic
        # A path that only leaves the support is refused, but has not blown up.
        diverged = (gain < -_DIVERGENT_ENERGY) & (np.isfinite(end.total) | (kinetic > _DIVERGENT_ENERGY))
        acceptance = np.nan_to_num(np.exp(np.minimum(gain, 0)))
        return point.unless(self._rng.random(self._lanes) < acceptance, end), acceptance, diverged

    def _at(self, position: Any, rough: Any, prior_weight: float = 1) -> _Point:
        found = self._compiled(np.asarray(position, np.float32), rough, np.float32(prior_weight), self._known)
        point: _Point = jax.tree.map(np.asarray, found)
        return point

    def _evaluate(self, position: Any, rough: Any, prior_weight: Any, known: Known) -> _Point:
        """`prior_weight` changes only the gradient. Nothing is drawn here, since a count's draw has no gradient."""

        def total(position: Any) -> Any:
            scored = self._score(position, rough, {}, known, np.zeros(2, np.uint32))
            prior = sum(scored.priors[site] for site in self._smooth)
            return (scored.total + (prior_weight - 1) * prior).sum(), scored

        gradient, scored = jax.grad(total, has_aux=True)(position)
        return _Point(position, rough, scored.total, gradient, scored.terms, scored.priors, scored.values)

    def _propose(self, position: Any, rough: Any, flags: BySite, known: Known, seed: Any) -> Any:
        return self._split(self._score(position, rough, flags, known, seed).state)

    def _score(self, position: Any, rough: Any, flags: BySite, known: Known, seed: Any) -> Scored:
        state = dict(rough)
        for site, low, high in zip(self._smooth, self._ends, self._ends[1:], strict=False):
            centre, spread = self._density.usual[site]
            state[site] = centre + spread * position[:, low:high].reshape(self._lanes, *centre.shape)
        return self._density.score(state, known, flags, jax.random.wrap_key_data(seed, impl="threefry2x32"))

    def _split(self, state: BySite, library: Any = jnp) -> tuple[Any, dict[str, Any]]:
        """A point's `position` and `rough`."""
        usual = self._density.usual
        parts = [
            ((state[site] - usual[site][0]) / usual[site][1]).reshape(self._lanes, -1)
            for site in self._smooth
        ]
        rough = {site: state[site] for site in self._density.rough}
        return library.hstack([np.zeros((self._lanes, 0), np.float32), *parts]), rough


def _far_apart(modes: Array, heights: Array) -> Array:
    """A start for each chain of each row: the highest mode, and then each time the farthest from those taken."""
    rows, starts = np.arange(len(modes)), []
    distance = np.where(heights >= heights.max(1, keepdims=True) - _NEGLIGIBLE, np.inf, -1)
    for chain in range(CHAINS):
        starts.append(modes[rows, np.argmax(distance if chain else heights, 1)])
        distance = np.minimum(distance, np.minimum(np.abs(modes - starts[-1][:, None]), 1).sum(2))
    return np.stack(starts, 1)
