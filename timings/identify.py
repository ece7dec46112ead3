"""Time verdicts on hard graphs of about 300 nodes.

The baseline is one bare call of DoWhy's adjustment search on a complete graph of that size.
Exits with 1 if any case takes more than ten times as long.
"""

import random
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, pairwise

from causalworld.identification import CausalGraph, identify, identify_among
from causalworld.identification.graphs.libraries import dowhy_adjustment

SIZE = 300
MOST_BASELINES = 10
CONFOUNDED = [("U", "X"), ("U", "Y")]


def random_graph(density: float, hidden_share: float) -> CausalGraph:
    draws = random.Random(0)
    order = [f"V{index}" for index in range(SIZE)]
    order[SIZE // 2], order[-1] = "X", "Y"
    edges = [edge for edge in combinations(order, 2) if draws.random() < density]
    hidden = [node for node in order if node not in ("X", "Y") and draws.random() < hidden_share]
    return CausalGraph([*edges, ("X", "Y")], nodes=order, hidden=hidden)


def hard_graphs() -> Iterator[tuple[str, CausalGraph]]:
    others = [f"V{index}" for index in range(SIZE - 2)]
    confounders = CausalGraph([("X", "Y"), *((node, end) for node in others for end in "XY")])
    yield "complete", random_graph(1, 0)
    yield "complete, half hidden", random_graph(1, 0.5)
    yield "dense, a tenth hidden", random_graph(0.3, 0.1)
    yield "sparse, half hidden", random_graph(0.03, 0.5)
    yield "sparse, nine tenths hidden", random_graph(0.1, 0.9)
    yield "dense, with selection", replace(random_graph(0.3, 0.1), selected=frozenset({"V100", "V140"}))
    yield "confounders", confounders
    yield "confounders, one hidden", replace(confounders, hidden=frozenset(others[:1]))
    yield "confounders, all hidden", replace(confounders, hidden=frozenset(others))
    side_by_side = [edge for node in others for edge in [("X", node), (node, "Y")]]
    yield "mediators side by side", CausalGraph(side_by_side + CONFOUNDED, hidden="U")
    yield "mediators in a chain", CausalGraph([*pairwise(["X", *others, "Y"]), *CONFOUNDED], hidden="U")
    shared = [("U", node) for node in ["X", "Y", *others]]
    yield "one district", CausalGraph([*confounders.edges, *shared], hidden="U")
    pleiotropic = [(node, end) for node in others for end in ("X", "U")]
    yield "false instruments", CausalGraph([("X", "Y"), *pleiotropic, *CONFOUNDED], hidden="U")


def biobank_questions() -> str:
    """Fifteen proteins in a biobank-like graph, each with both directions of its edge to the disease."""
    draws = random.Random(0)
    proteins = [f"P{index}" for index in range(30)]
    factors = [f"factor{index}" for index in range(12)]
    hidden = ["U", *(f"{protein}.basal" for protein in proteins)]
    edges = [("U", "L"), ("age", "L"), ("ancestry", "L"), *((factor, "L") for factor in factors[:4])]
    for protein in proteins:
        basal, variant = f"{protein}.basal", f"{protein}.cis"
        causes = [variant, "age", *draws.sample([*factors, "U"], 6)]
        edges += [("ancestry", variant), (basal, protein), *((cause, basal) for cause in causes)]
        edges += [(cause, f"{protein}.{late}") for cause in (protein, "L") for late in range(5)]
    edges += [(protein, "L") for protein in proteins[15:20]]
    graph = CausalGraph(edges, hidden=hidden)
    statuses = set()
    for protein in proteins[:15]:
        rivals = [graph.rewired(add=[edge]) for edge in [(protein, "L"), ("L", protein)]]
        statuses |= {identify(rivals[0], protein, "L").status, identify_among(rivals, protein, "L").status}
    return ", ".join(sorted(statuses))


def strategy(graph: CausalGraph) -> str:
    return identify(graph, "X", "Y").strategy or "unidentified"


def timed(work: Callable[[], object]) -> tuple[float, object]:
    start = time.process_time()
    answer = work()
    return time.process_time() - start, answer


def main() -> int:
    # The smallest question that calls on all three libraries.
    imports, _ = timed(partial(strategy, CausalGraph([("X", "Y"), *CONFOUNDED], hidden="U")))
    complete = random_graph(1, 0).to_networkx()
    baseline, _ = timed(partial(dowhy_adjustment, complete, ["X"], "Y", set(complete)))
    print(f"CPU time: imports {imports:.2f} s, baseline {baseline:.2f} s")
    cases = [(name, partial(strategy, graph)) for name, graph in hard_graphs()]
    slowest = 0.0
    for name, work in [*cases, ("30 questions of a biobank", biobank_questions)]:
        seconds, answer = timed(work)
        slowest = max(slowest, seconds)
        print(f"{name:<28} {seconds:6.2f} s  {seconds / baseline:5.2f} x baseline  {answer}", flush=True)
    return int(slowest > MOST_BASELINES * baseline)


if __name__ == "__main__":
    sys.exit(main())
