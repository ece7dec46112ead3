"""Weights for censoring, so that a regression on times that are cut short estimates their mean."""

from collections.abc import Mapping

import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.plan.questions import Question
from causalworld.identification.certificates.effects import terms_of


def weighted_times(
    question: Question, times: Array, ended: Array, columns: Mapping[str, Array], cohort: Array
) -> Array:
    """What the question counts of each time, over the chance that this is known; and 0 where it is not.

    This keeps the mean (Koul, Susarla and Van Ryzin 1981). The hazards of censoring are taken to be proportional.
    """
    from sklearn.linear_model import PoissonRegressor
    from sklearn.preprocessing import scale

    counted, times = question.followed(times, ended), np.minimum(times, question.horizon or np.inf)
    ended = ~np.isnan(counted)
    known = [np.isfinite(each).reshape(len(times), -1).all(axis=1) for each in columns.values()]
    rows = np.flatnonzero(np.all([cohort, times > 0, *known], axis=0))
    rows = rows[np.argsort(times[rows])]
    weighted, followed, lost = np.where(ended, counted, 0.0), times[rows].astype(float), ~ended[rows]
    if lost.any():
        design = scale(
            terms_of({node: each[rows] for node, each in columns.items()}, len(rows), curved=False)
        )
        spans = followed / followed.mean()
        risks = PoissonRegressor(alpha=1e-6).fit(design, lost / spans, sample_weight=spans).predict(design)
        baseline = np.cumsum(lost / np.cumsum(risks[::-1])[::-1])  # Breslow's
        weighted[rows] *= np.exp(~lost * risks * baseline)
    return weighted
