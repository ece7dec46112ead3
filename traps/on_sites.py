"""What the traps that act on any model's sites share."""

from collections.abc import Callable
from typing import Any, Self

import numpyro.distributions as dist
from pydantic import model_serializer, model_validator

from causalworld import Stage, Trap


class DecoyTrap(Trap):
    """It is about a decoy and the liability, unless it is given other sites."""

    exposure: str | None = None
    outcome: str | None = None

    @model_validator(mode="after")
    def _has_an_exposure(self) -> Self:
        if self.outcome and not self.exposure:
            raise ValueError("an `outcome` needs an `exposure`")
        return self

    @model_serializer(mode="wrap")
    def _without_unnamed_sites(self, dump: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        """Stored studies are told apart by their settings, and have none of these."""
        return {key: each for key, each in dump(self).items() if each or key not in ("exposure", "outcome")}

    def _sites(self, stage: Stage, mechanism: Any) -> tuple[str, str]:
        """The exposure and the outcome. Without an exposure it casts a decoy, which has this mechanism."""
        if self.exposure:
            return self.exposure, self.outcome or stage["liability"]
        decoy = stage.protein()
        stage.decoy(decoy, mechanism)
        return decoy.level(), stage["liability"]

    def _add_to_exposure(
        self, stage: Stage, exposure: str, source: Callable[[Any], Any], weight: float
    ) -> None:
        """`source` takes a visit. A decoy is moved at each, and standardised; a model's own site keeps its scale."""
        for visit in stage.visits[: 1 if self.exposure else None]:
            stage.add(exposure + visit.suffix, source(visit), self.strength * weight)
            if not self.exposure:
                stage.standardise(exposure + visit.suffix)


class ObservationTrap(Trap):
    """It changes how one site is observed, and no true effect. Given an exposure and an outcome, it asks that."""

    site: str
    exposure: str | None = None
    outcome: str | None = None

    @model_validator(mode="after")
    def _asks_a_whole_question(self) -> Self:
        if bool(self.exposure) != bool(self.outcome):
            raise ValueError("give both `exposure` and `outcome`, or neither")
        return self

    def _ask(self, stage: Stage) -> None:
        if self.exposure and self.outcome:
            stage.ask(self.exposure, self.outcome)


def standard_normal() -> dist.Distribution:
    return dist.Normal()


def even_odds() -> dist.Distribution:
    return dist.Bernoulli(logits=0.0)
