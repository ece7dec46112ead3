"""The same people's outcomes under each intervention that a question needs, with as little noise as may be."""

import copy
import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.interventions import Intervention, checked, per_person
from causalworld.core.engine.simulator import Simulator
from causalworld.core.engine.summaries import bounds_of, mean_of, probabilities_of
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.questions import Question
from causalworld.core.plan.terms import NaturalInput
from causalworld.core.truth.slopes import Room, room_of
from causalworld.core.truth.thresholds import has_thresholds

Interventions = dict[str, Intervention]
Arm = Interventions | Callable[["Group"], Interventions]
"""One that depends on people's own values is a function of them."""
Weights = Mapping[str, float]
"""An outcome that is a weighted sum of sites."""

# Averaging over an event costs two more draws in each arm. Of more events than this, only the rare are worth it.
_FEW_EVENTS = 2
_RARE = 0.01
_MOST_RARE, _MOST_NESTED = 8, 3
# Below this, single precision keeps three decimals.
_LARGE = 2**13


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
        reached = world.runner.program.reached([world.key(site) for site in self.exposures])
        self._moved = {site for site in causes if world.key(site) in reached}
        others = causes - {*ends, *self.exposures, *world.interventions}
        noisy = sorted((site for site in others if world.site(site).noise), key=world.runner.rows.__getitem__)
        self._discrete = [site for site in noisy if world.site(site).dtype.kind != "f"]
        self._events = self._unread(self._discrete)
        self._on_the_way = [site for site in noisy if site in self._moved]
        self.between = [
            site for site in self._events if not is_held and site in self._moved and world.has(mean_of(site))
        ]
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

    @cached_property
    def rare(self) -> dict[str, list[int]]:
        """The events to average over that have a value rarer than 1%. Each has its usual value, and then those."""
        world, found = self.world, {}
        for site in self._events:
            if world.has(name := probabilities_of(site)):
                count = world.runner.program.piece(world.key(name)).computation.out_avals[0].shape[-1]
                seen = (self._some_people[site][:, None] == np.arange(count)).mean(0)
                rarest = [
                    int(each) for each in np.argsort(seen, kind="stable")[:_MOST_RARE] if seen[each] < _RARE
                ]
                if rarest and seen.max() >= _RARE:
                    found[site] = [int(seen.argmax()), *rarest]
        return found

    @cached_property
    def must_be_seen(self) -> dict[str, int]:
        """The rare events that cannot be averaged over, each with its usual value."""
        found = {}
        for site in self._discrete:
            usual = np.median(values := self._some_people[site])
            if (
                site not in self._events
                and np.mean(values != usual) < _RARE
                and not self._bars_from_subgroup(site, usual)
            ):
                found[site] = int(usual)
        return found

    @cached_property
    def has_thresholds(self) -> bool:
        key = self.world.key
        return has_thresholds(
            self.world.runner.program, map(key, self.exposures), map(key, self.read.values())
        )

    def require_precision(self) -> None:
        """The outcome's own rounding is in the error. That of a site on the way to it would not show there."""
        for site in self._on_the_way:
            values = self._some_people[site]
            size = np.median(np.abs(values))
            if (
                values.dtype == np.float32
                and size > _LARGE
                and np.spacing(size) > values.std(dtype=float) / 16
            ):
                raise InputError(
                    f"{site!r} is about {size:.2g}, where single precision rounds away what moves it; "
                    "give the model double=True, or subtract a constant from the site"
                )

    def _bars_from_subgroup(self, site: str, usual: float) -> bool:
        """As dying before a treatment bars people from the treated."""
        if not self.question.among or self.world.categories(site) != range(2):
            return False
        among = list(dict(self.question.among))
        return not self.question.members(
            self.world.arms(0, 8 * BLOCK, among)({site: 1.0 - usual}, lenient=True)
        ).any()

    @cached_property
    def _some_people(self) -> dict[str, Array]:
        return self.world.arms(0, BLOCK, [*self._discrete, *self._on_the_way])({}, lenient=True)

    def _unread(self, sites: Iterable[str]) -> list[str]:
        """Those whose noise neither a subgroup nor a twin reads, nor mediators that are taken from another arm."""
        world = self.world
        reads = (read for term in world.plan.terms for read in term.inputs.values())
        taken = {read.site for read in reads if isinstance(read, NaturalInput)}
        taken |= world.causes(dict(self.question.among))
        taken |= world.causes(self.mediators) & self._moved
        return [site for site in sites if site not in taken]


