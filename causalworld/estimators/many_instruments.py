"""What MR's robust methods need of a world: several instruments for a protein."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from causalworld.base.errors import InputError
from causalworld.core.plan.roles import NotApplicable, Protein
from causalworld.core.plan.stage import Stage, model_stage
from causalworld.core.plan.trap import Trap

_LARGEST_TO_SMALLEST = 2.0


class ManyInstruments(Trap):
    """Gives each protein of the cast further valid instruments, each in an LD block of its own.

    It misleads nobody, but it marks the cast out from other proteins, so it is for studies and not for agents.

    Args:
        count: How many for each protein.
        variance: The share of the protein's variance that they explain together.
        whole_cast: If False, it leaves out the proteins of traps whose label sorts after its own. Some stored
            worlds were made so.
        strength: Multiplies `variance`.
        name: Its label, which a second trap of this kind needs.
    """

    id = "many_instruments"

    count: Annotated[int, Field(ge=1, le=200)] = 6
    variance: Annotated[float, Field(gt=0, lt=1)] = 0.12
    whole_cast: bool = True

    @property
    def after_casting(self) -> bool:  # type: ignore[override]
        """Whether it waits until every trap has its proteins."""
        return self.whole_cast

    def plant(self, stage: Stage) -> None:
        model = model_stage(stage)
        if not hasattr(model.proteome, "genome"):
            raise NotApplicable("the model has no genome")
        genome, share = model.proteome.genome, self.strength * self.variance
        if share >= 1:
            raise InputError(f"the instruments would explain {share:.0%} of a protein")
        sites = model.planted_sites
        cast = [Protein(name, variant="") for name in model.proteome.ids if name in sites]
        taken = genome.block_of[[name in sites for name in genome.variants.id.tolist()]]
        free = stage.rng.permutation(np.setdiff1d(genome.genic_blocks, taken))
        if len(free) < len(cast) * self.count:
            raise InputError(f"it needs {len(cast) * self.count} free LD blocks, and there are {len(free)}")
        sizes = np.linspace(1, _LARGEST_TO_SMALLEST, self.count)
        sizes *= np.sqrt(share / np.sum(sizes**2))
        for place, protein in enumerate(cast):
            variants = genome.pick(stage.rng, free[place * self.count :][: self.count])
            weights = stage.rng.choice([-1, 1], self.count) * sizes / genome.sd[variants]
            dosages = {f"v{n:03d}": genome.cast(model, each) for n, each in enumerate(variants)}
            for visit in stage.visits:
                stage.scale(protein.basal(visit), _constant, value=np.sqrt(1 - share))
                stage.shift(
                    protein.basal(visit), _score, weights=weights, means=genome.mean[variants], **dosages
                )


def _constant(value: Any) -> Any:
    return value


def _score(weights: Any, means: Any, **dosages: Any) -> Any:
    return sum(weights[place] * (dosages[name] - means[place]) for place, name in enumerate(sorted(dosages)))
