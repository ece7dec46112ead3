import json
import re
from itertools import pairwise, product
from math import prod

import pytest
from support.chains import dag
from typer.testing import CliRunner

from causalworld import InputError
from causalworld.cli import app
from causalworld.identification import CausalGraph
from causalworld.identification.formulas.formula import Formula

FROM_THE_WEB = """dag {
bb="-3.5,-2.1,4.0,2.2"
"Body mass" [adjusted,pos="-0.500,-1.200"]
Diet [latent,pos="0.100,1.000"]
Imaged [selected,pos="2.000,0.000"]
X [exposure,pos="-2.000,0.000"]
Y [outcome,label="a -> b",pos="1.000,0.000"]
alone
"Body mass" -> X
"Body mass" -> Y [pos="0.250,-0.900"]
Diet -> Imaged
X -> Y [beta=-0.3]
}
"""


def test_what_dagitty_writes():
    edges = [("Body mass", "X"), ("Body mass", "Y"), ("Diet", "Imaged"), ("X", "Y")]
    expected = CausalGraph(edges, nodes=["alone"], hidden=["Diet"], selected=["Imaged"])
    for text in FROM_THE_WEB, "\ufeff" + FROM_THE_WEB.replace("\n", "\r\n"), FROM_THE_WEB.replace("\n", ";"):
        assert CausalGraph.from_dagitty(text) == expected


@pytest.mark.parametrize(
    ("text", "chains"),
    [
        ("dag{X<-A->M<-B->Y}", "A>X A>M B>M B>Y"),
        ("X -> Y; U [unobserved] U -> {X Y}", "X>Y U>X U>Y"),
        ("strict DAG named { {A B} -> {C -> D} }", "A>C A>D B>C B>D C>D"),
        ('dag { graph [bb="0,0,1,1"] {U1, U2} [u] U1 -> U2 -> S S [s] }', "U1>U2>S"),
        ("dag { größe.1 -> 2 }", "größe.1>2"),
    ],
)
def test_what_people_type(text, chains):
    assert CausalGraph.from_dagitty(text) == dag(chains)


def test_a_bidirected_edge_is_a_hidden_cause_with_a_name_of_its_own():
    graph = CausalGraph.from_dagitty('dag { Y <-> X <-> Y "U(X,Y)" }')
    assert graph.hidden == {"U(X,Y)'"} and graph.edges == (("U(X,Y)'", "X"), ("U(X,Y)'", "Y"))


