import networkx as nx
import pandas as pd
import pytest
from dowhy import CausalModel, gcm
from pgmpy import base, models
from y0.graph import NxMixedGraph

from causalworld import InputError
from causalworld.identification import CausalGraph, identify

EDGES = [("U", "X"), ("U", "Y"), ("X", "Y")]
BOW = CausalGraph(EDGES, hidden="U")
DOOR = [("X", "M"), ("M", "Y")]


def bow(node=(), edge=(), whole=()):
    graph = nx.DiGraph(EDGES, **dict(whole))
    graph.nodes["U"].update(node)
    graph.edges["X", "Y"].update(edge)
    return graph


@pytest.mark.parametrize(
    "mark",
    [{"observed": "no"}, {"observed": '"no"'}, {"latent": True}, {"Unobserved": 1}, {"roles": {"latents"}}],
)
def test_other_libraries_marks_of_a_hidden_node(mark):
    assert identify(bow(mark), "X", "Y").status == "unidentified"


@pytest.mark.parametrize(
    "mark",
    [{"hidden": "false"}, {"observed": "yes"}, {"pos": (0, 1)}, {"style": "dashed", "hidden": False}],
)
def test_marks_that_leave_a_node_observed(mark):
    assert CausalGraph.from_networkx(bow(mark, {"weight": 2}, {"name": "bow"})) == CausalGraph(EDGES)


def test_a_mixed_graph_has_no_cycle():
    pgmpys = base.ADMG(directed_ebunch=DOOR, bidirected_ebunch=[("X", "Y")])
    y0s = NxMixedGraph.from_str_edges(directed=DOOR, undirected=[("X", "Y")])
    for graph in (pgmpys, y0s, y0s.to_latent_variable_dag()):
        assert identify(graph, "X", "Y").strategy == "front_door"
    with pytest.raises(InputError, match="pass the whole NxMixedGraph"):
        identify(y0s.directed, "X", "Y")


def test_the_libraries_own_objects_are_read():
    data = pd.DataFrame({"X": [0, 1], "Y": [0, 1]})
    fitted = gcm.StructuralCausalModel(bow({"hidden": True}))
    fitted.set_causal_mechanism("U", gcm.EmpiricalDistribution())
    for graph in (
        base.DAG(EDGES, latents={"U"}, exposures={"X"}, outcomes={"Y"}),
        base.PDAG(EDGES, latents=["U"]),
        models.DiscreteBayesianNetwork(EDGES, latents={"U"}),
        CausalModel(data, "X", "Y", graph=nx.DiGraph(EDGES)),
        CausalModel(data, "X", "Y", common_causes=["U"]),
        BOW.to_dowhy(data, "X", "Y"),
        fitted,
    ):
        assert CausalGraph.from_networkx(graph) == BOW


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (bow({"measured": False}), "node 'U' has the unknown attribute 'measured'"),
        (bow({"observed": "partly"}), "observed='partly', which is neither true nor false"),
        (bow({"style": "dashed"}), "may mean hidden; add hidden=True or hidden=False"),
        (bow({"shape": "box"}), "may mean selected"),
        (bow(edge={"dir": "both"}), "the edge X -> Y has the unknown attribute 'dir'"),
        (bow(edge={"type": "undirected"}), "has type='undirected'"),
        (bow(edge={"hidden": True}), "has a node's mark"),
        (bow(whole={"latents": ["U"]}), "the graph has latents="),
        (bow(whole={"node_default": {"hidden": True}}), "mark each node itself"),
        (base.DAG(EDGES, roles={"unmeasured": ["U"]}), "unknown attribute 'unmeasured'"),
        (base.PDAG(EDGES[:2], [("X", "Y")]), "X -- Y has no one direction"),
        (base.MAG([("X", "Y", ">", ">")]), "not a MAG; give each edge one direction"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(graph, cause):
    with pytest.raises(InputError, match=cause):
        identify(graph, "X", "Y")
