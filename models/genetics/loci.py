"""What lies around a protein's cis variant, for the traps that act through the genome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.plan.roles import Locus, ModelStage
from causalworld.models.omics import Proteome


@dataclass(frozen=True)
class BlockLoci:
    """A protein's locus is the LD block of its cis variant."""

    proteome: Proteome
    ancestry_shares: Sequence[float]

    def locus(self, protein: str) -> Locus:
        genome = self.proteome.genome
        cis = self.proteome.cis_variant[self.proteome.row[protein]]
        block, alleles = genome.block(genome.block_of[cis])
        own = block.tolist().index(cis)
        frequencies = alleles.mean(-1)
        centred = alleles - frequencies[..., None]
        with_cis = (centred * centred[own]).mean(-1) @ self.ancestry_shares
        variance = (centred**2).mean(-1) @ self.ancestry_shares
        neighbours = {
            str(genome.variants.id[variant]): float(
                with_cis[place] / np.sqrt(variance[place] * variance[own])
            )
            for place, variant in enumerate(block)
            if place != own and variance[place]
        }
        effect = self.proteome.effects.cis[self.proteome.row[protein]] * genome.sd[cis]
        return Locus(tuple(frequencies[own].tolist()), neighbours, float(effect))

    def cis_dosages(
        self, proteins: Sequence[str], sites: Mapping[str, Array], people: Array
    ) -> dict[str, tuple[str, Array]]:
        rows = np.array([self.proteome.row[protein] for protein in proteins])
        names = self.proteome.genome.variants.id[self.proteome.cis_variant[rows]].tolist()
        dosages = self.proteome.cis_dosages(rows, sites, people)
        return dict(zip(proteins, zip(names, dosages, strict=True), strict=True))

    def cast_variant(self, stage: ModelStage, variant: str) -> str:
        genome = self.proteome.genome
        return genome.cast(stage, genome.variants.id.tolist().index(variant))
