import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import Phase, given, settings

import causalworld as cw
from causalworld.core.world import simulator_of
from causalworld.identification import CausalGraph, certify, world_graph
from causalworld.testing import graph_models, graphs

TEXT = "dag { Z -> X -> M -> Y; X -> Y; X <-> Y; Z -> S; S [selected]; people }"


@pytest.fixture(scope="module")
def linear():
    return cw.models.from_graph(TEXT)


@settings(max_examples=3, phases=[Phase.generate])
@given(graph_models(graphs(max_nodes=5, max_hidden=2, max_selected=1)))
def test_a_random_world_has_its_models_edges(model):
    found = world_graph(cw.World(model, 1))
    assert set(found.edges) == {(cause, node) for node, causes in model.parents.items() for cause in causes}


@pytest.mark.parametrize("equations", ["linear", "smooth", "discrete"])
def test_the_worlds_graph_is_the_given_one(equations):
    world = cw.World(cw.models.from_graph(TEXT, equations), 3)
    assert world_graph(world) == CausalGraph.from_dagitty(TEXT)
    people = world.sample(2_000)
    assert (people.nunique() == 2).all() == (equations == "discrete")
    assert np.sign(world.effect(cw.Ask("M", "Y"), people=2_000).value) == np.sign(world.parameters["M -> Y"])


def test_seeds_draw_new_equations_for_one_program(linear):
    worlds = [cw.World(linear, seed) for seed in range(3)]
    assert len({id(simulator_of(world).runner.program) for world in worlds}) == 1
    assert len({float(world.parameters["X -> Y"]) for world in worlds}) == 3
    for world in worlds:
        weight = world.parameters
        total = weight["X -> Y"] + weight["X -> M"] * weight["M -> Y"]
        assert world.effect(cw.Ask("X", "Y"), people=2_000).value == pytest.approx(total, abs=1e-3)


def test_smooth_effects_differ_between_people():
    world = cw.World(cw.models.from_graph("dag { C -> X -> Y; C -> Y }", "smooth", binary="X"), 1)
    treated, untreated = (world.do({"X": value}).sample(2_000)["Y"] for value in (1, 0))
    assert (treated - untreated).std() > 0.05
    assert certify(cw.World(cw.compose(world.disease, cw.Ask("X", "Y")), 1))[0].status == "identified"


def test_each_form_of_a_graph_gives_one_model():
    graph = CausalGraph.from_dagitty("dag { X -> Y; X <-> Y }")
    first, *others = map(
        cw.models.from_graph, [graph, graph.to_dagitty(), graph.to_networkx(), graph.to_pgmpy()]
    )
    assert others == [first] * 3
    assert cw.World(first, 1).released == ("X", "Y")


def test_a_pickled_world_has_the_same_people(linear):
    world = cw.World(linear, 5)
    assert pickle.loads(pickle.dumps(world)).sample(50).equals(world.sample(50))


def test_a_graph_needs_no_edge():
    assert list(cw.World(cw.models.from_graph("dag { A }", "smooth"), 1).sample(2)) == ["A"]


@pytest.mark.parametrize(
    ("graph", "options", "cause"),
    [
        ("dag { A -> B -> A }", {}, "cycle"),
        (nx.DiGraph(), {}, "no nodes"),
        (nx.Graph([("A", "B")]), {}, "direction"),
        ("dag { A -> B }", {"binary": ["C"]}, "unknown node 'C'"),
        ("dag { A -> B }", {"equations": "cubic"}, "smooth"),
    ],
)
def test_bad_input_is_refused(graph, options, cause):
    with pytest.raises(cw.InputError, match=cause):
        cw.models.from_graph(graph, **options)


@pytest.mark.parametrize("read", [cw.models.from_graph, cw.models.from_numpyro, cw.models.from_pgmpy])
def test_models_of_other_libraries_are_told_how_to_convert(read):
    from dowhy import gcm

    with pytest.raises(cw.InputError, match=r"from_graph\(model.graph\)"):
        read(gcm.StructuralCausalModel(nx.DiGraph([("A", "B")])))
    pyro = pytest.importorskip("pyro")
    with pytest.raises(cw.InputError, match="numpyro for pyro"):
        read(lambda: pyro.sample("x", pyro.distributions.Normal(0, 1)))
