"""What summary statistics say of one trait: its scale, and how much of it the variants explain."""

import re
from typing import NamedTuple

import numpy as np
from scipy import special

from causalworld.base.errors import InputError
from causalworld.estimators.estimate import Floats
from causalworld.estimators.mr.statistics import SummaryStatistics, decorrelate

PRIOR_EFFECT_IN_SD, _PRIOR_LOG_ODDS = 0.15, 0.2
_LOG_ODDS = re.compile(r"(log|ln)\W*_?(odds|hazard|(or|hr|rr)\b)|logit", re.IGNORECASE)
_STANDARDISED = re.compile(r"\b(s\.?d|std|standard\w*|z|z.?scores?|i?rnt|int)\b|normal", re.IGNORECASE)


_FEWEST_CASES = 50


class Prior(NamedTuple):
    """The SD of a causal variant's effect. The trait may as well call for `rivals`, and conceivably for `extremes`."""

    sd: float
    remark: str = ""
    rivals: tuple[float, ...] = ()
    extremes: tuple[float, ...] = ()


def _near(implied: float, expected: float) -> bool:
    """Covariates, imputation and meta-analysis all move the SD that errors imply."""
    return expected / 3 < implied < expected * 3


def to_liability(prevalence: Floats | float, share: Floats | float) -> Floats:
    """What turns r² among cases and controls into r² of a normal liability (Lee 2011)."""
    density = np.exp(-(special.ndtri(prevalence) ** 2) / 2) / np.sqrt(2 * np.pi)
    return np.asarray((prevalence * (1 - prevalence) / density) ** 2 / (share * (1 - share)))


class Trait:
    """`role` is "exposure" or "outcome"."""

    def __init__(self, statistics: SummaryStatistics, role: str) -> None:
        self.statistics, self.role = statistics, role
        self.se: Floats = getattr(statistics, f"se_{role}")
        self.z: Floats = getattr(statistics, f"beta_{role}") / self.se
        self.units = str(max(statistics.traits.get(f"units.{role}", [""])))
        self.is_log_odds = bool(_LOG_ODDS.search(self.units))
        self.is_standardised = bool(_STANDARDISED.search(self.units))
        self._cases, stated = self._column("ncase"), getattr(statistics, f"n_{role}")
        counted = self._cases + self._column("ncontrol")
        self._people: Floats = np.where(counted > 3, counted, np.nan if stated is None else stated)
        self._is_disease = self.is_log_odds or ((self._cases > 0) & (self._cases < self._people)).any()

    def lacks(self) -> list[str]:
        """The columns without which `explained` is unknown."""
        if not self._is_disease:
            return [f"samplesize.{self.role}"] if np.isnan(self._people).any() else []
        known = {
            "ncase": self._cases > 0,
            "ncontrol": self._people > self._cases
            if (self._cases > 0).all()
            else self._column("ncontrol") > 0,
            "prevalence": (self._column("prevalence") > 0) & (self._column("prevalence") < 1),
        }
        return [f"{kind}.{self.role}" for kind, given in known.items() if not given.all()]

    def explained(self) -> float:
        """The variants' r², from z and n alone, so that the trait's unit does not matter."""
        correlations = self.z * np.sqrt(self._to_liability() / (self.z**2 + self._people - 2))
        return float(np.sum(decorrelate(self.statistics, correlations) ** 2))

    def variance_of_correlation(self) -> float:
        """Of Fisher's transform of the root of `explained`."""
        return float(np.mean(self._to_liability()) / (self._people.mean() - 3))

    def prior(self) -> Prior:
        """On the scale that the units and the errors show."""
        (sd, is_rough), role = self._implied_sd(), self.role
        if self._is_disease:
            share = self._cases / self._people
            known = (share > 0) & (share < 1)
            variance = float(np.mean((share * (1 - share))[known])) if known.any() else None
            # A linear model's effects and errors are those of the log odds, times the variance of the status.
            if sd and variance and sd < 1 and not self.is_log_odds and _near(sd, np.sqrt(variance)):
                return Prior(_PRIOR_LOG_ODDS * variance, f"the {role} is a risk, fitted by a linear model")
            fits = not sd or (sd > 1 and (not variance or is_rough or _near(sd, variance**-0.5)))
            if fits and (self.is_log_odds or (sd and not self.units)):
                return Prior(_PRIOR_LOG_ODDS, f"the {role} is in log odds")
        elif sd and not is_rough and not self.is_standardised:
            rivals = (_PRIOR_LOG_ODDS * min(sd**2, 1),) if self.share_if_disease() else ()
            return Prior(PRIOR_EFFECT_IN_SD * sd, f"the {role}'s SD is estimated as {sd:.3g}", rivals)
        elif self.is_standardised and (not sd or _near(sd, 1)):
            return Prior(PRIOR_EFFECT_IN_SD)
        elif not self.units and (not sd or _near(sd, 1)):
            # Samples of 1,000 and of 100,000 would give these errors.
            sds = [sd] if sd else [0.1, 10, *self.se.min() * np.sqrt([500, 50_000])]
            remark = f"the {role}'s SD is taken to be 1, and others give this verdict too"
            return Prior(
                PRIOR_EFFECT_IN_SD, remark, (_PRIOR_LOG_ODDS,), tuple(PRIOR_EFFECT_IN_SD * np.array(sds))
            )
        raise self.unclear_scale()

    def share_if_disease(self) -> float | None:
        """Of cases, if a trait of no stated kind could be one. A logistic model's errors imply an SD of 2 or more."""
        sd, is_rough = self._implied_sd()
        if self.units or self._is_disease or is_rough or not sd:
            return None
        variance = min(sd**2, sd**-2)
        could_be = _FEWEST_CASES / np.nanmax(self._people) < variance < 0.3
        return 0.5 - max(0.25 - variance, 0) ** 0.5 if could_be else None

    def unclear_scale(self) -> InputError:
        (sd, _), role = self._implied_sd(), self.role
        stated = f"units.{role} is {self.units!r:.40}" if self.units else f"there is no units.{role}"
        implied = (
            f"its errors imply an SD of about {sd:.2g}" if sd else f"it lacks eaf.{role} or samplesize.{role}"
        )
        return InputError(
            f"the {role}'s scale is unclear: {stated}, and {implied}; correct that, or give its SD as --sd-{role} "
            f"(in Python, sd_{role}), which for log odds is {_PRIOR_LOG_ODDS / PRIOR_EFFECT_IN_SD:.3f}"
        )

    def _implied_sd(self) -> tuple[float | None, bool]:
        """A variant's squared error is the trait's variance over n times its own.

        It is rough if there are no frequencies, for the most precise variant is then taken to be common.
        """
        frequency = self._column("eaf")
        if np.isnan(frequency).all():
            frequency = self._column("eaf", "outcome" if self.role == "exposure" else "exposure")
        spread, precision = 2 * self._people * frequency * (1 - frequency), self.se**-2
        if (known := spread > 0).any():
            variance = spread[known] @ precision[known] / (precision[known] @ precision[known])
            return float(np.sqrt(variance)), False
        bounds = (self.se * np.sqrt(self._people / 2))[self._people > 0]
        return float(bounds.min()) if len(bounds) else None, True

    def _to_liability(self) -> Floats:
        if not self._is_disease:
            return np.ones(len(self.statistics))
        return to_liability(self._column("prevalence"), self._cases / self._people)

    def _column(self, kind: str, role: str = "") -> Floats:
        unknown = np.full(len(self.statistics), np.nan)
        return np.asarray(self.statistics.traits.get(f"{kind}.{role or self.role}", unknown))
