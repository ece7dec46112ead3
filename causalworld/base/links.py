"""The scales on which two means may be compared."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

OutcomeScale = Literal["mean", "log_odds", "log_ratio"]


class Link(NamedTuple):
    """A function of a mean, and its first two derivatives."""

    of: Callable[[Any], Any]
    slope: Callable[[Any], Any]
    curvature: Callable[[Any], Any]


LINKS: Mapping[OutcomeScale, Link] = {
    "mean": Link(lambda mean: mean, np.ones_like, np.zeros_like),
    "log_odds": Link(
        lambda risk: np.log(risk) - np.log1p(-risk),
        lambda risk: 1 / (risk * (1 - risk)),
        lambda risk: (2 * risk - 1) / (risk * (1 - risk)) ** 2,
    ),
    "log_ratio": Link(np.log, np.reciprocal, lambda mean: -1 / mean**2),
}
