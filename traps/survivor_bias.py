from statistics import NormalDist
from typing import Annotated, Any

import numpyro.distributions as dist
from jax.scipy.special import ndtr
from pydantic import Field

from causalworld import Stage
from causalworld.traps.on_sites import DecoyTrap


class SurvivorBias(DecoyTrap):
    """The disease kills before recruitment, and so does the decoy. Among survivors it looks protective.

    Args:
        survivors: The share of people who live to be enrolled.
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
        a, b = self.strength * self.liability_on_death, self.strength * self.decoy_on_death
        reserve = NormalDist().inv_cdf(self.survivors) * (1 + a**2 + b**2) ** 0.5
        causes = {"liability": stage.z(outcome), "level": stage.z(exposure) if self.exposure else exposure}
        survived = stage.site("survived", _survived, reserve=reserve, a=a, b=b, **causes)
        if "survivors" in self.model_fields_set:
            within = min(self.survivors, 1 - self.survivors) / 10
            stage.expect(
                survived,
                mean=self.survivors,
                within=within,
                otherwise="to meet `survivors`, lower the strength",
            )
        stage.enrol(survived)
        stage.ask(exposure, outcome)


def _survived(reserve: Any, a: Any, liability: Any, b: Any, level: Any) -> dist.Distribution:
    return dist.Bernoulli(ndtr(reserve - a * liability - b * level))
