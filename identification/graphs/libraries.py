"""The calls to DoWhy, pgmpy and y0 that are safe to make. The first two take seconds to import, so they wait."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

import networkx as nx

from causalworld.base.collector import collector_paused
from causalworld.identification.verdict import Instrument, Library

_DOWHY = "dowhy.causal_identifier.auto_identifier"
_asked = ContextVar("asked", default=True)


@contextmanager
def without_slow_imports() -> Iterator[None]:
    """In here DoWhy and pgmpy propose nothing, and networkx confirms each strategy in pgmpy's place.

    It is for `identify` and `check_trap`, which would spend much of their time on those imports.
    """
    token = _asked.set(False)
    try:
        yield
    finally:
        _asked.reset(token)


def speaker(library: Library) -> Library | None:
    """Who is asked in a library's place, if anyone is."""
    stand_ins: dict[Library, Library | None] = {"DoWhy": None, "pgmpy": "networkx"}
    return library if _asked.get() else stand_ins.get(library, library)


@cache
def _imported(name: str) -> Any:
    display = sys.displayhook
    with collector_paused():  # That saves a fifth of the time.
        module = import_module(name)
    sys.displayhook = display  # DoWhy has SymPy change how the prompt shows every value.
    return module


def dowhy_adjustment(
    graph: nx.DiGraph, treatments: Iterable[str], outcome: str, usable: Set[str]
) -> frozenset[str] | None:
    if not _asked.get():
        return None
    sets = _imported(_DOWHY).identify_generalized_adjustment_set(
        graph, list(treatments), [outcome], list(usable)
    )
    return frozenset(sets[0].get_adjustment_variables()) if sets else None


def dowhy_front_door(graph: nx.DiGraph, treatment: str, outcome: str, shortlist: Set[str]) -> frozenset[str]:
    """DoWhy tries every subset of the shortlist, so keep it short."""
    if not _asked.get():
        return frozenset()
    return frozenset(_imported(_DOWHY).identify_frontdoor(graph, [treatment], [outcome], list(shortlist)))


def dowhy_instruments(graph: nx.DiGraph, treatment: str, outcome: str) -> set[str]:
    """These may be hidden, since DoWhy does not ask."""
    return set(
        _imported("dowhy.graph").get_instruments(graph, [treatment], [outcome]) if _asked.get() else ()
    )


def pgmpy_dag(graph: nx.DiGraph, latents: Iterable[str] = ()) -> Any:
    if not _asked.get():
        return graph
    # Given edges, the constructor would search them for a cycle, in quadratic time.
    dag = _imported("pgmpy.base").DAG()
    dag.add_nodes_from(list(graph))
    dag.add_edges_from(graph.edges)
    dag.latents = set(latents)
    return dag


def pgmpy_network(tables: Mapping[str, tuple[list[str], Any]], latents: Set[str]) -> Any:
    """A Bayesian network. Each node has its parents, and an array with an axis for each and last its own."""
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    network = DiscreteBayesianNetwork()
    network.add_nodes_from(list(tables))
    for node, (parents, table) in tables.items():
        *sizes, states = table.shape
        network.add_edges_from([(parent, node) for parent in parents])
        network.add_cpds(
            TabularCPD(node, states, table.reshape(-1, states).T, parents or None, sizes or None)
        )
    network.latents = set(latents)
    return network


def separated(dag: Any, source: str, targets: Set[str], given: Set[str]) -> bool:
    """D-separation, by code that is not ours. A node that is given is separated from all others."""
    if not _asked.get():
        if source in given:
            return True
        return source not in targets and nx.is_d_separator(dag, {source}, set(targets - given), set(given))
    return targets.isdisjoint(dag.active_trail_nodes([source], list(given), include_latents=True)[source])


def pgmpy_instruments(
    back_door: nx.DiGraph, treatment: str, outcome: str, usable: Set[str]
) -> list[Instrument]:
    """Conditional instruments. pgmpy finds them for one edge, so one edge stands for all causal paths."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # pgmpy warns of its own imports.
        from pgmpy.inference import CausalInference

    dag = pgmpy_dag(back_door, set(back_door) - usable - {treatment, outcome})
    dag.add_edge(treatment, outcome)
    # Left to itself, pgmpy would take a child of each latent as its indicator.
    found = CausalInference(dag).get_conditional_ivs(treatment, outcome, {outcome: outcome})
    return [Instrument(node=node, given=tuple(sorted(given))) for node, given in found]


def y0_identifies(
    nodes: Set[str],
    directed: Iterable[tuple[str, str]],
    bidirected: Iterable[tuple[str, str]],
    outcomes: Set[str],
) -> bool:
    """Whether the effect of all other nodes on `outcomes` is identifiable. y0's formula is not trusted."""
    from y0.algorithm.identify import identify_outcomes
    from y0.dsl import Variable
    from y0.graph import NxMixedGraph

    # y0 reserves some names, such as P and Q.
    variable = {node: Variable(f"V{index}") for index, node in enumerate(sorted(nodes))}
    # y0 loses an outcome that has no edge, and then crashes, so all outcomes lead to one more.
    last = Variable("Y")
    graph = NxMixedGraph.from_edges(
        nodes=variable.values(),
        directed=[
            *((variable[a], variable[b]) for a, b in directed),
            *((variable[a], last) for a in outcomes),
        ],
        undirected=[(variable[a], variable[b]) for a, b in bidirected],
    )
    return identify_outcomes(graph, {variable[node] for node in nodes - outcomes}, last) is not None
