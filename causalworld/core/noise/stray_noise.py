"""Refuses noise that a program draws outside any site.

No graph would show it, `do` could not reach it, and each block of people would get the same.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, jaxprs_in_params

from causalworld.base.errors import InputError
from causalworld.core.noise.fingerprints import as_numpy, fingerprint

SITE_SCOPE = "causalworld_site"
"""The named scope in which a site's own sampler is traced."""

# A table may be as long as a block of people by chance, but not as long as this prime too.
_OTHER_PEOPLE = 1013


def _stray_noise(cause: str) -> InputError:
    return InputError(
        f"the program, or a trap's function, draws noise outside any site: {cause}. Draw each person's noise "
        "with numpyro.sample or stage.site, and make fixed random numbers beforehand"
    )


def refuse_keys(msg: dict[str, Any]) -> None:
    if msg["type"] == "prng_key" and msg["kwargs"]["rng_key"] is None:
        raise _stray_noise("it asks for a key with numpyro.prng_key(), or hides a site with handlers.block")


def refuse_stray_noise(trace: Callable[[int], ClosedJaxpr], people: int, traced: ClosedJaxpr) -> None:
    """`trace` traces the program for a number of people, and `traced` is what it gave for `people`."""
    if fingerprint(trace(people)).digest != fingerprint(traced).digest:
        raise _stray_noise(
            "its numbers change from run to run, as those of NumPy's or Python's generators do"
        )
    if any(_causes(traced, people)) and (cause := next(_causes(trace(_OTHER_PEOPLE), _OTHER_PEOPLE), None)):
        raise _stray_noise(cause)


def _causes(traced: Any, people: int) -> Iterator[str]:
    jaxpr = getattr(traced, "jaxpr", traced)
    literals = [atom.val for each in jaxpr.eqns for atom in each.invars if isinstance(atom, Literal)]
    if any(_differs_by_person(constant, people) for constant in [*getattr(traced, "consts", ()), *literals]):
        yield "it makes an array with other numbers for each person, as NumPy's generators do"
    for equation in jaxpr.eqns:
        if SITE_SCOPE in str(equation.source_info.name_stack):
            continue
        if equation.primitive.name.startswith("random_") and any(
            var.aval.size and var.aval.size % people == 0 for var in equation.outvars
        ):
            yield "it samples from a JAX key of its own"
        for inner in jaxprs_in_params(equation.params):
            yield from _causes(inner, people)


def _differs_by_person(constant: Any, people: int) -> bool:
    axes = [axis for axis, length in enumerate(np.shape(constant)) if length == people]
    return any(np.unique(np.nan_to_num(as_numpy(constant)), axis=axis).shape[axis] > 1 for axis in axes)
