"""Traces a plan's program, once. Nothing calls the model's or a trap's code after that.

Users' code may read anything, so it is traced for each world, and two worlds share a program if they trace to the
same computation. Our own code reads only its arguments, so its wiring is enough to tell.
"""

import math
import re
import traceback
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.primitives import Messenger
from pydantic import BaseModel

from causalworld.base.errors import InputError
from causalworld.core.compiling import Made, Memo, tracing
from causalworld.core.engine.copies import without_arrays
from causalworld.core.engine.program import Program, Site, natural, value
from causalworld.core.engine.trace import Key, Trace, placeholder
from causalworld.core.engine.weaving import Message, naming, run_plan
from causalworld.core.noise.distributions import Shape, draw, sample_from
from causalworld.core.noise.generators import Kind
from causalworld.core.plan.model import users_traps
from causalworld.core.plan.plan import Plan
from causalworld.core.plan.terms import Term

STRAY_KEY = Key("stray", 0)
_LIBRARIES = ("causalworld.", "jax", "numpy", "scipy", "flax", "equinox", "pandas", "contextlib", "functools")

_already_traced: ContextVar[Memo[Any] | None] = ContextVar("already_traced", default=None)
_by_wiring: Memo[Program] = Memo()
_by_computation: Memo[Program] = Memo()


class Capture(Messenger):  # type: ignore[misc]
    """Stands where NumPyro's `seed` would. A site is drawn from its own noise, and is read as a placeholder."""

    def __init__(self, plan: Plan, width: int = 1, checked: frozenset[str] | None = frozenset()) -> None:
        super().__init__()
        self._plan, self._checked, self.width = plan, checked, width
        self._keys = plan.site_keys(plan.defined)
        self._gapped = {each.through for each in plan.gapped.values()}  # Their NaN is no fault.
        self._noise: dict[Key, int] = {}
        self._without_rule: str | None = None
        self.sites: dict[str, Site] = {}
        self.results: dict[Key, Any] = {}
        self.site = ""

    def program(self) -> Program:
        def run(numbers: Any, moments: Any) -> Mapping[Key, Any]:
            with self:
                run_plan(self._plan, numbers, moments, self.width)
            return self.results

        with tracing(self._plan.layout.double):
            trace = Trace(run, *arguments_of(self._plan), width=self.width)
        return Program(trace, list(self.sites.values()))

    def process_message(self, msg: Message) -> None:
        answer_keys(msg)
        if msg["type"] not in ("sample", "deterministic"):
            return
        name, row, self._noise, self._without_rule = msg["name"], len(self.sites), {}, None
        self.site = name
        if name in self.sites:
            raise InputError(f"two sites are called {name!r}; all sites must have unique names")
        distribution = msg.get("fn") or dist.Delta(msg["value"], event_dim=jnp.ndim(msg["value"]) - 1)
        if (shape := distribution.shape())[0] != self.width or len(distribution.batch_shape) > 1:
            raise InputError(
                f"{name!r} has the shape {shape[1:]} for each person, and does not say so; give a vector its "
                "axis with .to_event(1), after that of the people, as in dist.Normal(x[:, None] * weights).to_event(1)"
            )
        template, self.results[Key("parameters", row)] = without_arrays(distribution)
        with naming(name):
            drawn = self.results[natural(row)] = jnp.broadcast_to(self.drawn(distribution, shape), shape)
        is_checked = (self._checked is None or name in self._checked) and name not in self._gapped
        self.sites[name] = Site(
            self._keys.get(str(name), str(name)),
            msg["type"] == "sample",
            shape[1:],
            drawn.dtype,
            template,
            self._noise,
            self._without_rule,
            is_checked,
        )
        msg["natural"], msg["value"] = (placeholder(key(row), shape, drawn.dtype) for key in (natural, value))

    def drawn(self, distribution: dist.Distribution, shape: Shape) -> Any:
        return draw(distribution, shape, self.noise, self._sampled)

    def noise(self, kind: Kind, shape: Shape) -> Any:
        key, size = Key(kind, len(self.sites), len(self._noise)), math.prod(shape) // self.width
        self._noise[key] = size
        if kind in ("high", "low"):
            return placeholder(key, (size, self.width), np.uint32).reshape(shape)
        rows = placeholder(key, (size, self.width), np.float32)
        return (rows.T if size > 1 and self.width > 1 else rows).reshape(shape).astype(float)

    def _sampled(self, distribution: dist.Distribution, shape: Shape) -> Any:
        self._without_rule = type(distribution).__name__
        return sample_from(self.noise("uniform", (self.width, 2))[0], distribution, shape)


def arguments_of(plan: Plan, moments: Any = None) -> tuple[Any, Any]:
    """A world's numbers, and each calibrated site's mean and SD. By default those are 0 and 1."""
    dtype = np.float64 if plan.layout.double else np.float32
    moments = [(0, 1)] * len(plan.calibrated) if moments is None else moments
    return plan.numbers, [(dtype(mean), dtype(sd)) for mean, sd in moments]


