"""The same people's outcomes under each intervention that a question needs, with as little noise as may be."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.interventions import Intervention, checked, per_person
from causalworld.core.engine.simulator import Simulator
from causalworld.core.engine.summaries import bounds_of, mean_of
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.questions import Question
from causalworld.core.plan.terms import NaturalInput
from causalworld.core.truth.slopes import Room, room_of

Interventions = dict[str, Intervention]
Weights = Mapping[str, float]
"""An outcome that is a weighted sum of sites."""

# Averaging over an event costs two more draws in each arm. Of more events than this, only the rare are worth it.
_FEW_EVENTS = 2
_RARE = 0.01


class Sites:
    """What a question sets and reads. An outcome is read as its conditional mean, if it has one."""

    def __init__(self, world: Simulator, question: Question, outcomes: Sequence[Weights]) -> None:
        self.world, self.question, self.outcomes = world, question, outcomes
        plan = world.plan
        among, ends = list(dict(question.among)), [site for weights in outcomes for site in weights]
        # A protein outside the cast may be set, though it has no site and so moves none.
        named = [*question.exposures, *question.mediators]
        own = [site for site in named if world.has(site) or not plan.is_protein(site)]
        _check(world, [*own, *ends, *among, *question.given])
        # A subgroup that follows from an outcome says something of its noise, which the mean leaves out.
        chosen_by = world.causes(among)
        if question.horizon is not None:  # The mean of a time does not tell who outlives the horizon.
            chosen_by.update(ends)
        self.read = {
            site: mean_of(site) if world.has(mean_of(site)) and site not in chosen_by else site
            for site in ends
        }
        # A rule gives its exposure causes that it did not have.
        causes = world.causes([*self.read.values(), *filter(world.has, question.covariates)])
        self.set_by = {
            name: [
                site
                for site in plan.sites_set_by(name)
                if site in causes or (site == name and world.has(site))
            ]
            for name in named
        }
        self.exposures, self.mediators = (
            list(dict.fromkeys(site for name in names for site in self.set_by[name]))
            for names in (question.exposures, question.mediators)
        )
        self.follows_an_exposure = {
            site
            for site in self.exposures[1:]
            if (world.causes([site]) - {site}).intersection(self.exposures)
        }
        # A subgroup or a mediator is seen in one arm, and the outcome in another.
        seen = set(world.moved_without_rule(self.exposures, [*among, *self.mediators]))
        for site in seen.difference(self.mediators).intersection(
            world.moved_without_rule(self.exposures, ends)
        ):
            raise InputError(
                f"the question needs one person's {site!r} under two interventions, and its "
                f"{world.site(site).without_rule} has no rule that keeps their noise; draw that noise as "
                "a site of its own, and compute the site from it"
            )
        is_held = question.mediators or question.rules or question.given
        self.between = [] if is_held else self._discrete_between(causes - {*ends, *self.exposures})
        bounds = [] if question.sets_values else map(bounds_of, self.exposures)
        self.drawn = [
            *self.exposures,
            *self.mediators,
            *among,
            *self.read.values(),
            *(ends if question.scale == "log_odds" else ()),
            *self.between,
            *map(mean_of, self.between),
            *(each for each in bounds if world.has(each)),
        ]

    def has_path(self, outcome: Weights) -> bool:
        return not self.world.causes(map(self.read.__getitem__, outcome)).isdisjoint(self.exposures)

    def is_drawn(self, outcome: Weights) -> bool:
        return any(self.read[site] == site for site in outcome)

    def _discrete_between(self, causes: set[str]) -> list[str]:
        """Those that the exposures move, and whose noise neither a subgroup nor a twin reads."""
        world = self.world
        reads = (read for term in world.plan.terms for read in term.inputs.values())
        causes -= {read.site for read in reads if isinstance(read, NaturalInput)}
        causes -= world.causes(dict(self.question.among))
        first = min(map(world.sites.index, self.exposures), default=len(world.sites))
        return [
            site
            for site in world.sites[first:]
            if site in causes and world.site(site).dtype.kind != "f" and world.has(mean_of(site))
            if world.causes([mean_of(site)]).intersection(self.exposures)
        ]


class Group:
    """Some people, whose noise is drawn once for all arms."""

    def __init__(self, sites: Sites, start: int, people: int) -> None:
        self.sites, self._start = sites, start
        # A whole block costs no more than a few people, and shows the exposure's range.
        self._people = max(people, BLOCK)
        self._draw = sites.world.arms(start, self._people, list(dict.fromkeys(sites.drawn)))
        self.left_alone = self._draw({})
        self.members = sites.question.members(self.left_alone) & (np.arange(self._people) < people)

    def set_to(self, values: Mapping[str, Any]) -> Interventions:
        return {
            site: checked(name, value) for name, value in values.items() for site in self.sites.set_by[name]
        }

    def moved_by(self, move: Array) -> Interventions:
        """Each exposure in turn is moved from where the earlier ones leave it."""
        arm: Interventions = {}
        for site in self.sites.exposures:
            drawn = self._draw(arm) if site in self.sites.follows_an_exposure else self.left_alone
            arm[site] = per_person(site, (drawn[site] + move).astype(drawn[site].dtype), self._start)
        return arm

    def mediators_under(self, arm: Interventions) -> Interventions:
        drawn = self._draw(arm) if arm else self.left_alone
        return {site: per_person(site, drawn[site], self._start) for site in self.sites.mediators}

    def room(self) -> Room:
        if not self.sites.exposures:
            return room_of([np.arange(self._people, dtype=np.float32)], [None])
        exposures = [self.left_alone[site] for site in self.sites.exposures]
        return room_of(exposures, [self.left_alone.get(bounds_of(site)) for site in self.sites.exposures])

    def outcomes(self, arm: Interventions, lenient: bool = False) -> Array:
        """A row for each outcome, less the luck of each event on the way to it.

        That luck is the event's draw minus its mean, times what the event does. It has mean 0, and without it an
        event counts by its probability, even if it befalls nobody here.
        """
        drawn = self._draw(arm, lenient=lenient) if arm else self.left_alone
        outcomes = self._weighted(drawn)
        for event in self._events:
            without, given = (
                self._weighted(self._draw(arm | {event: value}, lenient=True)) for value in (0.0, 1.0)
            )
            luck = drawn[event] - drawn[mean_of(event)].astype(float)
            outcomes -= luck * np.nan_to_num(given - without, posinf=0, neginf=0)
        return outcomes

    @cached_property
    def _events(self) -> list[str]:
        """A count that is seldom above 0 is as good as a yes or no."""
        means = {site: self.left_alone[mean_of(site)].mean(dtype=float) for site in self.sites.between}
        return [
            site
            for site, mean in means.items()
            if mean <= 1 and (len(means) <= _FEW_EVENTS or min(mean, 1 - mean) < _RARE)
        ]

    def _weighted(self, drawn: Mapping[str, Array]) -> Array:
        read = self.sites.read
        sums = [
            sum(weight * drawn[read[site]].astype(float) for site, weight in outcome.items())
            for outcome in self.sites.outcomes
        ]
        return self.sites.question.measured(np.array(sums))


def _check(world: Simulator, sites: Iterable[str]) -> None:
    known = world.sites
    for site in sites:
        if site not in known:
            likely = difflib.get_close_matches(site, known, n=12, cutoff=0)
            raise InputError(
                f"{site!r} is no site of this world. A question may name any of `world.sites`: "
                f"{', '.join(likely)}{', ...' * (len(likely) < len(known))}"
            )
        if world.site(site).shape:
            raise InputError(f"{site!r} has several numbers a person; ask about a site that has one")
