"""Who is in the cohort, where traps decide that."""

from collections.abc import Mapping, Sequence

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.questions import who_meets
from causalworld.core.world import World

_PEOPLE_AT_ONCE = 16 * BLOCK
_LEAST_SHARE = 0.01


def enrolled(world: World, values: Mapping[str, Array]) -> Array:
    """Whether each person is in the cohort. `values` has the sites of `world.enrolment`, and at least one in all."""
    return who_meets(((site, 1) for site in world.enrolment), values)


def first_enrolled(world: World, count: int) -> Array:
    """The numbers of the first people who are in the cohort. A release calls them `SUBJ_00001` and so on."""
    if not world.enrolment:
        return np.arange(count)
    found: list[Array] = []
    while (so_far := sum(map(len, found))) < count:
        start = len(found) * _PEOPLE_AT_ONCE
        if so_far < _LEAST_SHARE * start:
            raise InputError(
                f"only {so_far:,} of {start:,} people are enrolled by {' and '.join(world.enrolment)}; "
                f"enrol at least {_LEAST_SHARE:.0%}"
            )
        flags = world.draw(_PEOPLE_AT_ONCE, start=start, sites=world.enrolment)
        found.append(start + np.flatnonzero(enrolled(world, flags)))
    return np.concatenate(found)[:count]


def draw_enrolled(world: World, count: int, sites: Sequence[str]) -> tuple[Array, dict[str, Array]]:
    """The numbers of the cohort's first people, and some of their sites."""
    people = first_enrolled(world, count)
    if not world.enrolment:
        return people, world.draw(count, sites=sites)
    parts = []
    for group in np.split(people, np.flatnonzero(np.diff(people // _PEOPLE_AT_ONCE)) + 1):
        drawn = world.draw(int(group[-1] - group[0]) + 1, start=int(group[0]), sites=sites)
        parts.append({site: values[group - group[0]] for site, values in drawn.items()})
    return people, {site: np.concatenate([part[site] for part in parts]) for site in parts[0]}
