"""How an estimator is called, what it aims at, and how its answer is read."""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from causalworld.base.errors import InputError, unknown
from causalworld.estimators.data import GROUPS, OPTIONAL_ROLES, Data, copy_of
from causalworld.estimators.estimate import Z_95, Estimate

Scale = Literal["mean", "log_hazard"]
Answer: TypeAlias = Estimate | tuple[float, float] | tuple[float, float, float]

KINDS = ("average", "subgroup", "treated", "direct", "indirect", "dose_response", "sequence")


@dataclass(frozen=True)
class Estimator:
    """A function of `Data`, with what it needs and what it aims at.

    Args:
        function: Returns an `Estimate`, `(estimate, se)` or `(estimate, lower, upper)`.
        scale: What the exposure is taken to change: the outcome's mean, or the event's log hazard.
        oracle: Whether a study gives it the hidden variables that certificates count as known.
        reads: The fields of `Data` that it needs, such as "covariates", so that a study need not draw the rest. By
            default it gets all, and "genotypes" brings "ancestry".
        answers: The kinds of question that it aims at: average, subgroup, treated, direct, indirect, dose_response
            and sequence. A study scores it on the others too, and marks those results as off target. Unless it
            answers "subgroup" itself, it is given only a subgroup's people. If it does, it is off target for a
            subgroup that the exposure can change.

    >>> import pandas as pd
    >>> from causalworld.estimators import Data, Estimator
    >>> difference = Estimator(lambda data: (data.table["y"].diff().iloc[1], 0.5), answers="treated")
    >>> difference(Data(pd.DataFrame({"x": [0, 1], "y": [2, 5]}), "x", "y")).estimate
    3.0
    """

    function: Callable[[Data], Answer]
    _: KW_ONLY
    scale: Scale = "mean"
    oracle: bool = False
    reads: Collection[str] | None = None
    answers: Collection[str] = ("average",)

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
        # Emptied, so that its answer does not depend on what others in the study read.
        changes: dict[str, Any] = {
            role: [] if role in GROUPS else None for role in OPTIONAL_ROLES - roles_read(self)
        }
        if data.subgroup and "subgroup" not in self.answers:
            data = copy_of(data, table=data.table[data.table[data.subgroup] == 1])
        try:
            found = read_answer(self.function(copy_of(data, **changes)))
        except Exception as error:
            return Estimate(status="failed", message=f"{type(error).__name__}: {error}")
        if found.status == "ok" and data.question and data.question.doses and not is_aimed(self, data):
            return _on_the_line(found, data, data.question.doses[0])
        return found


def is_aimed(estimator: Estimator, data: Data) -> bool:
    """Whether it aims at what was asked. The average effect in a subgroup's people is the subgroup's effect."""
    kind = data.question.kind if data.question else "average"
    if data.treated and "treated" not in estimator.answers:
        return False
    return kind in estimator.answers or (kind == "subgroup" and "average" in estimator.answers)


def _on_the_line(slope: Estimate, data: Data, dose: float) -> Estimate:
    """What a slope implies for the mean outcome at a dose: a straight line through the means."""
    exposure, outcome = data.complete(data.exposure, data.outcome).to_numpy(float).T
    se = slope.se if np.isfinite(slope.se) else (slope.upper - slope.lower) / (2 * Z_95)
    step, level_se = dose - exposure.mean(), (outcome - slope.estimate * exposure).std() / len(outcome) ** 0.5
    return Estimate.normal(outcome.mean() + slope.estimate * step, np.hypot(se * step, level_se))


def _names(given: Collection[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(sorted(set(given)))


def roles_read(*estimators: Estimator) -> frozenset[str]:
    roles = frozenset().union(*(OPTIONAL_ROLES if each.reads is None else each.reads for each in estimators))
    return roles | {"ancestry"} if "genotypes" in roles else roles


def read_answer(answer: Any) -> Estimate:
    match answer:
        case Estimate(status="not_applicable" | "failed"):
            return answer
        case Estimate(status="ok", estimate=estimate, lower=lower, upper=upper):
            if not (np.isfinite(estimate) and lower <= upper):
                raise ValueError(f"the estimate is {estimate}, with an interval of {lower} to {upper}")
            return answer
        case np.ndarray() | pd.Series():
            return read_answer(answer.tolist())
        case (estimate, se):
            return Estimate.normal(estimate, se)
        case (estimate, lower, upper):
            return read_answer(
                Estimate(float(estimate), float(lower), float(upper), (upper - lower) / (2 * Z_95))
            )
    raise TypeError(f"return an Estimate, (estimate, se) or (estimate, lower, upper), not {answer!r:.60}")
