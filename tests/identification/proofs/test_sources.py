"""Known answers for each kind of data and of question, and the refusal of bad input."""

import json
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from support.chains import NAPKIN, dag
from typer.testing import CliRunner

from causalworld import InputError
from causalworld.cli import app
from causalworld.identification import (
    CausalGraph,
    Verdict,
    bounds,
    counterexample,
    identify,
    smallest_experiments,
)
from causalworld.testing import ProofError, check_bounds, check_counterexample, check_formula
from causalworld.testing.networks import random_model

CENSUS = {"data": ["P(X, Y, Z | A=1)", "P(Z)"]}
DROPOUT = {"missing": {"Y": "R"}}
ABROAD = {"data": ["P(Y, Z | do(X), T=1)", "P(Z | T=0)"], "given": "T=0"}
SURROGATE = "Z>X>Y U1>Z U1>X U2>Z U2>Y"


@pytest.mark.parametrize(
    ("edges", "options", "text"),
    [
        ("Z>X>Y Z>Y Z>A", CENSUS, "P(y | do(x)) = Σ_z P(y | x, z, A=1) P(z)"),
        ("X>M>Y X>Y M>R", DROPOUT, "P(y | do(x)) = Σ_m P(y | m, x, R=1) P(m | x)"),
        ("T>Z>Y X>Y U>X U>Y", ABROAD, "P(y | do(x), T=0) = Σ_z P(y | do(x), z, T=1) P(z | T=0)"),
        (SURROGATE, {"data": ["P(X, Y, Z)", "P(X, Y | do(Z))"]}, "P(y | do(x)) = P(y | do(z), x), for any z"),
        ("X>M>Y", {"data": ["P(M | do(X))", "P(Y | do(M))"]}, "P(y | do(x)) = Σ_m P(y | do(m)) P(m | do(x))"),
        ("W>X>Y W>Y Z>Y", {"given": "Z"}, "P(y | do(x), z) = Σ_w P(y | w, x, z) P(w | z)"),
        ("X>M>Y X>Y", {"mediators": "M"}, "P(y(x, m(x*))) = Σ_m P(y | m, x) P(m | x*)"),
        ("X>M>Y U>X U>Y", {"given": "X"}, "P(y(x) | x*) = [Σ_m P(y | m, x*) P(m | x) P(x*)] / [P(x*)]"),
    ],
)
def test_known_formulas(edges, options, text):
    verdict = identify(dag(edges), "X", "Y", **options)
    assert verdict.formula.text == text and verdict.population.startswith("everyone")
    assert Verdict.model_validate_json(verdict.model_dump_json()) == verdict
    check_formula(verdict.formula, random_model(dag(edges), 0, 3), "X", "Y", **options)


def test_natural_effects_and_the_effect_in_the_treated_by_hand():
    table = pd.DataFrame({"X": [0, 0, 1, 1], "M": [0, 1, 0, 1], "Y": [0, 10, 1, 15], "n": [3, 1, 1, 3]})
    natural = identify(dag("X>M>Y X>Y"), "X", "Y", mediators="M").formula
    assert natural.mean(table, {"X": 1}, "n", control=0) == pytest.approx(0.75 * 1 + 0.25 * 15)
    treated = identify(dag("M>X>Y M>Y"), "X", "Y", given="X=1").formula
    assert treated.mean(table, {"X": 0}, "n") == pytest.approx(0.25 * 0 + 0.75 * 10)


def test_other_libraries_keep_their_part_within_a_source():
    verdict = identify(dag("Z>X>Y Z>Y W>X"), "X", "Y", data=["P(W)", "P(X, Y, Z)"])
    assert verdict.adjustment_set == ("Z",) and {each.library for each in verdict.findings} == {"networkx"}


