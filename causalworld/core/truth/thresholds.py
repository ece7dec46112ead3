"""Tells where people who all give one answer do not show that everyone would."""

from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp

from causalworld.core.engine.program import Program
from causalworld.core.engine.trace import Key, equations_of

_PIECEWISE = {"lt", "le", "gt", "ge", "max", "min", "clamp", "abs", "sign", "floor", "ceil", "round"}
_PIECEWISE |= {"argmax", "argmin", "reduce_max", "reduce_min", "sort", "pure_callback"}


def has_thresholds(program: Program, outcomes: Iterable[Key]) -> bool:
    """Whether users' code on the way to these treats some values of a continuous site otherwise than the rest."""
    causes = program.ancestors(outcomes)
    rows = {key.of for key in causes if callable(key.kind) or key.kind == "natural"}
    keys = [Key("parameters", row) for row in rows if program.sites[row].is_checked]
    keys += [key for key in causes if key.kind == "shared" and program.sites[program.row_of(key)].is_checked]
    return any(
        _is_piecewise(equation.primitive.name, equation.invars[0].aval.dtype, equation.outvars[0].aval.dtype)
        for piece in map(program.piece, keys)
        if any(read.kind != "argument" for read in piece.reads)
        for equation in equations_of(piece.computation)
        if equation.invars and equation.outvars
    )


def _is_piecewise(name: str, given: Any, made: Any) -> bool:
    is_rounded = name == "convert_element_type" and not jnp.issubdtype(made, jnp.floating)
    return jnp.issubdtype(given, jnp.floating) and (name in _PIECEWISE or is_rounded)
