"""On random graphs, each proof is checked against exact enumeration of a random discrete model."""

import random
from collections import Counter
from dataclasses import replace
from itertools import combinations

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.chains import checked_bounds

from causalworld.identification import CausalGraph, counterexample, identify, identify_among
from causalworld.identification.criteria.query import Query
from causalworld.identification.proofs.counterexamples import exact_pair
from causalworld.testing import check_counterexample, check_formula, discrete_models
from causalworld.testing.enumeration import Enumeration
from causalworld.testing.networks import random_model


def random_question(draws):
    """A graph and its treatments. Some have selection, several treatments, or chains of hidden nodes."""
    order = [f"V{index}" for index in range(draws.randint(1, 6))]
    order.insert(draws.randint(0, len(order)), "X")
    order.insert(draws.randint(order.index("X") + 1, len(order)) if draws.random() < 0.3 else len(order), "Y")
    # The ID algorithm has to go deepest in a long chain with many hidden causes, none shared by neighbours.
    chained, density = draws.choice([(1, 0), (1, 0.15), (0.7, 0.3), (0.4, 0.4)])
    distant = [(a, b) for a, b in combinations(order, 2) if order.index(b) > order.index(a) + 1]
    edges = [edge for edge in nx.utils.pairwise(order) if draws.random() < chained]
    edges += [edge for edge in distant if draws.random() < density]
    hidden = [f"U{index}" for index in range(draws.randint(1, 5))]
    for cause in hidden:
        effects = draws.choice(distant) if draws.random() < 0.8 else draws.sample(order, draws.choice([2, 3]))
        edges += [(cause, effect) for effect in effects]
    selected = ["S"] if draws.random() < 0.15 else []
    edges += [(cause, node) for node in selected for cause in draws.sample(order + hidden, 2)]
    others = draws.sample([node for node in order if node[0] == "V"], len(order) - 2)
    extra = draws.choice([0, 0, 0, 0, 1, 2])
    hidden += others[extra:][: draws.choice([0, 0, 0, 1, 2])]
    return CausalGraph(edges, nodes=order, hidden=hidden, selected=selected), ["X", *others[:extra]]


def check_pair(graph, treatments):
    pair = exact_pair(Query.pose(graph, treatments, "Y"))
    networks = counterexample(graph, treatments, "Y")
    check_counterexample(networks, graph, treatments, "Y")
    for network, effect in zip(networks, pair.effects, strict=True):
        means = Enumeration(network).under_do(treatments, "Y") @ [0, 1]
        treated = tuple(int(node == pair.treatment) for node in treatments)
        assert means[treated] - means.flat[0] == pytest.approx(effect, abs=1e-12)
    assert pair.effects[0] > 0.5 and pair.effects[1] == 0


@pytest.mark.parametrize("count", [150, pytest.param(10_000, marks=pytest.mark.slow)])
def test_every_verdict_is_proved(count):
    draws, seen, asked = random.Random(0), Counter(), set()
    while len(asked) < count:
        graph, treatments = random_question(draws)
        if graph in asked:
            continue
        asked.add(graph)
        model = random_model(graph, len(asked), max_states=3 if len(graph.nodes) < 9 else 2)
        verdict = identify(graph, treatments, "Y")
        if verdict.status == "identified":
            check_formula(verdict.formula, model, treatments, "Y", selected=graph.selected)
            assert exact_pair(Query.pose(graph, treatments, "Y")) is None
        elif exact_pair(Query.pose(graph, treatments, "Y")):
            assert verdict.complete
            check_pair(graph, treatments)
        elif verdict.complete:
            assert graph.selected
            check_counterexample(counterexample(graph, treatments, "Y"), graph, treatments, "Y")
        else:
            assert graph.selected
        if len(treatments) == 1 and not graph.selected:
            found = checked_bounds(graph, model)
            if verdict.formula:
                assert found.lower == found.upper and found.sharp
            else:
                seen[" ".join(found.method.split()[:5]), found.sharp] += 1
        seen[verdict.strategy] += 1
        seen["joint", verdict.status] += len(treatments) > 1
        seen["selected", verdict.status] += bool(graph.selected)

    print(seen)
    assert (
        seen["linear programming on the response", True]
        and seen["linear programming on the instrument", False]
    )
    assert all(seen[each] for each in ["adjustment", "front_door", "id_algorithm", "instrument", None]), seen
    assert all(seen[kind, each] for kind in ["joint", "selected"] for each in ["identified", "unidentified"])


@settings(max_examples=50)
@given(st.randoms(use_true_random=True).map(random_question), st.data())
def test_a_formula_for_rivals_holds_in_each_and_reads_no_barred_node(question, data):
    graph, treatments = question
    flipped = data.draw(st.sampled_from(graph.edges or [("X", "Y")]))
    rival = graph.rewired(remove=[flipped])
    if not nx.has_path(rival.to_networkx(), *flipped):
        rival = rival.rewired(add=[flipped[::-1]])
    rivals = data.draw(st.sampled_from([[graph], [graph, rival]]))
    barred = data.draw(st.sets(st.sampled_from(graph.nodes), max_size=1)) - {
        *treatments,
        "Y",
        *graph.selected,
    }

    formula = identify_among(rivals, treatments, "Y", barred=barred).formula

    for each in rivals if formula else ():
        model = data.draw(discrete_models(replace(each, hidden=each.hidden | barred), max_states=2))
        check_formula(formula, model, treatments, "Y", selected=graph.selected)
