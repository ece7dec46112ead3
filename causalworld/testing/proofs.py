"""A checker for each kind of proof. They know only enumeration, and share no code with what they check."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from causalworld.base.errors import unknown
from causalworld.identification import CausalGraph
from causalworld.identification.formulas.formula import Formula
from causalworld.testing.enumeration import Array, Enumeration, multiplied_out

# Sums are exact but for rounding. A linear program is solved to about 1e-7 of the outcome's range.
_ROUNDING = 1e-9
_SOLVER_ERROR = 1e-6


class ProofError(AssertionError):
    """A formula, a counterexample or a pair of bounds is wrong. The message says how."""


def check_formula(
    formula: Formula | Callable[[pd.DataFrame, dict[Any, Any], Array], float],
    model: Any,
    treatment: Hashable | list[Hashable],
    outcome: Hashable,
    *,
    selected: Iterable[Hashable] = (),
) -> None:
    """Raise `ProofError` unless a formula gives the outcome's mean in `model`, however the treatments are set.

    Args:
        formula: A `Formula`, or your own function with the arguments of `Formula.mean`: a table, the treatments'
            values and the rows' weights. It is given the exact distribution of the observed nodes.
        model: A pgmpy `DiscreteBayesianNetwork` whose latents are hidden, as `discrete_models` makes.
        treatment: The node that is set, or a list of nodes.
        outcome: The node whose mean is checked.
        selected: If there are any, the table and the effect are those of the people in state 1 of these nodes.
    """
    treatments, selected = _nodes(model, treatment), _nodes(model, selected)
    (outcome,) = _nodes(model, [outcome])
    exact = Enumeration(model, selected)
    table, weights = exact.observed()
    means = exact.under_do(treatments, outcome) @ exact.states[outcome]
    mean = formula.mean if isinstance(formula, Formula) else formula
    for cell, truth in np.ndenumerate(means):
        do = {node: exact.states[node][at] for node, at in zip(treatments, cell, strict=True)}
        found = mean(table.copy(), do, weights.copy())
        if not abs(found - truth) <= _ROUNDING * np.abs(exact.states[outcome]).max():
            raise ProofError(f"under do({do}) the mean of {outcome} is {truth:.10g}, not {found:.10g}")


def check_bounds(
    bounds: Callable[[pd.DataFrame, Array], Any],
    model: Any,
    treatment: Hashable,
    outcome: Hashable,
    *,
    contrast: tuple[Hashable, Hashable] = (0, 1),
) -> None:
    """Raise `ProofError` unless some bounds hold the average effect in `model`.

    Args:
        bounds: A function of a table and its rows' weights, which are the exact distribution of the observed nodes.
            It returns a pair, or anything with a `lower` and an `upper`.
        model: A pgmpy `DiscreteBayesianNetwork` whose latents are hidden, as `discrete_models` makes.
        treatment: The node that is set.
        outcome: The node whose mean is compared.
        contrast: The treatment's two states, the control first.
    """
    exact = Enumeration(model)
    (treatment,), (outcome,) = _nodes(model, [treatment]), _nodes(model, [outcome])
    states = exact.states[treatment]
    if strangers := [state for state in contrast if state not in states]:
        raise unknown(f"state of {treatment}", strangers[0], map(repr, states))
    means = exact.under_do([treatment], outcome) @ exact.states[outcome]
    effect = means[states.index(contrast[1])] - means[states.index(contrast[0])]
    found = bounds(*exact.observed())
    lower, upper = (found.lower, found.upper) if hasattr(found, "lower") else found
    room = _SOLVER_ERROR * np.ptp(exact.states[outcome])
    if lower is None or not lower - room <= effect <= upper + room:
        raise ProofError(
            f"the effect of {treatment} on {outcome} is {effect:.6g}, not from {lower} to {upper}"
        )


def check_counterexample(
    models: tuple[Any, Any],
    graph: nx.DiGraph | CausalGraph,
    treatment: Hashable | list[Hashable],
    outcome: Hashable,
    hidden: Iterable[Hashable] = (),
) -> None:
    """Raise `ProofError` unless two pgmpy `DiscreteBayesianNetwork`s prove that an effect is not identifiable.

    They must give the observed nodes the same strictly positive distribution, and the outcome different ones for
    some setting of the treatments.

    Args:
        models: The two networks. Both must have the graph's nodes, and no edge that it lacks.
        graph: A `CausalGraph` or a networkx DiGraph. If it has selected nodes, the effect is that among those in
            their state 1.
        treatment: The node that is set, or a list of nodes.
        outcome: The node that it may change.
        hidden: Nodes that the data lack, besides those that the graph marks.

    >>> from causalworld.identification import CausalGraph, counterexample
    >>> from causalworld.testing import check_counterexample
    >>> bow = CausalGraph([("X", "Y"), ("U", "X"), ("U", "Y")], hidden=["U"])
    >>> check_counterexample(counterexample(bow, "X", "Y"), bow, "X", "Y")
    """
    graph = graph if isinstance(graph, CausalGraph) else CausalGraph.from_networkx(graph)
    for which, model in zip(("first", "second"), models, strict=True):
        if fault := _fault(model, graph):
            raise ProofError(f"the {which} model {fault}")
    treatments, (outcome,) = _nodes(models[0], treatment), _nodes(models[0], [outcome])
    unseen = {*_nodes(models[0], graph.hidden), *_nodes(models[0], hidden)}
    first, second = (Enumeration(model, _nodes(model, graph.selected)) for model in models)
    _compare_observed(first, second, [node for node in first.tables if node not in unseen])
    if np.allclose(first.under_do(treatments, outcome), second.under_do(treatments, outcome), 0, _ROUNDING):
        raise ProofError(f"the two models agree on the effect on {outcome}")


def _fault(model: Any, graph: CausalGraph) -> str | None:
    """Why `model` is no model on `graph`."""
    if strangers := set(map(str, model)).symmetric_difference(graph.nodes):
        return f"and the graph differ in the node {min(strangers)!r}"
    if extra := {(str(cause), str(effect)) for cause, effect in model.edges}.difference(graph.edges):
        return "has the edge {} -> {}, which the graph lacks".format(*min(extra))
    try:
        model.check_model()
    except ValueError as error:
        return f"is not a valid network: {error}"
    for cpd in model.cpds:  # pgmpy lets a sum be off by 0.01, which is enough to fake a proof.
        if (cpd.values < 0).any() or not np.allclose(cpd.values.sum(0), 1, 0, _ROUNDING / 1000):
            return f"has chances for {cpd.variable} that are negative, or do not add up to 1"
    return None


def _compare_observed(first: Enumeration, second: Enumeration, observed: list[Hashable]) -> None:
    if unlike := [node for node in observed if first.states[node] != second.states[node]]:
        raise ProofError(f"{unlike[0]} has different states in the two models")

    def shared(node: Hashable) -> bool:
        (values, axes), (others, other_axes) = first.tables[node], second.tables[node]
        return (
            axes == other_axes
            and set(axes) <= set(observed)
            and np.array_equal(values, others)
            and bool(values.all())
        )

    # A positive table of observed nodes that both models share is a factor of both distributions. Leaving
    # it out changes nothing that is asked here, and lets a large graph be checked.
    factors = [
        [table for node, table in each.tables.items() if node not in observed or not shared(node)]
        for each in (first, second)
    ]
    kept = [node for node in observed if any(node in axes for tables in factors for _, axes in tables)]
    ones = [(np.ones(len(first.states[node])), [node]) for node in kept]
    one, other = (multiplied_out([*tables, *ones], kept) for tables in factors)
    if not (one > 0).all() or not (other > 0).all():
        raise ProofError("the observed distribution is not strictly positive")
    if not np.allclose(one, other, _ROUNDING, 0):
        raise ProofError("the two models give the observed nodes different distributions")


def _nodes(model: Any, nodes: Any) -> list[Hashable]:
    """The model's nodes that read as these do."""
    named = {str(node): node for node in model}
    one = isinstance(nodes, str) or not isinstance(nodes, Iterable) or str(nodes) in named
    asked = [str(node) for node in ([nodes] if one else nodes)]
    if strangers := [name for name in asked if name not in named]:
        raise unknown("node", strangers[0], named)
    return [named[name] for name in asked]
