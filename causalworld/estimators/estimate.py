"""What every estimator returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from math import inf, isfinite, log, nan
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

Floats: TypeAlias = NDArray[np.float64]
Status = Literal["ok", "not_applicable", "failed"]

Z_95 = float(special.ndtri(0.975))
FIGURES = ("estimate", "lower", "upper", "se", "p_value")


@dataclass(frozen=True)
class Estimate:
    """An effect with its 95% interval.

    Args:
        estimate: The effect.
        lower, upper: The ends of the interval.
        se: The standard error.
        p_value: Two-sided, for no effect. Without one, a study asks whether the interval holds 0.
        status: "ok", "not_applicable" or "failed".
        message: Why there is no estimate, unless the status is "ok".
        details: Any further figures, by name.
        effects: For effects given covariates: takes a DataFrame of those, and returns the effect for each row.
    """

    estimate: float = nan
    lower: float = nan
    upper: float = nan
    se: float = nan
    p_value: float = nan
    _: KW_ONLY
    status: Status = "ok"
    message: str = ""
    details: Mapping[str, float] = field(default_factory=dict)
    effects: Callable[[pd.DataFrame], Any] | None = field(default=None, repr=False)

    @classmethod
    def normal(cls, estimate: float, se: float, **details: float) -> Self:
        """An estimate whose interval and p-value both come from the normal distribution.

        Args:
            estimate: The effect. If it is not finite, the status is "failed".
            se: Its standard error, which must be finite and above 0.
            details: Any further figures, by name.
        """
        estimate, se = float(estimate), float(se)
        if not (isfinite(estimate) and 0 < se < inf):
            return cls(status="failed", message=f"the estimate is {estimate} and its standard error {se}")
        test = z_test(estimate / se)
        p_value = test.pop("p_value")
        test.update(zip(details, map(float, details.values()), strict=True))
        return cls(estimate, estimate - Z_95 * se, estimate + Z_95 * se, se, p_value, details=test)

    @classmethod
    def not_applicable(cls, reason: str) -> Self:
        """No estimate, because the data lack what the method needs.

        Args:
            reason: What they lack.
        """
        return cls(status="not_applicable", message=reason)


@dataclass
class Estimates:
    """One for each cohort of a batch: normal ones as arrays, and in `others` those that take their place."""

    estimate: Floats
    se: Floats
    details: Mapping[str, Any] = field(default_factory=dict)
    others: dict[int, Estimate] = field(default_factory=dict)

    @classmethod
    def of(cls, estimates: Sequence[Estimate]) -> Self:
        unknown = np.full(len(estimates), nan)
        return cls(unknown, unknown, others=dict(enumerate(estimates)))

    @classmethod
    def joined(cls, parts: Sequence["Estimates"], rows: Sequence[NDArray[np.intp]] = ()) -> "Estimates":
        """In turn, or each part at its `rows`. Several parts lose their details, which a study does not keep."""
        if len(parts) == 1:
            return parts[0]
        figures, others, first = np.concatenate([(part.estimate, part.se) for part in parts], axis=1), {}, 0
        places = np.concatenate(rows) if rows else np.arange(figures.shape[1])
        for part in parts:
            others.update({int(places[first + row]): other for row, other in part.others.items()})
            first += len(part)
        estimate, se = figures[:, np.argsort(places)]
        return cls(estimate, se, others=others)

    def __len__(self) -> int:
        return len(self.estimate)

    def __getitem__(self, row: int) -> Estimate:
        if row in self.others:
            return self.others[row]
        details = {name: np.broadcast_to(values, len(self))[row] for name, values in self.details.items()}
        return Estimate.normal(self.estimate[row], self.se[row], **details)

    @property
    def p_value(self) -> Any:
        with np.errstate(all="ignore"):
            return _p_value(self.estimate / self.se)

    def but(self, rows: Any, other: Estimate) -> Self:
        """With `other` wherever `rows` is true, unless an earlier one stands there."""
        self.others = dict.fromkeys(np.flatnonzero(rows).tolist(), other) | self.others
        return self

    def columns(self) -> tuple[Floats, NDArray[np.object_]]:
        """A row for each cohort: of `FIGURES`, and of its status and message."""
        estimate, se = self.estimate, self.se
        with np.errstate(all="ignore"):
            figures = [estimate, estimate - Z_95 * se, estimate + Z_95 * se, se, self.p_value]
        numbers, words = np.stack(figures, axis=1), np.full((len(self), 2), np.array(["ok", ""], object))
        unsound = np.flatnonzero(~(np.isfinite(estimate) & (se > 0) & (se < inf))).tolist()
        if others := {row: self[row] for row in unsound} | self.others:
            numbers[list(others)] = [[vars(each)[name] for name in FIGURES] for each in others.values()]
            words[list(others)] = [(each.status, each.message) for each in others.values()]
        return numbers, words


def read_answer(answer: Any) -> Estimate:
    match answer:
        case (estimate, se):
            return Estimate.normal(estimate, se)
        case Estimate(status="not_applicable" | "failed"):
            return answer
        case Estimate(status="ok", estimate=estimate, lower=lower, upper=upper):
            if not (np.isfinite(estimate) and lower <= upper):
                raise ValueError(f"the estimate is {estimate}, with an interval of {lower} to {upper}")
            return answer
        case np.ndarray() | pd.Series():
            return read_answer(answer.tolist())
        case (estimate, lower, upper):
            return read_answer(
                Estimate(float(estimate), float(lower), float(upper), (upper - lower) / (2 * Z_95))
            )
    raise TypeError(f"return an Estimate, (estimate, se) or (estimate, lower, upper), not {answer!r:.60}")


def neg_log10_p(z: float | Floats) -> Floats:
    """Two-sided, and finite long after the p-value itself has underflowed to 0."""
    return np.asarray(abs(special.log_ndtr(-np.abs(z)) + log(2)) / log(10))


def z_test(z: float) -> dict[str, float]:
    return {"z": float(z), "p_value": float(_p_value(z)), "neg_log10_p": float(neg_log10_p(z))}


def _p_value(z: float | Floats) -> Any:
    return 2 * special.ndtr(-np.abs(z))
