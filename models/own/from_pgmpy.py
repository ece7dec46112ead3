"""A discrete Bayesian network of pgmpy as a world."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist

from causalworld.base.errors import InputError
from causalworld.core.compiling import tracing
from causalworld.core.plan.model import Disease
from causalworld.identification.graphs.graph import CausalGraph
from causalworld.models.own.arrays import Arrays
from causalworld.models.own.from_numpyro import FromNumpyro
from causalworld.models.own.other_libraries import refuse_other_libraries

_WORDS = {"no": "0", "false": "0", "yes": "1", "true": "1"}
_NUMBER = re.compile(r"(\d{1,3})(\.0)?", re.ASCII)


def _program(people: int, parents: Mapping[str, Sequence[str]], numbers: Mapping[str, Sequence[int]]) -> None:
    places: dict[str, Any] = {}
    for node, causes in parents.items():
        size = max(numbers[node]) + 1
        table = numpyro.param(f"P({node})", jnp.zeros([*(len(numbers[cause]) for cause in causes), size]))
        row = table[tuple(places[cause] for cause in causes)]
        distribution = dist.Bernoulli(row[..., 1]) if size == 2 else dist.Categorical(row)
        value = numpyro.sample(node, distribution.expand([people]))
        # A value that is no state lands past the table's end, so a `do` that sets it is refused.
        is_state = value[:, None] == np.array(numbers[node])
        places[node] = jnp.where(is_state.any(-1), is_state.argmax(-1), len(numbers[node]))


class FromPgmpy(FromNumpyro):
    """What `from_pgmpy` returns. The tables are its posterior's one draw, so they are not compiled in."""

    id = "from_pgmpy"

    states: Mapping[str, Mapping[str, int]]


def from_pgmpy(network: Any, **settings: Any) -> Disease:
    """A discrete Bayesian network as a world. Every seed has its tables, and other people.

    Each node is a site, and an analyst is not given the latents. A site holds the number of its state, which the
    result's `states[node][name]` gives. States named by whole numbers under 1,000 keep those, no and yes or false and
    true are 0 and 1, and any others count from 0 in the network's order.

    Args:
        network: A `DiscreteBayesianNetwork` with a table for each node, however it was read or fitted.
        settings: As for `from_numpyro`.
    """
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    refuse_other_libraries(network)
    if not isinstance(network, DiscreteBayesianNetwork) or not all(
        isinstance(cpd, TabularCPD) for cpd in network.cpds
    ):
        raise InputError(
            f"from_pgmpy takes a DiscreteBayesianNetwork of tables, not a {type(network).__name__}. Read a file with "
            "DiscreteBayesianNetwork.load, or draw equations for a graph with models.from_graph"
        )
    try:
        network.check_model()
    except ValueError as error:
        raise InputError(f"the network is not complete: {error}") from None
    graph = CausalGraph.from_networkx(network)
    if not graph.nodes or graph.selected:
        raise InputError("the network must have a node, and none that is selected on")
    cpds = {str(cpd.variable): cpd for cpd in network.cpds}
    parents, states, tables = {}, {}, {}
    for node in nx.lexicographical_topological_sort(graph.to_networkx()):
        cpd = cpds[node]
        parents[node] = tuple(map(str, cpd.variables[1:]))
        states[node] = _numbered(node, cpd.state_names[cpd.variable])
        given = np.moveaxis(np.asarray(cpd.values, float), 0, -1)
        table = np.zeros((1, *given.shape[:-1], max(states[node].values()) + 1))
        # Files round their probabilities, so a row may not quite add up to 1.
        table[..., list(states[node].values())] = given / given.sum(-1, keepdims=True)
        tables[f"P({node})"] = table
    with tracing(bool(settings.get("double", jax.config.jax_enable_x64))):  # type: ignore[attr-defined]
        posterior = Arrays(tables)
    return FromPgmpy(
        function=_program,
        data=Arrays(),
        size="people",
        arguments={"parents": parents, "numbers": {node: [*each.values()] for node, each in states.items()}},
        posterior=posterior,
        states=states,
        **{"observed": tuple(node for node in parents if node not in graph.hidden), **settings},
    )


def _numbered(node: str, states: Sequence[Any]) -> dict[str, int]:
    names = list(map(str, states))
    if len(set(names)) < len(names):
        raise InputError(f"two states of {node!r} read the same as text; rename one")
    matches = (_NUMBER.fullmatch(_WORDS.get(name.lower(), name)) for name in names)
    numbers = [int(match[1]) for match in matches if match]
    return dict(zip(names, numbers if len(set(numbers)) == len(names) else range(len(names)), strict=True))
