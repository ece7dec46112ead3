"""One question in one world: the data that estimators get, and the truth that they aim at."""

from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar, Literal, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from causalworld import identification
from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.cohorts import begin_cohort
from causalworld.core.compiling import Memo
from causalworld.core.noise.streams import BLOCK
from causalworld.core.truth.effects import Effect, effects
from causalworld.core.world import World, dependence_of, plan_of, simulator_of
from causalworld.estimators.columns import Columns
from causalworld.estimators.data import Data, copy_of
from causalworld.estimators.interface import Scale

Among = Literal["everyone", "selected"]

# An outcome that is not computed from the exposure moves by exactly 0, whatever a world's numbers are.
_null_effects: Memo[list[Effect]] = Memo()


@dataclass(frozen=True)
class WeightedSum:
    """A sum of sites, each times its weight. Called with the sites' values, it gives its own."""

    name: str
    weights: Mapping[str, float]

    @classmethod
    def of(cls, site: str) -> "WeightedSum":
        return cls(site, {site: 1.0})

    def __call__(self, sites: Mapping[str, Array]) -> Array:
        return np.asarray(sum(weight * sites[site].astype(float) for site, weight in self.weights.items()))


class Estimand(NamedTuple):
    estimand: str
    truth: float
    truth_mcse: float


