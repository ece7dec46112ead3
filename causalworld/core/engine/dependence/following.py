"""Runs a traced program on `Value`s, through its calls, branches and loops."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.extend.core import Literal

from causalworld.core.engine.dependence.primitives import results_of, selected
from causalworld.core.engine.dependence.values import Value, either
from causalworld.core.engine.faults import CALLS, scan_layout


def follow(program: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values = dict(zip(jaxpr.invars, arguments, strict=True))
    for variable, constant in zip(jaxpr.constvars, constants, strict=True):
        values[variable] = Value.constant(constant, variable.aval)

    def read(atom: Any) -> Value:
        return Value.constant(atom.val, atom.aval) if isinstance(atom, Literal) else values[atom]

    with np.errstate(all="ignore"):
        for equation in jaxpr.eqns:
            results = _step(equation, [read(atom) for atom in equation.invars])
            values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _step(equation: Any, inputs: list[Value]) -> list[Value]:
    name, params = equation.primitive.name, equation.params
    avals = [variable.aval for variable in equation.outvars]
    if name in ("name", "optimization_barrier"):
        return inputs
    if name in CALLS:
        return follow(params.get("jaxpr") or params["call_jaxpr"], inputs)
    if name == "cond":
        branches = [follow(branch, inputs[1:]) for branch in params["branches"]]
        return [selected(inputs[0], cases, aval) for aval, *cases in zip(avals, *branches, strict=True)]
    if name == "scan" and params["length"]:
        return _scan(equation, inputs, avals)
    if name == "while":
        return _while(params, inputs, avals)
    return results_of(equation, inputs)


def _scan(equation: Any, inputs: list[Value], avals: list[Any]) -> list[Value]:
    params, body, (fixed, carried) = equation.params, equation.params["jaxpr"], scan_layout(equation)
    constants, carry, sequences = inputs[:fixed], inputs[fixed:][:carried], inputs[fixed + carried :]
    order, steps = -1 if params["reverse"] else 1, []
    for step in range(params["length"])[::order]:
        rows = [Value(x.number[step, ...], x.reads[step, ...], x.is_constant) for x in sequences]
        results = follow(body, [*constants, *carry, *rows])
        carry = results[:carried]
        steps.append(results[carried:])
    return carry + [
        _stacked(rows, aval) for aval, *rows in zip(avals[carried:], *steps[::order], strict=True)
    ]


def _while(params: Any, inputs: list[Value], avals: list[Any]) -> list[Value]:
    """The number of rounds is not known, so go round until no element reads anything new."""
    first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    carry = [Value.unknown(aval, value.reads) for aval, value in zip(avals, inputs[second:], strict=True)]
    while True:
        (goes_on,) = follow(params["cond_jaxpr"], inputs[:first] + carry)
        results = follow(params["body_jaxpr"], inputs[first:second] + carry)
        before, carry = (
            carry,
            [
                Value.unknown(aval, either(old.reads, new.reads, goes_on.all_reads))
                for aval, old, new in zip(avals, carry, results, strict=True)
            ],
        )
        if all(np.array_equal(old.reads, new.reads) for old, new in zip(before, carry, strict=True)):
            return carry


def _stacked(rows: Sequence[Value], aval: Any) -> Value:
    reads = np.stack([row.reads for row in rows])
    return Value.partly_known(reads, aval, lambda: np.stack([row.number for row in rows]))
