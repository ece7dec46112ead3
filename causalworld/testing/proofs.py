"""A checker for each kind of proof. They know only enumeration, and share no code with what they check."""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from causalworld.base.errors import InputError, unknown
from causalworld.identification import CausalGraph
from causalworld.identification.formulas.formula import Formula
from causalworld.testing.enumeration import Enumeration, Source, multiplied_out

# Sums are exact but for rounding. A linear program is solved to about 1e-7 of the outcome's range.
_ROUNDING = 1e-9
_SOLVER_ERROR = 1e-6
# Models that agree only to rounding prove nothing unless they differ by far more.
_SMALLEST_GAP = 1e-5


class ProofError(AssertionError):
    """A formula, a counterexample or a pair of bounds is wrong. The message says how."""


def check_formula(
    formula: Formula | Callable[..., Any],
    model: Any,
    treatment: Hashable | list[Hashable],
    outcome: Hashable | list[Hashable],
    *,
    selected: Iterable[Hashable] = (),
    data: Iterable[str] | None = None,
    missing: Mapping[Any, Hashable] | None = None,
    given: Any = (),
    mediators: Any = (),
) -> None:
    """Raise `ProofError` unless a formula gives the outcome's mean in `model`, however the treatments are set.

    Args:
        formula: A `Formula`, or your own function with the arguments of `Formula.mean`: a table, the treatments'
            values and the rows' weights. It is given the exact distribution of the observed nodes.
        model: A pgmpy `DiscreteBayesianNetwork` whose latents are hidden, as `discrete_models` makes.
        treatment: The node that is set, or a list of nodes.
        outcome: The node whose mean is checked. For a list, the check is of `Formula.distribution`.
        selected: If there are any, the table and the effect are those of the people in state 1 of these nodes.
        data, missing, given, mediators: As for `identify`. With `data`, the formula gets a list of tables, and the
            name of their column of weights.
    """
    treatments, outcomes, mediators = (_nodes(model, each) for each in (treatment, outcome, mediators))
    conditions, held = _conditions(model, given)
    exact, tables = _data(model, selected, data, missing)
    answers = exact.under_do(treatments, *outcomes, given=conditions, mediators=mediators)
    if isinstance(formula, Formula):
        formula = formula.mean if len(outcomes) == 1 else formula.distribution
    axes = [*treatments, *(treatments if mediators else []), *conditions]
    for cell in np.ndindex(answers.shape[: len(axes)]):
        values = [exact.states[node][at] for node, at in zip(axes, cell, strict=True)]
        do = dict(zip(treatments, values, strict=False))
        stratum = dict(zip(conditions[::-1], values[::-1], strict=False))
        if any(stratum.pop(node) != value for node, value in held.items()) or np.isnan(answers[cell]).any():
            continue
        options: dict[str, Any] = {"given": stratum} if stratum else {}
        options |= {"control": values[1]} if mediators else {}
        table, weights = tables()
        found: Any = formula(table, do, weights, **options)
        where = f"under do({do})" + f" with {options}" * bool(options)
        if len(outcomes) > 1:
            index = pd.MultiIndex.from_product([exact.states[node] for node in outcomes])
            found = found.reorder_levels(list(map(str, outcomes))).reindex(index)
            if not np.allclose(found, answers[cell].ravel(), 0, _ROUNDING):
                raise ProofError(f"{where} the distribution of {outcomes} is not the one found")
            continue
        numbers = exact.states[outcomes[0]]
        if not abs(found - (truth := answers[cell] @ numbers)) <= _ROUNDING * np.abs(numbers).max():
            raise ProofError(f"{where} the mean of {outcomes[0]} is {truth:.10g}, not {found:.10g}")


