"""The graph of a world, read from its NumPyro program."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import networkx as nx
import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.base.relations import is_function_of
from causalworld.core.engine.dependence.sites import Dependence, Origin
from causalworld.core.plan.questions import Question, who_meets
from causalworld.core.plan.roles import DATA_ROW
from causalworld.core.truth.effects import Effect, effects
from causalworld.core.world import World, dependence_of, plan_of, simulator_of
from causalworld.identification.graphs.graph import CausalGraph
from causalworld.identification.graphs.walks import closure, first_beyond

MOST_COMPONENTS = 100
PEOPLE = 16_384
_PEOPLE_FOR_FUNCTIONS, _MOST_SOURCES = 2_048, 4
_SHARED = ".shared_noise"


def world_graph(world: World) -> CausalGraph:
    """The true graph of a world, with an edge wherever one site is computed from another.

    What an analyst can recover counts as observed, the cast's proteins are suspect, and the sites that decide who
    is enrolled are selected. A vector site whose components differ in their causes or effects has a node for each,
    such as `errors[0]`.

    Args:
        world: A world that is not under `do`.
    """
    program = TrueGraph.of(world)
    return replace(program.marked(program.graph), selected=program.enrolment)


@dataclass(frozen=True)
class TrueGraph:
    """A node is a site, a component of one, or noise that several of those share."""

    world: World
    graph: nx.DiGraph
    places: Mapping[str, tuple[str, int | None]]
    """Each node's site, and its component unless it is the whole site. Shared noise has none."""
    computed: frozenset[str]
    """The nodes that have no noise of their own."""
    observed: frozenset[str]
    suspect: frozenset[str]
    selection: frozenset[str]
    """The site that says who was examined, if the model has one."""
    enrolment: frozenset[str]
    """The sites that are all 1 for whoever is analysed."""
    censoring: frozenset[str] = frozenset()
    """The times that cut the outcome short. An analysis weights for them."""
    unharmed: str | None = None
    """An outcome that is cut short in nobody, or only from the time that is asked about. It is as good as seen."""
    _effects: dict[Question, Effect] = field(default_factory=dict, compare=False)
    _more_people: dict[str, Array] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, world: World) -> Self:
        if not isinstance(world, World):
            raise InputError(f"expected a World, such as causalworld.load(path) gives, not {world!r:.60}")
        if world.interventions:
            raise InputError("graphs and certificates are of a world left alone, and this one is under do()")
        dependence, plan = dependence_of(world), plan_of(world)
        known = {*world.released, *world.recoverable, *plan.enrolment}
        split = _unlike_components(dependence, whole=set(plan.layout.covariates))
        graph, noisy = _graph(dependence, split)
        places = {
            _node(site, component, split): (site, component if site in split else None)
            for site, components in dependence.sources.items()
            for component in range(len(components))
        }
        observed = frozenset(node for node, (site, _) in places.items() if site in known)
        return cls(
            world,
            graph,
            places,
            frozenset(graph) - noisy,
            observed,
            frozenset(protein.level() for protein in world.cast.values()),
            observed & {world.visits[0].roles.get("selected")},
            frozenset(plan.enrolment),
        )

    def complete_in(self, sites: Iterable[str], question: Question) -> Self:
        """For an analysis that needs these sites too. It loses those in whom one is missing or cut short."""
        outcome = question.outcome
        if outcome in self.flags and self._loses_nothing(question):
            return replace(self, unharmed=outcome).complete_in(sites, question)
        needed = set(filter(self._has_informative_gaps, self.flags.keys() & {*sites, *question.sites}))
        if not needed:
            return self
        way = self.world.recoverable[outcome] if outcome in needed else None
        times, present = map(frozenset, (way.censored_by, way.present_if) if way else ((), ()))
        if (
            question.horizon is not None
        ):  # With a fixed limit alone, only the gaps keep people from being followed.
            times = times or present
        present = present if times else times
        flags = present | {self.flags[site] for site in needed if site != outcome or not times}
        return replace(
            self, enrolment=self.enrolment | flags, censoring=times, observed=self.observed | times | present
        )

    def _loses_nothing(self, question: Question) -> bool:
        """Whether the outcome's reading and its flag give everyone's value of what the question averages."""
        outcome = question.outcome
        true, read, complete = self.sample([outcome, self.readings[outcome], self.flags[outcome]]).values()
        if not np.array_equal(counted := question.measured(true), question.measured(read)):
            # Follow-up may end at the very time that is asked about.
            return outcome not in self.noisy and np.array_equal(counted, question.followed(read, complete))
        # People may yet reach a limit under the values compared.
        as_read, truth = self._effect_on(self.readings[outcome], question), self._effect_on(outcome, question)
        return bool(as_read and truth and np.allclose(as_read.value, truth.value, 1e-3, truth.mcse))

    def effect_as_read(self, question: Question) -> Effect | None:
        """The effect on the outcome's reading, unless that has gaps or a path of its own from the exposure."""
        outcome = question.outcome
        if closure(self.graph.succ, question.exposures).intersection(self.distorters.get(outcome, ())):
            return None
        return self._effect_on(self.world.recoverable[outcome].uncut or self.readings[outcome], question)

    def _effect_on(self, site: str, question: Question) -> Effect | None:
        if np.isfinite(self.sample([site])[site]).all():
            with suppress(InputError):
                found = self.effect(replace(question, outcome=site, given=()))
                return found if np.isfinite(found.value).all() else None
        return None

    def copies(self, site: str) -> set[str]:
        """The released nodes that are computed from a site with no noise, other than its reading and flag."""
        own, released = {self.readings[site], self.flags.get(site)}, set(self.world.released)
        exact = (node for node in self.computed & self.observed - own if self.site_of(node) in released)
        return {node for node in exact if site in self.inputs(node)}

    def _has_informative_gaps(self, site: str) -> bool:
        """Whether its gaps are tied to any other site. If not, the complete cases are a fair sample."""
        recovery = self.world.recoverable[site]
        causes = closure(self.graph.pred, [str(recovery.complete)])
        return bool(closure(self.graph.succ, causes) & self.observed - {recovery.complete, recovery.through})

    def enrolled(self, values: Mapping[str, Array]) -> Array:
        """Whether each person is analysed. `values` has the sites of `enrolment`, and at least one in all."""
        return who_meets(((site, 1) for site in self.enrolment), values)

    def read(self, node: str, people: int = PEOPLE) -> Array:
        """A node's reading, with NaN wherever that is not complete."""
        reading, complete = self.readings[node], self.world.recoverable[node].complete
        values = self.sample(filter(None, [reading, complete]), people)
        return np.where(values[complete] == 1, values[reading], np.nan) if complete else values[reading]

    @property
    def is_coarse(self) -> bool:
        """Whether it merges proteins and hides the genotypes. A strategy on it holds, but may be missed."""
        return plan_of(self.world).layout.casts_on_demand

    @property
    def row(self) -> str | None:
        """The hidden site that picks each person's row, if people are drawn from a table."""
        return DATA_ROW if DATA_ROW in self.places.keys() - self.observed else None

    @cached_property
    def rows(self) -> int | None:
        """How many rows of that table are drawn."""
        return len(np.unique(self._people[self.row])) if self.row else None

    @cached_property
    def readings(self) -> dict[str, str]:
        """The column that an analyst has in place of a hidden site."""
        recoverable, released = self.world.recoverable, {*self.world.released, self.unharmed}
        return {
            site: way.through for site, way in recoverable.items() if way.through and site not in released
        }

    @cached_property
    def flags(self) -> dict[str, str]:
        """For each site that is missing or cut short for some, the site that is 1 for the others."""
        return {site: flag for site in self.readings if (flag := self.world.recoverable[site].complete)}

    @cached_property
    def noisy(self) -> frozenset[str]:
        """The sites whose reading may differ from them even where it is complete."""
        return frozenset(site for site in self.readings if self.world.recoverable[site].uncut != site)

    @cached_property
    def distorters(self) -> dict[str, set[str]]:
        """What else each site's reading depends on. A hidden node that serves only the reading is part of it."""
        graph, hidden = self.graph, self.graph.nodes - self.observed
        readers = {node: first_beyond(graph.succ, node, hidden) for node in hidden}
        found = {}
        for site, reading in self.readings.items():
            recovery = self.world.recoverable[site]
            columns = {reading, recovery.complete or reading}
            inside = {node for node in hidden if node in self.computed or readers[node] <= columns}
            if site in self.noisy:
                found[site] = first_beyond(graph.pred, recovery.uncut or reading, inside) - {site}
        return {site: causes for site, causes in found.items() if causes}

    def marked(self, graph: nx.DiGraph) -> CausalGraph:
        """A graph of these nodes, in which whatever read a hidden computed one reads its inputs.

        Left in, such a node would pass for a hidden cause even where its inputs are observed.
        """
        skipped = self.computed - self.observed
        nodes = set(graph) - skipped
        edges = [(cause, node) for node in nodes for cause in first_beyond(graph.pred, node, skipped)]
        return CausalGraph(edges, nodes=nodes, hidden=nodes - self.observed, suspect=self.suspect & nodes)

    @cached_property
    def exact_columns(self) -> dict[str, set[str]]:
        """For a hidden node, the released ones that are computed from it with no noise."""
        found, released = defaultdict[str, set[str]](set), set(self.world.released)
        for node in self.computed & self.observed:
            if self.site_of(node) in released and self._is_one_number(node):
                for cause in filter(self._is_one_number, self.inputs(node) - self.observed - {self.row}):
                    found[cause].add(node)
        return dict(found)

    def stand_ins(self, node: str, unused: Iterable[str]) -> set[str]:
        """The observed nodes from which a hidden one can be computed, as when it is released in other units."""
        columns = self.exact_columns[node].difference(unused)
        others = {each for column in columns for each in self.inputs(column) & self.observed}
        for sources in *([each] for each in sorted(columns)), sorted(columns | others):
            if 0 < len(sources) <= _MOST_SOURCES and all(map(self._is_one_number, sources)):
                table = np.array([*self.sample([*sources, node], _PEOPLE_FOR_FUNCTIONS).values()], float)
                if np.isfinite(table).all() and is_function_of(table[:-1], table[-1]):
                    return set(sources)
        return set()

    def inputs(self, node: str) -> set[str]:
        """Its parents, with hidden computed ones seen through."""
        return first_beyond(self.graph.pred, node, self.computed - self.observed)

    def _is_one_number(self, node: str) -> bool:
        return node in self.places and (
            self.places[node][1] is not None or not simulator_of(self.world).site(self.places[node][0]).shape
        )

    def noise_of(self, nodes: Iterable[str]) -> set[str]:
        """The nearest nodes with noise of their own, of which these are functions."""
        nodes = set(nodes)
        causes = (first_beyond(self.graph.pred, node, self.computed) for node in nodes & self.computed)
        return nodes.union(*causes) - self.computed

    def site_of(self, node: str) -> str:
        return self.places[node][0] if node in self.places else node.rpartition(_SHARED)[0]

    def sample(self, nodes: Iterable[str], people: int = PEOPLE) -> dict[str, Array]:
        """Some nodes, for the first people of the source population. One draw serves every question."""
        nodes, sites = list(nodes), self._people
        if people > PEOPLE:
            sites = self._more_people
            if lacking := {site for site in map(self.site_of, nodes) if len(sites.get(site, ())) < people}:
                sites |= self.world.draw(people, sites=lacking)
        return {node: values[:people] for node, values in self.values(sites, nodes).items()}

    def effect(self, question: Question) -> Effect:
        if question not in self._effects:
            (self._effects[question],) = effects(simulator_of(self.world), question, most=4 * PEOPLE)
        return self._effects[question]

    @cached_property
    def drawn(self) -> dict[str, Array]:
        """The same people's values of each site that takes noise of its own."""
        sources = dependence_of(self.world).sources
        return {
            site: self._people[site]
            for site, components in sources.items()
            if any(each.is_noise and each.site == site for origins in components for each in origins)
        }

    @cached_property
    def undrawn(self) -> set[str]:
        """The nodes that are no part of those sites."""
        return {
            node for node in self.graph if node not in self.places or self.site_of(node) not in self.drawn
        }

    def is_binary(self, node: str) -> bool:
        return bool(np.isin(self.sample([node])[node], (0, 1)).all())

    @cached_property
    def _people(self) -> dict[str, Array]:
        return self.world.draw(PEOPLE)

    def values(self, sites: Mapping[str, Array], nodes: Iterable[str]) -> dict[str, Array]:
        """Some nodes' values, taken from those of their sites."""
        found = {}
        for node in nodes:
            site, component = self.places[node]
            value = sites[site]
            found[node] = value if component is None else value.reshape(len(value), -1)[:, component]
        return found


