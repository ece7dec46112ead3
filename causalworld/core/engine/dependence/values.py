"""An array of a traced program, as far as it can be known without drawing anyone."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from causalworld.base.arrays import Array

UNKNOWN = 1
"""The bit of what no site moves, and is not known either, such as a calibrated mean."""


class Value(NamedTuple):
    """Each element of `reads` is a Python integer, with a bit for each source that the element depends on.

    Where that is 0, `number` holds the element itself. Elsewhere `number` is 0.
    """

    number: Array
    reads: Array
    is_constant: bool

    @classmethod
    def constant(cls, number: Any, aval: Any) -> Self:
        if _is_key(aval):
            return cls.unknown(aval)
        return cls(np.asarray(number, aval.dtype), np.broadcast_to(np.zeros((), object), aval.shape), True)

    @classmethod
    def unknown(cls, aval: Any, bits: Any = 0) -> Self:
        reads = np.broadcast_to(np.asarray(bits | UNKNOWN, object), aval.shape)
        return cls.reading(reads, np.uint32 if _is_key(aval) else aval.dtype)

    @classmethod
    def reading(cls, reads: Array, dtype: Any) -> Self:
        return cls(np.zeros(reads.shape, dtype), reads, False)

    @classmethod
    def partly_known(cls, reads: Any, aval: Any, number: Callable[[], Any]) -> Self:
        """`number` is called only if some element depends on nothing."""
        reads = np.broadcast_to(np.asarray(reads, object), aval.shape)
        depends = reads.astype(bool)
        if depends.all() or _is_key(aval):
            return cls.unknown(aval, reads)
        return cls(np.where(depends, 0, number()).astype(aval.dtype), reads, not depends.any())

    @property
    def all_reads(self) -> int:
        return 0 if self.is_constant else int(np.bitwise_or.reduce(self.reads, None, initial=0))

    def equals(self, number: Any) -> Array:
        """Where it is known to be this number."""
        return np.asarray((self.number == number) & (self.is_constant or self.reads == 0))


def either(*reads: Any) -> Array:
    """The union, element by element."""
    union = np.zeros((), object)
    for each in reads:
        union = np.asarray(np.bitwise_or(union, each, dtype=object), object)
    return union


def evaluated(equation: Any, numbers: Sequence[Array]) -> list[Any]:
    """The equation's results. JAX compiles each operation that it is asked for, so NumPy does the common ones."""
    name = equation.primitive.name
    if by_numpy := MOVES.get(name) or _ARITHMETIC.get(name):
        return [by_numpy(*numbers, **equation.params)]
    results = equation.primitive.bind(*numbers, **equation.params)
    return list(results) if equation.primitive.multiple_results else [results]


def _is_key(aval: Any) -> bool:
    return bool(jax.numpy.issubdtype(aval.dtype, jax.dtypes.extended))


def _broadcast(array: Array, shape: Any, broadcast_dimensions: Any, **_: Any) -> Array:
    new_axes = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(array, new_axes), shape)


def _slice(array: Array, start_indices: Any, limit_indices: Any, strides: Any, **_: Any) -> Array:
    index: Any = *map(slice, start_indices, limit_indices, strides or [1] * array.ndim), ...
    return np.asarray(array[index])


def _reshape(array: Array, new_sizes: Any, dimensions: Any, **_: Any) -> Array:
    return (array if dimensions is None else array.transpose(dimensions)).reshape(new_sizes)


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arrays, **_: function(*arrays)


# These only move elements, so they serve for what is read as well as for numbers.
MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *arrays, dimension, **_: np.concatenate(arrays, dimension),
    "reshape": _reshape,
    "rev": lambda array, dimensions, **_: np.flip(array, dimensions),
    "slice": _slice,
    "squeeze": lambda array, dimensions, **_: np.squeeze(array, dimensions),
    "stack": lambda *arrays, axis, **_: np.stack(arrays, axis),
    "transpose": lambda array, permutation, **_: array.transpose(permutation),
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": _plain(np.add),
    "convert_element_type": lambda array, new_dtype, **_: array.astype(new_dtype),
    "div": lambda a, b, **_: a / b if a.dtype.kind == "f" else np.trunc(a / b),
    "integer_pow": lambda array, y, **_: array**y,
    "iota": lambda shape, dimension, **_: _broadcast(np.arange(shape[dimension]), shape, [dimension]),
    "lt": _plain(np.less),
    "mul": _plain(np.multiply),
    "neg": _plain(np.negative),
    "select_n": lambda which, *cases, **_: np.choose(which.astype(int), cases, mode="clip"),
    "sqrt": _plain(np.sqrt),
    "sub": _plain(np.subtract),
}
