"""What summary statistics say of one trait: its scale, and how much of it the variants explain."""

import re
from dataclasses import dataclass

import numpy as np
from scipy import special

from causalworld.estimators.estimate import Floats
from causalworld.estimators.mr.statistics import SummaryStatistics, decorrelate

_LOG_ODDS = re.compile(r"(log|ln)\W*_?(odds|or\b)|logit", re.IGNORECASE)
_STANDARDISED = re.compile(r"\b(s\.?d|std|standard\w*|z|z.?scores?|i?rnt|int)\b|normal", re.IGNORECASE)


@dataclass(frozen=True)
class Trait:
    """`role` is "exposure" or "outcome"."""

    statistics: SummaryStatistics
    role: str

    @property
    def se(self) -> Floats:
        return np.asarray(getattr(self.statistics, f"se_{self.role}"))

    @property
    def z(self) -> Floats:
        return np.asarray(getattr(self.statistics, f"beta_{self.role}") / self.se)

    @property
    def units(self) -> str:
        return str(max(self.statistics.traits.get(f"units.{self.role}", [""])))

    @property
    def is_log_odds(self) -> bool:
        return bool(_LOG_ODDS.search(self.units)) if self.units else self._is_disease

    @property
    def is_standardised(self) -> bool:
        return not self.units or bool(_STANDARDISED.search(self.units))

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

    def sd(self) -> float | None:
        """In its units. A variant's squared error is the trait's variance over n times its own."""
        frequency = self._column("eaf")
        spread, precision = 2 * self._people * frequency * (1 - frequency), self.se**-2
        if not (known := spread > 0).any():
            return None
        return float(np.sqrt(spread[known] @ precision[known] / (precision[known] @ precision[known])))

    def _to_liability(self) -> Floats:
        """What turns r² among cases and controls into r² of a normal liability (Lee 2011)."""
        if not self._is_disease:
            return np.ones(len(self.statistics))
        prevalence, share = self._column("prevalence"), self._cases / self._people
        density = np.exp(-(special.ndtri(prevalence) ** 2) / 2) / np.sqrt(2 * np.pi)
        return np.asarray((prevalence * (1 - prevalence) / density) ** 2 / (share * (1 - share)))

    @property
    def _is_disease(self) -> bool:
        return bool(_LOG_ODDS.search(self.units) or ((self._cases > 0) & (self._cases < self._people)).any())

    @property
    def _cases(self) -> Floats:
        return self._column("ncase")

    @property
    def _people(self) -> Floats:
        counted, stated = self._cases + self._column("ncontrol"), getattr(self.statistics, f"n_{self.role}")
        return np.where(counted > 3, counted, np.nan if stated is None else stated)

    def _column(self, kind: str) -> Floats:
        unknown = np.full(len(self.statistics), np.nan)
        return np.asarray(self.statistics.traits.get(f"{kind}.{self.role}", unknown))
