"""The little linear algebra that the policies share. Tables have a row for each person, and no gaps."""

from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import special

from causalworld.base.least_squares import LeastSquares
from causalworld.estimators.matrices import design

Table = TypeVar("Table", pd.DataFrame, pd.Series)

_FALSE_ALARMS = 0.01
_ROUNDING = 1e-10
# Keeps readings that are all but functions of each other, such as two volumes and their ratio, from blowing up.
_RIDGE = 0.01


def threshold(tests: int) -> float:
    """The |z| that one scan in a hundred passes by chance."""
    return float(-special.ndtri(_FALSE_ALARMS / tests / 2))


def beside(*tables: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Columns side by side, for the people of the first. Of two with one name, the first stands."""
    people = tables[0].index
    joined = pd.concat([table.reindex(people) for table in tables], axis="columns")
    return joined.loc[:, ~joined.columns.duplicated()]


def adjusted(table: Table, covariates: pd.DataFrame) -> Table:
    """Less its mean, and what the covariates explain."""
    return table - LeastSquares(design(covariates.loc[table.index])).fitted(table.to_numpy(float))


def standardised(table: Table) -> Table:
    """Mean 0 and SD 1. A missing value, and a constant column, become 0."""
    return ((table - table.mean()) / table.std()).fillna(0)


def regress(outcomes: pd.DataFrame, predictors: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Slopes and their z, with a row for each predictor. Each is given the others, and an intercept."""
    x, y = (table.to_numpy(float) - table.mean().to_numpy() for table in (predictors, outcomes))
    sizes = np.square(x).sum(axis=0)
    # A column that adjusting has emptied predicts nothing.
    fit = LeastSquares(x * (sizes > _ROUNDING * sizes.max()))
    slopes = fit.coefficients(y)
    variance = ((y - x @ slopes) ** 2).sum(axis=0) / max(len(x) - x.shape[1] - 1, 1)
    z = slopes / np.sqrt(np.maximum(np.outer(fit.unit_variances, variance), np.finfo(float).tiny))
    labels = predictors.columns, outcomes.columns
    return pd.DataFrame(slopes, *labels), pd.DataFrame(z, *labels)


def best_weights(readings: pd.DataFrame, loadings: pd.Series) -> pd.Series:
    """The weights that best read a common cause off centred readings, given its effect on each."""
    covariance = readings.cov().to_numpy() + _RIDGE * np.eye(readings.shape[1])
    return pd.Series(np.linalg.solve(covariance, loadings[readings.columns].to_numpy()), readings.columns)
