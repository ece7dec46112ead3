"""The mean derivative of an outcome, by central differences of four widths.

A narrow step has little bias, but catches few of the jumps that a threshold or a count makes. So the widths are
compared on the same people, and the one with the least error is taken, as in Lepski's method.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from causalworld.base.arrays import Array
from causalworld.core.truth.means import ROUNDING, Estimate, RunningMeans

# In units of the exposure's local scale. The widest only shows the bias of the next.
_STEPS = (1, 1 / 4, 1 / 16, 1 / 64)
_KNOTS, _RAREST = 9, 1e-12
_MOST_CODES = 12
_SIGNIFICANT = 5
# If this many people jump within the widest step, jumps at random places would show in the narrow ones too.
_MANY_JUMPS = 256
# From one step to the next, a bias that is in proportion to the step falls to a quarter. Above this it is not falling.
_SLOWEST_FALL = 0.7
# Slopes up and down that differ by less than this share, as at one kink in a column of ages, only widen the error.
_LOPSIDED = 0.1


class Room(NamedTuple):
    """Where each person's exposure is, and how far it may move."""

    value: Array
    scale: Array
    below: Array
    above: Array
    is_shared: Array
    """Whether others have the very same value, as in a column of data."""
    is_coded: bool
    """Whether it has so few values that they may be codes."""
    weights: Array
    settled: float = 0.01
    """The share of the slope by which the narrowest step may still change it."""

    @property
    def has_rows(self) -> bool:
        """Whether most people share their value, as those resampled from a table do."""
        return bool(self.is_shared.mean() > 0.5)

    def narrowed(self) -> "Room":
        return self._replace(scale=self.scale / 64, settled=0.1)


class Differences(NamedTuple):
    """The last axis is people. Before it come the steps, and before those any outcomes."""

    quotients: Array
    bends: Array
    """The size of each second difference."""
    kinks: Array
    """The quotient upward less the one downward, or 0 if there is only one."""
    widths: Array
    outcome: Array


def room_of(exposures: Sequence[Array], bounds: Sequence[Array | None], weights: Array) -> Room:
    """For exposures that move together. Each stays in the range that occurs, and within each person's own bounds."""
    limits = []
    for exposure, ends in zip(exposures, bounds, strict=True):
        values, place, counts = np.unique(exposure.astype(float), return_inverse=True, return_counts=True)
        scale = _local_scale(values, np.bincount(place, weights) / counts)[place]
        if ends is not None:
            nearest = np.abs(ends - values[place, None]).min(1)
            scale = np.where(nearest > 0, np.minimum(scale, nearest / 2), scale)
        limits.append((scale, values[place] - values[0], values[-1] - values[place], counts[place] < 3))
    scale, below, above, is_own = np.min(limits, 0)
    # An exposure that never varies shows no range.
    below, above = np.where(below + above > 0, [below, above], np.inf)
    is_coded = any(len(np.unique(exposure[:255])) <= _MOST_CODES for exposure in exposures)
    return Room(exposures[0], scale, below, above, is_own == 0, is_coded, weights)


def _local_scale(values: Array, weights: Array) -> Array:
    """At each distinct value, its change per normal score: the SD if they are normal, and less near a bound."""
    if len(values) == 1:
        return np.array([abs(values[0]) / 4 or 1.0])
    ranks = (weights.cumsum() - weights / 2) / weights.sum()
    low, high = ndtri(ranks[[0, -1]].clip(_RAREST, 1 - _RAREST))
    scores = np.linspace(low, high, _KNOTS)
    knots = np.interp(ndtr(scores), ranks, values)
    slopes = np.diff(knots) / np.diff(scores)
    # Beyond each end they go on falling as they did.
    before, after = slopes[[0, -1]] ** 2 / slopes[[1, -2]]
    return np.asarray(np.interp(values, knots, np.minimum(np.r_[before, slopes], np.r_[slopes, after])))


def differences(outcomes_at: Callable[[Array], Array], centre: Array, room: Room) -> Differences:
    """`outcomes_at` gives a row for each outcome when each person's exposure is moved by so much from `centre`."""
    found: list[tuple[Array, ...]] = []
    for step in _STEPS:
        size = np.maximum(step * room.scale, np.spacing(np.abs(room.value)))
        down, up = (
            (room.value + move).astype(room.value.dtype) - room.value.astype(float)
            for move in (-np.minimum(size, room.below), np.minimum(size, room.above))
        )
        low, high, width = outcomes_at(down), outcomes_at(up), up - down
        tolerance, bulge = _tolerance(centre, room.weights), low * up - high * down - centre * width
        # A straight line needs no narrower step. One-sided steps show that it is one only if two of them agree.
        is_straight = np.abs(bulge) <= tolerance * width
        kinks = np.where(is_straight, 0, np.nan_to_num(bulge / (-up * down), posinf=0, neginf=0))
        found.append(((high - low) / width, np.abs(high + low - 2 * centre), kinks, width))
        is_known = step < 1 or not room.is_shared.any()
        if is_known and is_straight.all() and np.all(np.abs(found[-1][0] - found[0][0]) * width <= tolerance):
            found = [(found[0][0], np.zeros_like(centre), kinks, found[0][-1])] * len(_STEPS)
            break
    quotients, bends, kinks, widths = (np.stack(each, -2) for each in zip(*found, strict=True))
    for wide in reversed(range(len(_STEPS) - 1)):
        # The model may allow someone less room than others have.
        is_lost = ~np.isfinite(quotients[:, wide])
        quotients[:, wide][is_lost] = quotients[:, wide + 1][is_lost]
    return Differences(quotients, np.nan_to_num(bends, posinf=0), kinks, widths, centre)


