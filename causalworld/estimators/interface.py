"""What an estimator is given, and how its answer is read."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from causalworld.core.errors import InputError, unknown
from causalworld.estimators.columns import Columns
from causalworld.estimators.estimate import Z_95, Estimate

if TYPE_CHECKING:
    from causalworld.identification import Verdict

Scale = Literal["mean", "log_hazard"]

_GROUPS = ("covariates", "components", "genotypes", "proteins", "markers")
OPTIONAL_ROLES = frozenset({*_GROUPS, "time", "event"})


@dataclass(frozen=True, eq=False)
class Data:
    """Released columns, a row for each person, and what each is to the question. A missing value is NaN.

    `genotypes` are candidates, among which an estimator finds its own instruments. `components` stand for
    ancestry and the proteome's factors, and `proteins` are other assays. `selected` says who has the outcome;
    `markers` are signs of disease that everyone has. `time` and `event` are the follow-up.
    Only an oracle's data has hidden variables, and the certificate's `verdict`.
    """

    table: pd.DataFrame
    exposure: str
    outcome: str
    _: KW_ONLY
    covariates: Sequence[str] = ()
    components: Sequence[str] = ()
    genotypes: Sequence[str] = ()
    proteins: Sequence[str] = ()
    markers: Sequence[str] = ()
    selected: str | None = None
    time: str | None = None
    event: str | None = None
    verdict: "Verdict | None" = None
    _columns: Columns | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        named = [self.exposure, self.outcome, *filter(None, [self.selected, self.time, self.event])]
        for role in _GROUPS:
            if isinstance(group := getattr(self, role), str):
                raise InputError(f"give a list of columns, such as [{group!r}]")
            # A list picks columns of a DataFrame, and a copy has lists of its own.
            object.__setattr__(self, role, group := list(group))
            named.extend(group)
        present = set(self.table.columns.tolist())
        for column in named:
            if column not in present:
                raise unknown("column", column, map(str, self.table))

    def complete(self, *names: str) -> pd.DataFrame:
        """These columns, for the people who have all of them."""
        return self.table[list(dict.fromkeys(names))].dropna()


def sharing(data: Data, columns: Columns) -> Data:
    """For data whose table nobody will change: the built-in estimators then share the work of reading it."""
    object.__setattr__(data, "_columns", columns)
    return data


def columns_of(data: Data) -> Columns:
    return Columns(data.table) if data._columns is None else data._columns


Answer: TypeAlias = Estimate | tuple[float, float] | tuple[float, float, float]


@dataclass(frozen=True)
class Estimator:
    """A function of `Data`. It returns an `Estimate`, `(estimate, se)` or `(estimate, lower, upper)`.

    `scale` is what one unit of exposure is taken to change: the outcome's mean, or the event's log hazard.
    A study gives an `oracle` the hidden variables that certificates count as known. `reads` names the fields of
    `Data` that it needs, such as "covariates", so that a study need not draw the rest. By default it gets all.
    """

    function: Callable[[Data], Answer]
    _: KW_ONLY
    scale: Scale = "mean"
    oracle: bool = False
    reads: Collection[str] | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"an estimator is made of a function, and {self.function!r:.40} is not one")
        if self.scale not in get_args(Scale):
            raise unknown("scale", self.scale, get_args(Scale))
        if self.reads is not None:
            reads = {self.reads} if isinstance(self.reads, str) else set(self.reads)
            for role in reads - OPTIONAL_ROLES - {"exposure", "outcome", "selected"}:
                raise unknown("field to read", role, sorted(OPTIONAL_ROLES))
            object.__setattr__(self, "reads", tuple(sorted(reads)))

    def __call__(self, data: Data) -> Estimate:
        """Fit on a copy of the data. Whatever goes wrong becomes a status of "failed"."""
        # Emptied, so that its answer does not depend on what others in the study read.
        unread: dict[str, Any] = {
            role: () if role in _GROUPS else None for role in OPTIONAL_ROLES - roles_read(self)
        }
        own = replace(data, table=data.table.copy(), **unread)
        # Ours change no table, and so the copy stays like the original. A user's function might.
        if data._columns is not None and is_ours(self.function):
            sharing(own, data._columns)
        try:
            return read_answer(self.function(own))
        except Exception as error:
            return Estimate(status="failed", message=f"{type(error).__name__}: {error}")


def is_ours(function: Any) -> bool:
    """Whether causalworld defines this function, or this object's class. `functools.wraps` cannot pass for it."""
    is_plain = isinstance(function, FunctionType)
    module = function.__globals__.get("__name__") if is_plain else type(function).__module__
    return str(module).startswith("causalworld.")


def roles_read(*estimators: Estimator) -> frozenset[str]:
    return frozenset().union(*(OPTIONAL_ROLES if each.reads is None else each.reads for each in estimators))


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
