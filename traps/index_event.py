from typing import Annotated, Any

import numpyro.distributions as dist
from pydantic import Field

from causalworld import Stage
from causalworld.traps.on_sites import DecoyTrap, standard_normal


class IndexEvent(DecoyTrap):
    """The disease and the decoy each bring on a first event. Among cases the decoy seems to slow progression.

    Args:
        cases: The share of people who have the event. It is met to a tenth of the rarer outcome's share.
        liability_on_event: What one SD of the liability adds to the event's probit.
        decoy_on_event: What one SD of the decoy adds to it.
        on_progression: What one SD of the liability adds to progression, which has an SD of 1.
        exposure, outcome: Sites of any model, for the decoy and progression. The liability is then a new, hidden site.
        strength: Multiplies the two weights on the event.
        name: Its label, which a second trap of this kind needs.
    """

    id = "X7"
    reserved_place = 12

    cases: Annotated[float, Field(ge=0.02, lt=1)] = 0.25
    liability_on_event: float = 0.8
    decoy_on_event: float = 0.8
    on_progression: Annotated[float, Field(gt=0, lt=1)] = 0.7

    def plant(self, stage: Stage) -> None:
        exposure, outcome = self._sites(stage, "selection")
        level = stage.z(exposure) if self.exposure else exposure
        liability = stage.site("liability", standard_normal) if self.outcome else stage.z(outcome)
        weights = self.liability_on_event, self.decoy_on_event
        case = self._event(stage, "case", "cases", weights, liability=liability, level=level)
        stage.release(case, "Had a first event: 0 or 1")
        if self.outcome:
            self._add_to_outcome(stage, outcome, liability, self.on_progression)
        else:
            outcome = stage.site("progression", _progression, weight=self.on_progression, liability=liability)
            stage.release(outcome, "Loss of function over the following years, in SDs")
        stage.ask(exposure, outcome, among={case: 1})


def _progression(weight: Any, liability: Any) -> dist.Distribution:
    return dist.Normal(weight * liability, (1 - weight**2) ** 0.5)
