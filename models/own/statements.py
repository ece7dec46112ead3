"""Traces a user's model, to tell what each of its sites reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from causalworld.base.errors import InputError
from causalworld.core.engine.copies import without_arrays
from causalworld.core.engine.trace import Key, Trace, placeholder
from causalworld.core.engine.weaving import Message
from causalworld.core.noise.distributions import REFUSED
from causalworld.core.noise.people_first import unwrapped
from causalworld.models.own.calls import Call, Intercept, dtype_of, shape_of

_COPIES = {"convert_element_type", "copy"}


def column(name: str) -> Key:
    return Key("column", name)


@dataclass
class ModelStatement:
    """One site as traced. It reads columns, and sample sites, which are known by their names."""

    name: str
    kind: str
    shape: tuple[int, ...]
    distribution: type | None = None
    event_dim: int = 0
    is_observed: bool = False
    trace: Trace = field(init=False)

    @cached_property
    def reads(self) -> frozenset[Any]:
        return self._reads("parameters")

    @cached_property
    def obs_reads(self) -> frozenset[Any]:
        return self._reads("obs")

    @cached_property
    def obs_column(self) -> str | None:
        """The column that goes to `obs` as it is."""
        piece = self.trace.piece(Key("obs", self.name))
        is_copy = _COPIES.issuperset(each.primitive.name for each in piece.computation.eqns)
        is_whole = [each.shape for each in piece.computation.in_avals] == [self.shape]
        return piece.reads[0].of if is_copy and is_whole and piece.reads[0].kind == "column" else None

    def _reads(self, part: str) -> frozenset[Any]:
        return frozenset(
            key.of if key.kind == "value" else key for key in self.trace.piece(Key(part, self.name)).reads
        )


def traced_statements(
    call: Call, people: int, aliases: Mapping[str, str], also: str | None = None
) -> tuple[Trace, dict[str, ModelStatement]]:
    """Each column and each sample is a placeholder, so the trace shows which of them a site reads directly."""
    statements: dict[str, ModelStatement] = {}
    values: dict[str, Any] = {}
    results: dict[Key, Any] = {}

    def at_site(msg: Message) -> Any:
        name, shape, value = msg["name"], shape_of(msg), msg["value"]
        if name in values:
            if name not in aliases and msg["type"] != "param":
                raise InputError(f"two sites are called {name!r}; all sites must have unique names")
        elif msg["type"] != "sample":
            statements[name], values[name] = ModelStatement(name, msg["type"], shape), value
            results[Key("parameters", name)], results[Key("obs", name)] = value, None
        elif isinstance(plain := unwrapped(msg["fn"]), dist.Unit):
            raise InputError(f"{name!r} {REFUSED[dist.Unit]}")
        else:
            statements[name] = ModelStatement(
                name, "sample", shape, type(plain), plain.event_dim, value is not None
            )
            results[Key("parameters", name)], results[Key("obs", name)] = without_arrays(plain)[1], value
            values[name] = placeholder(Key("value", name), shape, dtype_of(msg))
        return values[name]

    def run() -> dict[Key, Any]:
        rows: dict[str, Any] = {**call.data, **({also: jnp.zeros(1)} if also else {})}
        columns = {
            name: placeholder(column(name), (people, *row.shape[1:]), row.dtype) for name, row in rows.items()
        }
        call.run(Intercept(at_site, aliases), people, columns)
        return results

    trace = Trace(run)
    for statement in statements.values():
        statement.trace = trace
    return trace, statements
