"""Genome-wide and proteome-wide scans of the release, read a block of columns at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from causalworld.estimators.scans import GENOME_WIDE_Z, components, scan, varying
from causalworld.formats.release import Release
from causalworld.report.observed import FEWEST_PEOPLE, Observed

ANCESTRY_COMPONENTS = 4
_CELLS_AT_ONCE = 2**24
_MOST_PQTL_PROTEINS = 300
_CIS_BP = 1_000_000
# A variant that moves this many proteins is taken to act in trans, if the release gives no gene a position.
_HOTSPOT_SHARE, _HOTSPOT_LEAST = 0.02, 4


@dataclass(frozen=True)
class Associations:
    """Z scores are for the built-in phenotype, and are empty if there is none to analyse."""

    variant_z: pd.Series
    protein_z: pd.Series
    has_cis_pqtl: pd.Series
    """For an evenly spaced sample of the proteins."""

    @classmethod
    def of(cls, observed: Observed) -> Self:
        release, people, nothing = observed.release, observed.people, pd.Series(dtype=float)
        if len(people) < FEWEST_PEOPLE:
            return cls(nothing, nothing, nothing)
        width = max(16, _CELLS_AT_ONCE // len(people))
        variants, proteins = list(release.variants().index), release.columns("proteomics")
        ancestry = components(release.genotypes(evenly_spaced(variants, 2 * width)), ANCESTRY_COMPONENTS)
        basic = people[["age", "male"]]
        full = basic.join(ancestry).assign(centre=people["centre"].astype("category"))

        sample = release.table("proteomics", evenly_spaced(proteins, min(width, _MOST_PQTL_PROTEINS)))
        pqtl_z = [
            scan(varying(release.genotypes(some)), sample, full).z for some in _blocks(variants, 4 * width)
        ]
        has_cis_pqtl = _has_cis_pqtl(pd.concat(pqtl_z), release)
        if not observed.has_phenotype:
            return cls(nothing, nothing, has_cis_pqtl)

        def z(predictors: pd.DataFrame, covariates: pd.DataFrame) -> pd.Series:
            among = varying(predictors.loc[observed.phenotype.index])
            return scan(among, observed.phenotype, covariates).z.iloc[:, 0]

        return cls(
            pd.concat(z(release.genotypes(some), full) for some in _blocks(variants, 4 * width)),
            pd.concat(z(release.table("proteomics", some), basic) for some in _blocks(proteins, width)),
            has_cis_pqtl,
        )


def _has_cis_pqtl(z: pd.DataFrame, release: Release) -> pd.Series:
    hits = z.abs() > GENOME_WIDE_Z
    if "genes" in release.tables:
        genes, variants = release.table("genes").loc[z.columns], release.variants().loc[z.index]
        apart = {key: variants[[key]].to_numpy() - genes[key].to_numpy() for key in genes}
        return (hits & (apart["chromosome"] == 0) & (np.abs(apart["position"]) <= _CIS_BP)).any()
    hotspot = hits.sum(axis="columns") >= max(_HOTSPOT_LEAST, _HOTSPOT_SHARE * z.shape[1])
    lead = z.abs().idxmax()
    return hits.any() & ~lead.map(hotspot)


def evenly_spaced(names: Sequence[str], most: int) -> list[str]:
    places = np.linspace(0, len(names) - 1, min(most, len(names))).round().astype(int)
    return [names[place] for place in places]


def _blocks(names: Sequence[str], width: int) -> Iterator[Sequence[str]]:
    return (names[first : first + width] for first in range(0, len(names), width))
