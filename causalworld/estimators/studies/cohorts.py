"""A cell's worlds, and how their cohorts are drawn."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.batches.stack import Stack, worlds_in_a_stack
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.questions import Question
from causalworld.core.world import World, plan_of, simulator_of


@dataclass(frozen=True)
class Cohorts:
    """Some cohorts of one size: the seed of each one's world, and its number among that world's replicates."""

    people: int
    seeds: Sequence[int]
    replicates: Array
    together: tuple[int, ...] = ()
    """The seeds of these worlds and others, whose parameters and truths are best found at once."""

    @property
    def starts(self) -> Array:
        """The number of each one's first person."""
        return self.replicates * stride(self.people)


class CellWorlds:
    """The `first` world. Given the `people` that are drawn of each, also any that `other_world` makes of a seed.

    Those must have the same sites and questions. If `is_common`, hundreds of worlds may have the first one's program,
    so that even what is drawn once of each is worth optimising.
    """

    def __init__(
        self,
        first: World,
        other_world: Callable[[int], World],
        *,
        people: int | None,
        is_long: bool,
        is_only_world: bool,
        is_common: bool,
    ) -> None:
        self.first, self.people, self._is_long = first, people, is_long
        self.is_only_world, self.is_common = is_only_world, is_common
        self.of_seed = of_seed = lru_cache(128)(
            lambda seed: first if seed == first.seed else other_world(seed)
        )
        self.together = worlds_in_a_stack(plan_of(first)) if people else 1
        self._stack = lru_cache(2)(
            partial(Stack, simulator_of(first), lambda seed: simulator_of(of_seed(seed)))
        )

    def draw(
        self, cohorts: Cohorts, sites: Collection[str], question: Question
    ) -> Callable[[], dict[str, Array]]:
        """Call the result for each site, shaped (cohorts, people, ...). The arrays are only read."""
        # In the program's order, which no seed changes, so that worlds share what is compiled.
        simulator = simulator_of(self.first)
        sites = sorted(sites, key=lambda site: simulator.runner.rows.get(site, -1))
        if not self._is_long:
            return partial(self._side_by_side, cohorts, sites)
        # A stack calibrates its worlds, which a truth that has to be measured alone does anyway.
        if self.people or (self.is_common and not simulator.may_move(question.exposures, [question.outcome])):
            stack, worlds = self.stack(cohorts)
        else:
            stack, worlds = self._stack(None), np.zeros(len(cohorts.seeds), int)
        return stack.begin_cohorts(worlds, cohorts.starts, cohorts.people, sites)

    def _side_by_side(self, cohorts: Cohorts, sites: Sequence[str]) -> dict[str, Array]:
        """They are successive replicates of one world. One draw serves them all, since a small one costs as much."""
        count, step = len(cohorts.seeds), stride(cohorts.people)
        drawn = self.of_seed(cohorts.seeds[0]).draw(count * step, start=int(cohorts.starts[0]), sites=sites)
        return {
            site: each.reshape(count, step, *each.shape[1:])[:, : cohorts.people]
            for site, each in drawn.items()
        }

    def stack(self, cohorts: Cohorts) -> tuple[Stack, Array]:
        """With the place in it of each cohort's world."""
        places = {seed: place for place, seed in enumerate(cohorts.together or dict.fromkeys(cohorts.seeds))}
        return self._stack(tuple(places)), np.array([places[seed] for seed in cohorts.seeds])


def stride(participants: int) -> int:
    """People are drawn in whole blocks, so each replicate starts a new one."""
    return -(-participants // BLOCK) * BLOCK
