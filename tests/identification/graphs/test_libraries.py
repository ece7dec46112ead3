from itertools import combinations, product

import networkx as nx

from causalworld.identification.graphs import libraries


def test_networkx_stands_in_for_pgmpy_with_the_same_answers():
    graph = nx.DiGraph(["ab", "bc", "dc", "ce", "ae"])
    sets = [frozenset(nodes) for size in range(3) for nodes in combinations(graph, size)]

    def answers():
        dag = libraries.pgmpy_dag(graph)
        return [libraries.separated(dag, *question) for question in product(graph, sets, sets)]

    with libraries.without_slow_imports():
        by_networkx = answers()
    assert by_networkx == answers() and 0 < sum(by_networkx) < len(by_networkx)
