"""The equations that every disease of a biobank shares. A disease adds those of its structure traits."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, Self

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from pydantic import Field, model_validator

from causalworld.core.noise.streams import Streams
from causalworld.core.plan.roles import Layout, Recovery, Visit
from causalworld.core.plan.stage import Stage, model_stage
from causalworld.core.world import World
from causalworld.models.frontier.network import draw_network, plant_network, plant_surroundings
from causalworld.models.frontier.proteome import RealisticProteome
from causalworld.models.frontier.tier import REPLACED_OMICS, Frontier
from causalworld.models.genetics.genes import Signals
from causalworld.models.genetics.genome import draw_group
from causalworld.models.genetics.genotyped import Genotyped
from causalworld.models.genetics.proteome import RegionalProteome
from causalworld.models.genetics.responses import regional_truth
from causalworld.models.liability import (
    DriverCount,
    Liability,
    LiabilityParameters,
    draw_weights,
    plant_drivers,
)
from causalworld.models.omics import Omics, Proteome
from causalworld.models.outcomes import Outcomes, Participation, SelectionParameters
from causalworld.models.population import VISIT2, Person
from causalworld.models.tiers import TIERS, TierOrName
from causalworld.models.unmet import expect_of_people, given, unmet_in_genome, unmet_in_groups, unmet_in_omics

_RELEASED = (
    *("age", "male", "bmi", f"bmi{VISIT2}", "smoking", "exercise", "centre", "imaged", "returned"),
    *("direct_variant", "master_variants", "prevalent", "treated"),
    *("event", "event_years", "died", "followed_years"),
)
_COVARIATES = (
    *("age", "male", "bmi", "smoking", "exercise", "centre", "ancestry", "factors"),
    *("master_variants", "direct_variant", "polygenic_variants"),
)
_RECOVERABLE = {
    "liability": Recovery("the liability is known in the whole cohort, through records and routine tests"),
    f"liability{VISIT2}": Recovery(
        "the liability at visit 2 is known in the whole cohort, though not all return"
    ),
    "log_hazard": Recovery("the hazard is known through the follow-up for events"),
    "ancestry": Recovery("ancestry is known through the genotypes' principal components"),
    "factors": Recovery("the hidden factors are known through the proteome's principal components"),
}
_BASELINE_ROLES = {
    "drive": "liability",
    "selection": "selection_score",
    "selected": "imaged",
    "hazard": "log_hazard",
    "survival": "surv5y",
    "treatment": "treated",
    **{site: site for site in ("ancestry", "centre", "centre_preference", "exercise")},
}


class Organ(NamedTuple):
    """What a disease declares of its structure traits, for one seed."""

    parameters: Any
    visits: tuple[Visit, Visit]
    """The traits, readouts and further roles of each visit."""
    released: tuple[str, ...]
    recoverable: Mapping[str, Recovery]
    facts: Mapping[str, Any]


class _BiobankParameters(NamedTuple):
    alleles: dict[str, Any]
    liability: LiabilityParameters
    selection: SelectionParameters
    organ: Any


class Biobank(Genotyped):
    """A cohort with genotypes, omics and records. `drivers` counts the ordinary ones; each pair adds one."""

    drivers: DriverCount | None = None
    null: bool = False
    tier: TierOrName = TIERS["standard"]
    proteins: Annotated[int, Field(ge=1, le=100_000)] = 2_941
    omics: Omics = Omics()
    signals: Signals = Signals()
    liability: Liability = Liability()
    participation: Participation = Participation()
    outcomes: Outcomes = Outcomes()

    @model_validator(mode="after")
    def _null_has_no_drivers(self) -> Self:
        if self.null and self.drivers:
            raise ValueError(f"a null world has no drivers, and {self.drivers} were asked for")
        return self

    @model_validator(mode="after")
    def _no_setting_is_ignored(self) -> Self:
        changed = [name for name in REPLACED_OMICS if getattr(self.omics, name) != getattr(Omics(), name)]
        if self.frontier and changed:
            raise ValueError(f"the frontier tier does not read omics.{changed[0]}; set tier.realism instead")
        if self.frontier and self.regions:
            raise ValueError("the frontier tier draws its own cis signals, so it takes no regions")
        if self.signals != Signals() and not self.regions:
            raise ValueError('signals need dense regions, such as those of haplotypes="simulated"')
        return self

    @property
    def frontier(self) -> Frontier | None:
        return self.tier if isinstance(self.tier, Frontier) else None

    @abstractmethod
    def lay_out_organ(self, streams: Streams) -> Organ:
        """Draw the structure traits' parameters, and declare their sites."""

    @abstractmethod
    def draw_organ(
        self, parameters: Any, person: Person, liability: jax.Array, later_liability: jax.Array
    ) -> None:
        """The sites of the structure traits at both visits, and of what is measured of them."""

    def lay_out(self, streams: Streams) -> Layout:
        population, organ = self.population, self.lay_out_organ(streams)
        genome = self.genome(streams)
        visits = (
            _with_roles(organ.visits[0], _BASELINE_ROLES),
            _with_roles(organ.visits[1], {"drive": "late_drive"}),
        )
        count = 0 if self.null else self.drivers
        shared = self.omics, self.proteins, self.tier.cis_scale, population, genome, visits, streams
        proteome: Proteome
        if frontier := self.frontier:
            weights, regulated = draw_network(count, frontier, streams)
            proteome = RealisticProteome(*shared, frontier)
        else:
            weights, regulated = draw_weights(count, self.tier, streams), 0
            proteome = RegionalProteome(*shared, self.signals) if self.regions else Proteome(*shared)
        ancestries = len(population.ancestry_shares)
        released = _RELEASED + organ.released + (("polygenic_variants",) if self.tier.polygenic_sd else ())
        parameters = _BiobankParameters(
            {site: genome.group_alleles(site) for site in genome.groups if site in released},
            self.liability.parameters(self.tier, weights, population.centres, genome, streams),
            self.participation.parameters(ancestries, population.centres, streams),
            organ.parameters,
        )
        return Layout(
            visits,
            proteome,
            parameters,
            released=released,
            recoverable={**_RECOVERABLE, **organ.recoverable},
            weight_range=self.tier.weight_range,
            facts={
                "driver_weights": weights,
                "regulated_drivers": regulated,
                "centre_effects": parameters.liability.centre_effects,
                "ancestry_shares": np.array(population.ancestry_shares),
                **organ.facts,
            },
            null=self.null,
            siblings=self.siblings,
            covariates=_COVARIATES,
            spare_pairs=proteome.spare_pairs,
            trials=frontier.trials if frontier else None,
            loci=proteome,
            late_drive=self.liability.late_drive,
            further_truth=regional_truth if self.regions else None,
        )

    def unmet_settings(self, stage: Stage) -> Iterator[str]:
        """Why some settings cannot be met. A disease adds those of its organ."""
        proteome = model_stage(stage).proteome
        paired = given(self.frontier.realism if self.frontier else self.omics, "paired_share")
        yield from unmet_in_groups(self.tier, population=self.population, omics=self.omics)
        yield from unmet_in_genome(self.genetics, proteome.genome, self.haplotypes)
        yield from unmet_in_omics(self.omics, proteome, paired.get("paired_share"))

    def gwas(self, world: World, protein: str, outcome: str, seed: int, **samples: Any) -> Any:
        from causalworld.estimators.mr.gwas import Samples, two_samples

        return two_samples(world, protein, outcome, Samples(**samples)).draw(seed)

    def plant(self, stage: Stage) -> None:
        for reason in self.unmet_settings(stage):
            stage.refuse(reason)
        expect_of_people(stage, self.population, self.participation)
        stage.standardise(stage["liability"])
        stage.standardise(stage["selection"])
        if self.frontier:
            plant_surroundings(stage, self.omics.factors, self.frontier)
            weights, regulated = stage.fact("driver_weights"), stage.fact("regulated_drivers")
            plant_network(stage, weights, regulated, self.population.male_share, self.frontier)
        else:
            plant_drivers(stage, stage.fact("driver_weights"), self.tier)

    def program(self, parameters: _BiobankParameters) -> None:
        person = self.population.draw()
        numpyro.sample("factors", dist.Normal().expand([self.omics.factors]).to_event(1))
        draw_group("master_variants", parameters.alleles["master_variants"], person.ancestry)
        liabilities = self.liability.draw(self.tier, parameters.liability, parameters.alleles, person)
        imaged = self.participation.draw(parameters.selection, person)
        self.outcomes.draw(*liabilities, imaged, person)
        self.draw_organ(parameters.organ, person, *liabilities)


def _with_roles(visit: Visit, roles: Mapping[str, str]) -> Visit:
    shared = {"liability": f"liability{visit.suffix}", "risk_factor": f"bmi{visit.suffix}"}
    return Visit({**shared, **roles, **visit.roles}, visit.traits, visit.readouts, visit.suffix)
