"""Errors from leaving out each of some groups of people. A group's sums are subtracted, so nothing is fitted twice.

What is returned has a first axis: the value in everyone, and then without each group.
"""

import numpy as np
from scipy import special

from causalworld.base.least_squares import LeastSquares
from causalworld.estimators.estimate import Estimate, Floats

GROUPS = 40
_RIDGE = 1e-9  # For a term that only the group left out has.


def sums(values: Floats) -> Floats:
    return _without_each(_grouped(values).sum(axis=1))


def regress(terms: Floats, values: Floats, weights: Floats) -> Floats:
    """Weighted least squares, with a row for each term and a column for each of `values`."""
    root = np.sqrt(weights)[:, None]
    fit = LeastSquares(root * terms)
    grouped = _grouped(basis := fit.basis())
    products = _without_each(grouped.mT @ grouped) + _RIDGE * np.eye(basis.shape[1])
    slopes = np.linalg.solve(products, _without_each(grouped.mT @ _grouped(root * values)))
    return np.asarray(fit.coefficients(basis) @ slopes)


def jackknife(answers: Floats, people: int) -> Estimate:
    estimate, df = float(answers[0]), GROUPS - 1
    se = np.sqrt(df) * answers[1:].std()
    margin, p_value = se * special.stdtrit(df, 0.975), 2 * special.stdtr(df, -abs(estimate) / se)
    return Estimate(estimate, estimate - margin, estimate + margin, float(se), p_value, details={"n": people})


def _grouped(values: Floats) -> Floats:
    """Shaped (groups, people, columns). People are dealt out in turn, since a table may be sorted."""
    padded = np.concatenate([values, np.zeros((-len(values) % GROUPS, values.shape[1]))])
    return padded.reshape(-1, GROUPS, values.shape[1]).swapaxes(0, 1)


def _without_each(parts: Floats) -> Floats:
    whole = parts.sum(axis=0, keepdims=True)
    return np.concatenate([whole, whole - parts])
