"""The network model: its settings, and what a world asks of it."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from causalworld.base.errors import InputError, unknown
from causalworld.core.experiments.kinds import NETWORK_EXPERIMENTS
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.claims import NETWORK_DISEASES
from causalworld.core.plan.roles import Layout, Visit
from causalworld.core.plan.stage import Stage
from causalworld.core.world import World
from causalworld.models.genetics.genome import Genetics, Genome
from causalworld.models.network import experiments
from causalworld.models.network.equations import (
    HEART,
    HEART_SUBTYPES,
    KIDNEY,
    Proteins,
    draw_people,
    plant_subtypes,
)
from causalworld.models.network.explaining import explain
from causalworld.models.network.parameters import Network, Parameters
from causalworld.models.network.truth import check_stored_effects, network_truth
from causalworld.models.network.writing import write_release
from causalworld.models.population import VISIT2, Population
from causalworld.models.release.writing import SavedModel

# About six genes then share a block of sixteen variants.
_GENETICS = Genetics(
    block_variants=16, fewest_blocks=16, spacing_bp=15_000, master_variants=1, polygenic_variants=1
)
_POPULATION = Population()
_COVARIATES = ("age", "male", "bmi", "smoking", "exercise", "centre")
_RECORDS = ("prevalent", "treated", "event", "event_years")
_ROLES = {
    "selected": "imaged",
    "survival": "survival",
    **{site: site for site in ("ancestry", "centre", "centre_preference", "exercise")},
}


class NetworkBiobank(SavedModel):
    """A biobank for heart and kidney disease together, whose proteins form one causal network.

    Args:
        proteins: How many are assayed, from 30 to 10,000.
        variants: How many are genotyped, from 256 to 100,000.

    >>> import causalworld as cw
    >>> world = cw.World(cw.models.network(proteins=60, variants=256), seed=1)
    >>> list(world.truth.effects)
    ['heart', 'kidney', 'survival']
    """

    id = "network"
    liabilities = tuple(f"{disease}.liability" for disease in NETWORK_DISEASES)

    proteins: Annotated[int, Field(ge=30, le=10_000)] = 2_941
    variants: Annotated[int, Field(ge=256, le=100_000)] = 8_192

    explain: ClassVar = staticmethod(explain)
    write_release: ClassVar = staticmethod(write_release)
    check_truth: ClassVar = staticmethod(check_stored_effects)

    def lay_out(self, streams: Streams) -> Layout:
        genome = Genome(_GENETICS, self.variants, _POPULATION.ancestry_shares, streams)
        proteins = Proteins(Network(self.proteins, _POPULATION, genome, streams))
        heart, kidney = HEART.lay_out_organ(streams), KIDNEY.lay_out_organ(streams)
        visits = tuple(
            Visit(
                {**of_heart.roles, **roles, "risk_factor": f"bmi{of_heart.suffix}"},
                {**of_heart.traits, **of_kidney.traits},
                {**of_heart.readouts, **of_kidney.readouts},
                of_heart.suffix,
            )
            for of_heart, of_kidney, roles in zip(heart.visits, kidney.visits, (_ROLES, {}), strict=True)
        )
        released = (
            *(*_COVARIATES, f"bmi{VISIT2}", "imaged", "returned", "died", "followed_years", "assays"),
            *(f"{disease}.{record}" for disease in NETWORK_DISEASES for record in _RECORDS),
            *heart.released,
            *kidney.released,
        )
        return Layout(
            visits,
            proteins,
            proteins.network.parameters,
            released=released,
            recoverable={**heart.recoverable, **kidney.recoverable},
            facts={
                "centre_effects": np.zeros(_POPULATION.centres),
                "ancestry_shares": np.array(_POPULATION.ancestry_shares),
                "archetypes": HEART_SUBTYPES,
                "scanner_field_terms": heart.facts["scanner_field_terms"],
            },
            covariates=_COVARIATES,
            further_truth=network_truth,
            casts_on_demand=True,
        )

    def program(self, parameters: Parameters) -> None:
        draw_people(_POPULATION, parameters)

    def plant(self, stage: Stage) -> None:
        plant_subtypes(stage)

    def experiment(self, world: World, kind: str, proteins: Sequence[str]) -> dict[str, Any]:
        if kind not in NETWORK_EXPERIMENTS:
            raise unknown("experiment", kind, NETWORK_EXPERIMENTS)
        if kind == "screen":
            if world.interventions:
                raise InputError("a screen is of a world left alone, and this one is under do()")
            if not proteins:
                raise InputError("a screen needs at least one protein")
            return experiments.screen(world, proteins)
        if len(proteins) != 1:
            raise InputError(f"a knockdown is of one protein, not of {len(proteins):,}")
        return experiments.knockdown(world, proteins[0])

    def bytes_per_person(self, imaging: str) -> float:
        return 4.2 * self.proteins + self.variants
