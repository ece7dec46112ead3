"""How an estimator is called, what it aims at, and how its answer is read."""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial, update_wrapper
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from causalworld.base.errors import InputError, unknown
from causalworld.estimators.batch import Batch, batch_of
from causalworld.estimators.data import GROUPS, OPTIONAL_ROLES, Data, copy_of
from causalworld.estimators.estimate import Z_95, Estimate, Estimates, Floats
from causalworld.estimators.estimate import read_answer as read_answer
from causalworld.estimators.mapped import Mapped

Scale = Literal["mean", "log_hazard"]
Answer: TypeAlias = Estimate | tuple[float, float] | tuple[float, float, float] | Callable[[Any], Any]

EFFECTS = ("average", "subgroup", "treated", "direct", "indirect", "dose_response", "sequence")
RATIOS = ("log_odds", "log_ratio")
KINDS = (*EFFECTS, "rule", "conditional", *RATIOS)


@dataclass(frozen=True)
class Estimator:
    """A function of `Data`, with what it needs and what it aims at.

    Args:
        function: Returns an `Estimate`, `(estimate, se)` or `(estimate, lower, upper)`. Asked for effects given
            covariates, it may return a function from a DataFrame of those to the effect for each row.
        scale: What the exposure is taken to change: the outcome's mean, or the event's log hazard.
        oracle: Whether a study gives it the hidden variables that certificates count as known.
        reads: The fields of `Data` that it needs, such as "covariates", so that a study need not draw the rest. By
            default it gets all, and "genotypes" brings "ancestry".
        answers: The kinds of question that it aims at: average, subgroup, treated, direct, indirect, dose_response,
            sequence, rule and conditional; and log_odds or log_ratio, if it follows `data.question.scale`.
            A study scores it on the others too, and marks those results as off target. Unless it
            answers "subgroup" itself, it is given only a subgroup's people. If it does, it is off target for a
            subgroup that the exposure can change.
        jax: Whether the function is written in JAX, so that a study can compile it and map it over cohorts. It then
            takes a dict of one cohort's arrays, by the names of `Data`'s fields: "exposure", "outcome", and a matrix
            for each list of columns, such as "covariates". It must leave out those who are not "enrolled".

    >>> import pandas as pd
    >>> from causalworld.estimators import Data, Estimator
    >>> difference = Estimator(lambda data: (data.table["y"].diff().iloc[1], 0.5), answers="treated")
    >>> difference(Data(pd.DataFrame({"x": [0, 1], "y": [2, 5]}), "x", "y")).estimate
    3.0
    """

    function: Callable[[Any], Answer]
    _: KW_ONLY
    scale: Scale = "mean"
    oracle: bool = False
    reads: Collection[str] | None = None
    answers: Collection[str] = ("average",)
    jax: bool = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"an estimator is made of a function, and {self.function!r:.40} is not one")
        if self.scale not in get_args(Scale):
            raise unknown("scale", self.scale, get_args(Scale))
        if self.reads is not None:
            reads = _names(self.reads)
            if strange := set(reads) - OPTIONAL_ROLES - {"exposure", "outcome", "selected"}:
                raise unknown("field to read", min(strange), sorted(OPTIONAL_ROLES))
            object.__setattr__(self, "reads", reads)
        object.__setattr__(self, "answers", _names(self.answers))
        if strange := set(self.answers) - set(KINDS):
            raise unknown("kind of question", min(strange), KINDS)

    def __call__(self, data: Data) -> Estimate:
        """Fit on a copy of the data. Whatever goes wrong becomes a status of "failed".

        Args:
            data: The people, and what each column is.
        """
        if data.subgroup and "subgroup" not in self.answers:
            data = copy_of(data, table=data.table[data.table[data.subgroup] == 1])
        function = Batched(Mapped(self.function)) if self.jax else self.function
        found = attempt(function, copy_of(data, **_unread(self)))
        return _on_the_line(found, data) if _needs_a_line(self, data) else found


class Batched:
    """A function of a `Batch`, as one of `Data`. Its batch has everyone enrolled, and gaps only if it is one cohort."""

    def __init__(self, function: Callable[[Batch], Estimates]) -> None:
        self._function = function
        update_wrapper(self, function, updated=())

    def __call__(self, data: Data) -> Estimate:
        return self._fit_batch(batch_of(data))[0]

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def _fit_batch(self, batch: Batch) -> Estimates:
        return self._function(batch)


