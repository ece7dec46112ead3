"""Scores the answers to a question about effects given covariates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.core.truth.effects import Effect
from causalworld.estimators.batch import categorical
from causalworld.estimators.estimate import Estimate
from causalworld.estimators.interface import effects_at, failure

SCORES = ("mse", "mse_se")


def scored(
    fit: Estimate, truth: Effect, categories: Mapping[str, Array]
) -> tuple[Estimate, tuple[float, float]]:
    """The mean squared error in people whom the fit never saw, and its error. One number is everyone's effect."""
    if fit.status != "ok":
        return fit, (np.nan, np.nan)
    predicted: Any = fit.estimate
    if fit.effects:
        people = pd.DataFrame(
            {
                name: categorical(each, np.union1d(categories[name], each.astype(int)))
                if name in categories
                else each
                for name, each in truth.given.items()
            }
        )
        try:
            predicted = effects_at(fit.effects, people)
        except Exception as error:
            return failure(error), (np.nan, np.nan)
    # The truth's own error adds its variance to each square.
    squares = (predicted - truth.value) ** 2 - truth.mcse**2
    return replace(fit, effects=None), (squares.mean(), squares.std() / len(squares) ** 0.5)
