from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

from causalworld import InputError
from causalworld.identification import CausalGraph
from causalworld.identification.graphs.layout import lay_out
from causalworld.testing import graphs

AWKWARD = ["PROT_0123.basal", 'say "a" -> b', r"$\bad$ <&>", "node"]
GRAPH = CausalGraph(
    nx.utils.pairwise(AWKWARD), nodes=["alone"], hidden=AWKWARD[0], suspect=AWKWARD[1], selected=AWKWARD[3]
)


def test_networkx_round_trip():
    assert CausalGraph.from_networkx(GRAPH.to_networkx()) == GRAPH
    assert hash(CausalGraph([(1, 2), (0, 1)])) == hash(CausalGraph([(0, 1), (1, 2)]))


def test_pgmpy_knows_the_hidden_nodes():
    dag = replace(GRAPH, selected=()).to_pgmpy()
    assert (set(dag), set(dag.edges), dag.latents) == (set(GRAPH.nodes), set(GRAPH.edges), GRAPH.hidden)


def test_an_export_that_would_lose_the_selection_is_refused():
    for export in (GRAPH.to_pgmpy, lambda: GRAPH.to_dowhy(pd.DataFrame(), *AWKWARD[1:3])):
        with pytest.raises(InputError, match="no notion of selection, and would ignore that on 'node'"):
            export()


def test_dowhy_never_sees_a_hidden_column():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)), columns=["U", "A", "X", "Y"])
    graph = CausalGraph([("U", "X"), ("U", "A"), ("A", "Y"), ("X", "Y")], hidden=["A"])
    assert graph.to_dowhy(data, "X", "Y").identify_effect().get_backdoor_variables() == ["U"]
    with pytest.raises(InputError, match="'A' must be observed"):
        graph.to_dowhy(data, "A", "Y")


def test_dot_is_read_back_with_its_names():
    (parsed,) = pytest.importorskip("pydot").graph_from_dot_data(GRAPH.to_dot())

    def plain(name):
        return name[1:-1].replace('\\"', '"').replace("\\\\", "\\")

    assert {(plain(e.get_source()), plain(e.get_destination())) for e in parsed.get_edges()} == set(
        GRAPH.edges
    )
    styles = {plain(node.get_name()): node.get_attributes() for node in parsed.get_nodes()}
    assert styles[AWKWARD[0]] == {"style": "dashed"} and styles["alone"] == {}


def test_dagitty_text():
    graph = CausalGraph([("P.basal", 'a "b"'), ('a "b"', "S")], hidden=["P.basal"], selected=["S"])
    assert graph.to_dagitty().splitlines() == [
        "dag {",
        '"P.basal" [latent]',
        '"S" [selected]',
        r'"a \"b\""',
        r'"P.basal" -> "a \"b\""',
        r'"a \"b\"" -> "S"',
        "}",
    ]


def test_around_keeps_confounders_and_selection_and_drops_the_rest():
    edges = [("G", "X0"), ("X0", "X"), ("X", "Y"), ("U", "X0"), ("U", "Y"), ("Y", "later"), ("B", "S")]
    part = CausalGraph(edges, hidden=["X0", "U"], selected=["S"], suspect=["X"]).around(["Y"])
    kept = [("G", "X"), ("X", "Y"), ("U", "X"), ("U", "Y"), ("B", "S")]
    assert part == CausalGraph(kept, hidden=["U"], selected=["S"], suspect=["X"])


def test_rewiring_refuses_a_cycle_or_a_new_node():
    graph = CausalGraph([("X", "Y")])
    with pytest.raises(InputError, match="cycle"):
        graph.rewired(add=[("Y", "X")])
    with pytest.raises(InputError, match="unknown node 'Z'"):
        graph.rewired(add=[("Y", "Z")])


def test_the_drawing_shows_names_as_text_and_explains_its_marks():
    (axes,) = GRAPH.draw().axes
    assert {text.get_text() for text in axes.texts} == set(GRAPH.nodes)
    assert [text.get_text() for text in axes.get_legend().texts] == [
        "observed",
        "hidden",
        "selected",
        "suspect",
    ]
    assert ElementTree.fromstring(GRAPH._repr_svg_()).tag.endswith("svg")


def test_a_graph_too_large_to_draw_is_refused():
    graph = CausalGraph(nx.utils.pairwise(range(401)))
    assert graph._repr_svg_() is None
    with pytest.raises(InputError, match="cut the graph down"):
        graph.draw()


@settings(max_examples=40)
@given(graphs(max_nodes=12, max_selected=2))
def test_arrows_point_right_and_nothing_overlaps(graph):
    layout = lay_out(graph.to_networkx())
    assert all(layout.column[cause] < layout.column[effect] for cause, effect in graph.edges)
    assert {(a[0], b[0]) for a, b in layout.links if layout.is_node(b)} == set(graph.edges)
    for a, b in combinations(layout.height, 2):
        if a[1] == b[1]:
            assert abs(layout.height[a] - layout.height[b]) > 0.499 * (layout.is_node(a) + layout.is_node(b))
