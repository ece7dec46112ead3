import json
import re

import networkx as nx
import pytest
from pydantic import ValidationError
from support.chains import dag

from causalworld import InputError
from causalworld.identification import (
    CausalGraph,
    Instrument,
    Verdict,
    find_instrument,
    identify,
    identify_among,
)


def said(verdict, library):
    return "; ".join(finding.said for finding in verdict.findings if finding.library == library)


def test_outside_cases(outside_cases):
    verdicts = {}
    for case in json.loads((outside_cases / "graphs.json").read_text()):
        graph = nx.DiGraph(case["directed"])
        hidden = {f"U{a}{b}": (a, b) for a, b in case["bidirected"]}
        graph.add_edges_from((cause, effect) for cause, effects in hidden.items() for effect in effects)
        verdict = verdicts[case["name"]] = identify(graph, *case["treatment"], *case["outcome"], hidden)
        assert (verdict.status == "identified") == (case["verdict"] == "identifiable"), case["name"]
    assert verdicts["iv"].instrument == Instrument(node="Z")
    assert verdicts["tag_variant"].instrument == Instrument(node="A")
    for name in "bow", "confounded_mediator", "child_is_no_instrument":
        assert verdicts[name].status == "unidentified"


@pytest.mark.parametrize(
    ("graph", "how"),
    [
        ("X>Y", "adjust for nothing"),
        ("Y>X", "no directed path, so the effect is zero"),
        ("X>Y U1>X U1>M U2>M U2>Y", "adjust for nothing"),
        ("X>Y A>X B>X C>X A>D B>D C>D D>Y", "adjust for {D}"),
        ("X>Y D>X D>A>Y D>B>Y D>C>Y", "adjust for {D}"),
        ("X>Y A>X A>S B>S B>Y U>A U>Y", "adjust for {A}"),
        ("X>Y X>S B>S B>Y", "adjust for {B}"),
        ("X>M>N>Y U>X U>Y", "front door through {N}"),
        ("X>A>Y X>B>Y X>C>Y X>D>Y X>E>Y U>X U>Y", "front door through {A, B, C, D, E}"),
        ("W>Z>X>Y U1>W U1>X U2>W U2>Y", "the ID algorithm"),
        ("P>Q>X>Y U1>P U1>X U2>P U2>Y", "the ID algorithm"),
        ("Z>X>Y U>X U>Y A>Z A>Y", "instrument Z given {A}, if effects are linear"),
        ("U1>Z U1>X>Y U>X U>Y", "instrument Z, if effects are linear"),
        ("U1>X>Y U>X U>Y", "none found"),
        ("Z>X>Y U>X U>Y Z>Y", "none found"),
        ("Z>X>Y U>X U>Y X>S", "none found"),
        ("Z>X>Y>S", "none found"),
    ],
)
def test_known_graphs(graph, how):
    assert identify(dag(graph), "X", "Y").how == how


def test_each_library_has_its_say():
    verdict = identify_among([dag("Z>X>Y U>X U>Y A>Z A>Y U1>X")], "X", "Y")
    assert "finds no adjustment set" in said(verdict, "DoWhy")
    assert (
        said(verdict, "pgmpy") == "finds the conditional instruments {Z}; confirms the instrument Z given {A}"
    )
    assert "no formula exists" in said(verdict, "y0")
    assert [str(path) for path in verdict.open_paths] == ["X <- U -> Y"]


def test_a_set_that_ignores_selection_is_rejected():
    graph = dag("X>Y U1>X U1>S U2>S U2>Y")
    among, verdict = identify_among([graph], "X", "Y"), identify(graph, "X", "Y")
    assert "proposes adjusting for {}" in said(among, "DoWhy")
    assert "rejects adjusting for {}" in said(among, "pgmpy")
    assert "rejects adjusting for {}" in said(verdict, "networkx")
    assert verdict.complete and "two models" in said(verdict, "causalworld")
    assert "only sufficient" in str(identify(dag("X>Y>S"), "X", "Y"))
    assert "X <- U1 -> S <- U2 -> Y" in str(verdict)


@pytest.mark.parametrize("edges", ["X>Y Z>Y Z>A", "Y>X X>A", "X>Y>A", "Z>X>Y U>X U>Y Z>A"])
def test_each_verdict_says_whose_effect_it_is(edges):
    for selected, people in ((), "everyone"), ("A", "those selected by {A}"):
        verdict = identify(dag(edges), "X", "Y", selected=selected)
        assert json.loads(verdict.model_dump_json())["population"] == people
        assert all(
            f"on Y in {people}: " in text for text in (str(verdict), repr(verdict), verdict._repr_html_())
        )


def test_selection_on_the_outcome_is_shown():
    assert [str(path) for path in identify(dag("X>Y>A>S"), "X", "Y").open_paths] == ["X -> Y -> A -> S"]


def test_open_paths_are_few():
    graph = dag("X>Y " + " ".join(f"U{index}>X U{index}>Y" for index in range(50)))
    assert len(identify(graph, "X", "Y").open_paths) == 5


