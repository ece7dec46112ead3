"""Checks that a user's NumPyro program can be a world's."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro
from numpyro import handlers

# Unlike any likely length of a user's vectors, so that a missing `to_event` cannot broadcast by chance.
_PEOPLE = 1009

Function = Callable[[], object]


class Site(NamedTuple):
    kind: str
    is_scalar: bool


def checked_sites(function: Function) -> dict[str, Site]:
    """The program's sample and deterministic sites. Raises ValueError if it cannot run as a world runs it."""
    sites: dict[str, Site] = {}

    def survey(key: jax.Array) -> None:
        for name, at in _trace(function, key, {}).items():
            sites[name] = Site("obs" if at.get("is_observed") else at["type"], np.ndim(at["value"]) <= 1)

    try:
        jax.eval_shape(survey, jax.random.key(0))
    except (TypeError, ValueError, IndexError, AssertionError) as error:  # the last is a name used twice
        cause = str(error).partition("\n")[0]
        raise ValueError(f"the program cannot run for many people at once, under jit: {cause}") from error
    for name, site in sites.items():
        if site.kind == "obs":
            raise ValueError(f"{name!r} has `obs`, and a world draws all its own data")
        if site.kind == "plate":
            raise ValueError(f"{name!r} is a plate; give a person a vector with .expand([n]).to_event(1)")
    _refuse_mixed_people(function)
    return {name: site for name, site in sites.items() if site.kind in ("sample", "deterministic")}


def _refuse_mixed_people(function: Function) -> None:
    """Draw everyone but one person afresh. If that person's equations notice, no truth would hold."""
    person = _PEOPLE // 2
    first, second = (_trace(function, jax.random.key(seed), {}) for seed in range(2))
    among_others = {
        name: at["value"].at[person].set(first[name]["value"][person])
        for name, at in second.items()
        if at["type"] == "sample"
    }
    for name, at in _trace(function, jax.random.key(0), among_others).items():
        before, after = _equation(first[name]), _equation(at)
        if np.shape(after)[:1] == (_PEOPLE,):
            before, after = before[person], after[person]
        if not np.allclose(before, after, equal_nan=True):
            raise ValueError(
                f"{name!r} depends on other people. A site's first axis is people, so write "
                "x[..., 0] and x.sum(-1), and standardise with constants"
            )


def _equation(at: Mapping[str, Any]) -> Any:
    return at["fn"].log_prob(at["value"]) if at["type"] == "sample" else at["value"]


def _trace(function: Function, key: jax.Array, values: dict[str, Any]) -> dict[str, Any]:
    with (
        handlers.block(),  # hidden from any handler that the caller has open
        numpyro.validation_enabled(False),
        handlers.trace() as trace,
        handlers.seed(rng_seed=key),
        handlers.substitute(data=values),
        numpyro.plate("people", _PEOPLE),
    ):
        function()
    return {name: at for name, at in trace.items() if name != "people"}
