"""Checks that a user's NumPyro program can be a world's."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.extend.core import ClosedJaxpr
from numpyro import handlers
from numpyro.primitives import Messenger

from causalworld.base.errors import InputError
from causalworld.core.engine.compiling import compile_aside
from causalworld.core.engine.structures import Memo
from causalworld.core.engine.tracing import tracing
from causalworld.core.engine.weaving import Message
from causalworld.core.noise.fingerprints import fingerprint
from causalworld.core.noise.handler import FromNoise, Kind
from causalworld.core.noise.stray_noise import refuse_stray_noise

# Unlike any likely length of a user's vectors, so that a missing `to_event` cannot broadcast by chance.
_PEOPLE = 1009
_FEW = np.arange(_PEOPLE)[-40::-80]
# The few, and then copies of each: the few may well have everyone's least and greatest values.
_COMPANIES = np.vstack([_FEW, np.repeat(_FEW[:, None], len(_FEW), axis=1)])

_passed: Memo[bool] = Memo()


class Site(NamedTuple):
    kind: str
    is_scalar: bool


class _ForOnePerson(Messenger):  # type: ignore[misc]
    def process_message(self, msg: Message) -> None:
        if msg.get("is_observed"):
            raise InputError(
                f"{msg['name']!r} has `obs`; models.from_numpyro takes a model that is fitted to data"
            )
        if msg["type"] == "plate":
            raise InputError(
                f"{msg['name']!r} is a plate; give a person a vector with .expand([n]).to_event(1), "
                "or use models.from_numpyro"
            )


@contextmanager
def explained() -> Iterator[None]:
    """Turns the ways in which a user's program fails under `jit` into one error."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, IndexError, AssertionError, NotImplementedError) as error:
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(
            f"the program cannot run for any number of people, under jit: {cause}. Use jnp and jnp.where in place "
            "of np and `if`, and take all that has a row for each person from a site or a column"
        ) from error


def checked_sites(program: Callable[[Any], object], parameters: Any) -> dict[str, Site]:
    """The sample and deterministic sites of `Disease.program`, if it can run as a world runs it."""
    sites: dict[str, Site] = {}
    pool = np.random.default_rng(0).uniform(0.001, 0.999, 4 * _PEOPLE + 1).astype(np.float32)

    def laws(people: int, parameters: Any, pool: Any) -> Any:
        trace = _trace(program, parameters, people, pool, {})
        for name, at in trace.items():
            if at["type"] in ("sample", "deterministic"):
                sites[name] = Site(at["type"], np.ndim(at["value"]) <= 1)
        return _equations(trace)

    def traced(people: int) -> ClosedJaxpr:
        return jax.make_jaxpr(partial(laws, people))(parameters, pool)

    def passes() -> bool:
        refuse_stray_noise(traced, _PEOPLE, first)
        _refuse_mixed_people(program, parameters, pool)
        return True

    with explained(), tracing():
        first = traced(_PEOPLE)
        _passed.get(fingerprint(first), passes)
    return sites


def _refuse_mixed_people(program: Callable[[Any], object], parameters: Any, pool: Any) -> None:
    """Run a few people again, in other company. If their equations notice, no truth would hold."""

    def twice(parameters: Any, pool: Any) -> Any:
        many = _trace(program, parameters, _PEOPLE, pool, {})
        drawn = {name: jnp.asarray(at["value"]) for name, at in many.items() if at["type"] == "sample"}

        def again(company: Any) -> Any:
            values = {name: value[company] for name, value in drawn.items()}
            return _equations(_trace(program, parameters, len(_FEW), pool, values))

        return _equations(many), jax.lax.map(again, _COMPANIES)

    run = compile_aside(jax.jit(twice).lower(parameters, pool)).result()
    many, few = jax.device_get(run(parameters, pool))
    for (name, among_many), (other, alone) in zip(many.items(), few.items(), strict=False):
        if name != other or len(among_many) != len(alone) or not all(map(_agree, among_many, alone)):
            raise InputError(
                f"{name!r} depends on other people, or on a person's place among them. Standardise with constants "
                "or beforehand, and sum within a person, as in x.sum(-1); people are a site's first axis"
            )


def _agree(among_many: Any, alone: Any) -> bool:
    """`alone` has a first axis of companies."""
    for axis, length in enumerate(np.shape(among_many)):
        if (length, *np.shape(alone)[axis + 1 : axis + 2]) == (_PEOPLE, len(_FEW)):
            among_many = np.moveaxis(among_many.take(_COMPANIES, axis), axis, 0)
            break
    else:
        among_many = np.broadcast_to(among_many, (len(_COMPANIES), *np.shape(among_many)))
    if np.shape(among_many) != np.shape(alone):
        return False
    size = np.abs(np.asarray(alone, float)).max(initial=0, where=np.isfinite(alone))
    return bool(np.allclose(among_many, alone, rtol=1e-5, atol=1e-5 * size, equal_nan=True))


def _equations(trace: dict[str, Any]) -> dict[str, list[Any]]:
    """The numbers that each site is drawn from, in the order drawn."""
    sites = ((name, at) for name, at in trace.items() if at["type"] in ("sample", "deterministic"))
    return OrderedDict((name, jax.tree.leaves(at.get("fn", at["value"]))) for name, at in sites)


def _trace(
    program: Callable[[Any], object], parameters: Any, people: int, pool: Any, values: dict[str, Any]
) -> dict[str, Any]:
    sources = count()

    def noise(site: str, kind: Kind, size: int) -> Any:
        uniform = jnp.resize(jnp.roll(pool, 331 * next(sources)), (size, people))
        return 4 * uniform - 2 if kind == "normal" else uniform

    with (
        handlers.trace() as trace,
        FromNoise(noise),
        handlers.substitute(data=values),
        numpyro.plate("people", people),
        _ForOnePerson(),
    ):
        program(parameters)
    return {name: at for name, at in trace.items() if name != "people"}
