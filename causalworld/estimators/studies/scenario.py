"""One question in one world: the data that estimators get, and the truth that they aim at."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from math import prod
from typing import Any, ClassVar, Literal, NamedTuple

import networkx as nx
import numpy as np

from causalworld import identification
from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.batches.effects import ManyEffects
from causalworld.core.batches.stack import Stack, numbers_at_once, stacked, worlds_in_a_stack
from causalworld.core.compiling import Memo
from causalworld.core.noise.streams import BLOCK, Streams
from causalworld.core.plan.questions import Question, who_meets
from causalworld.core.truth.effects import Effect, effects, estimand_of, with_contrast
from causalworld.core.world import World, dependence_of, plan_of, simulator_of
from causalworld.estimators.batch import Batch
from causalworld.estimators.data import copy_of, roles_of
from causalworld.estimators.interface import Scale

Among = Literal["everyone", "selected"]

_MOST_COHORTS_AT_ONCE, _MOST_NUMBERS_AT_ONCE = 64, 2**21

# An outcome that is not computed from the exposure moves by exactly 0, whatever a world's numbers are.
_null_effects: Memo[Effect] = Memo()


@dataclass(frozen=True)
class WeightedSum:
    """A sum of sites, each times its weight. Called with the sites' values, it gives its own."""

    name: str
    weights: Mapping[str, float]
    is_hidden: bool = False
    """Whether the analyst has nothing in its place, so that it is missing for everyone."""

    @classmethod
    def of(cls, site: str) -> "WeightedSum":
        return cls(site, {site: 1.0})

    def __call__(self, sites: Mapping[str, Array]) -> Array:
        if self.is_hidden:
            return np.full(sites[self.name].shape, np.nan)
        if list(self.weights.values()) == [1]:
            return sites[next(iter(self.weights))].astype(float)
        return np.asarray(sum(weight * sites[site].astype(float) for site, weight in self.weights.items()))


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


class Estimand(NamedTuple):
    """In words, and its true value for each cohort."""

    estimand: str
    truth: Array
    truth_mcse: Array