def test_what_we_write_comes_back():
    names = ['a "b"', "c\\d", "e\\", 'f\\"', "graph", "-> }", "dag"]
    graph = CausalGraph(pairwise(names), hidden=names[:2], selected=["graph"])
    assert CausalGraph.from_dagitty(graph.to_dagitty()) == graph


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected a graph such as"),
        ("A E\nB O\n\nA B", "line 1: expected a graph such as"),
        ("\npdag { A -> B }", "line 2: a pdag is not a dag"),
        ("mag { A <-> B }", "line 1: a mag is not a dag"),
        ("pag { A @-> B }", "line 1: a pag is not a dag"),
        ("dag {\nA -> B\nB -- C\n}", "line 3: the edge -- has no one direction"),
        ("dag {\r\nA @-> B }", "line 2: the edge @-> has no one direction"),
        ("dag {\nA ->\n}", "line 3: expected a node, and found '}'"),
        ("dag {\nA -> B\n", "line 2: expected a } to close the { of line 1"),
        ("dag {\nA [latent\nA -> B }", "line 3: expected a ] to close the [ of line 2"),
        ("dag { A }\ndag { B }", "line 2: expected nothing after"),
        ('dag {\n"A -> B\n"C" }', "line 2: a quote is opened"),
        ("dag {\nIL-6 -> B }", "line 2: expected a node, and found '-6'; put a name with a dash in quotes"),
        ("dag {\nA => B }", "line 2: '>' is not part of"),
        ("dag {\nA [latnet] }", "line 2: unknown mark 'latnet'; known: latent"),
        ("dag {\nAge -> X, Y\nX -> Y }", "line 2: a comma is ambiguous"),
        ("dag {\nA, B -> Y }", "line 2: a comma is ambiguous"),
        ("dag {\nA, B [latent] }", "line 2: a comma is ambiguous"),
        ('dag {\nU [observed="no"] }', "line 2: unknown mark 'observed'"),
        ("dag {\nA -> B [dir=both] }", "line 2: unknown mark 'dir'"),
        ("dag {\nA -> B [latnet] }", "line 2: unknown mark 'latnet'"),
        ("dag {\nlatent = U }", "line 2: unknown mark 'latent'"),
        ("dag {\nnode [latent] U }", "line 2: unknown mark 'latent'"),
        ("dag {\nA [latent=false] }", "line 2: `latent` takes no value"),
        ("dag {\nU -> A [latent] }", "line 2: `latent` follows an edge"),
        ("dag {\nA <-> A }", "line 2: 'A' has an edge to itself"),
        ("dag {\nA -> B\nB -> C\nC -> A\nC -> D }", "line 4: this closes the cycle A -> B -> C -> A"),
        ("dag " + "{" * 5_000, "line 1: groups are nested more than 50 deep"),
        (
            " -> ".join("{" + " ".join(f"{a}{i}" for i in range(300)) + "}" for a in "AB"),
            "more than 50,000 edges",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_its_line(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        CausalGraph.from_dagitty(text)


@pytest.fixture
def identify(tmp_path):
    def run(text, *flags):
        (tmp_path / "graph.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        arguments = ["identify", str(tmp_path / "graph.txt"), *flags]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return run


ASKED = "X [exposure] Y [outcome] "


def test_the_command_prints_each_kind_of_proof(identify):
    printed = identify(FROM_THE_WEB)
    assert 'Σ_{"Body mass"} P(Y | X, "Body mass")' in printed and "is a valid adjustment set" in printed
    assert "is not a valid" in identify(ASKED + "X -> M -> Y M [adjusted]")
    printed = identify(FROM_THE_WEB, "--hidden", "Body mass")
    assert 'first model  Y = X xor "Body mass" xor coin(1/8)' in printed
    assert "second model Y = coin(1/8)" in printed
    assert "proof        none" in identify(ASKED + "X -> Y -> S S [selected]")
    assert "do(a, b)" in identify(
        ASKED + "{A B} -> X -> Y", *["--treatment", "A", "--treatment", "B", "--outcome", "X"]
    )


def test_the_json_holds_a_formula_that_can_be_read_back(identify):
    document = json.loads(identify(ASKED + "X -> M -> Y X <-> Y", "--json"))
    assert (document["proof"], document["counterexample"]) == ("formula", None)
    assert Formula.model_validate(document["verdict"]["formula"]).text.endswith("P(y | x', m) P(x')")


def test_a_stranger_can_check_a_counterexample_from_the_json_alone(identify):
    document = json.loads(identify(ASKED + "Z -> X -> A -> Y X <-> B <-> A B -> Y", "--json"))
    nodes, proof = document["nodes"], document["counterexample"]
    observed = [node for node in nodes if node not in document["hidden"]]

    def distribution(model, kept, **do):
        states = {node: len(model[node]["chances"][0]) for node in nodes}

        def chance(node, values):
            if node in do:
                return values[node] == do[node]
            row = 0
            for parent in model[node]["parents"]:
                assert [parent, node] in document["edges"]
                row = row * states[parent] + values[parent]
            return model[node]["chances"][row][values[node]]

        totals = {}
        for each in product(*(range(states[node]) for node in nodes)):
            values = dict(zip(nodes, each, strict=True))
            cell = tuple(values[node] for node in kept)
            totals[cell] = totals.get(cell, 0) + prod(chance(node, values) for node in nodes)
        return totals

    first, second = (distribution(model, observed) for model in proof["models"])
    assert first == second and min(first.values()) > 0 and sum(first.values()) == 1
    effects = [distribution(m, ["Y"], X=1)[1,] - distribution(m, ["Y"], X=0)[1,] for m in proof["models"]]
    assert effects == proof["effects"] and effects[0] != effects[1]


def test_a_counterexample_too_large_for_tables_is_still_given_by_its_equations(identify):
    others = [f"A{index}" for index in range(30)]
    text = ASKED + " <-> ".join(["X", *others]) + " X -> A29 {" + " ".join(others) + "} -> Y"
    document = json.loads(identify(text, "--json"))
    assert (document["proof"], document["counterexample"]) == ("counterexample", None)
    assert "Y = A0 xor A1 xor" in document["equations"][0][-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dag {\nX -- Y }", "graph.txt, line 2: the edge --"),
        ("dag {\ngröße -> Y }".encode("latin-1"), "graph.txt, line 2: this is not UTF-8"),
        ("X -> Y", "marks no exposure"),
        (ASKED + "X -> Y -> Z Z [outcome]", "marks 2 outcomes"),
    ],
)
def test_refusals_of_the_command(identify, text, message):
    with pytest.raises(InputError, match=message):
        identify(text)
