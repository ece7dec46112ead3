"""The parametric g-formula with linear regressions, for every kind of question. Errors are by the jackknife."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.base.least_squares import LeastSquares
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.jackknife import jackknife
from causalworld.estimators.matrices import design

_JACKKNIFE_GROUPS = 40
_DEGREE = 3
_SMALL_STEP = 1e-3


def g_computation(data: Data) -> Estimate:
    """Regress the outcome on the exposure and the covariates, and average its predictions under each arm."""
    kind = data.question.kind if data.question else "average"
    later = [name for treatment, before in (data.treatments or {}).items() for name in (treatment, *before)]
    exposure = [] if data.treatments else [data.exposure]
    table = data.table.dropna(subset=[*exposure, data.outcome, *data.covariates, *data.mediators, *later])
    people = _People(data, table)
    if people.targets.sum() < _JACKKNIFE_GROUPS or len(table) < 4 * people.covariates.shape[1]:
        return Estimate.not_applicable(f"only {people.targets.sum()} people are among those asked about")
    if not data.treatments and not np.ptp(people.exposure):
        return Estimate.not_applicable(f"{data.exposure} does not vary")
    answers = {"direct": _mediated, "indirect": _mediated, "dose_response": _at_dose, "sequence": _in_turn}
    answer = answers.get(kind, _difference)

    def among(rows: Array) -> float:
        def regress(terms: Floats, values: Floats) -> Floats:
            return LeastSquares(terms[rows]).coefficients(values[rows])

        return float(answer(people, regress)[rows & people.targets].mean())

    return jackknife(among, len(table), _JACKKNIFE_GROUPS)


class _People:
    """The complete rows as matrices. The answer is averaged over the `targets`."""

    def __init__(self, data: Data, table: pd.DataFrame) -> None:
        self.data, self.table = data, table
        self.covariates = design(self.table, data.covariates)
        self.exposure, self.outcome = self.table[[data.exposure, data.outcome]].to_numpy(float).T
        self.targets = (
            (self.table[list(filter(None, [data.subgroup, data.treated]))] == 1).all(axis=1).to_numpy()
        )


Regress = Callable[[Floats, Floats], Floats]


def _crossed(exposure: Floats, terms: Floats) -> Floats:
    return np.hstack([terms, exposure[:, None] * terms])


def _difference(people: _People, regress: Regress) -> Floats:
    """The exposure's slope may vary with each covariate."""
    given = people.covariates
    slopes = regress(_crossed(people.exposure, given), people.outcome)[given.shape[1] :]
    return given @ slopes


def _at_dose(people: _People, regress: Regress) -> Floats:
    """A cubic in the exposure."""
    assert people.data.question is not None
    exposure, given = people.exposure, people.covariates

    def terms(doses: Floats) -> Floats:
        powers = np.vander((doses - exposure.mean()) / exposure.std(), _DEGREE + 1)[:, :-1]
        return np.column_stack([given, powers])

    dose = np.full(len(given), people.data.question.doses[0])
    return np.asarray(terms(dose) @ regress(terms(exposure), people.outcome))


def _mediated(people: _People, regress: Regress) -> Floats:
    """The exposure may interact with each mediator and covariate, after Valeri and VanderWeele (2013)."""
    question, exposure, given = people.data.question, people.exposure, people.covariates
    assert question is not None
    mediators = design(people.table, people.data.mediators)[:, 1:]
    on_mediators = regress(_crossed(exposure, given), mediators)
    on_outcome = regress(_crossed(exposure, np.c_[given, mediators]), people.outcome)

    def outcome(set_to: Floats, mediators_at: Floats) -> Floats:
        moved = _crossed(mediators_at, given) @ on_mediators
        return np.asarray(_crossed(set_to, np.c_[given, moved]) @ on_outcome)

    low = np.zeros(len(given)) if question.contrast else exposure
    step = 1 if question.contrast else _SMALL_STEP * exposure.std()
    crossed = outcome(low + step, low)
    if question.effect == "direct":
        return (crossed - outcome(low, low)) / step
    return (outcome(low + step, low + step) - crossed) / step


def _in_turn(people: _People, regress: Regress) -> Floats:
    """Iterated conditional expectations (Bang and Robins 2005), from the last treatment back to the first."""
    question, treatments = people.data.question, people.data.treatments
    assert question is not None and treatments is not None
    taken = people.table[list(treatments)].to_numpy(float).T

    def terms(history: Floats, doses: list[Floats]) -> Floats:
        return np.column_stack([history, *doses, *(one * other for one, other in combinations(doses, 2))])

    expected = np.c_[people.outcome, people.outcome]
    for turn, before in reversed(list(enumerate(treatments.values()))):
        history, contrast = design(people.table, before), question.contrasts[turn]
        slopes = regress(terms(history, list(taken[: turn + 1])), expected)
        # With no contrast, each treatment is moved by one unit in all.
        arms = np.broadcast_to(contrast or taken[turn, :, None] + (-0.5, 0.5), expected.shape)
        expected = np.column_stack(
            [terms(history, [*taken[:turn], arms[:, arm]]) @ slopes[:, arm] for arm in range(2)]
        )
    return np.asarray(expected[:, 1] - expected[:, 0])
