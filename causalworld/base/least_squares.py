"""Least squares on people's columns, for estimators, certificates and policies alike.

Two fits stand apart. A scan (`estimators/slopes.py`) takes its basis from here, and then works in single precision
around each column's gaps. MR on summary statistics has a row for each variant, and must refuse collinear terms.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

_COLLINEAR = 1e-11


class LeastSquares:
    """Regression on some columns. They may be collinear, and a row with a NaN is not `complete`.

    A stack of matrices is a stack of regressions, each of which comes out as it would in any other stack.
    """

    def __init__(self, columns: NDArray[np.float64]) -> None:
        self.columns = np.asarray(columns)

    @cached_property
    def complete(self) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.columns).any(axis=-1))

    @property
    def rank(self) -> Any:
        return self._to_basis.any(axis=-2).sum(axis=-1)

    @property
    def unit_variances(self) -> NDArray[np.float64]:
        """The variance of each column's coefficient, if the residuals have a variance of 1."""
        return np.asarray(np.square(self._to_basis).sum(axis=-1))

    def among(self, rows: NDArray[np.bool_]) -> "LeastSquares":
        return self if rows.all() else LeastSquares(self.columns[rows])

    def basis(self) -> NDArray[np.float64]:
        return (self._to_basis.mT @ self.columns.mT).mT

    def coefficients(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """A row for each of the columns, and a column for each of `values`."""
        return _turned(_turned(values) @ self.columns @ self._to_basis @ self._to_basis.mT)

    def fitted(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return _turned(_turned(self.coefficients(values)) @ self.columns.mT)

    def residuals(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        fitted = self.fitted(values)
        return np.subtract(values, fitted, out=fitted)

    @cached_property
    def _to_basis(self) -> NDArray[np.float64]:
        products = self.columns.mT @ self.columns
        lengths = np.sqrt(products.diagonal(0, -2, -1))[..., None]
        lengths[lengths == 0] = 1
        sizes, directions = np.linalg.eigh(products / (lengths * lengths.mT))
        real = sizes > _COLLINEAR * sizes[..., -1:]
        to_basis = directions / np.sqrt(np.where(real, sizes, np.inf))[..., None, :] / lengths
        # In a stack the ranks may differ, so a direction that is not real stays, as zeros.
        return np.asarray(to_basis[:, real] if real.ndim == 1 else to_basis)


def _turned(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values.mT if values.ndim > 1 else values


def orthonormal(columns: NDArray[np.float64]) -> NDArray[np.float64]:
    """A basis for the span of the columns."""
    return LeastSquares(columns).basis()


def slope_and_influence(
    exposure: NDArray[np.float64], outcome: NDArray[np.float64], instrument: NDArray[np.float64]
) -> tuple[Any, NDArray[np.float64]]:
    """The slope between adjusted columns, and each person's influence on it, whose norm is the sandwich error.

    `instrument` is the exposure itself or, for two stages, its fitted values. People are the last axis.
    """
    moved = np.vecdot(instrument, exposure)
    slope = np.vecdot(instrument, outcome) / moved
    influence = slope[..., None] * exposure
    np.subtract(outcome, influence, out=influence)
    influence *= instrument
    influence *= 1 / moved[..., None]
    return slope, influence
