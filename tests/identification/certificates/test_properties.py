"""Verdicts on random graphs, checked against exact numbers from linear Gaussian models."""

from collections import Counter
from dataclasses import replace
from itertools import chain, combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalworld.identification import counterexample, find_instrument, identify, identify_among
from causalworld.identification.criteria.query import Query
from causalworld.identification.graphs import districts
from causalworld.identification.proofs.counterexamples import exact_pair
from causalworld.testing import check_counterexample, graphs

EXAMPLES = 200


class LinearModel:
    """Random coefficients on a graph. Every estimate is a population value, conditional on selection."""

    def __init__(self, graph):
        random = np.random.default_rng(0)
        self.selected = sorted(graph.selected)
        self.index = {node: index for index, node in enumerate(graph.nodes)}
        weights = np.zeros((len(graph.nodes),) * 2)
        for cause, effect in graph.edges:
            weights[self.index[effect], self.index[cause]] = random.uniform(0.5, 1.2) * random.choice([-1, 1])
        total = np.linalg.inv(np.eye(len(weights)) - weights)
        self.covariance = total @ np.diag(random.uniform(0.5, 1.5, len(weights))) @ total.T
        self.effect = total[self.index["Y"], self.index["X"]]

    def slopes(self, response, predictors, held=()):
        columns = [self.index[node] for node in [*predictors, *held, *self.selected]]
        fit = np.linalg.solve(
            self.covariance[np.ix_(columns, columns)], self.covariance[columns, self.index[response]]
        )
        return fit[: len(predictors)]

    def adjusted(self, nodes):
        return self.slopes("Y", ["X"], nodes)[0]

    def wald(self, node, held):
        first_stage = self.slopes("X", [node], held)[0]
        return self.slopes("Y", [node], held)[0] / first_stage if abs(first_stage) > 1e-9 else np.nan

    def front_door(self, mediators, held):
        first_steps = [self.slopes(node, ["X"], held)[0] for node in mediators]
        return self.slopes("Y", mediators, ["X", *held]) @ first_steps

    def is_effect(self, estimate):
        return abs(estimate - self.effect) < 1e-8

    def bears_out(self, verdict):
        match verdict.strategy:
            case "no_causal_path":
                return self.is_effect(0)
            case "adjustment":
                return self.is_effect(self.adjusted(verdict.adjustment_set))
            case "front_door":
                return self.is_effect(self.front_door(verdict.mediators, verdict.adjustment_set or ()))
            case "instrument":
                return self.is_effect(self.wald(verdict.instrument.node, verdict.instrument.given))
        return True


def covariates(graph):
    return sorted(set(graph.nodes) - graph.hidden - graph.selected - {"X", "Y"})


@st.composite
def deeper(draw, strategy):
    """The same graphs with up to two more nodes hidden, so that hidden nodes form chains."""
    graph = draw(strategy)
    more = draw(st.sets(st.sampled_from(graph.nodes), max_size=2)) - {"X", "Y"}
    return replace(graph, hidden=graph.hidden | more)


def subsets(nodes):
    return chain.from_iterable(combinations(nodes, size) for size in range(len(nodes) + 1))


def nodes_used(verdict):
    instrument = [verdict.instrument.node, *verdict.instrument.given] if verdict.instrument else []
    return {*(verdict.adjustment_set or ()), *(verdict.mediators or ()), *instrument}


def check_path_is_open(graph, path):
    dag = graph.to_networkx()
    held = nx.ancestors(dag, "Y") | nx.ancestors(dag, "X")
    assert path.nodes[0] == "X" and path.nodes[-1] == "Y"
    assert len(set(path.nodes)) == len(path.nodes)
    for (left, right), arrow in zip(nx.utils.pairwise(path.nodes), path.arrows, strict=True):
        assert dag.has_edge(*((left, right) if arrow == "->" else (right, left)))
    for node, arrows in zip(path.nodes[1:-1], nx.utils.pairwise(path.arrows), strict=True):
        assert node in held
        assert arrows == ("->", "<-") or node in graph.hidden | nx.descendants(dag, "X")


@pytest.mark.parametrize("most_selected", [0, 2])
def test_every_returned_strategy_recovers_the_effect(most_selected):
    seen = Counter()

    @settings(max_examples=2 * EXAMPLES)
    @given(graphs(max_selected=most_selected))
    def check(graph):
        verdict = identify(graph, "X", "Y")
        assert LinearModel(graph).bears_out(verdict)
        assert nodes_used(verdict) <= set(covariates(graph))
        by_criteria = not graph.selected or bool(exact_pair(Query.pose(graph, "X", "Y")))
        assert identify_among([graph], "X", "Y").complete == by_criteria <= verdict.complete
        if verdict.complete and not (by_criteria or verdict.formula):
            check_counterexample(counterexample(graph, "X", "Y"), graph, "X", "Y")
        assert bool(verdict.open_paths) == (verdict.strategy not in ("adjustment", "no_causal_path"))
        for path in () if graph.selected else verdict.open_paths:
            check_path_is_open(graph, path)
        seen[verdict.strategy] += bool(graph.selected) == bool(most_selected)

    check()
    assert all(seen[strategy] for strategy in ["adjustment", "front_door", "instrument", None]), seen


