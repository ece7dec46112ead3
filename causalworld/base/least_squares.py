"""Least squares on people's columns, for estimators, certificates and policies alike.

Two fits stand apart. A scan (`estimators/slopes.py`) takes its basis from here, and then works in single precision
around each column's gaps. MR on summary statistics has a row for each variant, and must refuse collinear terms.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

_COLLINEAR = 1e-11


class LeastSquares:
    """Regression on some columns. They may be collinear, and a row with a NaN is not `complete`."""

    def __init__(self, columns: NDArray[np.float64]) -> None:
        self.columns = columns

    @cached_property
    def complete(self) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.columns).any(axis=1))

    @property
    def rank(self) -> int:
        return int(self._to_basis.shape[1])

    @property
    def unit_variances(self) -> NDArray[np.float64]:
        """The variance of each column's coefficient, if the residuals have a variance of 1."""
        return np.asarray(np.square(self._to_basis).sum(axis=1))

    def among(self, rows: NDArray[np.bool_]) -> "LeastSquares":
        return self if rows.all() else LeastSquares(self.columns[rows])

    def basis(self) -> NDArray[np.float64]:
        return (self._to_basis.T @ self.columns.T).T

    def coefficients(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """A row for each of the columns, and a column for each of `values`."""
        return (values.T @ self.columns @ self._to_basis @ self._to_basis.T).T

    def fitted(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return (self.coefficients(values).T @ self.columns.T).T

    def residuals(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return (values.T - self.fitted(values).T).T

    @cached_property
    def _to_basis(self) -> NDArray[np.float64]:
        products = self.columns.T @ self.columns
        lengths = np.sqrt(np.diag(products))
        lengths[lengths == 0] = 1
        sizes, directions = np.linalg.eigh(products / np.outer(lengths, lengths))
        real = sizes > _COLLINEAR * sizes[-1]
        return np.asarray(directions[:, real] / np.sqrt(sizes[real]) / lengths[:, None])


def orthonormal(columns: NDArray[np.float64]) -> NDArray[np.float64]:
    """A basis for the span of the columns."""
    return LeastSquares(columns).basis()


def slope_and_influence(
    exposure: NDArray[np.float64], outcome: NDArray[np.float64], instrument: NDArray[np.float64]
) -> tuple[float, NDArray[np.float64]]:
    """The slope between adjusted columns, and each person's influence on it, whose norm is the sandwich error.

    `instrument` is the exposure itself or, for two stages, its fitted values.
    """
    weights = instrument / (instrument @ exposure)
    slope = float(weights @ outcome)
    return slope, weights * (outcome - slope * exposure)
