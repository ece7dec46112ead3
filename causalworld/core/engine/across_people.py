"""Finds out whether a user's function makes one person's value depend on other people, as `x - x.mean()` does.

People are drawn in blocks, so such a function would see a block, and not the cohort or the population.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_TRIES = 3


def reads_across_people(function: Callable[[Mapping[str, Any]], Any], sites: Mapping[str, Any]) -> bool:
    """Whether some people's results change when the others are swapped for copies of one of them.

    Everyone keeps their place, so a function may still use an array of its own. One that draws noise cannot be judged.
    """
    people = np.arange(len(next(iter(sites.values()))))

    def results(rows: Any) -> Any:
        with np.errstate(all="ignore"):
            found = function({site: values[rows] for site, values in sites.items()})
        return np.broadcast_to(np.asarray(found, float), people.shape)

    def same(one: Any, other: Any) -> bool:
        return np.allclose(one, other, rtol=1e-5, atol=1e-6, equal_nan=True)

    usual = results(people)
    for first in people[:_TRIES]:
        kept = people % _TRIES == first
        if not same(results(np.where(kept, people, first))[kept], usual[kept]):
            return same(results(people), usual)
    return False
