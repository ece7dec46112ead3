"""The arithmetic of a scan: many regressions that share their controls, with gaps in any column."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from causalworld.base.errors import InputError
from causalworld.base.least_squares import LeastSquares
from causalworld.estimators.estimate import Floats
from causalworld.estimators.matrices import Matrix, rows_where, sums_of_squares

_ROUNDING = 1e-5


class Slopes:
    """Traits, adjusted once, to regress on any predictors. `people` picks those with a trait and the controls.

    Matrices with no gaps may be stacked, one for each cohort.
    """

    def __init__(self, traits: Matrix, controls: LeastSquares) -> None:
        usable = np.ones(traits.shape[-2], bool)
        if traits.ndim == 2:
            usable = ~np.isnan(traits).all(axis=1) & controls.complete
        if not usable.any():
            raise InputError("nobody has a trait and every covariate; do the tables share their index?")
        self.people = rows_where(usable)
        controls = controls.among(usable)
        self._basis, self._rank = controls.basis(), controls.rank[..., None, None]
        self._traits = _Adjusted(traits[..., self.people, :], self._basis, in_full=True)

    def on(self, predictors: Matrix) -> tuple[Floats, Floats, NDArray[np.int32]]:
        """Each pair's slope, error and sample size. With nothing to go on, the slope is 0 and its error inf."""
        y = self._traits
        x = _Adjusted(predictors[..., self.people, :], self._basis, in_full=y.gaps is not None)
        n = x.values.shape[-2] - x.missing[:, None] - y.missing
        if x.gaps is not None and y.gaps is not None:
            n += (x.gaps @ y.gaps.T).toarray().astype(int)
        counted = np.maximum(n, 1)
        (x_sum, x_squares), (y_sum, y_squares) = x.sums(y), y.sums(x)
        xy = x.values.mT @ y.values - x_sum * y_sum.mT / counted
        xx, yy = x_squares - x_sum**2 / counted, y_squares.mT - y_sum.mT**2 / counted
        df = n - self._rank - 1
        informed = (df > 0) & (xx > _ROUNDING * x.variation) & (yy > _ROUNDING * y.variation.mT)
        xx, df = np.where(informed, xx, 1), np.maximum(df, 1)
        beta = np.where(informed, xy / xx, 0)
        unexplained = np.maximum(yy - beta * xy, np.finfo(x.values.dtype).eps * np.abs(yy))
        return (
            beta,
            np.where(informed, np.sqrt(unexplained / df / xx), np.inf),
            np.full(beta.shape, n, np.int32),
        )


class _Adjusted:
    """Columns less what the controls explain, and 0 where missing. `gaps` has a row for each column.

    Against traits that are adjusted and have no gaps, centred columns give the same products. So unless it is
    wanted `in_full`, or there are gaps, only their sums of squares are adjusted.
    """

    def __init__(self, values: Matrix, basis: Floats, *, in_full: bool) -> None:
        # With each column contiguous, NumPy adds in pairs, which single precision needs, and BLAS copies nothing.
        self.values = values = np.array(values.mT, order="C").mT
        totals = values.sum(axis=-2, keepdims=True)
        absent = np.isnan(values.T) if values.ndim == 2 and np.isnan(totals).any() else np.zeros((0, 0), bool)
        holes = np.nonzero(absent)
        self.missing = np.bincount(holes[0], minlength=values.shape[-1])
        self.gaps = None
        if self.missing.any():
            self.gaps = sparse.csr_array((np.ones(len(holes[0]), values.dtype), holes), absent.shape)
            values.T[holes] = 0
            totals = values.sum(axis=0)
        values -= (totals / np.maximum(values.shape[-2] - self.missing, 1)).astype(values.dtype)
        values.T[holes] = 0
        self.variation = sums_of_squares(values)[..., None]
        narrow = basis.astype(values.dtype, copy=False)
        loadings = values.mT @ narrow
        if self.gaps is None and not in_full:
            self._squares = self.variation - sums_of_squares(loadings.mT)[..., None]
            return
        if self.gaps is not None:
            lost = np.stack([self.gaps @ (basis * column[:, None]) for column in basis.T], axis=1)
            inverses = np.linalg.pinv(np.eye(basis.shape[1]) - lost, rcond=1e-9, hermitian=True)
            loadings = np.einsum("jkl,jl->jk", inverses, loadings).astype(values.dtype)
        if values.ndim > 2:
            values -= (loadings @ narrow.mT).mT
        elif values.size:  # in place, where NumPy would make a second matrix
            linalg.get_blas_funcs("gemm", [values])(-1, narrow, loadings, 1, values, trans_b=1, overwrite_c=1)
        values.T[holes] = 0
        self._squares = sums_of_squares(values)[..., None]

    def sums(self, other: "_Adjusted") -> tuple[Floats, Floats]:
        """Of each column and of its square, over the people who have each of `other`'s."""
        # Over everyone, a column adds up to 0, since the controls have an intercept.
        if other.gaps is None:
            return np.zeros_like(self._squares), self._squares
        return -(other.gaps @ self.values).T, self._squares - (other.gaps @ np.square(self.values)).T
