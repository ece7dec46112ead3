"""Medians of the variants' ratios (Bowden 2016), which stand while half of the weight is valid."""

from typing import Literal

import numpy as np

from causalworld.base.errors import unknown
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.mr.regressions import too_few
from causalworld.estimators.mr.statistics import SummaryStatistics, correlate, oriented

Weights = Literal["first", "second", "equal"]

_BOOTSTRAP_DRAWS = 1000


def weighted_median(statistics: SummaryStatistics, *, weights: Weights = "first", seed: int = 0) -> Estimate:
    """The median of the variants' ratios, which stands while half of the weight is valid.

    Args:
        statistics: The effects of three variants or more.
        weights: "first" for first-order weights, as in MendelianRandomization; "second", as in TwoSampleMR; or
            "equal".
        seed: Fixes the bootstrap that gives the standard error.

    >>> from causalworld.estimators import mr
    >>> variants, errors = ["rs1", "rs2", "rs3"], [0.01] * 3
    >>> statistics = mr.SummaryStatistics(variants, [0.2, 0.2, 0.2], errors, [0.1, 0.1, 0.9], errors)
    >>> round(mr.weighted_median(statistics).estimate, 3)
    0.5
    """
    usable = np.flatnonzero(statistics.beta_exposure)
    if len(usable) < 3:
        return too_few(3, len(usable))
    # In a canonical order and orientation, the bootstrap does not depend on how the file was written.
    statistics = oriented(statistics.take(usable[np.argsort(np.array(statistics.variants)[usable])]))
    exposure, outcome = statistics.beta_exposure, statistics.beta_outcome
    ratios = outcome / exposure
    variances = {
        "first": statistics.se_outcome**2 / exposure**2,
        "second": (statistics.se_outcome**2 + ratios**2 * statistics.se_exposure**2) / exposure**2,
        "equal": np.ones(len(statistics)),
    }
    if weights not in variances:
        raise unknown("weights", weights, variances)
    noise = np.random.default_rng(seed).standard_normal((2, len(statistics), _BOOTSTRAP_DRAWS))
    redrawn_outcome = outcome + statistics.se_outcome * correlate(statistics, noise[0]).T
    redrawn_exposure = exposure + statistics.se_exposure * correlate(statistics, noise[1]).T
    medians = _medians(np.vstack([ratios, redrawn_outcome / redrawn_exposure]), 1 / variances[weights])
    return Estimate.normal(medians[0], medians[1:].std(ddof=1))


def _medians(ratios: Floats, weights: Floats) -> Floats:
    """For each row, the ratio interpolated at half of the weight."""
    order = np.argsort(ratios, axis=1)
    ratios, shares = np.take_along_axis(ratios, order, axis=1), weights[order] / weights.sum()
    percentile = shares.cumsum(axis=1) - shares / 2
    above = np.clip((percentile < 0.5).sum(axis=1), 1, len(weights) - 1)
    low, high = (np.arange(len(ratios)), above - 1), (np.arange(len(ratios)), above)
    along = (0.5 - percentile[low]) / (percentile[high] - percentile[low])
    return np.asarray(ratios[low] + along * (ratios[high] - ratios[low]))
