"""Tells whether two traced computations are the same, constants included."""

import hashlib
import re
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

_ADDRESS = re.compile(r"0x[0-9a-f]+")


class Fingerprint(NamedTuple):
    digest: str
    callbacks: tuple[Hashable, ...]
    """Python that the computation calls as it runs. Tracing cannot see into it, so it is compared as an object."""


def fingerprint(traced: ClosedJaxpr) -> Fingerprint:
    callbacks: list[Hashable] = []
    described: dict[int, str] = {}

    def describe(thing: Any) -> str:
        if isinstance(thing, Jaxpr | ClosedJaxpr):
            if id(thing) not in described:
                described[id(thing)] = hashlib.sha256("\n".join(lines(thing)).encode()).hexdigest()
            return described[id(thing)]
        if isinstance(thing, tuple | list):
            return ",".join(map(describe, thing))
        if hasattr(thing, "__array__") and not isinstance(thing, type):
            values = as_numpy(thing)
            return f"{values.dtype}{values.shape}{hashlib.sha256(values.tobytes()).hexdigest()}"
        return _ADDRESS.sub("", repr(thing))

    def lines(closed: Any) -> Iterator[str]:
        jaxpr = getattr(closed, "jaxpr", closed)
        place = {var: index for index, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}

        def atoms(some: Any) -> list[Any]:
            return [
                (atom.aval, describe(atom.val)) if isinstance(atom, Literal) else place[atom] for atom in some
            ]

        yield f"{[var.aval for var in place]} {describe(getattr(closed, 'consts', ()))}"
        for equation in jaxpr.eqns:
            if "callback" in equation.params:
                callbacks.append(equation.params["callback"])
            settings = [f"{name}={describe(value)}" for name, value in equation.params.items()]
            yield f"{equation.primitive.name} {atoms(equation.invars)} {settings}"
            for var in equation.outvars:
                place[var] = len(place)
        yield str(atoms(jaxpr.outvars))

    return Fingerprint(describe(traced), tuple(callbacks))


def as_numpy(constant: Any) -> Any:
    """A traced computation's constant, which may be a random key."""
    is_key = jnp.issubdtype(jnp.result_type(constant), jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(constant) if is_key else constant)
