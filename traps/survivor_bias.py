from statistics import NormalDist
from typing import Annotated, Any

import numpyro.distributions as dist
from jax.scipy.special import ndtr
from pydantic import Field

from causalworld import Stage, Trap


class SurvivorBias(Trap):
    """The disease kills before recruitment, and so does the decoy. Among survivors it looks protective.

    Args:
        survivors: The share of people who live to be enrolled.
        liability_on_death: What one SD of the liability adds to the probit of death.
        decoy_on_death: What one SD of the decoy adds to it.
        strength: Multiplies both weights.
        name: Its label, which a second trap of this kind needs.
    """

    id = "X6"
    reserved_place = 11

    survivors: Annotated[float, Field(ge=0.05, lt=1)] = 0.7
    liability_on_death: float = 0.6
    decoy_on_death: float = 0.6

    def plant(self, stage: Stage) -> None:
        decoy = stage.protein()
        a, b = self.strength * self.liability_on_death, self.strength * self.decoy_on_death
        reserve = NormalDist().inv_cdf(self.survivors) * (1 + a**2 + b**2) ** 0.5
        causes = {"liability": stage.z(stage["liability"]), "level": decoy.level()}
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
        stage.decoy(decoy, "selection")
        stage.ask(decoy.level(), stage["liability"])


def _survived(reserve: Any, a: Any, liability: Any, b: Any, level: Any) -> dist.Distribution:
    return dist.Bernoulli(ndtr(reserve - a * liability - b * level))
