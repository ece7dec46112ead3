from typing import Any

from pydantic import PositiveFloat

from causalworld import Stage, Trap


class UShape(Trap):
    """Too little of a driver does as much harm as too much, so its cis variant shows no effect.

    Args:
        on_liability: The weight on the square of the driver's level, in SDs.
        strength: Multiplies that.
        name: Its label, which a second trap of this kind needs.
    """

    id = "X10"
    reserved_place = 13

    on_liability: PositiveFloat = 0.15

    def plant(self, stage: Stage) -> None:
        driver = stage.protein()
        for visit in stage.visits:
            stage.shift(
                visit["drive"], _bowl, level=driver.level(visit), weight=self.strength * self.on_liability
            )
        stage.driver(driver)
        stage.ask(driver.level(), stage["liability"], naive="cis_instrument", doses=(-2, -1, 0, 1, 2))


def _bowl(level: Any, weight: Any) -> Any:
    return weight * (level**2 - 1)
