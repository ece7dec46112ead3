"""The settings that say who a model's people are and where their genomes come from."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from causalworld.base.settings import Settings
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.model import Disease
from causalworld.models.genetics.families import Siblings
from causalworld.models.genetics.genome import Genetics, Genome
from causalworld.models.genetics.haplotypes import Haplotypes, Regions
from causalworld.models.genetics.simulated import simulate
from causalworld.models.population import Population

# Every cut costs LD, so no more than the built-in traps and four drivers need.
_FEWEST_BLOCKS_OF_A_VCF = 32
_GENES_IN_A_REGION = 5


class _Asked(Settings):
    """The settings that reading a VCF depends on, which are checked before it is read."""

    variants: Annotated[int, Field(ge=32, le=100_000)] = 8_192
    population: Population = Population()
    genetics: Genetics = Genetics()
    populations: Path | None = Field(default=None, exclude=True)
    regions: Regions | None = None


class Genotyped(Disease, _Asked):
    """A disease model whose people have genomes."""

    haplotypes: Haplotypes | None = None
    siblings: Annotated[float, Field(ge=0, le=1)] = 0.0

    @model_validator(mode="before")
    @classmethod
    def _follow_the_haplotypes(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Read or simulate them, and let them settle the variants, blocks and ancestries that were not given."""
        source = given.get("haplotypes")
        is_simulated = isinstance(source, str) and source == "simulated"
        is_path = isinstance(source, str | Path) and not is_simulated
        if given.get("populations") and not is_path:
            raise ValueError("populations names the samples of a VCF, so give its path as haplotypes too")
        if source is None:
            if given.get("regions") is not None:
                raise ValueError('regions need haplotypes: "simulated", or the path of a phased VCF')
            return given
        asked = _Asked(**{name: given[name] for name in _Asked.model_fields if name in given})
        population = asked.population
        if is_simulated:
            source = simulate(asked.regions or Regions(), asked.genetics)
            population = population.replace()  # Its shares stand, though the pools are of one size.
        elif is_path and asked.regions:
            from causalworld.models.genetics.vcf import read_regions

            source = read_regions(Path(source), asked.populations, asked.regions, asked.genetics)
        elif is_path:
            from causalworld.models.genetics.vcf import read_haplotypes

            genetics = asked.genetics
            if "fewest_blocks" not in genetics.model_fields_set:
                genetics = genetics.replace(fewest_blocks=_FEWEST_BLOCKS_OF_A_VCF)
            source = read_haplotypes(
                Path(source), asked.populations, asked.variants, genetics, fill="variants" in given
            )
            given = given | {"genetics": genetics}
        elif isinstance(source, dict):
            source = Haplotypes(**source)
        elif not isinstance(source, Haplotypes):
            raise ValueError(f'haplotypes takes "simulated" or the path of a phased VCF, not {source!r:.40}')
        _check_regions(asked.regions, source)
        settled = {"haplotypes": source, "population": _fitted(population, source), "populations": None}
        sizes = {"variants": source.variants}
        if source.regions:
            sizes["proteins"] = _GENES_IN_A_REGION * source.regions.count
        return sizes | given | settled | {"regions": source.regions}

    @model_validator(mode="after")
    def _haplotypes_fit(self) -> Self:
        if self.haplotypes and self.haplotypes.variants != self.variants:
            raise ValueError(
                f"{self.variants:,} variants were asked for, and the haplotypes have "
                f"{self.haplotypes.variants:,}. {self.haplotypes.summary}"
            )
        return self

    def genome(self, streams: Streams) -> Genome:
        """One world's genome. From here on, siblings' draws from `streams` go together."""
        genome = Genome(
            self.genetics, self.variants, self.population.ancestry_shares, streams, self.haplotypes
        )
        if self.siblings:
            streams.relate(Siblings(self.siblings, genome.loci(), streams.seed))
        return genome


def _check_regions(asked: Regions | None, haplotypes: Haplotypes) -> None:
    for name in asked.model_fields_set if asked else ():
        wanted, found = getattr(asked, name), getattr(haplotypes.regions, name, 0)
        if wanted != found:
            raise ValueError(
                f"regions.{name} is {wanted:,}, and the haplotypes have {found:,}. {haplotypes.summary}"
            )


def _fitted(population: Population, haplotypes: Haplotypes) -> Population:
    """The population with an ancestry for each of the haplotypes' populations."""
    sizes = np.array(haplotypes.sizes)
    fitted = {
        "ancestry_shares": (sizes / sizes.sum()).tolist(),
        "ancestry_bmi": np.resize(population.ancestry_bmi, len(sizes)).tolist(),
    }
    for name in fitted.keys() & population.model_fields_set:
        fitted[name] = getattr(population, name)
        if len(fitted[name]) != len(sizes):
            names = ", ".join(name for name, _ in haplotypes.populations)
            raise ValueError(f"{name} needs one value for each population of the haplotypes: {names}")
    return population.replace(**fitted)
