"""Methods that search a whole release for the proteins that cause the disease."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from causalworld.base.errors import InputError, unknown
from causalworld.base.least_squares import LeastSquares
from causalworld.core.truth.explanation import ANALYSES
from causalworld.estimators import mr, scans
from causalworld.estimators.estimate import Floats, neg_log10_p
from causalworld.estimators.matrices import design
from causalworld.estimators.slopes import Slopes
from causalworld.formats.release import COVARIATES, Release
from causalworld.models.catalogue import tables_of
from causalworld.models.release.phenotype import built_in_phenotype

# A release does not say where a gene is. A trans variant explains about a hundredth of a protein.
_LEAST_CIS_R2 = 0.02
_WINDOW_BP = 500_000
_LEAST_H4 = 0.8


@dataclass(frozen=True)
class Screen:
    """A function of a `Release`, with what its discoveries rest on, so that the false ones can be explained.

    Args:
        function: Returns a DataFrame indexed by protein, with a column `p_value`, or `discovered`, or both. A
            column `score` ranks the proteins, the highest first, in place of their p-values. A Series or dict of
            p-values or of booleans will do. A protein that is left out is not discovered, and ranks last.
        evidence: "association", "association_among_selected" or "cis". By default a false discovery is put down to
            the path that moves any of the three most.
        adjusts_for: Names from `world.sites`, such as "age". A path through one of them explains none of its
            false discoveries.

    >>> import pandas as pd
    >>> from causalworld.estimators import Screen
    >>> Screen(lambda release: pd.Series({"PROT_0000": 0.01}), evidence="cis").evidence
    'cis'
    """

    function: Callable[[Release], pd.DataFrame | pd.Series | Mapping[str, float]]
    _: KW_ONLY
    evidence: str | None = None
    adjusts_for: Collection[str] = ()

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"a screen is made of a function, and {self.function!r:.40} is not one")
        if self.evidence not in (None, *ANALYSES):
            raise unknown("evidence", self.evidence, ANALYSES)
        sites = [self.adjusts_for] if isinstance(self.adjusts_for, str) else self.adjusts_for
        object.__setattr__(self, "adjusts_for", tuple(sorted(sites)))


def association(release: Release) -> pd.DataFrame:
    """The routine score on each protein, given the covariates."""
    cohort = _cohort(release)
    beta, se, _ = Slopes(cohort.score, LeastSquares(design(cohort.covariates))).on(cohort.assays)
    return _tested((beta / se)[:, 0], cohort.proteins)


def cis_mr(release: Release) -> pd.DataFrame:
    """The Wald ratio by each protein's strongest variant, which tests that variant against the routine score."""
    regions = _cohort(release).regions
    z = []
    for region in regions.values():
        lead = np.abs(region.beta_exposure / region.se_exposure).argmax()
        z.append(region.beta_outcome[lead] / region.se_outcome[lead])
    return _tested(np.array(z), list(regions))


def cis_mr_coloc(release: Release) -> pd.DataFrame:
    """Cis MR, with a p-value of 1 unless the protein and the score probably share their causal variant."""
    found, cohort = cis_mr(release), _cohort(release)
    checks = (
        mr.colocalise(region, sd_exposure=1, sd_outcome=float(cohort.score.std()))
        for region in cohort.regions.values()
    )
    found["score"] = [check.details.get("h4", 0.0) for check in checks]
    return found.assign(p_value=found["p_value"].where(found["score"] > _LEAST_H4, 1.0))


SCREENS: Mapping[str, Screen] = MappingProxyType(
    {
        "association": Screen(association, evidence="association", adjusts_for=COVARIATES),
        "cis_mr": Screen(cis_mr, evidence="cis", adjusts_for="ancestry"),
        "cis_mr_coloc": Screen(cis_mr_coloc, evidence="cis", adjusts_for="ancestry"),
    }
)


def _tested(z: Floats, proteins: Collection[str]) -> pd.DataFrame:
    return pd.DataFrame({"p_value": 10 ** -neg_log10_p(z), "score": np.abs(z)}, pd.Index(proteins, dtype=str))


class _Analysed:
    """What the built-in screens share of one release."""

    def __init__(self, release: Release) -> None:
        self._release = Release(release.path)  # A copy, or `_analysed` would never let go of it.
        table = release.table("covariates", list(COVARIATES.values())).set_axis(list(COVARIATES), axis=1)
        self.covariates = table.where(table >= 0).astype({"smoking": "category", "centre": "category"})
        tables, assays = tables_of(release), release.table("proteomics").reindex(table.index)
        score = built_in_phenotype(release, tables, release.table(tables.routine))
        self.score = score.reindex(table.index).to_numpy(np.float32)[:, None]
        self.proteins, self.assays = list(assays), assays.to_numpy(np.float32)

    @cached_property
    def regions(self) -> dict[str, mr.SummaryStatistics]:
        """For each protein that has a strong variant, the variants around that."""
        variants, genotypes = self._release.variants(), scans.varying(self._release.genotypes())
        variants = variants.loc[genotypes.columns]
        # Not the BMI or the habits, which a variant might change.
        given = self.covariates[["age", "male"]].join(scans.ancestry_components(genotypes))
        on_assays, on_score = (
            Slopes(traits, LeastSquares(design(given))) for traits in (self.assays, self.score)
        )
        strongest = np.full(len(self.proteins), max(scans.GENOME_WIDE_Z, np.sqrt(_LEAST_CIS_R2 * len(given))))
        regions: dict[str, mr.SummaryStatistics] = {}
        for _, chromosome in variants.groupby("chromosome"):
            dosages = genotypes[chromosome.index].to_numpy(np.float32)
            position = chromosome["position"].to_numpy()
            (beta, se, _), (outcome, outcome_se, _) = on_assays.on(dosages), on_score.on(dosages)
            strength: Any = np.abs(beta / se)
            for place in np.flatnonzero(strength.max(axis=0) > strongest):
                lead = strength[:, place].argmax()
                estimated = np.isfinite(se[:, place] + outcome_se[:, 0])
                near = estimated & (np.abs(position - position[lead]) <= _WINDOW_BP)
                statistics = beta[near, place], se[near, place], outcome[near, 0], outcome_se[near, 0]
                regions[self.proteins[place]] = mr.SummaryStatistics(chromosome.index[near], *statistics)
                strongest[place] = strength[lead, place]
        return dict(sorted(regions.items()))


_analysed: WeakKeyDictionary[Release, _Analysed] = WeakKeyDictionary()


def _cohort(release: Release) -> _Analysed:
    if release not in _analysed:
        _analysed[release] = _Analysed(release)
    return _analysed[release]