class BatchFitter:
    """Gives each cohort of a batch what the estimator would give it alone. One serves one run of a study."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator, self._unread = estimator, _unread(estimator)
        self._mapped = Mapped(estimator.function) if estimator.jax else None

    def __call__(self, batch: Batch) -> Estimates:
        estimator, function = self.estimator, self.estimator.function
        batch = replace(batch, roles=(roles := copy_of(batch.roles, **self._unread)))
        if roles.subgroup and "subgroup" not in estimator.answers:
            batch = batch.among(roles.subgroup)
        if self._mapped:
            found = _attempt_batch(self._mapped, batch)
        elif fits_batches(estimator):
            read = [roles.exposure, roles.outcome, *(name for role in GROUPS for name in vars(roles)[role])]
            fit = partial(_attempt_batch, function._fit_batch)  # type: ignore[attr-defined]
            found = Estimates.joined(list(map(fit, batch.rectangles(read))))
        else:
            found = Estimates.of([attempt(function, batch.data(row)) for row in range(len(batch))])
        if _needs_a_line(estimator, roles):
            return Estimates.of([_on_the_line(found[row], batch.data(row)) for row in range(len(batch))])
        return found


def fits_batches(estimator: Estimator) -> bool:
    return "_fit_batch" in vars(
        type(estimator.function)
    )  # Not inherited, since a subclass may answer otherwise.


def attempt(function: Callable[[Any], Answer], data: Data) -> Estimate:
    try:
        answer = function(data)
        if callable(answer) and data.question and data.question.given:
            return Estimate(
                float(effects_at(answer, data.complete(*data.question.given)).mean()), effects=answer
            )
        return read_answer(answer)
    except Exception as error:
        return failure(error)


def effects_at(learner: Callable[[pd.DataFrame], Any], people: pd.DataFrame) -> Floats:
    effects = np.ravel(learner(people)).astype(float)
    if len(effects) != len(people) or not np.isfinite(effects).all():
        raise ValueError(f"the function must return a finite effect for each of {len(people):,} rows")
    return effects


def _attempt_batch(fit: Callable[[Batch], Estimates], batch: Batch) -> Estimates:
    """One cohort's failure is not the others'."""
    try:
        return fit(batch)
    except Exception as error:
        if len(batch) == 1:
            return Estimates.of([failure(error)])
    alone = (batch.cohorts(slice(row, row + 1)) for row in range(len(batch)))
    return Estimates.joined([_attempt_batch(fit, each) for each in alone])


def failure(error: Exception) -> Estimate:
    return Estimate(status="failed", message=f"{type(error).__name__}: {error}")


def _unread(estimator: Estimator) -> dict[str, Any]:
    """These roles are emptied, so that its answer does not depend on what others in the study read."""
    return {role: [] if role in GROUPS else None for role in OPTIONAL_ROLES - roles_read(estimator)}


def is_aimed(estimator: Estimator, data: Data) -> bool:
    """Whether it aims at what was asked. The average effect in a subgroup's people is the subgroup's effect."""
    kind = data.question.kind if data.question else "average"
    if data.question and data.question.scale not in ("mean", *estimator.answers):
        return False
    if data.treated and "treated" not in estimator.answers:
        return False
    return kind in estimator.answers or (kind == "subgroup" and "average" in estimator.answers)


def _needs_a_line(estimator: Estimator, data: Data) -> bool:
    return bool(data.question and data.question.doses) and not is_aimed(estimator, data)


def _on_the_line(slope: Estimate, data: Data) -> Estimate:
    """What a slope implies for the mean outcome at the dose: a straight line through the means."""
    if slope.status != "ok" or data.question is None:
        return slope
    dose = data.question.doses[0]
    exposure, outcome = data.complete(data.exposure, data.outcome).to_numpy(float).T
    se = slope.se if np.isfinite(slope.se) else (slope.upper - slope.lower) / (2 * Z_95)
    step, level_se = dose - exposure.mean(), (outcome - slope.estimate * exposure).std() / len(outcome) ** 0.5
    return Estimate.normal(outcome.mean() + slope.estimate * step, np.hypot(se * step, level_se))


def _names(given: Collection[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(sorted(set(given)))


def roles_read(*estimators: Estimator) -> frozenset[str]:
    roles = frozenset().union(*(OPTIONAL_ROLES if each.reads is None else each.reads for each in estimators))
    return roles | {"ancestry"} if "genotypes" in roles else roles