class Group:
    """Some people, whose noise is drawn once for all arms."""

    def __init__(self, sites: Sites, start: int, people: int) -> None:
        self.sites, self._start = sites, start
        # A whole block costs no more than a few people, and shows the exposure's range.
        self._people = max(people, BLOCK)
        drawn = [*sites.drawn, *sites.must_be_seen, *sites.rare, *map(probabilities_of, sites.rare)]
        self._draw = sites.world.arms(start, self._people, list(dict.fromkeys(drawn)))
        self._stand_ins = self.left_alone
        self.members = sites.question.members(self.left_alone) & (np.arange(self._people) < people)

    @cached_property
    def left_alone(self) -> dict[str, Array]:
        return self._draw({})

    def set_to(self, values: Mapping[str, Any]) -> Interventions:
        return {
            site: checked(name, value) for name, value in values.items() for site in self.sites.set_by[name]
        }

    def moved_by(self, move: Array) -> Interventions:
        """Each exposure in turn is moved from where the earlier ones leave it."""
        arm: Interventions = {}
        for site in self.sites.exposures:
            drawn = self._draw(arm) if site in self.sites.follows_an_exposure else self.left_alone
            arm[site] = self._own(site, drawn[site] + move)
        return arm

    def mediators_under(self, arm: Interventions) -> Interventions:
        drawn = self._draw(arm) if arm else self.left_alone
        return {site: self._own(site, drawn[site]) for site in self.sites.mediators}

    def _own(self, site: str, values: Array) -> Intervention:
        """Someone who could not have had an event has no value, and the event's effect on them is never used."""
        finite = np.where(np.isnan(values), self._stand_ins[site], values)
        return per_person(site, finite.astype(self._stand_ins[site].dtype), self._start)

    def room(self) -> Room:
        if not self.sites.exposures:
            return room_of([np.arange(self._people, dtype=np.float32)], [None])
        exposures = [self.left_alone[site] for site in self.sites.exposures]
        return room_of(exposures, [self.left_alone.get(bounds_of(site)) for site in self.sites.exposures])

    def outcomes(self, arm: Arm, lenient: bool = False) -> Array:
        """A row for each outcome, less the luck of each event on the way to it.

        That luck is the event's draw minus its mean, times what the event does. It has mean 0, and without it an
        event counts by its probability, even if it befalls nobody here.
        """
        return self._averaged(arm, self._events, lenient)

    def _averaged(self, arm: Arm, events: Sequence[str], lenient: bool) -> Array:
        setting, rare = arm(self) if callable(arm) else arm, self.sites.rare
        drawn = self._draw(setting, lenient=lenient) if setting else self.left_alone
        outcomes = self._weighted(drawn)
        # What one rare event does may hang on another.
        is_nested = len(events) <= _MOST_NESTED and not rare.keys().isdisjoint(events)
        for place, event in enumerate(events):
            if event in setting:
                continue
            if event in rare:
                usual, *values = rare[event]
                chance = drawn[probabilities_of(event)].astype(float)
                lucks = {value: (drawn[event] == value) - chance[:, value] for value in values}
            else:
                usual, lucks = 0, {1: drawn[event] - drawn[mean_of(event)].astype(float)}
            if not (lucks := {value: luck for value, luck in lucks.items() if luck.any()}):
                continue
            later = events[place + 1 :] if is_nested else ()
            without = self._with(event, usual)._averaged(arm, later, True)
            for value, luck in lucks.items():
                given = self._with(event, value)._averaged(arm, later, True)
                outcomes -= luck * np.nan_to_num(given - without, posinf=0, neginf=0)
        return outcomes

    def _with(self, event: str, value: int) -> Self:
        """The same people, had the event taken this value."""
        group = copy.copy(self)
        group._draw = lambda arm, lenient=True: self._draw(arm | {event: float(value)}, lenient=True)
        vars(group).pop("left_alone", None)
        return group

    @cached_property
    def _events(self) -> list[str]:
        """A count that is seldom above 0 is as good as a yes or no."""
        sites = self.sites
        few = sites.between if len(sites.between) <= _FEW_EVENTS else []
        common = [site for site in few if self.left_alone[mean_of(site)].mean(dtype=float) <= 1]
        return sorted({*common, *sites.rare}, key=sites.world.sites.index)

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