class Scenario:
    """For any model: the table has every released site. With no `trap`, it asks about the strongest driver."""

    scales: ClassVar[tuple[Scale, ...]] = ("mean",)
    # What an analyst takes as covariates of a protein without asking what changes them.
    _routine_covariates: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, world: World, trap: str | None, among: Among | None, *, is_long: bool, is_only_world: bool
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
        self._is_long = is_long
        self._among_selected = (
            among == "selected" if among else self.question.naive == "association_among_selected"
        )
        # Over many worlds the truths' errors average out, so each may start from fewer people.
        self._fewest = 16 * BLOCK if is_only_world else BLOCK
        self._effects: dict[str, Effect] = {}

    def begin(self, participants: int, replicate: int, oracle: bool, reads: Set[str]) -> Callable[[], Data]:
        """One cohort, as an analyst or an oracle has them. Roles not in `reads` may be empty.

        In a long study they are drawn in the background. Call the result to wait for them.
        """
        question, outcome, start = self.question, self._outcome(oracle), replicate * stride(participants)
        named = [*question.exposures, *question.mediators, *dict(question.among)]
        needed = {*(self._seen(site, oracle) for site in named), *outcome.weights, *self._plan.enrolment}
        needed.update(self._sites(oracle, reads), self._covariates, *self._histories.values())
        drawn: Callable[[], dict[str, Array]] = (
            begin_cohort(simulator_of(self.world), participants, start, needed)
            if self._is_long
            else partial(self.world.draw, participants, start=start, sites=needed)
        )
        return lambda: self._data(drawn(), start, oracle, reads)

    @property
    def doses(self) -> tuple[float | None, ...]:
        """A curve is asked about one dose at a time. Any other question has the one dose None."""
        return self.question.doses or (None,)

    def at(self, dose: float | None, data: Data) -> Data:
        return data if dose is None else copy_of(data, question=replace(self.question, doses=(dose,)))

    def estimand(self, scale: Scale, oracle: bool, dose: float | None = None) -> Estimand:
        target, question = self._target(scale, oracle), self.question
        effect = self._effect(target)
        if dose is None:
            words = effect.estimand.replace(" + ".join(target.weights), target.name)
            return Estimand(words, effect.value, effect.mcse)
        words = f"mean of {target.name} at {question.exposure} = {dose:g}{question.qualifiers}"
        place = question.doses.index(dose)
        return Estimand(words, float(effect.value[place]), float(effect.mcse[place]))

    @cached_property
    def subgroup_follows_exposure(self) -> bool:
        exposures = self.question.exposures
        sites = [site for site, _ in self.question.among if site not in exposures]
        return bool(sites) and simulator_of(self.world).may_move(exposures, sites)

    @cached_property
    def verdict(self) -> "identification.Verdict":
        certificates = identification.certify(self.world, self.question.trap)
        return next(each.verdict for each in certificates if each.trap == self.question.trap)

    # The truth

    def _effect(self, target: WeightedSum) -> Effect:
        if target.name not in self._effects:
            world, question = self.world, self.question
            measure = cache(
                lambda: effects(simulator_of(world), question, [target.weights], fewest=self._fewest)[0]
            )

            def if_always_null() -> list[Effect]:
                """The effect, if it is 0 in every world of this structure and so can be shared. Else nothing."""
                effect = measure()  # First, since it refuses a question that makes no sense.
                return (
                    []
                    if question.doses or simulator_of(world).may_move(question.exposures, target.weights)
                    else [effect]
                )

            key = simulator_of(world).runner.program, question, *target.weights
            (self._effects[target.name],) = _null_effects.get(key, if_always_null) or [measure()]
        return self._effects[target.name]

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
        return WeightedSum.of(self._seen(self.question.outcome))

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
        candidates = [site for site in measured if site not in named and site not in self._genotypes]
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

    def _data(self, sites: Mapping[str, Array], start: int, oracle: bool, reads: Set[str]) -> Data:
        known, cast = self._known(oracle), self.world.cast
        assays = {name: sites[cast[name].assay()] for name in cast if name != self.question.exposure}
        genotypes = self._columns(sites, self._genotypes)
        others = self._columns(sites, [site for site in known if site not in self._genotypes])
        ancestry = self._columns(sites, {self._visit.roles.get("ancestry", "")}.intersection(known))
        roles = {"genotypes": genotypes, "ancestry": ancestry, "proteins": assays}
        return self._with_question(
            sites, start, assays | others | genotypes, oracle, self._among_selected, roles
        )

    def _with_question(
        self,
        sites: Mapping[str, Array],
        start: int,
        columns: Mapping[str, Any],
        oracle: bool,
        only_selected: bool,
        roles: Mapping[str, Any],
    ) -> Data:
        """The question's own columns before the others, for the people who are enrolled."""
        question = self.question
        if not question.contrast and not question.doses and question.exposure not in self.world.cast:
            # The truth has found out whether the exposure is binary.
            contrast = self._effect(self._target("mean", oracle)).contrast
            then = tuple((site, contrast) for site, _ in question.then)
            question = replace(question, contrast=contrast, then=then)
        seen = {site: self._seen(site, oracle) for site in (*question.exposures, *question.mediators)}
        asked = {
            "exposure": _between(sites[seen[question.exposure]], question.contrast),
            "outcome": self._outcome(oracle)(sites),
        }
        if only_selected:
            asked["outcome"] = np.where(sites[self._visit["selected"]] == 1, asked["outcome"], np.nan)
        for role in ("subgroup", "treated"):
            among = tuple(
                each for each in question.among if (each[0] in question.exposures) == (role == "treated")
            )
            if among:
                values = {site: sites[self._seen(site, oracle)] for site, _ in among}
                asked[role] = replace(question, among=among).members(values).astype(np.int8)
        histories = {seen[site]: self._columns(sites, before) for site, before in self._histories.items()}
        covariates = self._columns(sites, self._covariates)
        columns = covariates | dict(columns)
        for before in histories.values():
            columns |= before
        columns |= {seen[site]: sites[seen[site]] for site in (*self._histories, *question.mediators)}
        # A user's own sites may have these names.
        names = {role: f"{role}.asked" if role in columns else role for role in asked}
        columns = {names[role]: values for role, values in asked.items()} | columns
        people = Columns(columns, pd.RangeIndex(start, start + len(asked["outcome"]), name="person"))
        if self._plan.enrolment:
            people = people.take(
                list(columns), np.all([sites[site] == 1 for site in self._plan.enrolment], 0)
            )
        return Data(
            people,
            covariates=list(covariates),
            selected=self._visit["selected"] if only_selected else None,
            verdict=self.verdict if oracle else None,
            question=question,
            mediators=[seen[site] for site in question.mediators],
            treatments={treatment: list(before) for treatment, before in histories.items()} or None,
            **names,
            **roles,
        )

    def _columns(self, sites: Mapping[str, Array], names: Iterable[str]) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for name in names:
            if sites[name].ndim > 1:
                parts = np.ascontiguousarray(sites[name].reshape(len(sites[name]), -1).T)
                columns |= {f"{name}[{place}]": values for place, values in enumerate(parts)}
            else:
                columns[name] = _categorical(sites[name]) if name in self._categories else sites[name]
        return columns


def stride(participants: int) -> int:
    """People are drawn in whole blocks, so each replicate starts a new one."""
    return -(-participants // BLOCK) * BLOCK


def _between(exposure: Array, contrast: tuple[float, float] | None) -> Array:
    """0 and 1 at the two values compared. Elsewhere a category is missing, and a quantity is in proportion."""
    if contrast is None or contrast[0] == contrast[1]:
        return exposure
    if exposure.dtype.kind == "f":
        return np.asarray((exposure - contrast[0]) / (contrast[1] - contrast[0]))
    return np.select([exposure == value for value in contrast], [0.0, 1.0], np.nan)


def _categorical(codes: Array) -> pd.Categorical:
    if codes.dtype.kind == "i" and codes.min() >= 0:  # The usual case, which needs no search for the levels.
        return pd.Categorical.from_codes(codes, dtype=_levels(int(codes.max()) + 1), validate=False)
    return pd.Categorical(codes)


@cache
def _levels(count: int) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.RangeIndex(count))
