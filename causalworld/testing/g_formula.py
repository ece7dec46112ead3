"""The g-formula by iterated regression, for any kind of question."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.least_squares import LeastSquares
from causalworld.core.plan.questions import Question, members_at_any_exposure
from causalworld.identification.certificates.effects import Slope, controls
from causalworld.testing.columns import has_levels

_BATCHES = 16
_KNOTS = np.linspace(0, 1, 7)[1:-1]


class _Step(NamedTuple):
    """Regress on the exposure and its history, and predict with the exposure set to `value`, or moved by it."""

    exposure: str
    history: Sequence[str]
    value: float
    is_shift: bool


def standardised(
    question: Question, values: Mapping[str, Array], histories: Mapping[str, Sequence[str]], cohort: Array
) -> list[Slope]:
    """Each arm against the first. `histories` has, for each exposure in turn, what is held fixed.

    Regressions see only the `cohort`, and are averaged over everyone. Errors come from the spread between batches.
    """
    step = 0.0 if question.contrast or question.doses else min(values[site].std() for site in histories) / 4
    arms = _arms(question, histories, step)
    in_subgroup, members = members_at_any_exposure(question, values), question.members(values)
    means = []
    for rows in np.array_split(np.flatnonzero(in_subgroup), _BATCHES):
        batch = {site: column[rows] for site, column in values.items()}
        means.append(
            [_predicted(batch, question.outcome, arm, cohort[rows])[members[rows]].mean() for arm in arms]
        )
    changes = (np.array(means)[:, 1:] - np.array(means)[:, :1]) / (2 * step or 1)
    return [Slope(float(each.mean()), float(each.std(ddof=1) / _BATCHES**0.5)) for each in changes.T]


def _arms(question: Question, histories: Mapping[str, Sequence[str]], step: float) -> list[list[_Step]]:
    """The steps of each arm, from the outcome backward."""
    contrasts = dict(zip(question.exposures, question.contrasts, strict=True))
    levels = {site: question.doses or contrasts[site] or (-step, step) for site in histories}
    arms = [
        [_Step(site, histories[site], levels[site][arm], bool(step)) for site in reversed(list(histories))]
        for arm in range(len(levels[question.exposure]))
    ]
    if not question.mediators:
        return arms
    (first,), (second,) = arms
    # The outcome at the second value with the mediators held, and then the mediators as the first value leaves them.
    value = second.value - first.value if step else second.value
    crossed = [second._replace(history=[*second.history, *question.mediators], value=value), first]
    return [arms[0], crossed] if question.effect == "direct" else [crossed, arms[1]]


def _predicted(values: Mapping[str, Array], outcome: str, steps: Sequence[_Step], cohort: Array) -> Array:
    target = values[outcome].astype(float)
    for step in steps:
        seen = values[step.exposure].astype(float)
        wanted = seen + step.value if step.is_shift else np.full(len(seen), step.value)
        held, modifiers = (controls(values, step.history, curved=curved).columns for curved in (True, False))
        designs = []
        for exposure in seen, wanted:
            if has_levels(values[step.exposure]):
                terms = [modifiers * (exposure == level)[:, None] for level in np.unique(seen)[1:]]
            else:
                bends = [np.maximum(exposure - knot, 0) for knot in np.quantile(seen, _KNOTS)]
                terms = [modifiers * exposure[:, None], exposure**2, *bends]
            designs.append(np.column_stack([held, *terms]))
        target = designs[1] @ LeastSquares(designs[0][cohort]).coefficients(target[cohort])
    return target
