"""Finds the people whom an answer depends on though they are too rare to be drawn, by adaptive importance sampling.

A person is a function of their noise. So a probe draws noise from far out in its tails, and weights people by how much
rarer they really are. If rare people matter, proposals are fitted to them, as in the cross-entropy method.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp, ndtr, ndtri, rel_entr, softmax

from causalworld.base.arrays import Array
from causalworld.core.engine.trace import Key
from causalworld.core.noise.streams import BLOCK
from causalworld.core.truth.means import median_of

FURTHEST = 8
"""In normal scores."""
_PROBED, _FEW_NUMBERS = 8 * BLOCK, 6
# Each number of noise falls in a bin of normal scores. A proposal changes the bins' probabilities, and nothing within.
_EDGES = np.linspace(-FURTHEST, FURTHEST, 6 * FURTHEST + 1)
_SCORES = (_EDGES[1:] + _EDGES[:-1]) / 2
_OUTER, _INNER = (ndtr(-np.abs(_SCORES) + side / 6) for side in (-1, 1))
_TRUE = _INNER - _OUTER
_ROUNDS, _FEWEST_TO_FIT, _ORDINARY = 5, 100, 0.4
# So many people suffice if the two largest answers to be expected among them add less than this share of their error.
_NEGLIGIBLE = 1 / 3
_MORE_PEOPLE = BLOCK, 4 * BLOCK, 16 * BLOCK


class Noise(NamedTuple):
    """A part of a site's noise: how many numbers a person has, and between which normal scores they can lie."""

    size: int
    low: float
    high: float


class People(NamedTuple):
    noise: dict[Key, Array]
    weights: Array
    components: Array
    scores: Array
    bins: csr_array
    """For each person, a 1 in each number's bin."""
    doubt: Array
    """The share of each one's answer that noise may get wrong, as it comes in steps and then goes no further."""


@dataclass(frozen=True)
class Proposal:
    """A mixture, in each of whose components the numbers are independent."""

    noise: Mapping[Key, Noise]
    tables: Array
    """The bins' probabilities, by component and number. The first component is the true distribution."""
    shares: Array

    def draw(self, people: int, rng: np.random.Generator) -> People:
        _, numbers, width = self.tables.shape
        components = rng.choice(len(self.shares), people, p=self.shares)
        bins = np.empty((numbers, people), int)
        for component, table in enumerate(self.tables):
            own = np.flatnonzero(components == component)
            for number, counts in enumerate(rng.multinomial(len(own), table)):
                bins[number, own] = rng.permutation(np.repeat(np.arange(width), counts))
        beyond, is_high = _OUTER[bins] + _TRUE[bins] * rng.random(bins.shape), _SCORES[bins] > 0
        scores, noise, doubt, first = np.where(is_high, -1, 1) * ndtri(beyond), {}, np.zeros(people), 0
        for key, (size, low, high) in self.noise.items():
            own = scores[first : (first := first + size)]
            steps = 2.0**-25 / ndtr(-own) if key.kind == "uniform" else 0
            doubt = np.maximum(doubt, np.where((own < low + 0.1) | (own > high - 0.1), 1, steps).max(0))
            own = own.clip(low, high)
            noise[key] = (own if key.kind == "normal" else ndtr(own)).astype(np.float32)
        places = (bins.T + width * np.arange(numbers)).ravel()
        marks = csr_array(
            (np.ones(len(places)), places, numbers * np.arange(people + 1)), (people, numbers * width)
        )
        return People(noise, self.weights(marks), components, scores, marks, doubt)

    def weights(self, bins: csr_array) -> Array:
        logs = bins @ np.log(self.tables / _TRUE).reshape(len(self.tables), -1).T
        return np.asarray(np.exp(-logsumexp(logs + np.log(self.shares), axis=1)))