def _node(site: str, component: int, split: Set[str]) -> str:
    return f"{site}[{component}]" if site in split else site


def _unlike_components(dependence: Dependence, whole: Set[str]) -> set[str]:
    """The vector sites whose components differ in their causes, or in their effects."""
    sources = dependence.sources
    readers = defaultdict(list)
    for site, components in sources.items():
        for component, origins in enumerate(components):
            for origin in origins:
                readers[origin].append((site, component))
    split = set[str]()

    def neighbours(site: str, component: int) -> tuple[frozenset[str], ...]:
        causes = [(each.site, each.component) for each in sources[site][component] if not each.is_noise]
        effects = readers[Origin(site, component, is_noise=False)]
        return tuple(frozenset(_node(*place, split) for place in places) for places in (causes, effects))

    vectors = {
        site
        for site, components in sources.items()
        if 1 < len(components) <= MOST_COMPONENTS and site not in whole and f"{site}[0]" not in sources
    }
    # Telling one site's components apart may tell apart those of its neighbours.
    while more := {
        site
        for site in vectors - split
        if len({neighbours(site, component) for component in range(len(sources[site]))}) > 1
    }:
        split |= more
    return split


def _graph(dependence: Dependence, split: Set[str]) -> tuple[nx.DiGraph, set[str]]:
    """The graph, and the nodes that have noise of their own."""
    graph, takers = nx.DiGraph(), defaultdict[Origin, set[str]](set)
    for site, components in dependence.sources.items():
        for component, origins in enumerate(components):
            graph.add_node(node := _node(site, component, split))
            for origin in sorted(origins):
                if origin.is_noise:
                    takers[origin].add(node)
                else:
                    graph.add_edge(_node(origin.site, origin.component, split), node)
    noisy, shared = set[str](), defaultdict[str, list[set[str]]](list)
    for origin, nodes in takers.items():
        if len(nodes) == 1:
            noisy |= nodes
        elif nodes not in shared[origin.site]:
            name = f"{origin.site}{_SHARED}[{len(shared[origin.site])}]"
            shared[origin.site].append(nodes)
            noisy.add(name)
            graph.add_edges_from((name, node) for node in sorted(nodes))
    return graph, noisy
