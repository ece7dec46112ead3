from typing import Any

from pydantic import PositiveFloat

from causalworld import Stage
from causalworld.traps.on_sites import DecoyTrap


class UShape(DecoyTrap):
    """Too little of a driver does as much harm as too much, so its cis variant shows no effect.

    Args:
        on_liability: The weight on the square of the driver's level, in SDs.
        exposure, outcome: Sites of any model. The exposure should be in SDs about 0. Its true effect changes.
        strength: Multiplies that.
        name: Its label, which a second trap of this kind needs.
    """

    id = "X10"
    reserved_place = 13

    on_liability: PositiveFloat = 0.15

    def plant(self, stage: Stage) -> None:
        weight, doses = self.strength * self.on_liability, (-2, -1, 0, 1, 2)
        if self.exposure:
            exposure, outcome = self.exposure, self.outcome or stage["liability"]
            pairs = [(exposure, outcome)]
        else:
            stage.driver(driver := stage.protein())
            exposure, outcome = driver.level(), stage["liability"]
            pairs = [(driver.level(visit), visit["drive"]) for visit in stage.visits]
        for level, target in pairs:
            stage.shift(target, _bowl, level=level, weight=weight)
        stage.ask(exposure, outcome, "association" if self.exposure else "cis_instrument", doses=doses)


def _bowl(level: Any, weight: Any) -> Any:
    return weight * (level**2 - 1)
