"""Counterexamples that differ in a mean effect, as certificates need."""

import random
from collections import Counter
from itertools import combinations

import pytest
from testing.effects import check_effects

from causalworld.identification import CausalGraph
from causalworld.identification.criteria.query import Query
from causalworld.identification.formulas.steps import Probability
from causalworld.identification.proofs.counterexamples import exact_pair
from causalworld.identification.proofs.numerical import numerical_pair


def pair_for(edges, enrolled=(), among=()):
    graph = CausalGraph(edges, nodes=[*"xys", *enrolled, *among])
    source = Probability(of=tuple(sorted({*graph.nodes} - {"U", *enrolled})), given=tuple(enrolled))
    target = Probability(of=("y",), do=("x",), given=tuple(among))
    ones = [(node, 1) for node in (*enrolled, *among)]
    query = Query(
        graph, target.holding(ones), (source.holding((node, 1) for node in enrolled),), {}, (), True, True
    )
    pair = exact_pair(query) or numerical_pair(query, draws=30)
    if pair:
        check_effects(pair.record(), "x", "y", hidden="U", enrolled=enrolled, among=among)
    return pair


@pytest.mark.parametrize(
    "edges", ["xs sy", "xy ys", "xm ms my", "xa am mb bs mc cy", "xy xs Us Uy", "xU Us Uy"]
)
def test_a_subgroup_that_the_exposure_affects(edges):
    assert pair_for(edges.split(), among="s")


def test_a_distribution_may_be_unknown_where_the_effect_is_not():
    assert not pair_for(["ys"], enrolled="s")
    assert not pair_for(["xy", "xs"], among="s")
    assert pair_for(["xy", "ys"], enrolled="s")


def test_every_pair_on_random_graphs_holds():
    draws, found = random.Random(0), Counter()
    for _ in range(150):
        order = draws.sample("Uabxys", 6)
        edges = [edge for edge in combinations(order, 2) if draws.random() < 0.5]
        options = draws.choice(
            [{"enrolled": "s"}, {"among": "s"}, {"among": "as"}, {"enrolled": "b", "among": "s"}]
        )
        found[type(pair_for(edges, **options)).__name__] += 1
    assert min(found["ModelPair"], found["NumericalPair"]) >= 5