class Needs(NamedTuple):
    """What it takes to see all who matter to an answer."""

    people: int
    proposal: Proposal | None = None
    cut_off: Array | float = 0.0
    """For each answer, what those add whose noise can go no further. Those beyond them could add as much."""
    tail: float = 0.0
    """The least Pareto shape that the heaviest tail has from 1 in 300 people to 1 in 3 million."""


def probe(noise: Mapping[Key, Noise]) -> Proposal:
    """It widens one number, a few, or all; or sends the normal and the uniform numbers each to one side."""
    is_normal = np.repeat([key.kind == "normal" for key in noise], [each.size for each in noise.values()])
    ones, flat = np.ones((len(is_normal), 1)), 1 / len(_TRUE)
    few = [_TRUE + (flat - _TRUE) * min(count / len(ones), most) for count, most in ((1, 0.3), (4, 0.6))]
    tables = [
        ones * each
        for each in (_TRUE, *few, _normal(np.zeros(1), 2), _normal(np.array([-3, 3]), 1.5).mean(0))
    ]
    tables += [_normal(np.where(is_normal, one, other), 2) for one in (-4, 4) for other in (-4, 4)]
    return Proposal(noise, np.array(tables), np.array([2, 5, 4, 3, 7, 1, 1, 1, 1]) / 25)


def needs(
    noise: Mapping[Key, Noise], answers_of: Callable[[People], tuple[Array, ...]], fewest: int
) -> Needs:
    """`answers_of` gives rows of answers, the rounding in each answer, and people's weights: 0 for those left out."""
    rng, wide = np.random.default_rng(0), probe(noise)
    # Among many numbers, a conjunction is hard to hit, and the probe's weights make people seem too rare.
    proposal, fitted, are_many = wide, [], wide.tables.shape[1] > _FEW_NUMBERS
    for done in range(_ROUNDS):
        probed = _PROBED * (4 if are_many and not done else 1)
        answers, rounding, weights = answers_of(people := proposal.draw(probed, rng))
        if not weights.any():
            return Needs(fewest)
        gaps, shares = gaps_of(answers, rounding, weights), people.weights / probed
        counts = [fewest, *(count for count in _MORE_PEOPLE if count > fewest)]
        missed, errors = missed_by(counts, gaps, shares)
        are_enough = np.all(
            missed <= _NEGLIGIBLE * errors + np.where(weights > 0, rounding, 0) @ shares, axis=1
        )
        if are_enough.any() and (done or not are_many or not gaps.any()):
            return Needs(counts[are_enough.argmax()])
        size = (gaps / (gaps @ shares + 1e-300)[:, None]).max(0)
        if size.any():
            # To where the variance is and where this proposal leaves it, and to the largest answers however rare.
            squares = (size / size.max()) ** 2
            fitted += [
                _jointly(people, squares * people.weights**power + 1e-300 * (squares > 0)) for power in (1, 2)
            ]
            fitted += [
                _separately(people, squares, proposal),
                _normal(people.scores @ squares / squares.sum(), 1),
            ]
            proposal = _mixed(wide, fitted, people, squares * people.weights)
    rarities = 10.0 ** -np.arange(2.5, 7)
    quantiles = [
        np.interp(rarities, mass.cumsum(), size) for size, mass in zip(*_falling(gaps, shares), strict=True)
    ]
    with np.errstate(all="ignore"):
        shapes = np.nan_to_num(np.diff(np.log10(quantiles))).min(1)
    return Needs(fewest, proposal, gaps @ (weights * people.doubt) / weights.sum(), shapes.max())


def rarest_first(uniform: Array, shares: Array) -> Array:
    """Reorders the stretches of 0 to 1 that pick each category, which leaves the numbers uniform."""
    shares = np.nan_to_num(shares.astype(float))
    order, everyone = np.argsort(shares, axis=1), np.arange(len(shares))
    ends = np.take_along_axis(shares, order, 1).cumsum(1)
    place = (ends[:, :-1] < uniform.T).sum(1)
    moved = uniform - ends[everyone, place] + shares.cumsum(1)[everyone, order[everyone, place]]
    return np.asarray(moved.clip(_OUTER[0], 1 - 2**-24), np.float32)


