"""The parametric g-formula with linear regressions, for every kind of question. Errors are by the jackknife."""

from itertools import combinations

import numpy as np

from causalworld.estimators.batch import Batch, batch_of
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.jackknife import GROUPS, jackknife, regress
from causalworld.estimators.matrices import design
from causalworld.estimators.weighting import MOST_LEVELS
from causalworld.estimators.weights import Weights, cohort_weights

_DEGREE = 3
_SMALL_STEP = 1e-3
_PEOPLE_FOR_A_TERM = 20


def g_computation(data: Data) -> Estimate:
    """Regress the outcome on the exposure and the covariates, and average its predictions under each arm."""
    kind = data.question.kind if data.question else "average"
    everyone = batch_of(data)
    cohort = everyone.complete(data.covariates)
    later = [name for treatment, before in (data.treatments or {}).items() for name in (treatment, *before)]
    fitted = cohort.has([*(later or [data.exposure]), data.outcome, *data.mediators])
    targets = (cohort.numbers(list(filter(None, [data.subgroup, data.treated])))[0] == 1).all(axis=1)
    covariates = design(cohort, data.covariates)[0]
    if (count := np.sum(targets & fitted)) < GROUPS or fitted.sum() < 4 * covariates.any(axis=0).sum():
        return Estimate.not_applicable(f"only {count} people are among those asked about")
    stands_for = cohort_weights(data, everyone, data.covariates)
    people = _People(data, cohort, covariates, stands_for * Weights(targets))
    if not data.treatments and not np.ptp(people.exposure[fitted]):
        return Estimate.not_applicable(f"{data.exposure} does not vary")
    answers = {"direct": _mediated, "indirect": _mediated, "dose_response": _at_dose, "sequence": _in_turn}
    return jackknife(answers.get(kind, _difference)(people).ravel(), int(fitted.sum()))


class _People:
    """Those who have the covariates. Answers are averaged over the `targets`, though they may lack all else."""

    def __init__(self, data: Data, cohort: Batch, covariates: Floats, targets: Weights) -> None:
        self.data, self.cohort, self.covariates, self._targets = data, cohort, covariates, targets
        self.exposure, self.outcome = np.hsplit(cohort.numbers([data.exposure, data.outcome])[0], 2)

    def regress(self, terms: Floats, values: Floats) -> Floats:
        """Among those who have the terms and the values."""
        known = ~np.isnan(terms.sum(axis=1) + values.sum(axis=1))
        return regress(np.where(known[:, None], terms, 0), np.where(known[:, None], values, 0), 1.0 * known)

    def mean(self, terms: Floats) -> Floats:
        """A row, to multiply by slopes."""
        known = ~np.isnan(terms.sum(axis=1))
        return (self._targets * Weights(known)).means(np.where(known[:, None], terms, 0))[:, None]


def _is_binary(values: Floats) -> bool:
    return not np.nan_to_num(values * (values - 1)).any()


def _crossed(exposure: Floats, terms: Floats) -> Floats:
    return np.hstack([terms, exposure * terms])


def _difference(people: _People) -> Floats:
    """The exposure's slope may vary with each covariate."""
    given = people.covariates
    return (
        people.mean(given)
        @ people.regress(_crossed(people.exposure, given), people.outcome)[:, given.shape[1] :]
    )


def _at_dose(people: _People) -> Floats:
    """A cubic in the exposure, or a term for each of its few levels. Its slope may vary with each covariate."""
    assert people.data.question is not None
    exposure, given, dose = people.exposure, people.covariates, people.data.question.doses[0]
    seen = exposure[~np.isnan(exposure + people.outcome)]
    levels = np.unique(seen)

    def terms(doses: Floats) -> Floats:
        if len(levels) <= MOST_LEVELS and dose in levels:
            is_common = np.sum(seen == dose) >= 4 * given.shape[1]
            return np.hstack(
                [_crossed(doses == dose if is_common else doses, given), (doses == levels) + 0 * doses]
            )
        doses = (doses - seen.mean()) / seen.std()
        return np.hstack([_crossed(doses, given), np.vander(doses[:, 0], _DEGREE + 1)[:, :-2]])

    return people.mean(terms(np.full(exposure.shape, dose))) @ people.regress(terms(exposure), people.outcome)


def _mediated(people: _People) -> Floats:
    """The exposure may interact with each mediator and covariate, after Valeri and VanderWeele (2013)."""
    question, exposure, given = people.data.question, people.exposure, people.covariates
    assert question is not None
    causes = np.hstack([given, design(people.cohort, people.data.mediators)[0, :, 1:]])
    on_causes = people.regress(_crossed(exposure, given), causes)
    on_outcome = np.split(people.regress(_crossed(exposure, causes), people.outcome), 2, axis=1)

    def outcome(set_to: Floats, mediators_at: Floats) -> Floats:
        means = np.split(people.mean(_crossed(set_to, _crossed(mediators_at, given))), 2, axis=-1)
        return np.asarray(means[0] @ on_causes @ on_outcome[0] + means[1] @ on_causes @ on_outcome[1])

    is_contrast = question.contrast or _is_binary(exposure)
    low, step = (
        (np.zeros(exposure.shape), 1) if is_contrast else (exposure, _SMALL_STEP * np.nanstd(exposure))
    )
    crossed = outcome(low + step, low)
    if question.effect == "direct":
        return (crossed - outcome(low, low)) / step
    return (outcome(low + step, low + step) - crossed) / step


def _in_turn(people: _People) -> Floats:
    """Iterated conditional expectations (Bang and Robins 2005), from the last treatment back to the first."""
    question, treatments, cohort = people.data.question, people.data.treatments, people.cohort
    assert question is not None and treatments is not None
    taken = np.hsplit(cohort.numbers(list(treatments))[0], len(treatments))

    def terms(history: Floats, doses: list[Floats]) -> Floats:
        doses = list(map(cohort.as_terms, treatments, doses))
        pairs, given = list(combinations(doses, 2)), np.hstack(doses)
        if history.shape[1] * given.shape[1] * _PEOPLE_FOR_A_TERM <= len(history):
            pairs.append((given, history[:, 1:]))
        products = ((one[..., None] * other[:, None]).reshape(len(history), -1) for one, other in pairs)
        return np.hstack([history, given, *products])

    def mean(arm: int) -> Floats:
        """What is regressed at each turn is `expected @ slopes`."""
        expected, slopes = people.outcome, np.ones((1, 1))
        for turn, before in reversed(list(enumerate(treatments.values()))):
            history = design(cohort, before)[0]
            contrast = question.contrasts[turn] or ((0, 1) if _is_binary(taken[turn]) else None)
            slopes = people.regress(terms(history, taken[: turn + 1]), expected) @ slopes
            # With no contrast, each treatment is moved by one unit in all.
            dose = np.full(taken[turn].shape, contrast[arm], float) if contrast else taken[turn] + arm - 0.5
            expected = terms(history, [*taken[:turn], dose])
        return people.mean(expected) @ slopes

    return mean(1) - mean(0)
