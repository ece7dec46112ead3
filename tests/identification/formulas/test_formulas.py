import json
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.chains import NAPKIN, dag

from causalworld import InputError
from causalworld.identification import CausalGraph, Verdict, find_instrument, identify
from causalworld.identification.formulas.formula import Formula
from causalworld.identification.formulas.frequencies import NotCoveredError
from causalworld.testing import check_formula, discrete_models
from causalworld.testing.networks import random_model

BACK_DOOR, FRONT_DOOR = "Z>X>Y Z>Y", "X>M>Y U>X U>Y"


def formula_of(graph, treatment="X"):
    return identify(dag(graph), treatment, "Y").formula


@pytest.mark.parametrize(
    ("graph", "treatment", "text"),
    [
        ("Y>X", "X", "P(y | do(x)) = P(y)"),
        ("X>Y", "X", "P(y | do(x)) = P(y | x)"),
        (BACK_DOOR, "X", "P(y | do(x)) = Σ_z P(y | x, z) P(z)"),
        (FRONT_DOOR, "X", "P(y | do(x)) = Σ_m P(m | x) Σ_{x'} P(y | x', m) P(x')"),
        (NAPKIN, "X", "P(y | do(x)) = Σ_z P(z) [Σ_w P(x, y | w, z) P(w)] / [Σ_w P(x | w, z) P(w)]"),
        ("X>Y X>S B>S B>Y", "X", "P(y | do(x)) = Σ_b P(y | x, b) P(b), among those selected by S"),
        ("Z>A>Y Z>B>Y Z>Y", ["A", "B"], "P(y | do(a, b)) = Σ_z P(y | a, b, z) P(z)"),
        ("A>L>B>Y A>Y U>L U>Y", ["B", "A"], "P(y | do(a, b)) = Σ_l P(y | a, b, l) P(l | a)"),
    ],
)
@settings(max_examples=3)
@given(data=st.data())
def test_formulas_read_as_in_textbooks_and_are_right(graph, treatment, text, data):
    formula = formula_of(graph, treatment)
    assert str(formula) == text
    check_formula(
        formula, data.draw(discrete_models(dag(graph))), treatment, "Y", selected=dag(graph).selected
    )


def test_latex():
    assert formula_of(FRONT_DOOR).latex == (
        r"P(y \mid \mathrm{do}(x)) = \sum_{m} P(m \mid x) \, \sum_{x'} P(y \mid x', m) \, P(x')"
    )
    assert r"\frac{\sum_{w} P(x, y \mid w, z) \, P(w)}{" in formula_of(NAPKIN).latex


def test_names_stay_text_and_stay_apart():
    formula = identify(
        CausalGraph([("x", "X"), ("x", r"a_b, \c"), ("X", r"a_b, \c")]), "X", r"a_b, \c"
    ).formula
    assert formula.text == r'P("a_b, \\c" | do(X)) = Σ_x P("a_b, \\c" | X, x) P(x)'
    assert r"\text{a\_b, \textbackslash{}c}" in formula.latex


def test_a_list_of_one_treatment_is_that_treatment_and_several_are_set_together():
    graph = dag("A>L>B>Y A>Y U>L U>Y")
    assert identify(graph, ["B"], "Y") == identify(graph, "B", "Y")
    joint = identify(graph, ("B", "A"), "Y")
    assert joint.treatment == joint.treatments == ("A", "B") and "Effect of A, B on Y" in str(joint)
    with pytest.raises(InputError, match="expected one treatment"):
        find_instrument([graph], ["A", "B"], "Y")


def by_hand(steps, place, table, values):
    """All that a stranger needs to evaluate the JSON."""
    step = steps[place]
    if step["kind"] == "probability":

        def mass(nodes):
            return sum(row["p"] for row in table if all(row[node] == values[node] for node in nodes))

        return mass(step["of"] + step["given"]) / mass(step["given"])
    if step["kind"] == "quotient":
        return by_hand(steps, step["numerator"], table, values) / by_hand(
            steps, step["denominator"], table, values
        )
    settings = (
        values | dict(zip(step["over"], each, strict=True))
        for each in product([0, 1], repeat=len(step["over"]))
    )
    return sum(np.prod([by_hand(steps, each, table, at) for each in step["factors"]]) for at in settings)


@pytest.mark.parametrize("graph", [FRONT_DOOR, NAPKIN])
@settings(max_examples=2)
@given(data=st.data())
def test_the_json_holds_the_whole_formula(graph, data):
    verdict = identify(dag(graph), "X", "Y")
    assert Verdict.model_validate_json(verdict.model_dump_json()) == verdict
    stored = json.loads(verdict.model_dump_json())["formula"]
    assert (stored["text"], stored["latex"]) == (verdict.formula.text, verdict.formula.latex)

    def mean(table, do, weights):
        return by_hand(stored["steps"], -1, table.assign(p=weights).to_dict("records"), do | {"Y": 1})

    check_formula(mean, data.draw(discrete_models(dag(graph), max_states=2)), "X", "Y")


