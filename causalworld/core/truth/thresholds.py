"""Tells where people who all give one answer do not show that everyone would."""

from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
from jax.extend.core import Literal

from causalworld.core.engine.program import Program
from causalworld.core.engine.trace import Key, equations_of

_PIECEWISE = {"lt", "le", "gt", "ge", "max", "min", "clamp", "abs", "sign", "floor", "ceil", "round"}
_PIECEWISE |= {"argmax", "argmin", "reduce_max", "reduce_min", "sort", "pure_callback"}
_SUMS = {"add", "sub", "neg", "broadcast_in_dim", "reshape", "squeeze", "copy"}
# What a number is: the same for everyone, a person's own, or that plus a shared multiple of the exposures.
_SHARED, _OWN, _MOVED, _OTHER = range(4)


def has_thresholds(program: Program, exposures: Iterable[Key], outcomes: Iterable[Key]) -> bool:
    """Whether users' code on the way to these treats some values of a continuous site otherwise than the rest."""
    causes = program.ancestors(outcomes)
    if _is_linear(program, set(exposures), causes):
        return False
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


def _is_linear(program: Program, exposures: set[Key], causes: Iterable[Key]) -> bool:
    """Then everyone has the same effect, wherever their other causes lie."""
    kinds: dict[Key, int] = {}
    for key in causes:
        reads = [kinds[each] for each in program.reads(key)]
        if key in exposures:
            kinds[key] = _MOVED
        elif program.makes(key) and _MOVED in reads:
            kinds[key] = max(_kinds_made(program.piece(key).computation, reads))
        else:
            kinds[key] = max(reads, default=_SHARED if key.kind == "argument" else _OWN)
    return _OTHER not in kinds.values()


def _kinds_made(computation: Any, given: list[int]) -> list[int]:
    inner = getattr(computation, "jaxpr", computation)
    kinds = dict(zip(inner.invars, given, strict=True))

    def read(atoms: Any) -> list[int]:
        return [_SHARED if isinstance(each, Literal) else kinds.get(each, _SHARED) for each in atoms]

    for equation in inner.eqns:
        name, reads = equation.primitive.name, read(equation.invars)
        if name in ("jit", "pjit"):
            kinds.update(zip(equation.outvars, _kinds_made(equation.params["jaxpr"], reads), strict=True))
            continue
        kind = max(reads, default=_SHARED)
        is_scaled = (name == "mul" and min(reads) == _SHARED) or (name == "div" and reads[1] == _SHARED)
        is_cast = name == "convert_element_type" and jnp.issubdtype(
            equation.params["new_dtype"], jnp.floating
        )
        is_kept = kind != _MOVED or name in _SUMS or is_scaled or is_cast
        kinds.update(dict.fromkeys(equation.outvars, kind if is_kept else _OTHER))
    return read(inner.outvars)


def _is_piecewise(name: str, given: Any, made: Any) -> bool:
    is_rounded = name == "convert_element_type" and not jnp.issubdtype(made, jnp.floating)
    return jnp.issubdtype(given, jnp.floating) and (name in _PIECEWISE or is_rounded)
