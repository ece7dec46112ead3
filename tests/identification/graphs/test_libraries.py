import subprocess
import sys
from itertools import combinations, product

import networkx as nx
from hypothesis import given, settings

from causalworld.identification import identify_among
from causalworld.identification.graphs import libraries
from causalworld.testing import graphs


def test_networkx_stands_in_for_pgmpy_with_the_same_answers():
    graph = nx.DiGraph(["ab", "bc", "dc", "ce", "ae"])
    sets = [frozenset(nodes) for size in range(3) for nodes in combinations(graph, size)]

    def answers():
        dag = libraries.pgmpy_dag(graph)
        return [libraries.separated(dag, *question) for question in product(graph, sets, sets)]

    with libraries.without_slow_imports():
        by_networkx = answers()
    assert by_networkx == answers() and 0 < sum(by_networkx) < len(by_networkx)


@settings(max_examples=150)
@given(graphs(max_selected=1))
def test_the_verdict_is_the_same_without_dowhy_and_pgmpy(graph):
    asked = identify_among([graph], "X", "Y")
    with libraries.without_slow_imports():
        alone = identify_among([graph], "X", "Y")
    assert alone.model_dump(exclude={"findings"}) == asked.model_dump(exclude={"findings"})


def test_identify_imports_neither_dowhy_nor_pgmpy():
    script = """
import sys
from causalworld.identification import CausalGraph, identify
for text in "Z -> X -> Y; Z -> Y", "X -> M -> N -> Y; X <-> Y", "Z -> X -> Y; X <-> Y; A -> Z; A -> Y":
    print(identify(CausalGraph.from_dagitty("dag { " + text + " }"), "X", "Y").strategy)
print(*{"dowhy", "pgmpy", "torch"} & sys.modules.keys())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["adjustment", "front_door", "instrument"]
