"""Traces a user's model, to tell what each of its sites reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from jax.extend.core import ClosedJaxpr, Literal

from causalworld.base.errors import InputError
from causalworld.core.engine.tracing import blank, blank_number
from causalworld.core.engine.weaving import Message
from causalworld.core.noise.people_first import unwrapped
from causalworld.models.own.calls import Call, Sealed, dtype_of, shape_of

_COPIES = ("convert_element_type", "copy")


class Column(NamedTuple):
    name: str


@dataclass
class ModelStatement:
    """One site as traced. It reads columns, and sample sites, which are known by their names."""

    kind: str
    shape: tuple[int, ...]
    law: type | None = None
    event_dim: int = 0
    is_observed: bool = False
    reads: frozenset[Any] = frozenset()
    obs_reads: frozenset[Any] = frozenset()
    obs_column: str | None = None
    """The column that goes to `obs` as it is."""


def traced_statements(
    call: Call, people: int, aliases: Mapping[str, str], also: str | None = None
) -> tuple[ClosedJaxpr, dict[str, ModelStatement]]:
    """Each column and each sample is a blank, so the trace shows which of them a site reads directly."""
    statements: dict[str, ModelStatement] = {}
    values: dict[str, Any] = {}
    outputs: list[tuple[list[Any], list[Any]]] = []
    blanks: list[Any] = []

    def cut(source: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        blanks.append(source)
        return blank(len(blanks) - 1, shape, dtype)

    def at_site(msg: Message) -> Any:
        name, shape, value = msg["name"], shape_of(msg), msg["value"]
        if name in values:
            if name not in aliases and msg["type"] != "param":
                raise InputError(f"two sites are called {name!r}; all sites must have unique names")
            return values[name]
        if msg["type"] != "sample":
            statements[name], values[name] = ModelStatement(msg["type"], shape), value
            outputs.append(([value], []))
            return value
        if isinstance(law := unwrapped(msg["fn"]), dist.Unit):
            raise InputError(
                f"{name!r} is a factor, which changes a density and gives no way to draw. Write it as "
                "numpyro.sample(name, distribution, obs=column), or leave it out and give the fitted `posterior`"
            )
        statements[name] = ModelStatement("sample", shape, type(law), law.event_dim, value is not None)
        outputs.append((jax.tree.leaves(law), jax.tree.leaves(value)))
        values[name] = cut(name, shape, dtype_of(msg))
        return values[name]

    def run() -> Any:
        rows = {**call.data, **({also: np.zeros(1, np.float32)} if also else {})}
        columns = {name: cut(Column(name), (people, *row.shape[1:]), row.dtype) for name, row in rows.items()}
        call.run(Sealed(at_site, aliases), people, columns)
        return outputs

    traced = jax.make_jaxpr(run)()
    reads, copies = _followed(traced, blanks)
    atoms = iter(traced.jaxpr.outvars)
    for statement, leaves in zip(statements.values(), outputs, strict=True):
        law, obs = (
            [atom for atom in islice(atoms, len(each)) if not isinstance(atom, Literal)] for each in leaves
        )
        statement.reads = frozenset().union(*(reads.get(var, ()) for var in law))
        statement.obs_reads = frozenset().union(*(reads.get(var, ()) for var in obs))
        if obs and isinstance(source := copies.get(obs[0]), Column) and obs[0].aval.shape == statement.shape:
            statement.obs_column = source.name
    return traced, statements


def _followed(traced: ClosedJaxpr, blanks: list[Any]) -> tuple[dict[Any, frozenset[Any]], dict[Any, Any]]:
    """The blanks that each variable is computed from, and the one that it is a plain copy of."""
    reads: dict[Any, frozenset[Any]] = {}
    copies: dict[Any, Any] = {}
    for equation in traced.jaxpr.eqns:
        inputs = [atom for atom in equation.invars if not isinstance(atom, Literal)]
        sources = frozenset().union(*(reads.get(var, ()) for var in inputs))
        if (number := blank_number(equation)) is not None:
            sources, copies[equation.outvars[0]] = frozenset([blanks[number]]), blanks[number]
        elif equation.primitive.name in _COPIES and inputs:
            copies[equation.outvars[0]] = copies.get(inputs[0])
        reads.update(dict.fromkeys(equation.outvars, sources))
    return reads, copies