def test_an_edge_of_unknown_direction_needs_an_instrument():
    forward = dag("G>X>Y A>G A>X A>Y")
    rivals = [forward, forward.rewired(remove=[("X", "Y")], add=[("Y", "X")])]
    assert [identify(graph, "X", "Y").status for graph in rivals] == ["identified", "identified"]

    verdict = identify_among(rivals, "X", "Y")

    assert verdict.instrument == Instrument(node="G", given=["A"])
    assert "X <- Y" in map(str, verdict.open_paths)
    assert identify_among(rivals, "X", "Y", instruments=[]).status == "unidentified"


def test_rivals_share_one_set():
    rivals = [dag("X>Y A>X A>Y B>X"), dag("X>Y A>X B>X B>Y")]
    assert identify_among(rivals, "X", "Y").adjustment_set == ("A", "B")


def test_a_barred_node_is_never_used():
    graph = dag("X>Y A>X A>B>Y")
    assert identify_among([graph], "X", "Y", barred=["A", "X", "Y"]).adjustment_set == ("B",)
    verdict = identify_among([graph], "X", "Y", barred=["A", "B"])
    assert (verdict.status, verdict.complete) == ("unidentified", False)


def test_an_instrument_can_be_sought_where_adjustment_works():
    graph = dag("G>X>Y H>X A>H A>Y")
    assert identify(graph, "X", "Y").strategy == "adjustment"
    assert find_instrument([graph], "X", "Y") == Instrument(node="G")
    assert find_instrument([graph], "X", "Y", instruments=["H"]) == Instrument(node="H", given=["A"])
    assert find_instrument([graph], "X", "Y", instruments=["H"], barred=["A"]) is None


def test_nodes_need_not_be_text():
    graph = nx.MultiDiGraph([(0, 1), (0, 1), ((2, 3), 0), ((2, 3), 1)])
    assert identify(graph, 0, 1).adjustment_set == ("(2, 3)",)
    assert identify(graph, 0, 1, hidden=[(2, 3)]).status == "unidentified"


def test_hidden_nodes_are_read_from_a_bare_name_or_from_an_export():
    graph = dag("X>Y U1>X U1>Y")
    assert identify(nx.DiGraph(graph.edges), "X", "Y", hidden="U1").status == "unidentified"
    assert identify(graph.to_networkx(), "X", "Y").status == "unidentified"
    assert identify(graph.to_pgmpy(), "X", "Y").status == "unidentified"


def test_a_verdict_is_frozen_survives_json_and_shows_names_as_text():
    verdict = identify(CausalGraph([("<b>", "X"), ("X", "Y"), ("U", "X"), ("U", "Y")], hidden="U"), "X", "Y")
    assert json.loads(verdict.model_dump_json())["status"] == "instrument"
    assert Verdict.model_validate_json(verdict.model_dump_json()) == verdict
    assert "&lt;b&gt;" in verdict._repr_html_() and "<b>" not in verdict._repr_html_()
    with pytest.raises(ValidationError):
        verdict.strategy = None


CHAIN = nx.DiGraph([("X", "Y"), ("Y", "Z")])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((nx.DiGraph([("X", "Y"), ("Y", "X")]), "X", "Y"), "has a cycle"),
        ((nx.DiGraph([("X", "Y"), ("Y", "Y")]), "X", "Y"), "has a cycle: Y -> Y"),
        ((CHAIN, "x", "Y"), "unknown treatment 'x'; known: X, Y, Z"),
        ((CHAIN, "X", "W"), "unknown outcome 'W'"),
        ((CHAIN, "X", "Y", ["W"]), "unknown hidden node 'W'"),
        ((CHAIN, "X", "Y", [], ["W"]), "unknown selected node 'W'"),
        ((CHAIN, "X", "Y", ["X"]), "the treatment 'X' is hidden"),
        ((CHAIN, "X", "Y", [], ["Y"]), "the outcome 'Y' is selected on"),
        ((CHAIN, "X", "X"), "both the treatment and the outcome"),
        ((CHAIN, "X", []), "the list of outcomes is empty"),
        ((CHAIN, ["X", "Z"], "Z"), "both the treatment and the outcome"),
        ((CHAIN, ["X", "W"], "Z"), "unknown treatment 'W'"),
        ((nx.Graph(CHAIN), "X", "Y"), "expected a networkx.DiGraph"),
        ((nx.DiGraph([(1, "1")]), 1, "1"), "read the same as text"),
        ((nx.path_graph(1_001, nx.DiGraph), 0, 1), "the limit is 1,000 nodes"),
        ((nx.complete_graph(230, nx.DiGraph), 0, 1), "and 50,000 edges"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=re.escape(message)):
        identify(*arguments)


@pytest.mark.parametrize(
    ("rivals", "options", "message"),
    [
        ([], {}, "expected a list"),
        ([CHAIN], {}, "expected a list"),
        ([dag("X>Y"), dag("X>Y>Z")], {}, "the same nodes"),
        ([dag("X>Y")], {"barred": ["W"]}, "unknown barred node"),
        ([dag("X>Y")], {"instruments": ["W"]}, "unknown instrument"),
    ],
)
def test_refusals_among_rivals(rivals, options, message):
    with pytest.raises(InputError, match=message):
        identify_among(rivals, "X", "Y", **options)
