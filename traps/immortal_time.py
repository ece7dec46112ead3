from typing import Annotated, Any

import jax.numpy as jnp
import numpyro.distributions as dist
from pydantic import Field, PositiveFloat

from causalworld import Stage, Trap


class ImmortalTime(Trap):
    """Only those who outlive a waiting list get a therapy, so it is credited with the years that they waited."""

    id = "X8"

    wait_years: PositiveFloat = 2.0
    """At strength 1."""
    later_years: PositiveFloat = 3.0
    """How long people are followed after the wait."""
    rate: PositiveFloat = 0.06
    """Of death in a year, at the mean liability."""
    on_hazard: float = 0.5
    """On the log of that rate, for one SD of the liability."""
    uptake: Annotated[float, Field(gt=0, lt=1)] = 0.4
    """The share who get the therapy, of those alive after the wait."""
    hazard_ratio: PositiveFloat = 0.9
    """What the therapy truly does."""

    def plant(self, stage: Stage) -> None:
        risk = {"rate": self.rate, "weight": self.on_hazard, "liability": stage.z(stage["liability"])}
        alive = stage.site("outlived_wait", _outlived, years=self.strength * self.wait_years, **risk)
        therapy = stage.site("therapy", _therapy, uptake=self.uptake, alive=alive)
        later = {"years": self.later_years, "ratio": self.hazard_ratio}
        died = stage.site("died", _died, alive=alive, therapy=therapy, **later, **risk)
        stage.release(alive, "Alive at the end of the wait for the therapy: 0 or 1")
        stage.release(therapy, "Ever had the therapy: 0 or 1")
        stage.release(died, "Died between joining the waiting list and the end of follow-up: 0 or 1")
        stage.ask(therapy, died, contrast=(0, 1), among={therapy: 1})


def _survival(years: Any, rate: Any, weight: Any, liability: Any) -> Any:
    return jnp.exp(-years * rate * jnp.exp(weight * liability))


def _outlived(years: Any, **risk: Any) -> dist.Distribution:
    return dist.Bernoulli(_survival(years, **risk))


def _therapy(uptake: Any, alive: Any) -> dist.Distribution:
    return dist.Bernoulli(uptake * alive)


def _died(alive: Any, therapy: Any, years: Any, ratio: Any, **risk: Any) -> dist.Distribution:
    return dist.Bernoulli(1 - alive * _survival(years * (1 + (ratio - 1) * therapy), **risk))
