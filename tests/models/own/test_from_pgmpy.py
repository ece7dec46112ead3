import pickle

import numpy as np
import pytest
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

import causalworld as cw
from causalworld.identification import CausalGraph, world_graph

PEOPLE = 40_000
STATES = {
    "hidden cause": ["b", "a", "c"],
    "smokes?": ["yes", "no"],
    "âge[0]": [3, 1, 2],
    7: [True, False],
    "people": ["only"],
    "dose/day": [0.5, -1.0],
    "y": ["mild", "none", "severe", "dead"],
}
PARENTS = {
    "smokes?": ["âge[0]", "hidden cause"],
    7: ["smokes?"],
    "y": [7, "people", "smokes?", "dose/day", "hidden cause", "âge[0]"],
}


def network_of(states, parents, latents=()):
    random, network = np.random.default_rng(1), DiscreteBayesianNetwork()
    network.add_nodes_from(list(states))
    for node, names in states.items():
        causes = parents.get(node, [])
        sizes = [len(states[cause]) for cause in causes]
        table = random.dirichlet(np.full(len(names), 0.7), int(np.prod(sizes))).T.round(3)
        network.add_edges_from([(cause, node) for cause in causes])
        named = {each: states[each] for each in [node, *causes]}
        network.add_cpds(TabularCPD(node, len(names), table, causes or None, sizes or None, named))
    network.latents = set(latents)
    return network


@pytest.fixture(scope="module")
def network():
    return network_of(STATES, PARENTS, ["hidden cause"])


@pytest.fixture(scope="module")
def world(network):
    return cw.World(cw.models.from_pgmpy(network), 1)


@pytest.mark.parametrize("setting", [{}, {"smokes?": "yes"}, {"âge[0]": 3, 7: False}])
def test_people_follow_exact_inference_under_do(network, world, setting):
    states, asked = world.disease.states, [node for node in ("y", "smokes?", "âge[0]") if node not in setting]
    people = world.do({str(node): states[str(node)][str(name)] for node, name in setting.items()}).sample(
        PEOPLE
    )
    cut = network.do(list(setting)) if setting else network
    exact = VariableElimination(cut).query(asked, setting, show_progress=False)
    for place in np.ndindex(exact.values.shape):
        cell = [
            states[node][str(exact.state_names[node][at])]
            for node, at in zip(exact.variables, place, strict=True)
        ]
        share, due = (people[exact.variables] == cell).all(axis=1).mean(), exact.values[place]
        assert abs(share - due) < 4.5 * np.sqrt(due * (1 - due) / PEOPLE) + 1e-4


def test_states_that_mean_numbers_keep_them(world):
    states = world.disease.states
    assert (states["smokes?"], states["7"]) == ({"yes": 1, "no": 0}, {"True": 1, "False": 0})
    assert (states["âge[0]"], states["dose/day"]) == ({"3": 3, "1": 1, "2": 2}, {"0.5": 0, "-1.0": 1})


def test_the_graph_and_its_latents_are_the_networks(network, world):
    assert world_graph(world) == CausalGraph.from_networkx(network)
    assert "hidden cause" not in world.released


@pytest.mark.parametrize("value", [0, 4, -1, 1.5])
def test_a_value_that_is_no_state_is_refused(world, value):
    with pytest.raises(cw.InputError):
        world.do({"âge[0]": value}).sample(10)


def test_a_pickled_world_has_the_same_people(world):
    assert pickle.loads(pickle.dumps(world)).sample(50).equals(world.sample(50))


def test_a_network_from_a_file_has_its_exact_effect(tmp_path):
    network = network_of({node: ["yes", "no"] for node in "cxy"}, {"x": ["c"], "y": ["x", "c"]})
    network.save(str(tmp_path / "net.bif"))
    world = cw.World(cw.models.from_pgmpy(DiscreteBayesianNetwork.load(str(tmp_path / "net.bif"))), 1)
    risks = network.get_cpds("y").values[0] @ network.get_cpds("c").values
    effect = world.effect(cw.Ask("x", "y"), people=PEOPLE)
    assert abs(effect.value - (risks[0] - risks[1])) < 4.5 * effect.mcse


def test_a_network_without_tables_is_refused():
    with pytest.raises(cw.InputError, match="from_graph"):
        cw.models.from_pgmpy(DAG([("a", "b")]))
    with pytest.raises(cw.InputError, match="No CPD"):
        cw.models.from_pgmpy(DiscreteBayesianNetwork([("a", "b")]))
