"""The same people's outcomes under each intervention that a question needs, with as little noise as may be."""

import copy
import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import numpyro.distributions as dist

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.interventions import Intervention, checked, is_function, per_person
from causalworld.core.engine.program import natural
from causalworld.core.engine.simulator import Simulator
from causalworld.core.engine.summaries import bounds_of, mean_of, probabilities_of, shares_of
from causalworld.core.engine.trace import Key
from causalworld.core.noise.people_first import unwrapped
from causalworld.core.noise.quantiles import LARGEST_SCORE
from causalworld.core.noise.streams import BLOCK, FIRST_RESERVED_PERSON
from causalworld.core.plan.questions import Question
from causalworld.core.plan.terms import NaturalInput
from causalworld.core.truth.slopes import Room, room_of
from causalworld.core.truth.smoothness import Form, forms
from causalworld.core.truth.tails import FURTHEST, Needs, Noise, People, Proposal, needs, rarest_first

Interventions = dict[str, Intervention]
Arm = Interventions | Callable[["Group"], Interventions]
"""One that depends on people's own values is a function of them."""
Weights = Mapping[str, float]
"""An outcome that is a weighted sum of sites."""

# Averaging over an event costs two more draws in each arm. Of more than this, only rare values are worth it.
_FEW_EVENTS = 2
_RARE, _RARE_COUNT = 0.01, 1e-5
_YES_OR_NO = dist.BernoulliProbs, dist.BernoulliLogits
_MOST_RARE, _MOST_NUMBERS = 8, 256
# The normal score of the last number below 1.
_LAST_UNIFORM = 5.3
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
        self._events = self._unread(site for site in noisy if world.site(site).dtype.kind != "f")
        self._categorical = [
            site
            for site in (*noisy, *self.read.values())
            if site in world.runner.rows
            and Key("uniform", world.runner.rows[site]) in world.site(site).noise
            and world.has(shares_of(site))
        ]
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

    @cached_property
    def is_curved(self) -> bool:
        """Whether the outcomes are known to be continuous in the exposures, and not linear."""
        world, exposures, outcomes = self.world, self.exposures, self.read.values()
        found = forms(world.runner.program, set(map(world.key, exposures)), map(world.key, outcomes))
        is_plain = self.question.horizon is None and not any(map(is_function, world.interventions.values()))
        return is_plain and max(found.values()) == Form.CONTINUOUS

    def is_drawn(self, outcome: Weights) -> bool:
        return any(self.read[site] == site for site in outcome)

    @cached_property
    def rare(self) -> dict[str, list[int]]:
        """The values to average over: categories, which lie in no tail, and counts past where the noise ends."""
        events = [site for site in self._events if self.world.has(probabilities_of(site))]
        counts = [
            site
            for site in events
            if site not in self._categorical
            and not isinstance(unwrapped(self.world.site(site).template), _YES_OR_NO)
        ]
        found = self._rarer(probabilities_of, counts, _RARE_COUNT) | self._reordered
        return {site: found[site] for site in events if site in found}

    @cached_property
    def _reordered(self) -> dict[str, list[int]]:
        return self._rarer(shares_of, self._categorical, _RARE)

    def _rarer(
        self, summary: Callable[[str], str], sites: Sequence[str], than: float
    ) -> dict[str, list[int]]:
        """The sites that have values so rare. Each has its usual one, and then those."""
        drawn, found = self.world.arms(0, BLOCK, list(map(summary, sites)))({}, lenient=True), {}
        for site, each in zip(sites, drawn.values(), strict=True):
            shares = np.nanmean(each, 0)
            rarest = [int(each) for each in np.argsort(shares)[:_MOST_RARE] if shares[each] < than]
            if rarest and shares.max() >= _RARE:
                found[site] = [int(shares.argmax()), *rarest]
        return found

    def noise_of(self, people: People, start: int) -> dict[Key, Array]:
        """With each rare category or component where the lower tail of its site's noise was."""
        noise = dict(people.noise)
        for site in self._reordered:
            if (key := Key("uniform", self.world.runner.rows[site])) in noise:
                draw = self.world.arms(start, len(people.weights), [shares_of(site)], noise)
                noise[key] = rarest_first(noise[key], draw({}, lenient=True)[shares_of(site)])
        return noise

    def needs(self, answers_of: Callable[["Group"], tuple[Array, ...]], fewest: int) -> Needs:
        if not self.noise:
            return Needs(fewest)
        return needs(
            self.noise,
            lambda people: answers_of(Group(self, FIRST_RESERVED_PERSON, len(people.weights), people)),
            fewest,
        )

    @cached_property
    def noise(self) -> dict[Key, Noise]:
        """The noise in whose tails the answer may hide. In built-in equations and linear effects it cannot."""
        world, question, program = self.world, self.question, self.world.runner.program
        outcomes = [
            *map(world.key, self.read.values()),
            *map(world.key, filter(world.has, question.covariates)),
        ]
        is_difference = not question.asks_for_means and question.horizon is None and question.scale == "mean"
        causes = [key for key in program.ancestors(outcomes) if key.kind == "value"]
        users = [key for key in [*causes, *outcomes] if program.sites[key.of].is_checked]
        is_difference &= not any(map(is_function, world.interventions.values()))
        exposures = set(map(world.key, self.exposures))
        if not users or (is_difference and max(forms(program, exposures, outcomes).values()) <= Form.LINEAR):
            return {}
        found, numbers = {}, 0
        for key, size in sorted(world.runner.noise(users).items(), key=lambda each: (each[1], -each[0].of)):
            if key.kind in ("normal", "uniform") and (numbers := numbers + size) <= _MOST_NUMBERS:
                is_solved = key.kind == "normal" and program.piece(natural(key.of)).has_quantiles
                reach = LARGEST_SCORE if is_solved else FURTHEST
                low = _LAST_UNIFORM if world.sites[key.of] in self._reordered and not key.part else reach
                found[key] = Noise(size, -low, _LAST_UNIFORM if key.kind == "uniform" else reach)
        return found

    def require_precision(self) -> None:
        """The outcome's own rounding is in the error. That of a site on the way to it would not show there."""
        for site, values in self.world.arms(0, BLOCK, self._on_the_way)({}, lenient=True).items():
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

    def __init__(
        self, sites: Sites, start: int, people: int, drawn_by: Proposal | People | None = None
    ) -> None:
        self.sites, self.start = sites, start
        # A whole block costs no more than a few people, and shows the exposure's range.
        self._people = max(people, BLOCK)
        drawn = [*sites.drawn, *sites.rare, *map(probabilities_of, sites.rare)]
        names, weighted = list(dict.fromkeys(drawn)), drawn_by
        if isinstance(weighted, Proposal):
            rng = np.random.default_rng([start, *sites.world.plan.streams.keys(["tails"])[0]])
            weighted = weighted.draw(self._people + -self._people % BLOCK, rng)
        self._is_weighted = bool(weighted)
        self._draw = sites.world.arms(
            start, self._people, names, sites.noise_of(weighted, start) if weighted else {}
        )
        self.weights = weighted.weights[: self._people] if weighted else np.ones(self._people)
        if weighted:  # Where the model fails, someone else stands in, and counts for nothing.
            self._draw = partial(_in_the_tails, sites.world, self._draw)
            is_sound = np.isfinite([each for each in self.left_alone.values() if each.ndim == 1]).all(0)
            own = np.where(is_sound, np.arange(self._people), is_sound.argmax())
            self.left_alone = {site: each[own] for site, each in self.left_alone.items()}
            self.weights = self.weights * is_sound
        self._stand_ins = self.left_alone
        self.members = sites.question.members(self.left_alone) & (np.arange(self._people) < people)

    @cached_property
    def left_alone(self) -> dict[str, Array]:
        return self._draw({})

    def counted(self, answers: Array) -> Array:
        """People's weights. Ordinary people for whom the model fails are counted, and so the question is refused."""
        is_finite = np.isfinite(answers).reshape(-1, self._people).all(0)
        return np.asarray(self.weights * self.members * (is_finite | (not self._is_weighted)))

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
        return per_person(site, finite.astype(self._stand_ins[site].dtype), self.start)

    def room(self) -> Room:
        if not self.sites.exposures:
            return room_of([np.arange(self._people, dtype=np.float32)], [None], self.weights)
        exposures = [self.left_alone[site] for site in self.sites.exposures]
        bounds = [self.left_alone.get(bounds_of(site)) for site in self.sites.exposures]
        room = room_of(exposures, bounds, self.weights)
        # A table's few rows near a kink bias a step erratically, and with no jump to catch it can be narrow.
        return room.narrowed() if room.has_rows and self.sites.is_curved else room

    def outcomes(self, arm: Arm, lenient: bool = False) -> Array:
        """A row for each outcome, less the luck of each event on the way to it.

        That luck is the event's draw minus its mean, times what the event does. It has mean 0, and without it an
        event counts by its probability, even if it befalls nobody here.
        """
        setting, rare = arm(self) if callable(arm) else arm, self.sites.rare
        drawn = self._draw(setting, lenient=lenient) if setting else self.left_alone
        outcomes = self._weighted(drawn)
        for event in self._events:
            if event in setting:
                continue
            if event in rare:
                usual, *values = rare[event]
                probabilities = drawn[probabilities_of(event)].astype(float)
                lucks = {value: (drawn[event] == value) - probabilities[:, value] for value in values}
            else:
                usual, lucks = 0, {1: drawn[event] - drawn[mean_of(event)].astype(float)}
            if not (lucks := {value: luck for value, luck in lucks.items() if luck.any()}):
                continue
            without = self._with(event, usual).outcomes(arm)
            for value, luck in lucks.items():
                given = self._with(event, value).outcomes(arm)
                outcomes -= luck * np.nan_to_num(given - without, posinf=0, neginf=0)
        return outcomes

    def _with(self, event: str, value: int) -> Self:
        """The same people, had the event taken this value."""
        group = copy.copy(self)
        group._draw = lambda arm, lenient=True: self._draw(arm | {event: float(value)}, lenient=True)
        group._events = []
        vars(group).pop("left_alone", None)
        return group

    @cached_property
    def _events(self) -> list[str]:
        """A count that is seldom above 0 is as good as a yes or no."""
        sites = self.sites
        few = sites.between if len(sites.between) <= _FEW_EVENTS else []
        common = [site for site in few if np.average(self.left_alone[mean_of(site)], 0, self.weights) <= 1]
        return sorted({*common, *sites.rare}, key=sites.world.sites.index)

    def _weighted(self, drawn: Mapping[str, Array]) -> Array:
        read = self.sites.read
        sums = [
            sum(weight * drawn[read[site]].astype(float) for site, weight in outcome.items())
            for outcome in self.sites.outcomes
        ]
        return np.asarray(self.sites.question.measured(np.array(sums)))


def _in_the_tails(
    world: Simulator, draw: Callable[..., Any], arm: Interventions, lenient: bool = True
) -> Any:
    """There a model may fail, and a count that `do` shifts may pass the range that occurs."""
    unbounded = {site: checked(site, to) for site, to in world.on_sites().items() if is_function(to)}
    return draw(unbounded | arm, lenient=True)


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
