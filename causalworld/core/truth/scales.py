"""An effect on the mean, restated as a marginal log odds ratio or log ratio."""

import math

import numpy as np

from causalworld.base.links import Link
from causalworld.core.truth.means import Estimate, RunningMeans

# Within fewer errors of where the link is infinite, the delta method does not hold.
_ERRORS_INSIDE = 5


def on_scale(link: Link, effect: Estimate, means: RunningMeans, is_slope: bool) -> Estimate:
    """By the delta method. It is NaN while a mean is not clearly within the link's range.

    The first row of `means` is the outcome that the effect starts from, and one of the others gave the effect.
    """
    row = 1 + int(np.abs(means.mean[1:] - effect.value).argmin())
    start, covariance = means.estimate(0, 0.0), means.covariance
    before = np.float64(start.value)
    after = before if is_slope else before + effect.value
    variance = covariance[0, 0] + (0 if is_slope else 2 * covariance[0, row] + covariance[row, row])
    margins = _ERRORS_INSIDE * np.sqrt(np.maximum([covariance[0, 0], variance], 0))
    with np.errstate(all="ignore"):
        if not np.isfinite(link.of(np.add([before, after], [-margins, margins]))).all():
            return Estimate(math.nan, math.inf, math.inf, 0.0)
    by_effect = link.slope(after)
    if is_slope:
        value, by_start = by_effect * effect.value, link.curvature(before) * effect.value
    else:
        value, by_start = link.of(after) - link.of(before), by_effect - link.slope(before)
    of_start = (by_start * start.error) ** 2 + 2 * by_start * by_effect * covariance[0, row]
    error, reducible = (
        math.sqrt(max(of_start + (by_effect * each) ** 2, 0)) for each in (effect.error, effect.reducible)
    )
    return Estimate(float(value), error, reducible, max(effect.tail, start.tail if value else 0.0))
