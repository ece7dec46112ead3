"""The trap that makes a twin of any world: it changes what `do` does, and nothing that anyone can observe."""

from typing import Any

import jax.numpy as jnp

from causalworld.core.plan.roles import Protein
from causalworld.core.plan.stage import Stage
from causalworld.core.plan.terms import NaturalInput
from causalworld.core.plan.trap import Trap


class FoundTwin(Trap):
    """Adds `weight * (X - X0)` to a site, where X0 is the exposure's natural value. Left alone, that is 0.

    A discrete site has `categories` instead. It takes the first if X is set below X0, and the second if above.
    """

    id = "twin"
    after_casting = True

    exposure: str
    site: str
    weight: float = 0.0
    categories: tuple[int, int] | None = None

    def plant(self, stage: Stage) -> None:
        inputs = {"exposure": self.exposure, "natural": NaturalInput(self.exposure)}
        if self.categories:
            low, high = self.categories
            stage._write("override", self.site, _pushed, inputs | {"low": low, "high": high})
        else:
            stage._write("override", self.site, _shifted, inputs | {"weight": self.weight})
        if any(visit.roles.get("liability") == self.site for visit in stage.visits):
            for protein in stage.cast:
                if self.exposure in map(protein.level, stage.visits):
                    _recast_as_driver(stage, protein)


def _recast_as_driver(stage: Stage, protein: Protein) -> None:
    """Whatever was claimed of the protein before, it now causes the disease, and `do` measures how."""
    draft = stage._draft
    draft.drivers = [each for each in draft.drivers if each.protein != protein.id]
    draft.decoys = [each for each in draft.decoys if each.molecule != protein.id]
    draft.pairs = [each for each in draft.pairs if each.partner != protein.id]
    stage.driver(protein)


def _shifted(value: Any, exposure: Any, natural: Any, weight: Any) -> Any:
    return jnp.where(exposure == natural, value, value + weight * (1.0 * exposure - natural))


def _pushed(value: Any, exposure: Any, natural: Any, low: Any, high: Any) -> Any:
    pushed = jnp.where(exposure > natural, high, low).astype(jnp.result_type(value))
    return jnp.where(exposure == natural, value, pushed)
