"""Refuses a column that indexes past the end of an array. JAX would read the last element, and say nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr, Literal
from jax.lax import GatherScatterMode

from causalworld.base.errors import InputError
from causalworld.core.engine.tracing import blank_number
from causalworld.models.own.calls import Call
from causalworld.models.own.statements import traced_statements
from causalworld.models.own.survey import FEW

_COPIES = ("convert_element_type", "copy", "broadcast_in_dim")


def check_indexes(call: Call) -> None:
    """Call it inside `tracing`. It finds `effects[group]`, but no index that is computed from a column."""
    traced, _ = traced_statements(call, FEW, {})
    for name, length in _lookups(traced, list(call.data)):
        if (largest := call.data[name].max()) >= length:
            raise InputError(
                f"the column {name!r} reaches {largest:g}, and indexes an array of {length} elements; "
                "number its groups from 0, as pd.factorize does"
            )


def _lookups(traced: ClosedJaxpr, columns: list[str]) -> Iterator[tuple[str, int]]:
    """Each column that is used as an index, with the length of what it indexes. The first blanks are the columns."""
    copies: dict[Any, str | None] = {}
    negative: dict[Any, str | None] = {}
    for equation in traced.jaxpr.eqns:
        name, atoms = equation.primitive.name, equation.invars
        first, second, *_ = *(None if isinstance(atom, Literal) else atom for atom in atoms), None, None
        if (number := blank_number(equation)) is not None and number < len(columns):
            copies[equation.outvars[0]] = columns[number]
        elif name in _COPIES:
            copies[equation.outvars[0]] = copies.get(first)
        elif name == "lt" and isinstance(atoms[1], Literal) and not np.any(atoms[1].val):
            negative[equation.outvars[0]] = copies.get(first)
        elif name == "select_n" and negative.get(first) == copies.get(second):  # JAX's wrapping of -1
            copies[equation.outvars[0]] = copies.get(second)
        elif name == "gather" and (column := copies.get(second)):
            axes = equation.params["dimension_numbers"].start_index_map
            if len(axes) == 1 and equation.params["mode"] == GatherScatterMode.PROMISE_IN_BOUNDS:
                yield column, atoms[0].aval.shape[axes[0]]
