"""For each of JAX's primitives, which elements of its inputs an element of its result depends on.

Users' code may hold only the primitives that are named here.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode

from causalworld.base.arrays import Array
from causalworld.core.engine.dependence.values import MOVES, UNKNOWN, Value, either, evaluated
from causalworld.core.engine.faults import CALLS

ELEMENTWISE = {
    *("add", "add_any", "sub", "neg", "abs", "sign", "max", "min", "clamp", "rem", "floor", "ceil", "round", "mulhi"),
    *("exp", "exp2", "expm1", "log", "log2", "log1p", "logistic", "sqrt", "rsqrt", "cbrt", "square", "integer_pow"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "erf_inv", "lgamma", "digamma", "polygamma", "zeta", "bessel_i0e", "bessel_i1e", "in_double"),
    *("igamma", "igammac", "regularized_incomplete_beta", "real", "imag", "complex", "conj", "nextafter", "is_finite"),
    *("lt", "le", "gt", "ge", "eq", "ne", "lt_to", "le_to", "eq_to", "not", "xor", "population_count", "clz"),
    *("sinpi", "cospi", "tanpi", "asinpi", "acospi", "atanpi", "atan2pi", "exp2m1", "log2p1"),
    *("polynomial", "fma", "fmuladd", "one_minus_square"),
    *("shift_left", "shift_right_logical", "shift_right_arithmetic"),
    *("convert_element_type", "copy", "stop_gradient", "reduce_precision", "device_put", "sharding_constraint"),
}  # fmt: skip
# Every element of these is taken to depend on every input, which errs towards an edge.
_MIXING = {
    *("sort", "top_k", "approx_top_k", "fft", "conv_general_dilated", "reduce", "reduce_xor", "bitcast_convert_type"),
    *("reduce_window", "reduce_window_sum", "reduce_window_max", "reduce_window_min", "scatter-mul", "scatter-min"),
    *("scatter-max", "scatter-sub", "cholesky", "triangular_solve", "lu", "lu_pivots_to_permutation", "qr", "svd"),
    *("eig", "eigh", "schur", "tridiagonal_solve", "custom_linear_solve", "pure_callback", "platform_index", "iota"),
    *("random_seed", "random_wrap", "random_unwrap", "random_split", "random_fold_in", "random_bits", "random_clone"),
    *("random_gamma", "random_poisson", "raw_bits", "dot_general_ext", "call_hi_primitive"),
    *("threefry2x32", "empty", "empty2"),
}  # fmt: skip
_FOLLOWED = {
    "cond",
    "scan",
    "while",
    "select_n",
    "dot_general",
    "gather",
    "name",
    "optimization_barrier",
    "debug_print",
    "debug_callback",
}
# The number that settles the result whatever the other operand is, and the operands in which it does.
_SETTLING = {"mul": (0, (0, 1)), "div": (0, (0,)), "pow": (0, (1,)), "and": (0, (0, 1)), "or": (True, (0, 1))}
_REDUCTIONS = {f"reduce_{how}" for how in ("sum", "prod", "max", "min", "and", "or")} | {"argmax", "argmin"}
_CUMULATIVE = {"cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"}
# These copy or add up the elements of some operands, at places that the other operands give.
_PLACING = {
    "pad": slice(0, 2),
    "split": slice(0, 1),
    "tile": slice(0, 1),
    "unstack": slice(0, 1),
    "dynamic_slice": slice(0, 1),
    "dynamic_update_slice": slice(0, 2),
    "scatter": slice(0, 3, 2),
    "scatter-add": slice(0, 3, 2),
}


def has_rule(name: str) -> bool:
    groups = ELEMENTWISE, _MIXING, _FOLLOWED, _SETTLING, _REDUCTIONS, _CUMULATIVE, _PLACING, MOVES, CALLS
    return any(name.replace("scatter_", "scatter-") in group for group in groups)


def results_of(equation: Any, inputs: Sequence[Value]) -> list[Value]:
    name, avals = equation.primitive.name, [variable.aval for variable in equation.outvars]
    numbers = cache(lambda: evaluated(equation, [value.number for value in inputs]))
    # An inner program that was not followed may call back into Python, so it is not run either.
    runs = not equation.effects and not any("jaxpr" in key or "callback" in key for key in equation.params)
    if runs and all(value.is_constant for value in inputs):
        return [Value.constant(number, aval) for number, aval in zip(numbers(), avals, strict=True)]
    if name == "select_n":
        return [selected(inputs[0], inputs[1:], avals[0])]
    if name == "gather" and not inputs[1].is_constant:
        return [_looked_up(equation, *inputs)]
    reads = _reads(equation, inputs)
    if reads is None:
        return [Value.unknown(aval, either(*(value.all_reads for value in inputs))) for aval in avals]

    def number(place: int) -> Callable[[], Any]:
        # What stands for an unknown number is 0, and would make a NaN of 0 / x.
        if name == "div":
            return lambda: np.where(inputs[0].equals(0), 0, numbers()[0])
        return lambda: numbers()[place]

    return [Value.partly_known(reads[place], aval, number(place)) for place, aval in enumerate(avals)]


def selected(which: Value, cases: Sequence[Value], aval: Any) -> Value:
    """A known choice reads one case. Any other reads them all, and itself unless they are the same number."""
    choice = np.broadcast_to(which.number, aval.shape).astype(int)
    same = np.all([case.equals(cases[0].number) for case in cases], axis=0)
    of_all = np.where(same, 0, either(which.reads, *(case.reads for case in cases)))
    reads = np.where(which.reads == 0, np.choose(choice, [case.reads for case in cases], mode="clip"), of_all)
    return Value.partly_known(
        reads, aval, lambda: np.choose(choice, [case.number for case in cases], mode="clip")
    )


def _reads(equation: Any, inputs: Sequence[Value]) -> list[Any] | None:
    name, params, reads = equation.primitive.name, equation.params, [value.reads for value in inputs]
    if name in MOVES:
        return [MOVES[name](*reads, **params)]
    if name in ELEMENTWISE or (name in ("and", "or") and inputs[0].number.dtype != bool):
        return [either(*reads)]
    if name in _SETTLING:
        number, operands = _SETTLING[name]
        settled = inputs[operands[0]].equals(number) | inputs[operands[-1]].equals(number)
        return [np.where(settled, 0, either(*reads))]
    if name in _REDUCTIONS:
        return [np.bitwise_or.reduce(reads[0], tuple(params["axes"]), initial=0)]
    if name in _CUMULATIVE:
        backwards = (params["axis"],) if params["reverse"] else ()
        return [np.flip(np.bitwise_or.accumulate(np.flip(reads[0], backwards), params["axis"]), backwards)]
    if name == "dot_general":
        return [
            _product(inputs[0], inputs[1], params["dimension_numbers"]).reshape(
                equation.outvars[0].aval.shape
            )
        ]
    if name == "gather":  # Its indexes are known, so it is run on the places. Place 0 is out of range.
        places = np.arange(1, reads[0].size + 1, dtype=np.int32).reshape(reads[0].shape)
        picked = equation.primitive.bind(places, inputs[1].number, **params | {"fill_value": 0})
        return [np.append(np.zeros(1, object), reads[0])[np.asarray(picked)]]
    if name in _PLACING:
        return _placed(equation, inputs)
    return None


def _product(left: Value, right: Value, dimensions: Any) -> Array:
    """A matrix product reads the terms in which neither factor is 0."""

    def arranged(array: Array, side: int) -> Array:
        summed, batch = (tuple(each[side]) for each in dimensions)
        free = tuple(axis for axis in range(array.ndim) if axis not in summed + batch)
        sizes = [math.prod(array.shape[axis] for axis in axes) for axes in (batch, free, summed)]
        return np.expand_dims(array.transpose(batch + free + summed).reshape(sizes), 2 - side)

    vanishes = arranged(left.equals(0), 0) | arranged(right.equals(0), 1)
    terms = np.where(vanishes, 0, either(arranged(left.reads, 0), arranged(right.reads, 1)))
    return np.asarray(np.bitwise_or.reduce(terms, -1, initial=0), object)


def _placed(equation: Any, inputs: Sequence[Value]) -> list[Any] | None:
    """Run the primitive on flags, once for each set of sources, to see where that set lands."""
    moved = range(len(inputs))[_PLACING[equation.primitive.name]]
    if not all(value.is_constant for place, value in enumerate(inputs) if place not in moved):
        return None
    found = [np.zeros(variable.aval.shape, object) for variable in equation.outvars]
    varying = [inputs[place] for place in moved if not inputs[place].is_constant]
    for bits in {bits for value in varying for bits in value.reads.flat} - {0}:
        flags = [
            np.asarray(value.reads == np.array(bits, object), value.number.dtype)
            if place in moved
            else value.number
            for place, value in enumerate(inputs)
        ]
        for reads, landed in zip(found, evaluated(equation, flags), strict=True):
            reads[np.asarray(landed) != 0] |= np.array(bits, object)
    return found


def _looked_up(equation: Any, table: Value, index: Value) -> Value:
    """An entry reads all that its index could pick, and the index too unless those are the same number."""
    layout, aval = equation.params["dimension_numbers"], equation.outvars[0].aval
    columns: Any = index.reads.reshape(-1, index.reads.shape[-1]).astype(bool).any(axis=0)
    open_axes = tuple(axis for axis, is_open in zip(layout.start_index_map, columns, strict=True) if is_open)
    differs = table.number.min(open_axes, keepdims=True) != table.number.max(open_axes, keepdims=True)
    # Out of range, a filled entry is not the table's.
    differs |= equation.params["mode"] == GatherScatterMode.FILL_OR_DROP
    of_index = np.expand_dims(np.asarray(np.bitwise_or.reduce(index.reads, -1), object), layout.offset_dims)
    if table.is_constant and differs.all():
        return Value.unknown(aval, of_index)
    could_pick = either(np.bitwise_or.reduce(table.reads, open_axes, keepdims=True), differs * UNKNOWN)
    pooled = Value.partly_known(could_pick, equation.invars[0].aval, lambda: table.number)
    anywhere = Value.constant(np.where(columns, 0, index.number), equation.invars[1].aval)
    (entry,) = results_of(equation, [pooled, anywhere])
    reads = np.where(entry.reads == 0, 0, either(entry.reads, of_index))
    return Value.partly_known(reads, aval, lambda: entry.number)
