"""A table of assays as one float32 matrix, and the scans that the policies run on it."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn.utils.extmath import randomized_svd

from causalworld.base.least_squares import orthonormal
from causalworld.benchmark.policies.clinic import CENTRE, RISK_FACTORS
from causalworld.benchmark.policies.linear import beside, regress, threshold
from causalworld.estimators.matrices import Matrix, design
from causalworld.formats.release import Release

_PROTEINS_AT_ONCE = 128
_MOST_FACTORS = 20
_PEOPLE_FOR_FACTORS = 4_000
_ROUNDS = 12
_ADDED_A_ROUND = 12
_OUTLIER_Z = 6.0
_OTHER_UNITS = 1.3
# Medication alone links some proteins to age, by up to half of this.
_CONFOUNDING_R = 0.12


class ProteinMatrix:
    """One visit's proteins, each standardised and then adjusted for the covariates. A gap takes the mean."""

    def __init__(self, release: Release, covariates: pd.DataFrame, visit: str = "") -> None:
        self.ids, self.people = pd.Index(release.columns("proteomics")), covariates.index
        self.threshold = threshold(len(self.ids))
        self._covariates = covariates
        self._basis = orthonormal(design(covariates)).astype(np.float32)
        self.levels = np.empty((len(self.ids), len(self.people)), np.float32)
        self.raw = pd.DataFrame(0.0, self.ids, ["missing", "mean", "sd"])
        """Of each assay as it was released."""
        self._explained = np.empty((len(self.ids), self._basis.shape[1]), np.float32)
        self.gaps = pd.Series(0, self.people)
        """How many of each person's assays are missing."""
        file = pq.ParquetFile(release.path / f"proteomics{visit}.parquet")
        for rows in self._chunks():
            levels = self.levels[rows]
            for level, column in zip(
                levels, file.read(self.ids[rows], use_threads=False).columns, strict=True
            ):
                level[:] = column.to_numpy()
            missing = np.isnan(levels)
            self.gaps += missing.sum(axis=0)
            levels[missing] = 0
            means = levels.sum(axis=1) / np.maximum((~missing).sum(axis=1), 1)
            levels -= means[:, None]
            levels[missing] = 0
            sds = np.maximum(np.sqrt(_squares(levels) / len(self.people)), 1e-12)
            levels /= sds[:, None]
            self.raw.iloc[rows] = np.c_[missing.mean(axis=1), means, sds]
            self._explained[rows] = levels @ self._basis
            levels -= self._explained[rows] @ self._basis.T
        self._squares = _squares(self.levels)

    def __getitem__(self, proteins: Iterable[str]) -> pd.DataFrame:
        names = list(proteins)
        return pd.DataFrame(self.levels[self.ids.get_indexer(names)].T.astype(float), self.people, names)

    def crude(self, trait: pd.Series) -> pd.Series:
        """Each protein's z against a trait, in those who have it, with no adjustment."""
        values = ((trait - trait.mean()) / trait.std()).reindex(self.people).fillna(0).to_numpy(np.float32)
        products = self.levels @ values + self._explained @ (self._basis.T @ values)
        return pd.Series(products / np.sqrt(max(trait.count(), 1)), self.ids)

    def unadjusted_sum(self, weights: Matrix) -> pd.Series:
        """Each person's weighted sum of the standardised proteins, with what the covariates explain left in."""
        weights = weights.astype(np.float32)
        total = weights @ self.levels + self._basis @ (weights @ self._explained)
        return pd.Series(total.astype(float), self.people)

    def scan(self, traits: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
        """Each protein's z against each trait, given the covariates and more. Those given are given the rest."""
        given = beside(self._covariates, given)
        basis = orthonormal(design(given))
        residuals = traits.to_numpy(float) - basis @ (basis.T @ traits.to_numpy(float))
        residuals /= np.maximum(
            np.sqrt((residuals**2).sum(axis=0) / max(len(basis) - basis.shape[1], 1)), 1e-12
        )
        products = self.levels @ np.hstack([residuals, basis]).astype(np.float32)
        left = self._squares - _squares(products[:, traits.shape[1] :])
        scaled = products[:, : traits.shape[1]] / np.sqrt(np.maximum(left, 1e-3 * len(basis)))[:, None]
        z = pd.DataFrame(scaled.astype(float), self.ids, traits.columns)
        inside = given.columns.intersection(self.ids)
        z.loc[inside] = regress(traits, given)[1].loc[inside]
        return z

    def select(
        self, traits: pd.DataFrame, given: pd.DataFrame, start: Sequence[str] = (), barred: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Stepwise regression. Gives the last scan, in which those that pass the threshold are the ones given."""
        chosen = set(start)
        for _ in range(_ROUNDS):
            z = self.scan(traits, beside(given, self[sorted(chosen)])).drop(list(barred))
            strength = z.abs().max(axis="columns")
            passing = strength[strength > self.threshold]
            if set(passing.index) == chosen:
                break
            newcomers = passing.drop(list(chosen), errors="ignore").nlargest(_ADDED_A_ROUND)
            chosen = chosen.intersection(passing.index).union(newcomers.index)
        return z

    def passing(self, z: pd.DataFrame) -> list[str]:
        """The proteins that pass the threshold for any trait, strongest first."""
        strength = z.abs().max(axis="columns").sort_values(ascending=False)
        return list(strength.index[strength > self.threshold])

    def factors(self, without: Sequence[str] = ()) -> pd.DataFrame:
        """The principal components that stand out from noise, with some proteins' share taken out."""
        loadings, scores = self._components
        rows = self.ids.get_indexer(list(without))
        values = (scores - loadings[rows].T @ self.levels[rows]).T.astype(float)
        return pd.DataFrame(values, self.people).add_prefix("factor")

    def following_risk_factors(self) -> list[str]:
        """The proteins that follow a measured risk factor far more closely than the others do."""
        risks = self._covariates[RISK_FACTORS].to_numpy(np.float32)
        r = self._explained @ (self._basis.T @ risks) / len(risks)
        excess = np.abs(r - np.median(r, axis=0))
        least = max(_CONFOUNDING_R, _OUTLIER_Z / np.sqrt(len(risks)))
        return list(self.ids[(excess > least).any(axis=1)])

    def in_other_units(self) -> list[str]:
        """The proteins whose spread at one centre is unlike that at the rest."""
        return list(self.ids[self.odd_spread() > np.log(_OTHER_UNITS)])

    def odd_spread(self) -> Matrix:
        """How far beyond chance the log of each protein's SD lies from its usual one, at its oddest centre."""
        centres = self._covariates.filter(like=CENTRE).to_numpy(np.float32)
        sizes = centres.sum(axis=0)
        variances = np.vstack([self.levels[rows] ** 2 @ centres for rows in self._chunks()]) / sizes
        log_sd = np.log(np.maximum(variances, 1e-12)) / 2
        excess = np.abs(log_sd - np.median(log_sd, axis=1, keepdims=True)) - _OUTLIER_Z / np.sqrt(2 * sizes)
        return np.asarray(excess.max(axis=1))

    def moments(self) -> pd.DataFrame:
        """Each protein's skew and excess kurtosis."""
        parts = []
        for rows in self._chunks():
            squares = self.levels[rows] ** 2
            parts.append(np.c_[np.vecdot(squares, self.levels[rows]), _squares(squares)])
        variance = np.maximum(self._squares / len(self.people), 1e-12)[:, None]
        moments = np.vstack(parts) / len(self.people) / variance ** [1.5, 2] - [0, 3]
        return pd.DataFrame(moments, self.ids, ["skew", "kurtosis"])

    def curvature(self, trait: pd.Series) -> Matrix:
        """The z of each protein's square against a standardised trait."""
        values = trait.to_numpy(np.float32)
        products = np.concatenate([self.levels[rows] ** 2 @ values for rows in self._chunks()])
        return np.asarray(products / np.sqrt(2 * len(values)))

    @cached_property
    def _components(self) -> tuple[Matrix, Matrix]:
        sample = self.levels[:, :_PEOPLE_FOR_FACTORS]
        loadings, sizes, _ = randomized_svd(
            sample, min(_MOST_FACTORS, *sample.shape), n_iter=3, random_state=0
        )
        # The largest singular value that noise of unit variance would give.
        loadings = loadings[:, sizes > np.sqrt(sample.shape).sum()]
        return loadings, loadings.T @ self.levels

    def _chunks(self) -> list[slice]:
        return [slice(top, top + _PROTEINS_AT_ONCE) for top in range(0, len(self.ids), _PROTEINS_AT_ONCE)]


def _squares(matrix: Matrix) -> Matrix:
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))
