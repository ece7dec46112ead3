"""The genotypes, for scans. A release does not say where a protein's gene is, so its variant has to be found."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from causalworld.benchmark.policies.linear import standardised, threshold
from causalworld.estimators.scans import clump
from causalworld.formats.release import Release

_VARIANTS_AT_ONCE = 64
_SAME_SIGNAL_R2 = 0.7
# Trans effects explain about a hundredth of a protein.
STRONG_R2 = 0.018


class GenotypeMatrix:
    def __init__(self, release: Release) -> None:
        self._dosages = release.genotypes()
        self.threshold = threshold(self._dosages.shape[1])

    def __getitem__(self, variants: Iterable[str]) -> pd.DataFrame:
        return standardised(self._dosages[list(dict.fromkeys(variants))].astype(float))

    def scan(self, traits: pd.DataFrame) -> pd.DataFrame:
        """Each variant's z against each trait, which should be adjusted already."""
        values = np.c_[standardised(traits).to_numpy(np.float32), np.ones(len(traits), np.float32)]
        dosages, parts = self._dosages.to_numpy().T, []
        for top in range(0, len(dosages), _VARIANTS_AT_ONCE):
            block = dosages[top : top + _VARIANTS_AT_ONCE].astype(np.float32)
            products = block @ values
            squares = np.einsum("ij,ij->i", block, block) - products[:, -1] ** 2 / len(values)
            parts.append(products[:, :-1] / np.sqrt(np.maximum(squares, 1))[:, None])
        return pd.DataFrame(np.vstack(parts), self._dosages.columns, traits.columns)

    def hits(self, z: pd.Series) -> list[str]:
        """The lead variant of each locus."""
        return clump(z, self._dosages, least_z=self.threshold)

    def leads(self, proteins: pd.DataFrame) -> dict[str, str]:
        """The strongest variant of each protein that has a strong one."""
        if proteins.empty:
            return {}
        z = self.scan(proteins).abs()
        least = max(self.threshold, np.sqrt(STRONG_R2 * len(proteins)))
        return {protein: z[protein].idxmax() for protein in proteins if z[protein].max() > least}

    def same_signal(self, one: str, other: str) -> bool:
        return one == other or bool(self._dosages[one].corr(self._dosages[other]) ** 2 > _SAME_SIGNAL_R2)