def check_bounds(
    bounds: Callable[[Any, Any], Any],
    model: Any,
    treatment: Hashable | list[Hashable],
    outcome: Hashable,
    *,
    contrast: tuple[Any, Any] = (0, 1),
    selected: Iterable[Hashable] = (),
    data: Iterable[str] | None = None,
    missing: Mapping[Any, Hashable] | None = None,
    given: Any = (),
) -> None:
    """Raise `ProofError` unless some bounds hold the average effect in `model`.

    Args:
        bounds: A function of a table and its rows' weights, which are the exact distribution of the observed nodes.
            It returns a pair, or anything with a `lower` and an `upper`.
        model: A pgmpy `DiscreteBayesianNetwork` whose latents are hidden, as `discrete_models` makes.
        treatment: The node that is set, or a list of nodes. With None, the outcome's own mean is checked.
        outcome: The node whose mean is compared.
        contrast: The treatment's two states, the control first. For several treatments, each may be a dict.
        selected, data, missing: As for `check_formula`.
        given: The state of each node that the effect is conditional on, such as `{"Z": 1}`.
    """
    treatments, (outcome,), stratum = _nodes(model, treatment), _nodes(model, [outcome]), dict(given or {})
    exact, tables = _data(model, selected, data, missing)
    conditions = _nodes(model, list(stratum))
    means = exact.under_do(treatments, outcome, given=conditions) @ exact.states[outcome]

    def places(arm: Any) -> Iterator[int]:
        values = [*(arm[node] if isinstance(arm, Mapping) else arm for node in treatments), *stratum.values()]
        for node, value in zip([*treatments, *conditions], values, strict=True):
            if value not in exact.states[node]:
                raise unknown(f"state of {node}", value, map(repr, exact.states[node]))
            yield exact.states[node].index(value)

    control, treated = (means[tuple(places(arm))] for arm in contrast)
    effect = treated - control if treatments else treated
    found = bounds(*tables())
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
    outcome: Hashable | list[Hashable],
    hidden: Iterable[Hashable] = (),
    *,
    data: Iterable[str] | None = None,
    missing: Mapping[Any, Hashable] | None = None,
    given: Any = (),
    mediators: Any = (),
) -> None:
    """Raise `ProofError` unless two pgmpy `DiscreteBayesianNetwork`s prove that an effect is not identifiable.

    They must give the observed nodes a strictly positive distribution, agree on all data to one part in a billion,
    and give the outcome different distributions for some setting of the treatments.

    Args:
        models: The two networks. Both must have the graph's nodes, and no edge that it lacks.
        graph: A `CausalGraph` or a networkx DiGraph. If it has selected nodes, the effect is that among those in
            their state 1.
        treatment: The node that is set, or a list of nodes.
        outcome: The node that it may change.
        hidden: Nodes that the data lack, besides those that the graph marks.
        data, missing, given, mediators: As for `identify`.

    >>> from causalworld.identification import CausalGraph, counterexample
    >>> from causalworld.testing import check_counterexample
    >>> bow = CausalGraph([("X", "Y"), ("U", "X"), ("U", "Y")], hidden=["U"])
    >>> check_counterexample(counterexample(bow, "X", "Y"), bow, "X", "Y")
    """
    graph = graph if isinstance(graph, CausalGraph) else CausalGraph.from_networkx(graph)
    for which, model in zip(("first", "second"), models, strict=True):
        if fault := _fault(model, graph):
            raise ProofError(f"the {which} model {fault}")
    model = models[0]
    treatments, outcomes, mediators = (_nodes(model, each) for each in (treatment, outcome, mediators))
    conditions, held = _conditions(model, given)
    selected, indicators = _nodes(model, graph.selected), _indicators(model, missing)
    observed = [node for node in model if node not in {*_nodes(model, graph.hidden), *_nodes(model, hidden)}]
    stated = data is not None or bool(indicators)
    first, second = (Enumeration(each, () if stated else selected) for each in models)
    if unlike := [node for node in observed if first.states[node] != second.states[node]]:
        raise ProofError(f"{unlike[0]} has different states in the two models")
    if stated:
        _compare_sources(first, second, _sources(model, data, observed, selected), indicators)
    else:
        _compare_observed(first, second, observed)
    axes = [*conditions, *outcomes]
    cell = (..., *(first.states[n].index(held[n]) if n in held else slice(None) for n in axes))
    one, other = (
        each.under_do(treatments, *outcomes, given=conditions, mediators=mediators)[cell]
        for each in (first, second)
    )
    if not np.abs(one - other).max() > _SMALLEST_GAP:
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
            return f"has probabilities for {cpd.variable} that are negative, or do not add up to 1"
    return None


def _compare_observed(first: Enumeration, second: Enumeration, observed: list[Hashable]) -> None:
    def shared(node: Hashable) -> bool:
        (values, axes), (others, other_axes) = first.tables[node], second.tables[node]
        is_same = axes == other_axes and np.array_equal(values, others)
        return is_same and set(axes) <= set(observed) and bool(values.all())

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
    cell = tuple(1 if node in first.selected else slice(None) for node in kept)
    if not np.allclose(one[cell] / one[cell].sum(), other[cell] / other[cell].sum(), _ROUNDING, 0):
        raise ProofError("the two models give the observed nodes different distributions")


