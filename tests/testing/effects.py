"""A counterexample's tables, summed out by brute force."""

import networkx as nx
import numpy as np
import pytest


def check_effects(pair, exposure, outcome, *, hidden=(), enrolled=(), among=()):
    """Both models give the same data, and each has the effect that is claimed for it."""
    graph = nx.DiGraph(
        (parent, node) for model in pair.models for node in model for parent in model[node].parents
    )
    graph.add_nodes_from([exposure, outcome, *enrolled, *among])
    moved = nx.descendants(graph, exposure) | {exposure}
    copied = moved & (nx.ancestors(graph, outcome) | {outcome})
    seen = [node for node in graph if node not in hidden and not node.startswith("noise of ")]
    # If a node is needed in both worlds, its table must leave nothing to chance.
    twice = (copied - {exposure}) & set().union(*(nx.ancestors(graph, node) | {node} for node in among))
    axes = {name: place for place, name in enumerate([*graph, *((node, "set") for node in copied)])}

    def summed(model, kept, ones, arm=None):
        def table(node):
            shape = [len(model[each].chances[0]) for each in (*model[node].parents, node)]
            return np.reshape(model[node].chances, shape)

        factors = [(table(node), [*model[node].parents, node]) for node in graph]
        factors += [(np.arange(table(node).shape[-1]) == 1, [node]) for node in ones]
        if arm is not None:
            factors.append((np.arange(table(exposure).shape[-1]) == arm, [(exposure, "set")]))
            factors += [
                (
                    table(node),
                    [(each, "set") if each in copied else each for each in (*model[node].parents, node)],
                )
                for node in copied - {exposure}
            ]
        operands = [
            part for array, names in factors for part in (1.0 * array, [axes[each] for each in names])
        ]
        total = np.einsum(*operands, [axes[each] for each in kept], optimize="greedy")
        return total / total.sum()

    first, second = (summed(model, seen, enrolled) for model in pair.models)
    np.testing.assert_allclose(first, second, rtol=1e-9)
    assert summed(pair.models[0], seen, ()).min() > 0
    for model, claimed in zip(pair.models, pair.effects, strict=True):
        assert all(np.isin(model[node].chances, (0, 1)).all() for node in twice)
        read = (outcome, "set") if outcome in copied else outcome
        low, high = (summed(model, [read], among, arm) for arm in (0, 1))
        assert (high - low) @ np.arange(len(low)) == pytest.approx(claimed, abs=1e-9)
    assert abs(pair.effects[0] - pair.effects[1]) >= 1e-3
