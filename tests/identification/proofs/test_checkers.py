"""Each checker passes another's right proof, and catches each way of being wrong."""

import numpy as np
import pytest
from hypothesis import given, settings
from support.chains import NAPKIN, dag

from causalworld import InputError
from causalworld.identification import CausalGraph, counterexample, identify
from causalworld.identification.graphs.libraries import pgmpy_network
from causalworld.testing import ProofError, check_bounds, check_counterexample, check_formula, discrete_models
from causalworld.testing.networks import random_model

BOW = dag("X>Y U>X U>Y")


@settings(max_examples=10)
@given(discrete_models(dag(NAPKIN), max_states=4))
def test_random_models_are_positive_and_have_the_graph(model):
    assert model.check_model() and model.latents == {"U1", "U2"}
    assert sorted(model.edges) == list(dag(NAPKIN).edges)
    assert all(cpd.values.all() and 2 <= cpd.variable_card <= 4 for cpd in model.cpds)


def test_models_too_large_to_hold_are_refused():
    with pytest.raises(InputError, match="over 4,000,000 cells"):
        discrete_models(dag(" ".join(f"A{index}>Y" for index in range(20))))


def association(table, do, weights):
    rows = table["X"] == do["X"]
    return np.average(table["Y"][rows], weights=weights[rows])


def test_wrong_formulas_are_caught():
    check_formula(association, random_model(dag("X>Y"), 0, 3), "X", "Y")
    napkin = random_model(dag(NAPKIN), 0, 3)
    back_door = identify(dag("W>X>Y W>Y Z>X Z>Y"), "X", "Y").formula
    for wrong in association, back_door, lambda *_: float("nan"):
        with pytest.raises(ProofError, match=r"under do\({'X': 0}\) the mean of Y is"):
            check_formula(wrong, napkin, "X", "Y")


def test_a_formula_that_ignores_selection_is_caught():
    model = random_model(dag("X>Y X>S U>S U>Y"), 0, 2)
    check_formula(association, model, "X", "Y")
    with pytest.raises(ProofError):
        check_formula(association, model, "X", "Y", selected="S")
    with pytest.raises(InputError, match="selection follows the effect"):
        check_formula(association, random_model(dag("X>Y>S"), 0, 2), "X", "Y", selected="S")


def test_wrong_bounds_are_caught():
    def naive(table, weights):
        return (association(table, {"X": 1}, weights) - association(table, {"X": 0}, weights),) * 2

    check_bounds(naive, random_model(dag("X>Y"), 0, 2), "X", "Y")
    for wrong in naive, lambda *_: (None, None):
        with pytest.raises(ProofError, match="the effect of X on Y is"):
            check_bounds(wrong, random_model(BOW, 0, 2), "X", "Y")


def test_wrong_answers_are_caught_in_any_units():
    model = random_model(BOW, 0, 2)
    model.get_cpds("Y").state_names["Y"] = [0, 1e-12]
    with pytest.raises(ProofError):
        check_formula(association, model, "X", "Y")
    with pytest.raises(ProofError):
        check_bounds(lambda *_: (0, 0), model, "X", "Y")


def bow(reads, x_flip=0.1, y_flip=0.1, total=1):
    """X follows a coin U, and Y follows one of them."""

    def copy(flip):
        return np.array([[1 - flip, flip], [flip, 1 - flip]])

    tables = {"U": ([], np.full(2, total / 2)), "X": (["U"], copy(x_flip)), "Y": ([reads], copy(y_flip))}
    return pgmpy_network(tables, {"U"})


def test_a_counterexample_made_by_hand_passes():
    check_counterexample((bow("U"), bow("X", y_flip=0.18)), BOW, "X", "Y")


@pytest.mark.parametrize(
    ("models", "graph", "message"),
    [
        (lambda: (bow("U"), bow("X")), BOW, "different distributions"),
        (lambda: (bow("U"), bow("U")), BOW, "agree on the effect"),
        (lambda: (bow("U", 0, 0), bow("X", 0, 0)), BOW, "not strictly positive"),
        (lambda: (bow("U"), bow("X", y_flip=0.18)), dag("X>Y U>X"), "the edge U -> Y, which the graph lacks"),
        (lambda: (bow("U"), bow("X", total=1.001)), BOW, "do not add up to 1"),
        (lambda: counterexample(BOW, "X", "Y"), dag("Z>X>Y U>X U>Y"), "differ in the node 'Z'"),
        (lambda: counterexample(BOW, "X", "Y"), CausalGraph(BOW.edges), "the observed"),
    ],
)
def test_wrong_counterexamples_are_caught(models, graph, message):
    with pytest.raises(ProofError, match=message):
        check_counterexample(models(), graph, "X", "Y")
