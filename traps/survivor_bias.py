from typing import Annotated

from pydantic import Field

from causalworld import Stage
from causalworld.traps.on_sites import DecoyTrap


class SurvivorBias(DecoyTrap):
    """The disease kills before recruitment, and so does the decoy. Among survivors it looks protective.

    Args:
        survivors: The share of people who live to be enrolled. It is met to a tenth of the rarer outcome's share.
        liability_on_death: What one SD of the liability adds to the probit of death.
        decoy_on_death: What one SD of the decoy adds to it.
        exposure, outcome: Sites of any model, to take the places of the decoy and the liability.
        strength: Multiplies both weights.
        name: Its label, which a second trap of this kind needs.
    """

    id = "X6"
    reserved_place = 11

    survivors: Annotated[float, Field(ge=0.05, lt=1)] = 0.7
    liability_on_death: float = 0.6
    decoy_on_death: float = 0.6

    def plant(self, stage: Stage) -> None:
        exposure, outcome = self._sites(stage, "selection")
        causes = {"liability": stage.z(outcome), "level": stage.z(exposure) if self.exposure else exposure}
        weights = -self.liability_on_death, -self.decoy_on_death
        stage.enrol(self._event(stage, "survived", "survivors", weights, **causes))
        stage.ask(exposure, outcome)
