"""Errors from fitting again without each of a few groups of people."""

from collections.abc import Callable

import numpy as np
from scipy import special

from causalworld.base.arrays import Array
from causalworld.estimators.estimate import Estimate


def jackknife(answer: Callable[[Array], float], people: int, groups: int) -> Estimate:
    """`answer` is told whether to use each person."""
    estimate, df = answer(np.ones(people, bool)), groups - 1
    se = np.sqrt(df) * np.std([answer(np.arange(people) % groups != group) for group in range(groups)])
    margin, p_value = se * special.stdtrit(df, 0.975), 2 * special.stdtr(df, -abs(estimate) / se)
    return Estimate(estimate, estimate - margin, estimate + margin, float(se), p_value, details={"n": people})