@settings(max_examples=EXAMPLES)
@given(deeper(graphs(max_selected=1)))
def test_a_set_is_found_if_any_works_and_it_is_minimal(graph):
    model, verdict = LinearModel(graph), identify(graph, "X", "Y")
    working = [set(nodes) for nodes in subsets(covariates(graph)) if model.is_effect(model.adjusted(nodes))]
    if verdict.strategy == "adjustment":
        assert not any(nodes < set(verdict.adjustment_set) for nodes in working)
    else:
        assert verdict.strategy == "no_causal_path" or not working


@settings(max_examples=EXAMPLES)
@given(deeper(graphs(max_selected=1)))
def test_an_instrument_is_found_if_any_works(graph):
    model, found, nodes = LinearModel(graph), find_instrument([graph], "X", "Y"), covariates(graph)
    if found:
        assert {found.node, *found.given} <= set(nodes)
        assert model.is_effect(model.wald(found.node, found.given))
    elif not graph.selected:
        # An effect of the treatment works only where adjustment does, and is not offered.
        nodes = set(nodes) - nx.descendants(graph.to_networkx(), "X")
        for node in nodes:
            assert not any(model.is_effect(model.wald(node, held)) for held in subsets(set(nodes) - {node}))


@settings(max_examples=EXAMPLES)
@given(graphs(max_selected=1), st.data())
def test_hiding_a_node_never_helps(graph, data):
    rank = ["unidentified", "instrument", "identified"].index
    more = data.draw(st.sampled_from(covariates(graph) or [()]))
    assert rank(identify(graph, "X", "Y", hidden=more).status) <= rank(identify(graph, "X", "Y").status)


@settings(max_examples=EXAMPLES)
@given(graphs(max_selected=1), st.data())
def test_a_strategy_for_rivals_holds_in_each_and_keeps_to_the_nodes_allowed(graph, data):
    flipped = data.draw(st.sampled_from(graph.edges or [("X", "Y")]))
    rival = graph.rewired(remove=[flipped])
    if not nx.has_path(rival.to_networkx(), *flipped):
        rival = rival.rewired(add=[flipped[::-1]])
    barred = data.draw(st.sets(st.sampled_from(graph.nodes), max_size=1))
    offered = set(graph.nodes) - data.draw(st.sets(st.sampled_from(graph.nodes), max_size=2))

    verdict = identify_among([graph, rival], "X", "Y", barred=barred, instruments=offered)

    assert LinearModel(graph).bears_out(verdict) and LinearModel(rival).bears_out(verdict)
    assert not nodes_used(verdict) & barred
    assert verdict.instrument is None or verdict.instrument.node in offered


def y0_on_the_whole_graph(graph):
    from y0.algorithm.identify import identify_outcomes
    from y0.dsl import Variable
    from y0.graph import NxMixedGraph

    dag, mixed = graph.to_networkx(), NxMixedGraph()
    observed = sorted(set(graph.nodes) - graph.hidden)

    def reaches(cause, effect):
        return cause != effect and nx.has_path(dag.subgraph({cause, effect, *graph.hidden}), cause, effect)

    for node in observed:
        mixed.add_node(node)
    for node in graph.nodes:
        effects = [effect for effect in observed if reaches(node, effect)]
        for pair in combinations(effects, 2) if node in graph.hidden else ():
            mixed.add_undirected_edge(*pair)
        for effect in () if node in graph.hidden else effects:
            mixed.add_directed_edge(node, effect)
    return identify_outcomes(mixed, Variable("X"), Variable("Y")) is not None


@pytest.mark.parametrize("most_nodes", [districts.MOST_NODES_FOR_Y0, 0])
def test_pruning_and_the_steps_for_large_districts_agree_with_y0(most_nodes, monkeypatch):
    monkeypatch.setattr(districts, "MOST_NODES_FOR_Y0", most_nodes)
    seen = set()

    @settings(max_examples=EXAMPLES)
    @given(deeper(graphs(max_nodes=8)))
    def check(graph):
        verdict = identify(graph, "X", "Y")
        assert (verdict.status == "identified") == y0_on_the_whole_graph(graph)
        seen.add(verdict.strategy)

    check()
    assert {"id_algorithm", None} <= seen


@settings(max_examples=100)
@given(deeper(graphs(max_nodes=8, max_selected=1)))
def test_a_neighbourhood_keeps_every_separation(graph):
    part = graph.around(["X", "Y"])
    before, after = graph.to_networkx(), part.to_networkx()
    for nodes in subsets(covariates(part)):
        held = {*nodes, *graph.selected}
        assert nx.is_d_separator(after, "X", "Y", held) == nx.is_d_separator(before, "X", "Y", held)