def _compare_sources(
    first: Enumeration, second: Enumeration, sources: list[Source], missing: Mapping[Hashable, Hashable]
) -> None:
    named = list({node for source in sources for node in [*source.of, *source.do, *source.given]})
    if not all((each.under_do([], *named) > 0).all() for each in (first, second)):
        raise ProofError("the observed distribution is not strictly positive")
    for number, source in enumerate(sources, 1):
        if not np.allclose(first.table(source, missing)[1], second.table(source, missing)[1], _ROUNDING, 0):
            raise ProofError(f"the two models give source {number} different distributions")


def _data(
    model: Any,
    selected: Iterable[Hashable],
    data: Iterable[str] | None,
    missing: Mapping[Any, Hashable] | None,
) -> tuple[Enumeration, Callable[[], tuple[Any, Any]]]:
    """The people who are asked about, and a maker of copies of the data and their weights."""
    selected, indicators = _nodes(model, selected), _indicators(model, missing)
    exact = Enumeration(model, selected if data is None and not indicators else ())
    observed = [node for node in model if node not in model.latents]
    tables = [
        Enumeration(model).table(each, indicators) for each in _sources(model, data, observed, selected)
    ]
    if data is None:
        return exact, lambda: (tables[0][0].copy(), tables[0][1].copy())
    name = "weight" + "_" * sum(len(str(node)) for node in model if str(node).startswith("weight"))
    return exact, lambda: ([table.assign(**{name: weights}) for table, weights in tables], name)


def _sources(
    model: Any, data: Iterable[str] | None, observed: list[Hashable], selected: list[Hashable]
) -> list[Source]:
    if data is None:
        held = {node: model.get_cpds(node).state_names[node][1] for node in selected}
        return [Source([node for node in observed if node not in selected], [], selected, held)]
    sources = []
    for text in [data] if isinstance(data, str) else data:
        tokens = [
            each.strip() for each in re.findall(r'"(?:[^"\\]|\\.)*"|[(),|=]|[^(),|="]+', text) if each.strip()
        ]
        if [each.upper() for each in tokens[:2]] != ["P", "("] or tokens[-1] != ")":
            raise InputError(f"cannot read the source {text!r}")
        source = Source([], [], [], {})
        part = source.of
        for before, token, after in zip(tokens[1:], tokens[2:], tokens[3:], strict=False):
            if before == "=":
                source.held[part[-1]] = int(token)
            elif token in ("|", ")", "("):
                part = source.do if token == "(" else source.given
            elif token not in (",", "=") and after != "(":
                part += _nodes(model, [json.loads(token) if token[0] == '"' else token])
        sources.append(source)
    return sources


def _indicators(model: Any, missing: Mapping[Any, Hashable] | None) -> dict[Hashable, Hashable]:
    missing = missing or {}
    return dict(zip(_nodes(model, list(missing)), _nodes(model, list(missing.values())), strict=True))


def _conditions(model: Any, given: Any) -> tuple[list[Hashable], dict[Hashable, int]]:
    """The given nodes, and the values of those that are held."""
    if not isinstance(given, Mapping):
        several = given if isinstance(given, list | tuple | set) else [given]
        texts = [str(each) for each in several if each is not None]
        pairs = [[each] if each in map(str, model) else each.split("=") for each in texts]
        given = {pair[0]: pair[1] if pair[1:] else None for pair in pairs}
    nodes = _nodes(model, [str(node).strip() for node in given])
    return nodes, {node: int(at) for node, at in zip(nodes, given.values(), strict=True) if at is not None}


def _nodes(model: Any, nodes: Any) -> list[Hashable]:
    """The model's nodes that read as these do."""
    nodes = [] if nodes is None else nodes
    named = {str(node): node for node in model}
    one = isinstance(nodes, str) or not isinstance(nodes, Iterable) or str(nodes) in named
    asked = [str(node) for node in ([nodes] if one else nodes)]
    if strangers := [name for name in asked if name not in named]:
        raise unknown("node", strangers[0], named)
    return [named[name] for name in asked]
