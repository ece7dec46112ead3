"""Time formulas and counterexamples on graphs of 50 observed nodes, and the refusal of tables past the limit.

The baseline is one bare call of DoWhy's adjustment search on a complete graph of 300 nodes, as in identify.py.
Exits with 1 if a proof takes more than five times as long, or a refusal takes longer than the baseline.

Then, on random questions with every kind of data, the median verdict and its proof are timed beside DoWhy on the same
graphs: its `identify_effect`, and its search for an adjustment set alone. Exits with 1 if it is slower than the latter.
"""

import gc
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations, pairwise
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from dowhy.causal_identifier import EstimandType, identify_effect_auto
from hypothesis import HealthCheck, given, settings

from causalworld import InputError
from causalworld.identification import CausalGraph, counterexample, identify
from causalworld.identification.graphs.libraries import dowhy_adjustment
from causalworld.testing import questions

NODES = [*(f"V{index}" for index in range(48)), "X", "Y"]
OTHERS = NODES[:-2]
MOST_BASELINES = 5
RANDOM_GRAPHS = 40

Pairs = Iterable[tuple[str, str]]


def confounded(edges: Pairs, pairs: Pairs) -> CausalGraph:
    causes = {f"U{a}{b}": (a, b) for a, b in pairs}
    return CausalGraph([*edges, *((cause, end) for cause in causes for end in causes[cause])], hidden=causes)


def random_graph(seed: int) -> CausalGraph:
    """A chain with shortcuts. X and Y share a hidden cause, so adjustment never works."""
    draws = random.Random(seed)
    order = [*OTHERS, "Y"]
    order.insert(draws.randrange(10, 40), "X")
    distant = [(order[a], order[b]) for a, b in combinations(range(len(order)), 2) if b > a + 1]
    edges = [*pairwise(order), *draws.sample(distant, draws.randint(0, 100))]
    return confounded(edges, [("X", "Y"), *draws.sample(distant, draws.randint(10, 60))])


def nested_napkins() -> CausalGraph:
    """The ID algorithm can drop only two nodes at each of its steps."""
    pairs = [(node, "Y") for node in OTHERS[::2]] + list(zip(OTHERS[::2], OTHERS[3::2], strict=False))
    return confounded(pairwise(NODES), [*pairs, (OTHERS[-2], "X")])


def long_hedge(edges: Pairs) -> CausalGraph:
    """The only hedge holds every node but the outcome."""
    return confounded([("X", OTHERS[0]), *edges], pairwise([*OTHERS, "X"]))


def prove(graph: CausalGraph) -> str:
    verdict = identify(graph, "X", "Y")
    if verdict.formula:
        verdict.model_dump_json()
        return f"a formula of {len(verdict.formula.steps)} steps"
    return f"two models of {sum(cpd.values.size for cpd in counterexample(graph, 'X', 'Y')[0].cpds):,} cells"


def refusal(work: Callable[[], object]) -> str:
    try:
        work()
    except InputError:
        return "refused"
    sys.exit("a table past the limit was not refused")


def timed(work: Callable[[], object]) -> tuple[float, str]:
    start = time.process_time()
    answer = work()
    return time.process_time() - start, str(answer)


def any_data() -> bool:
    """Whether the median verdict misses its target."""
    drawn: list[tuple[CausalGraph, dict[str, Any]]] = []
    draws = settings(
        max_examples=1_000, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
    )
    draws(given(questions())(lambda question: drawn.append(question)))()
    runs = []
    for graph, question in drawn:
        dag, observed = graph.to_networkx(), set(graph.nodes) - graph.hidden
        jobs = (
            partial(identify, graph, **question),
            partial(
                identify_effect_auto, dag, ["X"], ["Y"], sorted(observed), EstimandType.NONPARAMETRIC_ATE
            ),
            partial(dowhy_adjustment, dag, ["X"], "Y", observed - {"X", "Y"}),
        )
        runs.append([timed(job)[0] for job in jobs])
    ours, whole, search = map(statistics.median, zip(*runs, strict=True))
    print(
        f"any data: median {ours * 1e3:.2f} ms, slowest {max(runs)[0]:.2f} s; {ours / whole:.2f} x DoWhy's "
        f"identify_effect, {ours / search:.2f} x its adjustment search"
    )
    return ours > search


def main() -> int:
    prove(confounded([("X", "Y")], [("X", "Y")]))  # This imports the libraries.
    gc.freeze()  # Or a collection among their objects would land on one case.
    complete = nx.DiGraph(combinations([*map(str, range(150)), "X", *map(str, range(150, 298)), "Y"], 2))
    baseline, _ = timed(partial(dowhy_adjustment, complete, ["X"], "Y", set(complete)))

    runs = [timed(partial(prove, random_graph(seed))) for seed in range(RANDOM_GRAPHS)]
    proofs = {}
    for kind in "formula", "models":
        alike = [run for run in runs if kind in run[1]]
        proofs[f"{kind}, slowest of {len(alike)} at random"] = max(alike)
    proofs["nested napkins"] = timed(partial(prove, nested_napkins()))
    proofs["a hedge of 49 nodes"] = timed(partial(prove, long_hedge(pairwise([*OTHERS, "Y"]))))

    wide = long_hedge((node, "Y") for node in OTHERS)
    formula = identify(
        CausalGraph([("X", "Y"), *((node, end) for node in OTHERS for end in "XY")]), "X", "Y"
    ).formula
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(10_000, len(NODES))), columns=NODES)
    assert formula is not None
    volunteers = CausalGraph([*pairwise(NODES), ("Y", "S")])
    search = partial(identify, volunteers, "X", "Y", data=[f"P({', '.join(NODES)} | S=1)"])
    refusals = {
        "a search of 51 nodes": timed(partial(refusal, search)),
        "a counterexample of 2^49 cells": timed(partial(refusal, partial(counterexample, wide, "X", "Y"))),
        "a mean over 2^50 cells": timed(partial(refusal, partial(formula.mean, table, {"X": 1}))),
    }

    print(f"CPU time: baseline {baseline:.2f} s")
    for name, (seconds, answer) in (proofs | refusals).items():
        print(f"{name:<32} {seconds:6.2f} s  {seconds / baseline:5.2f} x baseline  {answer}")
    return int(
        any_data()
        or max(proofs.values())[0] > MOST_BASELINES * baseline
        or max(refusals.values())[0] > baseline
    )


if __name__ == "__main__":
    sys.exit(main())
