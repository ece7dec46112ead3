"""Bounds in the manner of Manski (1990): the data show the outcome of some people, and the rest might have any."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, islice
from typing import Any

import numpy as np

from causalworld.base.arrays import Array
from causalworld.identification.criteria.calculus import Calculus, TooManyNodesError
from causalworld.identification.criteria.query import Query
from causalworld.identification.formulas.frequencies import Frequencies, NotCoveredError, TooManyCellsError
from causalworld.identification.formulas.steps import Probability
from causalworld.identification.graphs.walks import closure

_MOST_PARTS = 256


def ranges(
    query: Query, data: Frequencies, numbers: Array, arms: Sequence[Mapping[str, Hashable]]
) -> list[tuple[float, float]]:
    """The least and the most that the outcome's mean could be in each arm, from the largest part that is known."""
    calculus, (outcome,) = Calculus(query), query.target.of
    known = [np.zeros(len(numbers)) for _ in arms]
    for part in islice(_parts(query), _MOST_PARTS):
        with suppress(TooManyNodesError, TooManyCellsError):
            if found := calculus.formula(part):
                cells = data.evaluate(found[1])
                for place, arm in enumerate(arms):
                    with suppress(NotCoveredError):
                        known[place] = max(known[place], *data.settings(cells, [outcome], arm), key=np.sum)
    shares = [each / max(1, each.sum()) for each in known]  # Tables that are samples may add up to more.
    return [
        (each @ numbers + (1 - each.sum()) * numbers.min(), each @ numbers + (1 - each.sum()) * numbers.max())
        for each in shares
    ]


def _parts(query: Query) -> Iterator[Probability]:
    """Probabilities that are no greater than the target.

    Each is of those who are seen, and who take of their own accord the treatments that are not set. It is harmless
    to set a node that acts only through the treatments.
    """
    target, projection = query.target, query.projection
    given, treatments = set(target.given) - query.selected, set(target.do)
    events = {*((node, 1) for node in query.missing.values()), *(e for s in query.sources for e in s.held)}
    seen = sorted(each for each in events if each[0] in query.relevant - target.nodes)
    # In one complete table, a linear program makes better use of instruments.
    causes = set[str]().union(*(projection.parents[node] for node in treatments if not query.table or given))
    instruments = causes - projection.needed - target.nodes - dict(seen).keys()

    def subsets(items: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        return (each for size in range(len(items) + 1) for each in combinations(items, size))

    for do in subsets(sorted(treatments | instruments)):
        if given.isdisjoint(closure(query.dag.succ, treatments.symmetric_difference(do))):
            for unused in subsets(seen):
                held = dict(each for each in seen if each not in unused)
                part = target.replace(of={*target.of, *treatments.difference(do), *held}, do=do)
                yield part.holding(held.items())
