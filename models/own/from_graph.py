"""A causal graph as a family of worlds, in which each seed draws new equations."""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any, Literal

import jax.numpy as jnp
import networkx as nx
import numpyro.distributions as dist
from numpyro import deterministic, sample

from causalworld.base.errors import InputError
from causalworld.core.plan.model import Disease
from causalworld.core.plan.stage import Stage
from causalworld.identification.graphs.graph import CausalGraph, known
from causalworld.models.own.calls import Call
from causalworld.models.own.other_libraries import refuse_other_libraries
from causalworld.models.own.own_model import OwnModel

Equations = Literal["linear", "smooth", "discrete"]

# No edge is faint, and a node's SD stays near 1 however deep it lies.
_WEIGHT, _NOISE_SD, _OFFSET, _STEEPNESS = (0.4, 0.9), (0.6, 0.9), (-0.5, 0.5), (1.5, 3.0)
_LOG_ODDS_PER_UNIT = 1.5


def _program(people: int, parents: Mapping[str, tuple[str, ...]], binary: frozenset[str], bent: bool) -> None:
    def uniform(name: str, bounds: tuple[float, float], size: int) -> Any:
        return sample(f"equations.{name}", dist.Uniform(*bounds).expand([size])) if size else jnp.zeros(0)

    edges, nodes = sum(map(len, parents.values())), len(parents)
    signed = uniform("weight", (-1, 1), edges)
    weights = jnp.where(signed < 0, -_WEIGHT[0], _WEIGHT[0]) + signed * (_WEIGHT[1] - _WEIGHT[0])
    intercepts, sds = uniform("intercept", _OFFSET, nodes), uniform("noise_sd", _NOISE_SD, nodes)
    if bent:
        steepness, offsets = uniform("steepness", _STEEPNESS, edges), uniform("offset", _OFFSET, nodes)

    values: dict[str, Any] = {}
    places = count()
    for index, (node, causes) in enumerate(parents.items()):
        terms = {}
        for cause, edge in zip(causes, places, strict=False):
            weight = deterministic(f"{cause} -> {node}", weights[edge] / len(causes) ** 0.5)
            terms[edge] = weight * values[cause]
        mean = sum(terms.values())
        if bent and causes:
            # Each cause keeps its sign, and the size of its effect depends on all the causes.
            inner = sum(steepness[edge] * term for edge, term in terms.items())
            mean = 0.3 * mean + 0.7 * jnp.tanh(inner + 2 * offsets[index])
        mean += intercepts[index]
        if node in binary:
            values[node] = (
                2 * sample(node, dist.Bernoulli(logits=_LOG_ODDS_PER_UNIT * mean).expand([people])) - 1
            )
        else:
            values[node] = sample(node, dist.Normal(mean, sds[index]).expand([people]))


class FromGraph(OwnModel):
    """What `from_graph` returns. `parents` has each node after its causes."""

    id = "from_graph"

    function: Callable[..., object] = _program
    parents: Mapping[str, tuple[str, ...]]
    equations: Equations
    binary: tuple[str, ...]
    selected: tuple[str, ...]

    def __hash__(self) -> int:
        return hash(tuple(self.parents))

    def plant(self, stage: Stage) -> None:
        super().plant(stage)
        for node in self.selected:
            stage.enrol(node)

    @property
    def _call(self) -> Call:
        binary = frozenset(self.parents if self.equations == "discrete" else (*self.binary, *self.selected))
        arguments = {"parents": self.parents, "binary": binary, "bent": self.equations != "linear"}
        return Call(self.function, "people", arguments)


def from_graph(
    graph: Any, equations: Equations = "linear", *, binary: Iterable[str] = (), **settings: Any
) -> Disease:
    """A causal graph as a family of worlds. Each seed draws new equations, in which every edge has an effect.

    Each node is a site. An analyst is not given the hidden ones, and a bidirected edge is a hidden cause. A
    selected node is 0 or 1, and enrols those for whom it is 1.

    Args:
        graph: Dagitty's text, a `CausalGraph`, or a graph of networkx, pgmpy or y0.
        equations: "linear" adds normal noise to a weighted sum of a node's causes. "smooth" bends that sum, so
            that effects are curved and differ between people. "discrete" is smooth, with every node binary.
        binary: The nodes that are 0 or 1. Their equation gives log odds, and they enter others as -1 or 1.
        settings: As for `from_numpyro`.

    >>> import causalworld as cw
    >>> world = cw.World(cw.models.from_graph("dag { Z -> X -> Y; X <-> Y }"), seed=1)
    >>> world.released
    ('Z', 'X', 'Y')
    >>> bool(abs(world.effect(cw.Ask("X", "Y")).value - world.parameters["X -> Y"]) < 1e-4)
    True
    """
    refuse_other_libraries(graph)
    if isinstance(graph, str):
        graph = CausalGraph.from_dagitty(graph)
    elif not isinstance(graph, CausalGraph):
        graph = CausalGraph.from_networkx(graph)
    if not graph.nodes:
        raise InputError("the graph has no nodes")
    dag = graph.to_networkx()
    parents = {node: tuple(dag.pred[node]) for node in nx.lexicographical_topological_sort(dag)}
    unseen = graph.hidden | graph.selected
    return FromGraph(
        parents=parents,
        equations=equations,
        binary=tuple(sorted(known(graph, binary))),
        selected=tuple(sorted(graph.selected)),
        **{"observed": tuple(node for node in parents if node not in unseen), **settings},
    )
