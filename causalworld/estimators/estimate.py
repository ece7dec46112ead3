"""What every estimator returns."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from math import log, nan
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats: TypeAlias = NDArray[np.float64]
Status = Literal["ok", "not_applicable", "failed"]

Z_95 = float(special.ndtri(0.975))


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

    @classmethod
    def normal(cls, estimate: float, se: float, **details: float) -> Self:
        """An estimate whose interval and p-value both come from the normal distribution.

        Args:
            estimate: The effect. If it is not finite, the status is "failed".
            se: Its standard error, which must be finite and above 0.
            details: Any further figures, by name.
        """
        estimate, se = float(estimate), float(se)
        if not (np.isfinite(estimate) and 0 < se < np.inf):
            return cls(status="failed", message=f"the estimate is {estimate} and its standard error {se}")
        test = z_test(estimate / se)
        p_value = test.pop("p_value")
        details = {name: float(value) for name, value in details.items()}
        return cls(estimate, estimate - Z_95 * se, estimate + Z_95 * se, se, p_value, details=test | details)

    @classmethod
    def not_applicable(cls, reason: str) -> Self:
        """No estimate, because the data lack what the method needs.

        Args:
            reason: What they lack.
        """
        return cls(status="not_applicable", message=reason)


def neg_log10_p(z: float | Floats) -> Floats:
    """Two-sided, and finite long after the p-value itself has underflowed to 0."""
    return np.asarray(np.abs(special.log_ndtr(-np.abs(z)) + log(2)) / log(10))


def z_test(z: float) -> dict[str, float]:
    exponent = float(neg_log10_p(z))
    return {"z": float(z), "p_value": 10**-exponent, "neg_log10_p": exponent}
