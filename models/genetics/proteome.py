"""A proteome whose genes share dense regions, and have several cis signals."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.core.plan.roles import ModelStage, Protein, Visit
from causalworld.core.plan.stage import Stage
from causalworld.models.genetics.genes import Signals, draw_genes, gene_table
from causalworld.models.omics import Effects, ProteinBatch, Proteome

_REGIONS_FOR_A_PAIR = 5
_PAIR_BP = 20_000


@dataclass(eq=False, repr=False)
class RegionalProteome(Proteome):
    """A protein's signals together explain what its one cis variant would. The strongest is its `cis_variant`."""

    signal_settings: Signals

    def __post_init__(self) -> None:
        genome, streams, shares = self.genome, self.streams, np.array(self.population.ancestry_shares)
        self._most_pairs = len(genome.genic_blocks) // _REGIONS_FOR_A_PAIR
        super().__post_init__()
        self.region = genome.block_of[self.cis_variant]
        self.position, self.variants, weights = draw_genes(
            self.signal_settings, genome, self.region, shares, streams.rng("proteome/genes")
        )
        self.weights = (np.sqrt(self.cis_variance)[:, None] * weights).astype(np.float32)
        one, other = self.all_pairs.T
        self.variants[one], self.weights[one] = self.variants[other], self.weights[other]
        # Both genes move, or the one nearer to their signals would stand out.
        apart = streams.rng("proteome/pairs").randint(-_PAIR_BP, _PAIR_BP, (2, len(one)))
        self.position[one], self.position[other] = np.maximum(self.position[other] + apart, 1)

        shared = self.effects.shared.copy()
        shared[:, -1] += self.effects.cis * genome.mean[self.cis_variant]
        shared[:, -1] -= (self.weights * genome.mean[self.variants]).sum(1)
        self.effects = Effects(self.weights[:, 0], shared, self.effects.noise_sd)
        self.cis_variant = self.variants[:, 0]

    def cast(self, stage: ModelStage, protein: str) -> Protein:
        member, row = super().cast(stage, protein), self.row[protein]
        for variant, weight in zip(self.variants[row, 1:], self.weights[row, 1:], strict=True):
            for visit in stage.visits if weight else ():
                cast(Stage, stage).add(member.basal(visit), self.genome.cast(stage, variant), weight)
        return member

    def signals(self, protein: str) -> Array:
        """The variants in a protein's own equation."""
        return np.asarray(self.variants[self.row[protein], self.weights[self.row[protein]] != 0])

    def gene_table(self) -> pd.DataFrame:
        return gene_table(self.ids, self.genome, self.cis_variant, self.position)

    def _basal(self, batch: ProteinBatch, visit: Visit) -> Array:
        further = (self.weights[batch.rows, 1:, None] * batch.genotypes[:, 1:]).sum(1)
        return np.asarray(super()._basal(batch, visit) + further)
