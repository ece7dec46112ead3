"""Whether data depart from a graph by more than sampling error. Both tests hold at any size of sample."""

from math import log

import numpy as np
import pandas as pd
from scipy.special import betaincinv, gammaln, xlogy

from causalworld.base.arrays import Array
from causalworld.identification.formulas.frequencies import Frequencies
from causalworld.identification.graphs.districts import Projection
from causalworld.identification.verdict import with_given

# The most often that one test may refute a graph that is right.
FALSE_ALARMS = 0.001


def plausible_probabilities(
    people: Array, totals: Array, are_counts: bool, tables: int = 1
) -> tuple[Array, Array]:
    """Clopper and Pearson's intervals, which hold together for as many such `tables`. Only counts have error."""
    if not are_counts:
        probabilities = people / np.where(totals > 0, totals, 1)
        return probabilities, np.where(totals > 0, probabilities, 1)
    tail = FALSE_ALARMS / (2 * people.size * tables)
    others = totals - people
    low = np.where(people > 0, betaincinv(np.where(people > 0, people, 1), others + 1, tail), 0)
    return low, np.where(others > 0, betaincinv(people + 1, np.where(others > 0, others, 1), 1 - tail), 1)


def broken_independence(projection: Projection, data: Frequencies) -> str | None:
    """An independence that the graph implies and that counts of people contradict, in words.

    The test is that of Wasserman, Ramdas and Balakrishnan (2020): a node's likelihood with one more
    predictor, averaged over a prior, against its greatest likelihood without.
    """
    if not data.are_counts:
        return None
    order, blankets = projection.order, projection.blankets
    strangers = {
        node: [each for each in order[:at] if each not in blankets[node]] for at, node in enumerate(order)
    }
    tests = sum(map(len, strangers.values()))

    def split(groups: Array, node: str) -> Array:
        return np.asarray(pd.factorize(groups * len(data.levels[node]) + data.codes[node])[0])

    def sizes(groups: Array, node: str) -> tuple[Array, Array]:
        cells, totals = (np.bincount(each, data.weights) for each in (split(groups, node), groups))
        return cells.astype(np.float64), totals.astype(np.float64)

    for node in filter(strangers.get, order):
        strata = np.zeros(len(data.weights), np.intp)
        for each in blankets[node]:
            strata = split(strata, each)
        cells, totals = sizes(strata, node)
        without = xlogy(cells, cells).sum() - xlogy(totals, totals).sum()
        prior = len(data.levels[node]) / 2
        for other in strangers[node]:
            cells, totals = sizes(split(strata, other), node)
            with_it = (gammaln(cells + 0.5) - gammaln(0.5)).sum() - (
                gammaln(totals + prior) - gammaln(prior)
            ).sum()
            if with_it - without > log(tests / FALSE_ALARMS):
                independence = with_given(f"{node} independent of {other}", blankets[node])
                return f"the graph makes {independence}, and in the data it is not"
    return None
