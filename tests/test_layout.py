"""The shape of the package, read from its source."""

import ast
import os
from pathlib import Path

import networkx as nx

ROOT = Path(__file__).parents[1]
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for folder, _, names in os.walk(ROOT / "causalworld", followlinks=True)
    for path in (Path(folder) / name for name in names if name.endswith(".py"))
}


def imported(node, with_types):
    """The package's modules that a piece of code imports, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield whole if (whole := f"{node.module}.{alias.name}") in SOURCES else node.module
    elif with_types or not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child, with_types)


def circles(prefix, with_types):
    modules = {name: source for name, source in SOURCES.items() if name.startswith(prefix)}
    graph = nx.DiGraph([(name, other) for name in modules for other in imported(modules[name], with_types)])
    assert graph.number_of_edges() > len(modules)
    return [sorted(group) for group in nx.strongly_connected_components(graph) if len(group) > 1]


def test_no_modules_import_each_other_at_run_time():
    assert circles("causalworld", with_types=False) == []


def test_the_core_has_no_circle_even_of_types():
    assert circles("causalworld.core", with_types=True) == []