class Scenario:
    """For any model: the table has every released site. With no `trap`, it asks about the strongest driver.

    It serves `world`. Given the `people` that are drawn of each world, it serves any that `other_world` makes of a
    seed, and those must have the same sites and questions. If `is_common`, hundreds of worlds may have its program,
    so that even what is drawn once of each is worth optimising.
    """

    scales: tuple[Scale, ...] = ("mean",)
    # What an analyst takes as covariates of a protein without asking what changes them.
    _routine_covariates: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        world: World,
        trap: str | None,
        among: Among | None,
        *,
        is_long: bool,
        is_only_world: bool,
        is_common: bool,
        people: int | None,
        other_world: Callable[[int], World],
    ) -> None:
        questions = [question for question in world.questions if question.trap == trap]
        if not questions:
            raise InputError(
                f"{trap} asks no question"
                if trap
                else 'the trap "none" needs a model with a driver; or ask, as in traps=[cw.Ask("x", "y")]'
            )
        self.world, self.question, self._visit = world, questions[0], world.visits[0]
        self._plan = plan_of(world)
        if self.question.doses or not self.question.is_plain:
            self.scales = ("mean",)
        self._is_long, self._is_common = is_long, is_common
        self._among_selected = (
            among == "selected" if among else self.question.naive == "association_among_selected"
        )
        # Over many worlds the truths' errors average out, so each may start from fewer people.
        self._fewest = 16 * BLOCK if is_only_world or people else BLOCK
        self.world_of = world_of = lru_cache(2 * _MOST_COHORTS_AT_ONCE)(
            lambda seed: world if seed == world.seed else other_world(seed)
        )
        self._effects: dict[str, Effect] = {}
        self._many: dict[str, Callable[[Stack], tuple[Array, Array]]] = {}
        self.worlds_together = worlds_in_a_stack(self._plan) if people else 1
        self._people, simulator = people, simulator_of(world)
        self._stack = lru_cache(2)(partial(Stack, simulator, lambda seed: simulator_of(world_of(seed))))
        self._verdict = lru_cache(1)(partial(_verdict, self.world_of, trap))

    def cohorts_at_once(self, people: int) -> int:
        """How many a batch may have, so that memory does not grow with the study."""
        times = max(numbers_at_once() // _MOST_NUMBERS_AT_ONCE, 1)  # Above 1 only on a GPU.
        return int(
            np.clip(times * _MOST_NUMBERS_AT_ONCE // (people * self._width), 1, times * _MOST_COHORTS_AT_ONCE)
        )

    def begin(self, cohorts: Cohorts, oracle: bool, reads: Set[str]) -> Callable[[], Batch]:
        """The cohorts, as an analyst or an oracle has them. Roles not in `reads` may be empty.

        In a long study they are drawn in the background. Call the result to wait for them.
        """
        question, outcome = self.question, self._outcome(oracle)
        named = [*question.exposures, *question.mediators, *dict(question.among), *question.covariates]
        needed = {*(self._seen(site, oracle) for site in named), *outcome.weights, *self._plan.enrolment}
        needed.update(self._sites(oracle, reads), self._covariates, *self._histories.values())
        drawn = self._draw(cohorts, needed)
        return lambda: self._data(drawn(), cohorts, oracle, reads)

    @property
    def doses(self) -> tuple[float | None, ...]:
        """A curve is asked about one dose at a time. Any other question has the one dose None."""
        return self.question.doses or (None,)

    def at(self, dose: float | None, batch: Batch) -> Batch:
        if dose is None:
            return batch
        return replace(batch, roles=copy_of(batch.roles, question=replace(self.question, doses=(dose,))))

    def estimands(self, cohorts: Cohorts, scale: Scale, oracle: bool) -> dict[float | None, Estimand]:
        """For each of `doses`."""
        target, question = self._target(scale, oracle), self.question
        words = [
            f"mean of {question.measure(target.name)} at {question.exposure} = {dose:g}{question.qualifiers}"
            for dose in question.doses
        ]
        words = words or [self._effect(target).estimand.replace(" + ".join(target.weights), target.name)]
        words = [each + question.qualifiers * bool(question.given) for each in words]
        truth, mcse = self._truths(cohorts, target)
        return dict(zip(self.doses, map(Estimand, words, truth.T, mcse.T), strict=True))

    def effects_given(self, cohorts: Cohorts, oracle: bool) -> list[Effect]:
        """For each cohort, the true effects at some people's covariates. `estimands` has their mean."""
        return [self._effects_given(seed, oracle) for seed in cohorts.seeds]

    @cached_property
    def _effects_given(self) -> Callable[[int, bool], Effect]:
        def measure(seed: int, oracle: bool) -> Effect:
            simulator, target = simulator_of(self.world_of(seed)), self._target("mean", oracle)
            return effects(simulator, self.question, [target.weights], fewest=16 * self._fewest)[0]

        return lru_cache(4)(measure)

    @cached_property
    def subgroup_follows_exposure(self) -> bool:
        exposures = self.question.exposures
        sites = [site for site, _ in self.question.among if site not in exposures]
        return bool(sites) and simulator_of(self.world).may_move(exposures, sites)

    # The people

    @cached_property
    def _width(self) -> int:
        """About how many numbers a person has."""
        sites = map(simulator_of(self.world).site, self._known(oracle=True))
        return sum(prod(site.shape) for site in sites) or 1

    def _draw(self, cohorts: Cohorts, sites: Collection[str]) -> Callable[[], dict[str, Array]]:
        """Call the result for each site, shaped (cohorts, people, ...). The arrays are only read."""
        # In the program's order, which no seed changes, so that worlds share what is compiled.
        rows = simulator_of(self.world).runner.rows
        sites = sorted(sites, key=lambda site: rows.get(site, -1))
        if self._is_long:
            stack, worlds = self._worlds(cohorts)
            return stack.begin_cohorts(worlds, cohorts.starts, cohorts.people, sites)
        drawn = zip(map(self.world_of, cohorts.seeds), cohorts.starts.tolist(), strict=True)
        return lambda: stacked(
            [world.draw(cohorts.people, start=start, sites=sites) for world, start in drawn]
        )

    def _worlds(self, cohorts: Cohorts) -> tuple[Stack, Array]:
        """With the place in it of each cohort's world."""
        places = {seed: place for place, seed in enumerate(cohorts.together or dict.fromkeys(cohorts.seeds))}
        return self._stack(tuple(places) if self._is_stacked else None), np.array(
            [places[seed] for seed in cohorts.seeds]
        )

    @cached_property
    def _is_stacked(self) -> bool:
        """Whether a stack calibrates the world. A truth that has to be measured does so anyway."""
        may_move = partial(
            simulator_of(self.world).may_move, self.question.exposures, [self.question.outcome]
        )
        return bool(self._people) or (self._is_common and not may_move())

    # The truth

    def _truths(self, cohorts: Cohorts, target: WeightedSum) -> tuple[Array, Array]:
        """The true answer and its Monte Carlo error, each shaped (cohorts, doses)."""
        first, shape = self._effect(target), (len(cohorts.seeds), len(self.doses))
        if not self._people:
            return np.broadcast_to(first.value, shape), np.broadcast_to(first.mcse, shape)
        if target.name not in self._many:
            simulator, question = simulator_of(self.world), replace(self.question, given=())
            self._many[target.name] = lru_cache(1)(
                ManyEffects(simulator, question, target.weights, first, self._people)
            )
        stack, worlds = self._worlds(cohorts)
        values, errors = self._many[target.name](stack)
        return values[worlds], errors[worlds]

    def _effect(self, target: WeightedSum) -> Effect:
        """In its own world, which settles for the others whether the exposure is binary."""
        if target.name not in self._effects:
            self._effects[target.name] = self._measure(target)
        return self._effects[target.name]

    def _measure(self, target: WeightedSum) -> Effect:
        simulator, question = simulator_of(self.world), replace(self.question, given=())

        def measure() -> Effect:
            return effects(simulator, question, [target.weights], fewest=self._fewest)[0]

        if question.asks_for_means or simulator.may_move(question.exposures, target.weights):
            return measure()
        # Measured once even so, since that refuses a question that makes no sense. The seed names the proteins.
        places = self._plan.site_keys([question.exposure, question.outcome, *target.weights]).values()
        key = simulator.runner.program, replace(question, exposure="", outcome=""), *places
        null = _null_effects.get(key, measure)
        return replace(null, estimand=estimand_of(with_contrast(question, null.contrast), target.weights))

    def _settled(self, target: WeightedSum) -> Question:
        """The question, with the contrast (0, 1) if the truth has found that the exposure is binary."""
        question = self.question
        if question.sets_values or question.exposure in self.world.cast:
            return question
        return with_contrast(question, self._effect(target).contrast)

    def _target(self, scale: Scale, oracle: bool) -> WeightedSum:
        # A measurement is in the units of what it measures, and an artefact in it is no effect.
        recovery = self.world.recoverable.get(self.question.outcome)
        return self._outcome(oracle or bool(recovery and recovery.through))

    # What stands for each site

    @cached_property
    def _categories(self) -> Collection[str]:
        """The sites whose numbers are only labels."""
        return [site for role, site in self._visit.roles.items() if role in ("centre", "ancestry")]

    @cached_property
    def _genotypes(self) -> list[str]:
        cis = [site for site in self.world.released if site.startswith("VAR_")]
        return [site for site in (*self._plan.genotypes, *cis) if site not in self.question.sites]

    @cached_property
    def _measured_outcome(self) -> WeightedSum:
        site = self.question.outcome
        recovery = self.world.recoverable.get(site)
        if site in self.world.released or (recovery and recovery.through):
            return WeightedSum.of(self._seen(site))
        return replace(WeightedSum.of(site), is_hidden=True)

    def _outcome(self, oracle: bool) -> WeightedSum:
        return WeightedSum.of(self.question.outcome) if oracle else self._measured_outcome

    def _seen(self, site: str, oracle: bool = False) -> str:
        if oracle:
            return site
        recovery = self.world.recoverable.get(site)
        if recovery and recovery.through:
            return recovery.through
        if site not in self.world.released:
            raise InputError(
                f"{self.question.trap} asks about {site}, which the release does not measure; "
                "ask about one of `world.released`, or make the estimators oracles"
            )
        return site

    def _before(self, exposure: str) -> list[str]:
        """The covariates that follow neither this exposure nor the outcome, and have no other part in the question."""
        question = self.question
        named = {question.outcome, *question.exposures, *question.mediators}
        measured = (*(self._routine_covariates or self._plan.layout.released), *self._plan.tabulated)
        unfit = {*named, *self._genotypes, *(each.complete for each in self._plan.gapped.values())}
        candidates = [site for site in measured if site in self._plan.released and site not in unfit]
        routine = set(self._routine_covariates if question.exposure in self.world.cast else ())
        if routine.issuperset(candidates):  # Reading the graph would cost more than a small world does.
            return candidates
        graph = dependence_of(self.world).graph
        # A protein is asked about as a cause of the disease, whatever stands for that.
        ends = {
            exposure,
            question.outcome,
            *([self._visit["liability"]] if exposure in self.world.cast else []),
        }
        later = ends.union(*(nx.descendants(graph, end) for end in ends if end in graph))
        readings = {each.through for site, each in self.world.recoverable.items() if site in named}
        return [site for site in candidates if site in routine or site not in later | readings]

    @cached_property
    def _covariates(self) -> list[str]:
        return self._before(self.question.exposure)

    @cached_property
    def _histories(self) -> dict[str, list[str]]:
        return {site: self._before(site) for site in self.question.exposures} if self.question.then else {}

    # From sites to data

    def _sites(self, oracle: bool, reads: Set[str]) -> list[str]:
        """Those that `_data` needs, besides the question's."""
        return [*self._known(oracle), *([self._visit["selected"]] if self._among_selected else [])]

    def _known(self, oracle: bool) -> list[str]:
        return [*self.world.released, *(self.world.recoverable if oracle else ())]

    def _data(self, sites: Mapping[str, Array], cohorts: Cohorts, oracle: bool, reads: Set[str]) -> Batch:
        known, cast = self._known(oracle), self.world.cast
        assays = {name: sites[cast[name].assay()] for name in cast if name != self.question.exposure}
        genotypes = self._columns(sites, self._genotypes)
        others = self._columns(sites, [site for site in known if site not in self._genotypes])
        ancestry = self._columns(sites, {self._visit.roles.get("ancestry", "")}.intersection(known))
        roles = {"genotypes": genotypes, "ancestry": ancestry, "proteins": assays}
        return self._with_question(
            sites, cohorts, assays | others | genotypes, oracle, self._among_selected, roles
        )

    def _with_question(
        self,
        sites: Mapping[str, Array],
        cohorts: Cohorts,
        columns: Mapping[str, Any],
        oracle: bool,
        only_selected: bool,
        roles: Mapping[str, Any],
    ) -> Batch:
        """The question's own columns before the others."""
        question = self._settled(self._target("mean", oracle))
        seen = {site: self._seen(site, oracle) for site in (*question.exposures, *question.mediators)}
        asked = {
            "exposure": _between(sites[seen[question.exposure]], question.contrast),
            "outcome": self._outcome(oracle)(sites),
        }
        if only_selected:
            asked["outcome"] = np.where(sites[self._visit["selected"]] == 1, asked["outcome"], np.nan)
        recovery = None if oracle else self._plan.gapped.get(question.outcome)
        if question.horizon is not None or (recovery and recovery.censored_by):
            time = asked["outcome"]
            event = np.isfinite(time) & (sites[str(recovery.complete)] == 1 if recovery else True)
            asked["event"] = event.astype(np.int8)
            if question.horizon is not None:
                asked |= {"outcome": question.followed(time, event), "time": time}
        for role in ("subgroup", "treated"):
            among = tuple(
                each for each in question.among if (each[0] in question.exposures) == (role == "treated")
            )
            if among:
                values = {site: sites[self._seen(site, oracle)].ravel() for site, _ in among}
                asked[role] = who_meets(among, values).astype(np.int8).reshape(-1, cohorts.people)
        if self._plan.streams.has_relatives:
            asked["family"] = np.array(
                [
                    Streams(seed).families(start + np.arange(cohorts.people), self._plan.layout.siblings)
                    for seed, start in zip(cohorts.seeds, cohorts.starts, strict=True)
                ]
            )
        histories = {seen[site]: self._columns(sites, before) for site, before in self._histories.items()}
        covariates = self._columns(sites, self._covariates)
        columns = covariates | dict(columns)
        for before in histories.values():
            columns |= before
        columns |= {seen[site]: sites[seen[site]] for site in (*self._histories, *question.mediators)}
        columns |= {site: sites[self._seen(site, oracle)] for site in question.covariates}
        assigned = self._assigned(sites, oracle)
        columns |= assigned
        # A user's own sites may have these names.
        names = {role: f"{role}.asked" if role in columns else role for role in asked}
        columns = {names[role]: values for role, values in asked.items()} | columns
        if "event" in names:
            names.setdefault("time", names["outcome"])
        named = roles_of(
            columns,
            covariates=list(covariates),
            selected=self._visit["selected"] if only_selected else None,
            question=question,
            mediators=[seen[site] for site in question.mediators],
            treatments={treatment: list(before) for treatment, before in histories.items()} or None,
            assigned=list(assigned),
            **(dict(roles) | names),
        )
        enrolment = [sites[site] == 1 for site in self._plan.enrolment]
        return Batch(
            named,
            columns,
            columns.__getitem__,
            cohorts.starts,
            cohorts.people,
            categories={*self._categories}.intersection(columns) - {*named.mediators, *histories},
            enrolled=np.all(enrolment, axis=0) if enrolment else None,
            verdicts=np.array([partial(self._verdict, seed) for seed in cohorts.seeds]) if oracle else None,
            census=[*filter(None, [named.subgroup]), *covariates] if enrolment else (),
        )

    def _assigned(self, sites: Mapping[str, Array], oracle: bool) -> dict[str, Array]:
        """What each rule gives people, from what the analyst sees of them."""
        question = self.question
        if not question.rules:
            return {}
        seen = {site: sites[self._seen(site, oracle)] for site in (*question.exposures, *question.covariates)}
        values = {site: each.ravel() for site, each in seen.items()}
        return {
            f"{site}.assigned": question.assigned(site, values).reshape(seen[site].shape)
            for site in question.exposures
        }

    def _columns(self, sites: Mapping[str, Array], names: Iterable[str]) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for name in names:
            if (values := sites[name]).ndim > 2:
                parts = np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0)
                columns |= {f"{name}[{place}]": part for place, part in enumerate(parts)}
            else:
                columns[name] = values
        return columns


def _verdict(world_of: Callable[[int], World], trap: str | None, seed: int) -> "identification.Verdict":
    return next(each.verdict for each in identification.certify(world_of(seed), trap) if each.trap == trap)


def stride(participants: int) -> int:
    """People are drawn in whole blocks, so each replicate starts a new one."""
    return -(-participants // BLOCK) * BLOCK


def _between(exposure: Array, contrast: tuple[float, float] | None) -> Array:
    """0 and 1 at the two values compared. Elsewhere a category is missing, and a quantity is in proportion."""
    if contrast is None or contrast[0] == contrast[1]:
        return exposure
    if exposure.dtype.kind == "f":
        return np.asarray((exposure - contrast[0]) / (contrast[1] - contrast[0]))
    if contrast == (0, 1) and exposure.min() >= 0 and exposure.max() <= 1:
        return exposure.astype(float)
    return np.select([exposure == value for value in contrast], [0.0, 1.0], np.nan)