def test_the_selected_and_everyone_are_different_questions():
    graph = dag("X>Y Z>Y Z>S")
    assert identify(graph, "X", "Y").status == "identified"
    everyone = identify(graph, "X", "Y", data="P(X, Y, Z | S=1)")
    assert (everyone.status, everyone.population, everyone.complete) == ("unidentified", "everyone", True)
    with pytest.raises(InputError, match="marks 'S' as selected, but no source is conditional on it"):
        identify(graph, "X", "Y", data="P(X, Y, Z)")


def test_a_counterexample_says_how_exact_it_is():
    exact, numerical = (
        counterexample(dag(edges), "X", "Y", **DROPOUT) for edges in ("X>Y U>X U>Y X>R", "X>Y>R")
    )
    assert (exact.exact, exact.tolerance, numerical.exact, numerical.tolerance) == (True, 0, False, 1e-12)


def test_not_found_is_not_impossible():
    verdict = identify(dag("X>L>M>Y L>Y"), "X", "Y", mediators="M")
    assert not verdict.complete and "depends on {L} under two treatments" in str(verdict)
    assert "more than two values to {X" in str(identify(dag(NAPKIN), "X", "Y", given="X"))
    assert "the effect is zero" in str(identify(dag("Y>X Y>R"), "X", "Y", **DROPOUT))


def test_the_checkers_catch_what_ignores_the_kind_of_data():
    graph = dag("X>Y>R")
    model, pair = random_model(graph, 0, 2), counterexample(graph, "X", "Y", **DROPOUT)
    with pytest.raises(ProofError, match="the mean of Y is"):
        check_formula(identify(dag("X>Y X>R"), "X", "Y", **DROPOUT).formula, model, "X", "Y", **DROPOUT)
    with pytest.raises(ProofError, match="the effect of X on Y is"):
        check_bounds(
            lambda t, w: bounds(dag("X>Y X>R"), "X", "Y", t, (), w, **DROPOUT), model, "X", "Y", **DROPOUT
        )
    with pytest.raises(ProofError, match="source 2 different distributions"):
        check_counterexample(pair, graph, "X", "Y", data=["P(X, Y, R)", "P(Y | do(X))"], **DROPOUT)
    with pytest.raises(ProofError, match="agree on the effect"):
        check_counterexample(pair, graph, "X", "Y", given="R=1", **DROPOUT)
    joint = identify(dag("X>Y X>R"), None, ["X", "Y"], **DROPOUT).formula
    with pytest.raises(ProofError, match="the distribution of"):
        check_formula(joint, model, None, ["Y", "X"], **DROPOUT)


def test_smallest_experiments():
    assert smallest_experiments(dag(SURROGATE), "X", "Y") == [("X",), ("Z",)]
    assert smallest_experiments(dag("Z>X>Y U>X U>Y"), "X", "Y", barred="X") == []
    assert smallest_experiments(dag("A>Y B>Y U>A U>Y U1>B U1>Y"), ["A", "B"], "Y") == [("A", "B")]
    assert smallest_experiments(dag("X>Y>R"), "X", "Y", **DROPOUT) == [()]
    with pytest.raises(InputError, match="needs no experiment"):
        smallest_experiments(dag(NAPKIN), "X", "Y")


def test_size_limits_only_the_search():
    nodes = [*(f"V{index}" for index in range(40)), "X", "M", "Y"]
    graph, everyone = CausalGraph([*pairwise(nodes), ("X", "Y"), ("Y", "A")]), f"P({', '.join(nodes)})"
    for options in {"given": "M"}, {"given": "X"}, {"mediators": "M"}, {"data": [everyone, "P(Y | A=1)"]}:
        assert identify(graph, "X", "Y", **options).formula
    assert smallest_experiments(dag(f"{'>'.join(nodes)} U>X U>M"), "X", "Y") == [("X",)]
    with pytest.raises(InputError, match=r"44 observed nodes bear on this question.*the limit is 10"):
        identify(graph, "X", "Y", data=everyone.replace(")", " | A=1)"))