def test_steps_that_read_later_ones_are_refused():
    with pytest.raises(ValueError, match="only earlier ones"):
        Formula(treatments=["X"], outcome="Y", steps=[{"kind": "sum", "over": [], "factors": [0]}])


TABLE = pd.DataFrame({"Z": list("aaabbb"), "X": [0, 1, 1, 0, 0, 1], "Y": [1.0, 2, 4, 0, 2, 7]})


def test_rows_weights_and_types_of_column_agree():
    formula = formula_of(BACK_DOOR)
    assert formula.mean(TABLE, {"X": 1}) == pytest.approx((3 + 7) / 2)
    counts = [1, 2, 1, 3, 1, 4]
    expected = formula.mean(TABLE.loc[TABLE.index.repeat(counts)], {"X": 1})
    assert expected == pytest.approx(4 / 12 * 8 / 3 + 8 / 12 * 7)
    assert formula.mean(TABLE, {"X": 1}, np.array(counts) / 7) == pytest.approx(expected)
    typed = TABLE.assign(n=counts, X=TABLE["X"] == 1, Z=pd.Categorical(TABLE["Z"], ["c", "b", "a"]))
    assert formula.mean(typed, {"X": True}, "n") == pytest.approx(expected)


def test_an_empty_stratum_is_named_if_it_is_needed_and_only_then():
    formula, table = formula_of(BACK_DOOR), TABLE[:-1]
    with pytest.raises(InputError, match="needs people with X = 1, Z = 'b', and the table has none"):
        formula.mean(table, {"X": 1})
    assert formula.mean(table, {"X": 0}) == pytest.approx(1)


@pytest.mark.parametrize("graph", [BACK_DOOR, FRONT_DOOR, NAPKIN, "X>A>B>Y U>X U>B U1>X U1>Y"])
def test_data_with_holes_give_the_truth_or_an_error(graph):
    formula, answered = formula_of(graph), []

    @settings(max_examples=25)
    @given(discrete_models(dag(graph)))
    def check(model):
        for cpd in model.cpds:
            cpd.values[cpd.values < 0.01] = 0
            cpd.normalize()
        try:
            check_formula(formula, model, "X", "Y")
        except NotCoveredError:
            answered.append(False)
        else:
            answered.append(True)

    check()
    assert set(answered) == {False, True}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TABLE.to_numpy(), {"X": 1}), "expected the data as a pandas DataFrame"),
        ((TABLE, {"Z": "a"}), "expected a value for each treatment"),
        ((TABLE, 1), "as in {'X': 1}"),
        ((TABLE, {"X": "1"}), "unknown value of X '1'; known: 0, 1"),
        ((TABLE[["X", "Y"]], {"X": 1}), "unknown column 'Z'"),
        ((TABLE[["X", "Y", "Z", "Z"]], {"X": 1}), "2 columns called 'Z'"),
        ((TABLE.assign(Z=[None, *"aabbb"]), {"X": 1}), "'Z' is missing in 1 of the rows"),
        ((TABLE.assign(Y=list("ynynyn")), {"X": 1}), "'Y' must hold finite numbers"),
        ((TABLE[:0], {"X": 1}), "holds no one"),
        ((TABLE, {"X": 1}, [1, 2]), "each of the table's 6 rows"),
        ((TABLE, {"X": 1}, [-1, 1, 1, 1, 1, 1]), "a weight of 0 or more"),
        ((TABLE, {"X": 1}, "Z"), "the weights must be numbers"),
        ((TABLE, {"X": 1}, TABLE["Y"][::-1]), "different indexes"),
        ((pd.DataFrame(dict.fromkeys("XYZ", range(200))), {"X": 1}), "past the limit of 4,000,000 cells"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=re.escape(message)):
        formula_of(BACK_DOOR).mean(*arguments)


def test_people_who_were_not_selected_are_refused():
    with pytest.raises(InputError, match="'S' is selected on, but varies"):
        formula_of("X>Y X>S Z>S Z>Y").mean(TABLE.assign(S=TABLE["X"]), {"X": 1})


def nested_napkins(nodes):
    """The ID algorithm takes one more quotient for every two nodes."""
    order = [f"V{index}" for index in range(nodes)]
    pairs = [*((node, "Y") for node in order[::2]), *zip(order[::2], [*order[3::2], "X"], strict=True)]
    return dag(" ".join([">".join([*order, "X", "Y"]), *(f"U{a}{b}>{a} U{a}{b}>{b}" for a, b in pairs)]))


def test_a_formula_of_many_levels_is_right():
    graph = nested_napkins(10)
    formula = identify(graph, "X", "Y").formula
    assert formula.text.count("/") == 5
    check_formula(formula, random_model(graph, 0, 2), "X", "Y")


def test_a_long_formula_names_its_parts():
    text = identify(nested_napkins(80), "X", "Y").formula.text
    defined = re.findall(r"(f\d+)\([^)]*\) =", text)
    assert defined and set(defined) == set(re.findall(r"f\d+", text)) and text.count("/") == 40
