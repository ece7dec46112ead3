"""An operation that works in double precision, whatever the program's own."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

# To all that reads a trace, each quantile is one operation on each element, whatever loops it takes.
_in_double = Primitive("in_double")


def in_double(
    function: Callable[..., Any], family: type, first: Any, *parameters: Any, dtype: Any = float
) -> Any:
    """`function(family, first, *parameters)`, as one operation."""
    arrays = [jnp.asarray(each) for each in (first, *parameters)]
    rank = max(each.ndim for each in arrays)
    arrays = [jax.lax.broadcast_to_rank(each, rank) for each in arrays]
    return _in_double.bind(*arrays, function=function, family=family, dtype=jnp.result_type(dtype))


def _lowered(context: Any, *arrays: Any, function: Callable[..., Any], family: type, dtype: Any) -> Any:
    def narrowed(*arrays: Any) -> Any:
        return jnp.broadcast_to(function(family, *arrays), context.avals_out[0].shape).astype(dtype)

    with jax.enable_x64(True):
        return mlir.lower_fun(narrowed, multiple_results=False)(context, *arrays)


def doubles(*arrays: Any) -> list[Any]:
    return [each.astype(np.float64) for each in arrays]


def _batched(arrays: Any, axes: Any, **settings: Any) -> tuple[Any, int]:
    # A parameter that everyone shares is not repeated, so the work that it takes is done once.
    moved = (
        x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(arrays, axes, strict=True)
    )
    return _in_double.bind(*moved, **settings), 0


def _shape(*arrays: Any, dtype: Any, **_: Any) -> Any:
    return jax.core.ShapedArray(np.broadcast_shapes(*(each.shape for each in arrays)), dtype)


_compiled = cache(lambda **settings: jax.jit(partial(_in_double.bind, **settings)))
_in_double.def_impl(lambda *arrays, **settings: _compiled(**settings)(*arrays))
_in_double.def_abstract_eval(_shape)
mlir.register_lowering(_in_double, _lowered)
batching.primitive_batchers[_in_double] = _batched