def program_of(plan: Plan) -> Program:
    """Plans of one structure get the same object."""
    checked = frozenset() if plan.is_of_format_2 else checked_sites(plan)
    wiring = _wiring(plan), None if checked is None else frozenset(plan.site_keys(checked).values())
    if not has_users_code(plan):
        return _by_wiring.get(wiring, Capture(plan, checked=checked).program)

    def traced() -> Program:
        with explained():
            program = Capture(plan, checked=checked).program()
        return _by_computation.get(program.identity, lambda: program)

    return retraced(wiring, traced)


def checked_sites(plan: Plan) -> frozenset[str] | None:
    """Those of users' traps, and of traps that observe a site. In a user's model it is None, for all."""
    if not _has_only_our_code(plan.model.disease):
        return None
    traps = [*users_traps(plan.model.traps), *(each.owner for each in plan.observations)]
    return frozenset(term.site for term in plan.terms if term.owner in traps or is_users(term))


def has_users_code(plan: Plan) -> bool:
    return not _has_only_our_code(plan.model.disease) or any(map(is_users, plan.terms))


def is_users(term: Term) -> bool:
    # Not `__module__`, which `functools.wraps` copies.
    return not _is_ours(term.function.__globals__.get("__name__"))


@contextmanager
def tracing_once(kept: Memo[Any] | None = None) -> Iterator[None]:
    """For a loop over many worlds. In here users' code, and all that it reads, stays as it is, and is traced once.

    A loop that runs in several parts gives each the same `kept`.
    """
    token = _already_traced.set(kept or _already_traced.get() or Memo())
    try:
        yield
    finally:
        _already_traced.reset(token)


def retraced(key: Hashable, trace: Callable[[], Made]) -> Made:
    """Trace users' code again, unless it has been traced for this key inside `tracing_once`."""
    made: Made = (_already_traced.get() or Memo()).get(key, trace)
    return made


def answer_keys(msg: Message) -> None:
    """A network asks for a key to make its first weights. That is harmless if no site then depends on it."""
    if msg["type"] == "prng_key" and msg["kwargs"]["rng_key"] is None:
        msg["value"] = jax.random.wrap_key_data(placeholder(STRAY_KEY, (2,), np.uint32), impl="threefry2x32")


@contextmanager
def explained() -> Iterator[None]:
    """Turns the ways in which users' code fails under a trace into one error, which shows their own line."""
    try:
        yield
    except InputError:
        raise
    except (
        TypeError,
        ValueError,
        LookupError,
        AttributeError,
        AssertionError,
        NotImplementedError,
    ) as error:
        frames = zip(
            traceback.walk_tb(error.__traceback__), traceback.extract_tb(error.__traceback__), strict=True
        )
        own = [
            at for (frame, _), at in frames if not frame.f_globals.get("__name__", "").startswith(_LIBRARIES)
        ]
        where = f" in {own[-1].name}, at `{own[-1].line or f'line {own[-1].lineno}'}`" if own else ""
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(f"the program cannot be traced{where}: {cause}; {_remedy(error, where)}") from error


def _remedy(error: Exception, line: str) -> str:
    if re.search("unique|`int` function|__index__", str(error)) or "unique" in line:
        return "number groups from 0 beforehand, and count them with len(np.unique(group)) or in `arguments`"
    if isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError) or "truth value" in str(error):
        return "sites and columns are traced, as under jit, so use jnp and jnp.where in place of np and `if`"
    if "unexpected keyword argument" in str(error):
        return "a function gets each of its arguments by name, and one for `stage.observe` gets `value`"
    if isinstance(error, AttributeError):
        return "sites and columns are JAX's arrays, and not pandas' columns"
    return (
        "it must run for any number of people, one too. So take all that has a row for each person from a site or "
        "a column, and give squeeze an axis"
    )


def _is_ours(module: str | None) -> bool:
    return str(module).startswith("causalworld.")


def _has_only_our_code(setting: Any) -> bool:
    if isinstance(setting, BaseModel):
        return _is_ours(type(setting).__module__) and all(map(_has_only_our_code, vars(setting).values()))
    return not callable(setting)


def _wiring(plan: Plan) -> tuple[Any, ...]:
    """All that the program depends on, as long as its functions stay as they are."""
    place = plan.site_keys(plan.defined)
    terms = tuple(
        (
            term.verb,
            place.get(term.site, term.site),
            term.function.__module__,
            term.function.__code__,
            tuple(
                (key, place.get(read.site, read.site), read.standardised, type(read))
                for key, read in term.inputs.items()
            ),
        )
        for term in plan.terms
    )
    standardised = tuple(place.get(site, site) for site in plan.standardised)
    return plan.model.disease, terms, standardised, types_of(plan.numbers)


def types_of(numbers: Any) -> tuple[Any, ...]:
    leaves, tree = jax.tree.flatten(numbers)
    return tree, tuple((np.shape(leaf), getattr(leaf, "dtype", type(leaf))) for leaf in leaves)
