"""Comparisons of siblings, which hold fixed all that a family shares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate
from causalworld.estimators.interface import Answer
from causalworld.estimators.regression import covariate_adjustment


@dataclass(frozen=True)
class WithinSiblings:
    """A linear estimator, fitted to the differences between siblings. Those with no sibling are left out.

    Args:
        method: A function of `Data`, such as `TwoSample(mr.ivw, instruments="all")`. It gets the differences in the
            exposure, outcome, covariates and genotypes. By default it is the regression adjusted for covariates.

    >>> import pandas as pd
    >>> from causalworld.estimators import Data, WithinSiblings
    >>> table = pd.DataFrame({"home": [1, 1, 2, 2, 3], "x": [0, 1, 5, 7, 2], "y": [9, 11, 0, 4, 3]})
    >>> slope = WithinSiblings(lambda data: (data.table["y"].sum() / data.table["x"].sum(), 0.1))
    >>> round(float(slope(Data(table, "x", "y", family="home"))[0]), 6)
    2.0
    """

    method: Callable[[Data], Answer] = covariate_adjustment

    def __post_init__(self) -> None:
        if not callable(self.method):
            raise InputError(
                f"the method must be a function, such as BUILT_IN[name], not {self.method!r:.40}"
            )

    def __call__(self, data: Data) -> Answer:
        """Take the differences, and hand them to the method.

        Args:
            data: People with a `family`.
        """
        if data.family is None:
            return Estimate.not_applicable("the data have no families; name their column in `family`")
        people = data.table.dropna(subset=[data.family, data.exposure, data.outcome, *data.covariates])
        covariates = people[list(data.covariates)]
        if data.covariates:
            covariates = pd.get_dummies(covariates, drop_first=True)
        columns = pd.concat([people[[data.exposure, data.outcome, *data.genotypes]], covariates], axis=1)
        table = _differences(columns.astype(float), pd.factorize(people[data.family])[0])
        if table.empty:
            return Estimate.not_applicable("no two siblings both have the exposure, outcome and covariates")
        # Siblings have one ancestry, so it needs no adjusting for.
        return self.method(
            Data(table, data.exposure, data.outcome, covariates=list(covariates), genotypes=data.genotypes)
        )


def _differences(table: pd.DataFrame, families: Array) -> pd.DataFrame:
    """Each person against the mean of their earlier siblings. These are Helmert's contrasts, which are uncorrelated."""
    grouped = table.groupby(families)
    earlier = grouped.cumcount().to_numpy()
    later = earlier > 0
    values, sums, earlier = (
        table.to_numpy()[later],
        grouped.cumsum(skipna=False).to_numpy()[later],
        earlier[later, None],
    )
    contrasts = ((earlier + 1) * values - sums) / np.sqrt(earlier * (earlier + 1))
    return pd.DataFrame(contrasts, columns=table.columns)
