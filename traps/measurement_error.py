from typing import Any

import numpyro.distributions as dist
from pydantic import PositiveFloat

from causalworld import Stage
from causalworld.traps.on_sites import ObservationTrap


class MeasurementError(ObservationTrap):
    """A site is read with normal error. In an exposure that shrinks a slope by var / (var + sd²).

    Args:
        site: The site that is misread.
        sd: The error's SD, in the site's units.
        on: A site that the error follows, which makes it differential.
        weight: What one unit of `on` adds to the reading.
        exposure, outcome: The question that it asks. Without them it asks none, so compose it with an `Ask`.
        strength: Multiplies the whole error.
        name: Its label, which a second trap of this kind needs.
    """

    id = "MeasurementError"

    sd: PositiveFloat = 1.0
    on: str | None = None
    weight: float = 0.5

    def plant(self, stage: Stage) -> None:
        sd, weight = self.strength * self.sd, self.strength * self.weight
        stage.observe(self.site, _with_error, sd=sd, on=self.on or 0.0, weight=weight)
        self._ask(stage)


def _with_error(value: Any, sd: Any, on: Any, weight: Any) -> dist.Distribution:
    return dist.Normal(value + weight * on, sd)
