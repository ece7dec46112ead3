"""Draws one world's parameters, from their priors or from a posterior."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.extend.core import jaxpr_as_fun

from causalworld.base.errors import InputError
from causalworld.core.engine.compiling import compile_aside
from causalworld.core.engine.structures import Memo
from causalworld.core.engine.weaving import Message
from causalworld.core.noise.fingerprints import fingerprint
from causalworld.core.noise.people_first import unwrapped
from causalworld.core.noise.streams import Streams
from causalworld.models.own.arrays import Arrays, draws_of
from causalworld.models.own.calls import Call, Sealed, dtype_of, shape_of
from causalworld.models.own.program import explained
from causalworld.models.own.survey import FEW, Survey

_compiled: Memo[Callable[..., Any]] = Memo()


def posterior_of(survey: Survey, samples: Mapping[str, Any]) -> Arrays:
    """The draws of the model's own parameters, and no others."""
    found = {
        name: draws_of(samples, name, survey.parameters[name]) for name in (*survey.drawn, *survey.fitted)
    }
    if missing := [name for name in survey.drawn if found[name] is None]:
        raise InputError(
            f"the posterior has no draws of {', '.join(missing[:10])}. A world takes one whole draw, so give them all, "
            "or fix the others with numpyro.handlers.substitute"
        )
    posterior = Arrays({name: draws for name, draws in found.items() if draws is not None})
    if len({len(draws) for draws in posterior.values()}) > 1:
        raise InputError(f"the posterior needs as many draws of each parameter, and has {posterior}")
    if broken := [name for name, draws in posterior.items() if not np.isfinite(draws).all()]:
        raise InputError(
            f"the posterior has draws of {broken[0]!r} that are not finite; leave those draws out"
        )
    return posterior


def parameter_drawer(call: Call, survey: Survey, posterior: Arrays) -> Callable[[Streams], dict[str, Any]]:
    """Call it inside `tracing`. A prior that reads a column, as Normal(y.mean(), 10) does, reads all the data."""
    names = [name for name in survey.drawn if name not in posterior]
    people = next(map(len, call.data.values()), FEW)

    def draw(keys: Any, given: Any, data: Any) -> list[Any]:
        values = {}

        def at_site(msg: Message) -> Any:
            name, value = msg["name"], msg["value"]
            if name in given:
                value = given[name].astype(dtype_of(msg) if msg["type"] == "sample" else np.float32)
            elif value is None and name in survey.people:
                value = jnp.zeros(shape_of(msg), dtype_of(msg))
            elif value is None:
                value = _from_prior(
                    msg, jax.random.wrap_key_data(keys[names.index(name) if name in names else 0])
                )
            values[name] = jnp.asarray(value)
            return value

        call.run(Sealed(at_site, survey.aliases), people, data)
        return [values[name] for name in survey.parameters]

    def arguments(streams: Streams) -> tuple[Any, ...]:
        keys = streams.keys([f"parameter/{name}" for name in names] + ["posterior"])
        return keys, {name: draws[int(keys[-1, 0]) % len(draws)] for name, draws in posterior.items()}, data

    data = jax.device_put(dict(call.data))
    leaves = jax.tree.leaves(example := arguments(Streams(0)))
    with explained():
        traced = jax.make_jaxpr(draw)(*example)
    lower = partial(jax.jit(jaxpr_as_fun(traced)).lower, *leaves)
    run = _compiled.get(fingerprint(traced), lambda: compile_aside(lower()).result())
    return lambda streams: dict(
        zip(survey.parameters, run(*jax.tree.leaves(arguments(streams))), strict=True)
    )


def _from_prior(msg: Message, key: Any) -> Any:
    if isinstance(unwrapped(msg["fn"]), dist.ImproperUniform):
        raise InputError(
            f"{msg['name']!r} has an improper prior; give it a proper one, or give a `posterior`"
        )
    return msg["fn"].sample(key, msg["kwargs"]["sample_shape"])