def gaps_of(answers: Array, rounding: Array, weights: Array) -> Array:
    """How far each answer is from its row's median, if that is more than rounding."""
    gaps = np.abs(answers - median_of(answers, weights)[:, None])
    return np.where((weights > 0) & (gaps > 8 * rounding), gaps, 0)


def missed_by(counts: Iterable[int], gaps: Array, shares: Array) -> tuple[Array, Array]:
    """For each count of people and each row: what the two largest expected add to the mean, and the others' error."""
    (sizes, masses), missed, errors = _falling(gaps, shares), [], []
    before, squares = masses.cumsum(1) - masses, sizes**2
    for count in counts:
        rare = np.clip(2 / count - before, 0, masses)
        missed.append(np.einsum("ij,ij->i", rare, sizes))
        errors.append(np.sqrt(np.einsum("ij,ij->i", masses - rare, squares) / count))
    return np.array(missed), np.array(errors)


def _falling(gaps: Array, shares: Array) -> tuple[Array, Array]:
    order = np.argsort(-gaps, axis=1)
    return np.take_along_axis(gaps, order, 1), shares[order]


def _normal(means: Array, sd: float) -> Array:
    return np.asarray(softmax(np.log(_TRUE) / sd**2 + means[:, None] * _SCORES / sd**2, axis=1))


def _jointly(people: People, weights: Array) -> Array:
    """A fit to these weights, which are evened out until enough people count."""
    weights = weights / weights.max()
    while (count := _effective(weights)) < min(_FEWEST_TO_FIT, np.count_nonzero(weights) / 2):
        weights = weights**0.8
    return _fitted((weights @ people.bins).reshape(-1, len(_TRUE)), count)


def _separately(people: People, weights: Array, proposal: Proposal) -> Array:
    """A fit in which each number is weighted alone. It needs few people, and is right for a conjunction."""
    drawn = np.average(proposal.tables, 0, np.bincount(people.components, weights, len(proposal.tables)))
    seen, ratios = (weights @ people.bins).reshape(drawn.shape) / weights.sum(), _TRUE / drawn
    counts = _effective(weights) * (seen * ratios).sum(1) ** 2 / (seen * ratios**2).sum(1)
    return _fitted(seen * ratios, counts)


def _effective(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _fitted(seen: Array, count: Array | float) -> Array:
    """Each number keeps its true distribution, or is shifted, or gets a histogram, as far as so many people show."""
    means = (seen := seen / seen.sum(1, keepdims=True)) @ _SCORES
    shifted = _normal(means * (count * means**2 > 9), 1)
    is_other = count * rel_entr(seen, shifted).sum(1) > 20
    smooth = seen @ softmax(-((np.subtract.outer(_SCORES, _SCORES) * 5) ** 2), axis=1)
    return np.where(is_other[:, None], 0.97 * smooth + 0.03 / len(_TRUE), shifted)


def _mixed(wide: Proposal, fitted: list[Array], people: People, squares: Array) -> Proposal:
    """With the shares that give the least variance, by Kleiss and Pittau's rule. The probe keeps a tenth."""
    kept = np.r_[wide.shares / 10, np.full(len(fitted), 0.1 / len(fitted))]
    kept[0] += _ORDINARY
    mixed = replace(wide, tables=np.concatenate([wide.tables, fitted]))
    ratios = np.exp((people.bins @ np.log(mixed.tables / _TRUE).reshape(len(kept), -1).T).clip(-300, 300))
    free = np.full(len(kept), (1 - kept.sum()) / len(kept))
    for _ in range(12):
        free *= np.sqrt(squares / (ratios @ (kept + free)) ** 2 @ ratios) + 1e-100
        free *= (1 - kept.sum()) / free.sum()
    return replace(mixed, shares=kept + free)