def _tolerance(outcome: Array, weights: Array) -> Array:
    size = np.abs(outcome)
    return np.asarray(8 * ROUNDING * (size + np.average(size, -1, weights, keepdims=True)))


class Slope:
    """One outcome's differences, over all the people so far."""

    def __init__(self) -> None:
        self.quotients, self._breaks, self._kinks = RunningMeans(), RunningMeans(), RunningMeans()
        self._widths = self._rounding = np.zeros(len(_STEPS))
        self._largest_jumps, self._jumping = np.zeros(len(_STEPS) - 1), np.zeros(2)
        self._is_coded, self._has_rows, self._settled = False, False, 0.0

    def add(self, found: Differences, weights: Array, room: Room) -> None:
        (quotients, bends, kinks, widths, outcome), is_shared = found, room.is_shared
        tolerance = _tolerance(outcome, weights)
        self.quotients.add(quotients, weights)
        self._kinks.add(kinks[-2:], weights)
        # Where the outcome is continuous, a second difference falls with the step.
        self._breaks.add(is_shared * (bends[-1:] - bends[-2] / 2 - tolerance), weights)
        self._widths = self._widths + widths @ weights
        self._rounding = self._rounding + (ROUNDING * np.abs(outcome) / widths) @ weights
        gaps = np.abs(np.diff(quotients, axis=0))
        is_jump = gaps * widths[1:] > tolerance
        self._largest_jumps = np.maximum(self._largest_jumps, (is_jump * gaps * widths[:-1] * weights).max(1))
        is_far = is_shared & (np.abs(quotients[0] - quotients[-1]) * widths[-1] > 100 * tolerance)
        self._jumping += is_far @ weights, is_jump[-1].sum()
        self._is_coded, self._has_rows, self._settled = room.is_coded, room.has_rows, room.settled

    def estimate(self) -> Estimate:
        found = self._compared()[0]
        return found._replace(error=np.hypot(found.error, self._kink / 2).item())

    @property
    def _kink(self) -> float:
        """How far the mean slope upward is from the one downward, where narrower steps do not close the gap."""
        wide, narrow = np.abs(self._kinks.mean)
        return float(narrow * (narrow > max(_SIGNIFICANT * self._kinks.error[-1], _SLOWEST_FALL * wide)))

    @property
    def fault(self) -> str | None:
        """Why there is no slope, if there is none."""
        estimate, is_settling = self._compared()
        if self._breaks.mean[0] > _SIGNIFICANT * self._breaks.error[0]:
            return "jumps at values that many people have"
        far, near = self._jumping
        if far > _MANY_JUMPS and not near and (self._is_coded or not estimate.value):
            return "changes in steps between the values that occur"
        if self._kink > _LOPSIDED * abs(estimate.value):
            return "changes at one rate upward and another downward, as where it jumps at a subgroup's edge"
        return None if is_settling else "changes too sharply for differences to settle"

    def _compared(self) -> tuple[Estimate, bool]:
        """The best estimate, and whether narrower steps change it less and less."""
        means = self.quotients
        mean, covariance, rounding = means.mean, means.covariance, self._rounding / means.weight
        # One more person might have made the largest jump that the narrowest steps with any have seen.
        unseen = next((jump for jump in self._largest_jumps[::-1] if jump), 0.0) / self._widths
        variance = covariance.diagonal()
        noise = np.sqrt((variance[:, None] + variance - 2 * covariance).clip(0) + unseen**2 + rounding**2)
        beyond_noise = np.triu(np.abs(mean[:, None] - mean) - 3 * noise).max(1)[1:]
        changes = np.abs(np.diff(mean))
        fall = changes[-1] / changes[-2] if changes[-2] else 1.0
        # The changes that are still to come are a geometric series. Among a table's rows they fall more slowly.
        least = 0.5 if self._has_rows else 0.25
        ratios = np.array([least, least, np.clip(fall, least, _SLOWEST_FALL)])
        biases = np.maximum(changes * ratios / (1 - ratios), beyond_noise)
        estimates = [
            means.estimate(step, rounding[step], unseen[step], bias) for step, bias in enumerate(biases, 1)
        ]
        best = min(estimates, key=lambda each: each.error)
        if best is not estimates[-1]:  # With more people a narrower step may do better.
            best = best._replace(reducible=max(best.reducible, min(best.error, estimates[-1].reducible)))
        is_small = changes[-1] <= max(_SIGNIFICANT * noise[-2, -1], self._settled * abs(best.value))
        return best, bool(is_small or fall <= _SLOWEST_FALL)
