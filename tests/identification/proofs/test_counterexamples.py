import json

import networkx as nx
import pytest
from support.chains import NAPKIN, dag

from causalworld import InputError
from causalworld.identification import counterexample, identify
from causalworld.identification.criteria.query import Query
from causalworld.identification.proofs.counterexamples import exact_pair
from causalworld.testing import check_counterexample


def test_outside_cases(outside_cases):
    for case in json.loads((outside_cases / "graphs.json").read_text()):
        graph = nx.DiGraph(case["directed"])
        hidden = {f"U{a}{b}": (a, b) for a, b in case["bidirected"]}
        graph.add_edges_from((cause, effect) for cause, effects in hidden.items() for effect in effects)
        question = graph, case["treatment"], *case["outcome"], hidden
        if case["verdict"] == "identifiable":
            assert identify(*question).formula
        else:
            check_counterexample(counterexample(*question), *question)


def test_pgmpy_itself_finds_the_same_data_and_different_effects():
    from pgmpy.inference import VariableElimination

    def query(network, nodes, **evidence):
        return VariableElimination(network).query(nodes, evidence, show_progress=False)

    first, second = counterexample(dag("Z>X>M>Y U>X U>M"), "X", "Y")
    assert first.latents == second.latents == {"U"}
    assert query(first, list("ZXMY")) == query(second, list("ZXMY"))
    treated, untreated = (
        [query(each.do(["X"]), ["Y"], X=x).values[1] for each in (first, second)] for x in (1, 0)
    )
    assert treated[0] - untreated[0] > 0.5 and treated[1] == pytest.approx(untreated[1])


def side_by_side(count):
    """The only hedge holds every node, and the outcome has to read them all."""
    nodes = ["X", *(f"A{index}" for index in range(count))]
    links = [f"U{a}>{a} U{a}>{b} {b}>Y" for a, b in nx.utils.pairwise(nodes)]
    return dag(" ".join([*links, f"X>{nodes[-1]}"]))


@pytest.mark.parametrize(
    "graph",
    [
        dag(
            ">".join(["X", *(f"A{i}" for i in range(48)), "Y"])
            + " U>X "
            + " ".join(f"U>A{i}" for i in range(48))
        ),
        dag("X>U1>U2>Y U>U3>X U>U1"),
        side_by_side(8),
    ],
    ids=["one cause of 49 nodes", "hidden chains", "a long hedge"],
)
def test_awkward_graphs(graph):
    check_counterexample(counterexample(graph, "X", "Y"), graph, "X", "Y")


def test_tables_past_the_limit_are_refused_before_they_are_made():
    graph = side_by_side(48)
    assert not exact_pair(Query.pose(graph, "X", "Y")).fits
    with pytest.raises(InputError, match=r"at least 2\^49 cells, and the limit is 4,000,000"):
        counterexample(graph, "X", "Y")


def test_an_identifiable_effect_has_none():
    with pytest.raises(InputError, match="the effect is identifiable"):
        counterexample(dag(NAPKIN), "X", "Y")


def test_selection_is_no_way_out_of_a_hedge_and_proves_nothing_alone():
    assert identify(dag("X>Y>S U>X U>Y"), "X", "Y").complete
    assert not identify(dag("X>Y>S"), "X", "Y").complete
    with pytest.raises(InputError, match="no counterexample is known"):
        counterexample(dag("X>Y>S"), "X", "Y")
