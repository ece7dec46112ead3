"""A figure measured from the release, beside a published one."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from causalworld.report.cohort import ABSENT
from causalworld.report.observed import FEWEST_PEOPLE


class Source(NamedTuple):
    name: str
    url: str


def pmc(number: int) -> Source:
    return Source(f"PMC{number}", f"https://pmc.ncbi.nlm.nih.gov/articles/PMC{number}/")


# The tolerances: of a mean and an SD as shares of the published SD, and of a percentage in points.
_MEAN_IN_SDS, _SD_SHARE, _POINTS = 0.5, 0.25, 5.0


class Limit(NamedTuple):
    statistic: str
    ours: float
    published: float
    margin: float

    @property
    def miss(self) -> str | None:
        if abs(self.ours - self.published) <= self.margin:
            return None
        return f"{self.statistic} {'low' if self.ours < self.published else 'high'}".strip()


@dataclass(frozen=True)
class Comparison:
    quantity: str
    published: str
    source: Source
    count: int
    limits: tuple[Limit, ...]

    @property
    def ours(self) -> str:
        if self.count < FEWEST_PEOPLE:
            return ABSENT
        decimals = 2 if self.limits[0].published < 10 else 1
        return " ± ".join(f"{limit.ours:.{decimals}f}" for limit in self.limits)

    @property
    def tolerance(self) -> str:
        return ", ".join(f"{limit.statistic} ±{limit.margin:.4g}".strip() for limit in self.limits)

    @property
    def verdict(self) -> Literal["within", "outside", "too few", "no data"]:
        if self.count < FEWEST_PEOPLE:
            return "too few" if self.count else "no data"
        return "outside" if self.misses else "within"

    @property
    def misses(self) -> list[str]:
        return [limit.miss for limit in self.limits if limit.miss]


def spread(quantity: str, values: pd.Series, published: tuple[float, float], source: Source) -> Comparison:
    mean, sd = published
    limits = (
        Limit("mean", values.mean(), mean, _MEAN_IN_SDS * sd),
        Limit("SD", values.std(), sd, _SD_SHARE * sd),
    )
    return Comparison(quantity, f"{mean} ± {sd}", source, values.count(), limits)


def one_figure(
    quantity: str, ours: float, count: int, published: float, source: Source, margin: float = _POINTS
) -> Comparison:
    """The default margin is a percentage's."""
    return Comparison(quantity, f"{published:,}", source, count, (Limit("", ours, published, margin),))
