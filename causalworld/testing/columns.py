"""A world's sites as an analyst has them."""

from collections.abc import Iterable

import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.plan.questions import Question
from causalworld.core.world import World, plan_of
from causalworld.identification.certificates.effects import controls

_MOST_LEVELS = 12


def reading_of(world: World, site: str) -> str:
    recovery = world.recoverable.get(site)
    return recovery.through if recovery and recovery.through else site


def readings(world: World, sites: Iterable[str], people: int) -> dict[str, Array]:
    """Each site as it is read, less what the model's drugs add to it, since a certificate assumes that away."""
    read = {site: reading_of(world, site) for site in sites}
    disturbing = {}
    for site, reading in read.items():
        terms = [term for term in plan_of(world).terms if term.site == reading != site]
        ours, theirs = (
            {at.site for term in terms if bool(term.owner) is by_traps for at in term.inputs.values()}
            for by_traps in (False, True)
        )
        disturbing[site] = sorted(ours - theirs - {site})
    drawn = world.draw(
        people, sites={*read, *read.values(), *(each for of in disturbing.values() for each in of)}
    )
    return {
        site: drawn[site] + controls(drawn, causes).residuals((drawn[read[site]] - drawn[site]).astype(float))
        if (causes := disturbing[site])
        else drawn[read[site]]
        for site in read
    }


def has_levels(values: Array) -> bool:
    """Whether a column takes so few values that people can be compared at each."""
    return values.dtype.kind != "f" or len(np.unique(values[:1_024])) <= _MOST_LEVELS


def is_by_one_slope(question: Question, exposure: Array) -> bool:
    """Whether one coefficient answers it: a slope, or the difference between two groups."""
    return not question.doses and (question.contrast is None or has_levels(exposure))
