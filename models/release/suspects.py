"""The proteins that naive analyses rank highest, and why those that are no targets rank so. Rubric 1.0 asks that."""

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.least_squares import orthonormal
from causalworld.core.truth.explaining import PEOPLE_EXPLAINED, explain
from causalworld.core.world import World, simulator_of
from causalworld.formats.sealed import Suspects
from causalworld.models.omics import Proteome
from causalworld.models.release.cohort import Cohort

_FROM_EACH_ANALYSIS = 6
_LEAST_Z, _LEAST_Z_OF_DECOY = 4.0, 2.5
# With their true liability, these few have about the power of an analyst's phenotype in the whole cohort.
_MOST_PEOPLE, _MOST_EXAMINED = 6_144, 12_288
_PROTEINS_AT_ONCE = 64
_COVARIATES, _CATEGORIES = ("age", "male", "bmi", "smoking", "exercise", "factors"), ("centre", "ancestry")


class NaiveAnalyses:
    """Plain association, adjusted association in everyone and in the examined, and the cis variant's own.

    They watch the assays as those are written, so that nothing is drawn or read twice.
    """

    def __init__(self, proteome: Proteome, cohort: Cohort) -> None:
        self._proteome, self._cohort, self._seen = proteome, cohort, 0
        self._first = np.arange(min(len(cohort), _MOST_PEOPLE))
        examined = np.flatnonzero(cohort["imaged"] == 1)[:_MOST_EXAMINED]
        self._scans = [
            _ScoreTests(len(proteome.ids), cohort, people, adjusted)
            for people, adjusted in ((self._first, False), (self._first, True), (examined, True))
        ]

    def watch(self, assays: Array) -> None:
        """The next group of people, shaped (proteins, people)."""
        for first in range(0, len(assays), _PROTEINS_AT_ONCE):
            rows = slice(first, first + _PROTEINS_AT_ONCE)
            for scan in self._scans:
                scan.add(rows, assays[rows], self._seen)
        self._seen += assays.shape[1]

    def suspects(self, world: World) -> Suspects:
        """A pair's partner is none, since its data are those of its driver."""
        truth, ids = world.truth, self._proteome.ids
        spared = [*(each.molecule for each in truth.drivers), *(pair.partner for pair in truth.pairs)]
        candidates = ~np.isin(ids, [*spared, *truth.surrogates])
        planted = {decoy.molecule: [decoy.mechanism] for decoy in truth.decoys}
        # Where hundreds of proteins follow the disease, the very top is all of one kind. The decoys add the others.
        decoys, ranked = np.flatnonzero(np.isin(ids, list(planted))), set()
        for scan in (*self._scans, self._cis_scan()):
            z = np.abs(scan.z()) * candidates
            ranked |= {ids[row] for row in np.argsort(-z)[:_FROM_EACH_ANALYSIS] if z[row] > _LEAST_Z}
            ranked |= {ids[row] for row in decoys if z[row] > _LEAST_Z_OF_DECOY}
        # However small the cohort: a path that fewer people would hide is still true, and naming it must not cost.
        found = (
            explain(simulator_of(world), sorted(ranked), PEOPLE_EXPLAINED, harmless=planted) if ranked else []
        )
        suspects = {
            each.protein: tuple(dict.fromkeys([*planted.get(each.protein, []), *each.mechanisms]))
            for each in found
        }
        return {protein: mechanisms for protein, mechanisms in suspects.items() if mechanisms}

    def _cis_scan(self) -> "_ScoreTests":
        proteome, first = self._proteome, self._cohort.take(self._first)
        scan = _ScoreTests(proteome.count, self._cohort, self._first, adjusted=False)
        dosages = proteome.dosages(proteome.cis_variant, first.sites, first.people)
        for top in range(0, proteome.count, _PROTEINS_AT_ONCE):
            rows = slice(top, top + _PROTEINS_AT_ONCE)
            scan.add(rows, dosages[rows], 0)
        return scan


class _ScoreTests:
    """Of many predictors against the liability of some people, from sums that grow as the people pass."""

    def __init__(self, predictors: int, cohort: Cohort, people: Array, adjusted: bool) -> None:
        cohort, columns = cohort.take(people), [np.ones(len(people))]
        if adjusted:
            columns += [cohort[site] for site in _COVARIATES]
            columns += [cohort[site][:, None] == np.unique(cohort[site]) for site in _CATEGORIES]
        basis = orthonormal(np.column_stack(columns))
        outcome = cohort["liability"] - basis @ (cohort["liability"] @ basis)
        self._variance = outcome @ outcome / max(len(people) - basis.shape[1], 1)
        self._people, self._columns = people, np.column_stack([outcome, basis]).astype(np.float32)
        self._products, self._squares = np.zeros((predictors, 1 + basis.shape[1])), np.zeros(predictors)

    def add(self, rows: slice, values: Array, first_person: int) -> None:
        here = slice(*np.searchsorted(self._people, [first_person, first_person + values.shape[1]]))
        values = values.take(self._people[here] - first_person, axis=1).astype(np.float32, copy=False)
        values[np.isnan(values)] = 0  # near the mean of any assay
        self._products[rows] += values @ self._columns[here]
        self._squares[rows] += np.einsum("ij,ij->i", values, values)

    def z(self) -> Array:
        """0 for a predictor that does not vary."""
        variance = self._variance * (self._squares - np.square(self._products[:, 1:]).sum(axis=1))
        z: Array = self._products[:, 0] / np.sqrt(np.where(variance > 1e-3, variance, np.inf))
        return z