def test_names_with_signs_are_quoted():
    graph, data = CausalGraph([('dose (mg), "=|"', "body mass")]), [r'P(body mass | do("dose (mg), \"=|\""))']
    question = 'dose (mg), "=|"', "body mass"
    check_formula(
        identify(graph, *question, data=data).formula, random_model(graph, 0, 2), *question, data=data
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": []}, "expected `data` to be a list"),
        *(
            ({"data": [text]}, "cannot read the source")
            for text in ["P(X", "X, Y", "P(Y | R=2)", "P(R=1)", "P(Y | do())", 3]
        ),
        ({"data": ["P(X, y)"]}, "unknown node 'y'"),
        ({"data": ["P(X, U)"]}, "the node 'U' is hidden"),
        ({"data": ["P(X, Y | do(X))"]}, "names a node twice"),
        ({"data": ["P(X, Y)"], **DROPOUT}, "no source has both 'Y' and its indicator 'R'"),
        ({"data": ["P(X, Y | R=0)"], **DROPOUT}, "only with R=1"),
        ({"data": ["P(X, R | Y)"], **DROPOUT}, "only with R=1"),
        ({"missing": ["Y"]}, "expected `missing` to give each node its indicator"),
        ({"missing": {"Y": "Q"}}, "unknown indicator 'Q'"),
        ({"missing": {"Y": "R", "R": "M"}}, "must not have missing values itself"),
        ({"given": "Y"}, "both the given node and the outcome"),
        ({"given": "M=old"}, "held at one of 0 and 1"),
        ({"given": ["M=0", "M=1"]}, "held at one of 0 and 1"),
        ({"mediators": "M", "given": "R"}, "rules out 'R'"),
        ({"mediators": "X"}, "rules out 'X'"),
        ({"treatment": ["X", "M"], "given": "X"}, "need one treatment, not 2"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        identify(dag("X>M>Y>R U>X U>Y"), **{"treatment": "X", "outcome": "Y"} | options)


COHORT = pd.DataFrame({"X": [0, 0, 1, 1], "Z": list("abab"), "Y": [0, 0, 0, 1], "n": 1})
TRIAL = pd.DataFrame(
    {"X": [0, 0, 0, 1, 1, 1], "R": [1, 1, 0] * 2, "Y": [0, 1, None] * 2, "n": [6, 3, 1, 2, 6, 2]}
)


def test_tables_share_their_values_whatever_their_order_and_type():
    formula = identify(dag("X>Y Z>Y Z>A"), "X", "Y", **CENSUS).formula
    census = pd.DataFrame({"Z": pd.Categorical(["b", "a"], ["c", "b", "a"]), "n": [0.2, 0.8]})
    assert formula.mean([COHORT.assign(A=True), census], {"X": 1}, "n") == pytest.approx(0.2)
    assert formula.distribution([COHORT, census], {"X": 1}, "n").to_dict() == pytest.approx({0: 0.8, 1: 0.2})


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        (COHORT, {}, "a table for each source, which makes 2, not 1"),
        ([COHORT[["Z"]], COHORT], {}, "table 1: unknown column 'X'"),
        ([COHORT, COHORT], {"weights": [1, 1, 1, 1]}, "the name of a column in each"),
        ([COHORT, COHORT[["Z"]]], {"weights": "n"}, "table 2: unknown column 'n'"),
        ([COHORT.assign(A=0), COHORT], {}, "holds 'A' at 1, but the table has 0"),
        ([COHORT.assign(A=COHORT["X"]), COHORT], {}, "'A' is selected on, but varies"),
        ([COHORT, COHORT.assign(Z=[0, 1, 0, 1])], {}, "needs people with X = 1, Z = "),
        ([COHORT, COHORT], {"given": {"Z": "a"}}, "a value for each given node and nothing else"),
        ([COHORT, COHORT], {"control": 0}, "is needed for natural effects and only for them"),
    ],
)
def test_refusals_of_tables(tables, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        identify(dag("X>Y Z>Y Z>A"), "X", "Y", **CENSUS).formula.mean(tables, {"X": 1}, **options)


def test_an_indicator_must_agree_with_the_missing_values():
    formula = identify(dag("X>Y X>R"), "X", "Y", **DROPOUT).formula
    for table in TRIAL, TRIAL.convert_dtypes(), TRIAL.assign(R=TRIAL["R"] == 1):
        assert formula.mean(table, {"X": 1}, "n") == pytest.approx(0.75)
    for table in TRIAL.assign(R=1 - TRIAL["R"]), TRIAL.fillna(-9), TRIAL.assign(R=1):
        with pytest.raises(InputError, match="'R' must be 1 where 'Y' has a value and only there"):
            formula.mean(table, {"X": 1})


def test_bounds_give_those_who_left_the_worst_and_the_best_outcome():
    effect, mean = (bounds(dag("X>Y>R"), x, "Y", TRIAL, weights="n", **DROPOUT) for x in ("X", None))
    assert (effect.lower, effect.upper) == pytest.approx((0.6 - 0.4, 0.8 - 0.3))
    assert str(mean).startswith("Mean of Y in everyone: 0.45 to 0.6")


def test_bounds_under_selection_need_the_share_who_were_selected():
    seen, invited = TRIAL.dropna(), TRIAL[["X", "R", "n"]]
    alone = bounds(dag("X>Y>R"), "X", "Y", [seen], weights="n", data=["P(X, Y | R=1)"])
    both = bounds(dag("X>Y>R"), "X", "Y", [seen, invited], weights="n", data=["P(X, Y | R=1)", "P(X, R)"])
    assert (alone.lower, alone.upper, both.lower, both.upper) == pytest.approx((-1, 1, 0.2, 0.5))


@pytest.mark.parametrize(
    ("edges", "sharp"),
    [("A>Y B>Y U>A U>B U>Y", True), ("Z>A>B>Y U>A U>B U>Y", True), ("A>B>Y A>Y U>B U>Y", False)],
)
def test_bounds_for_several_treatments(edges, sharp):
    def ours(table, weights):
        found = bounds(dag(edges), ["B", "A"], "Y", table, weights=weights, contrast=contrast)
        unseen = sum(weights[(table[list(arm)] != pd.Series(arm)).any(axis=1)].sum() for arm in contrast)
        assert found.sharp == sharp and found.upper - found.lower <= unseen + 1e-6
        assert np.isclose(found.upper - found.lower, unseen) == edges.startswith("A>Y")
        return found

    contrast = {"A": 1, "B": 0}, {"A": 0, "B": 1}
    for seed in range(3):
        check_bounds(ours, random_model(dag(edges), seed, 2), ["A", "B"], "Y", contrast=contrast)


def test_the_command_takes_the_same_options(tmp_path):
    def run(*flags):
        arguments = ["identify", str(tmp_path / "graph.txt"), *flags]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    (tmp_path / "graph.txt").write_text("dag { X [exposure] Y [outcome] X -> M -> Y -> R; X -> Y }")
    assert "P(y | do(x), R=1) = " in run("--missing", "Y=R", "--given", "R=1")
    assert "P(y(x, m(x*))) = " in run("--mediator", "M")
    assert "Σ_m" in run("--data", "P(X, M)", "--data", "P(Y | X, M)")
    assert "Distribution of M, X in everyone" in run("--distribution", "--outcome", "X", "--outcome", "M")
    assert "experiment   observe everyone" in run("--missing", "Y=R", "--experiments")
    document = json.loads(run("--missing", "Y=R", "--json"))
    assert (document["proof"], document["counterexample"]["tolerance"]) == ("counterexample", 1e-12)
    with pytest.raises(InputError, match="as in Y=R"):
        run("--missing", "Y")
