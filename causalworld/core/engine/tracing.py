"""A plan's program as one traced computation. Numbers, noise and interventions are its inputs."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.extend.core import ClosedJaxpr, Primitive

from causalworld.core.engine.chances import is_drawn_by_its_chance
from causalworld.core.engine.summaries import mean_of, summaries
from causalworld.core.engine.weaving import Message, run_plan
from causalworld.core.noise.fingerprints import fingerprint
from causalworld.core.noise.handler import Force, FromNoise, Kind
from causalworld.core.noise.quantiles import Family, family_of, keeps_noise
from causalworld.core.plan.plan import Plan, SiteKey

LOCK = threading.RLock()
"""NumPyro has one stack of handlers for all threads."""

_filling: ContextVar[Mapping[int, Any] | None] = ContextVar("filling", default=None)


class _Blank(Primitive):
    def bind(self, *args: Any, **params: Any) -> Any:
        values = _filling.get()
        if values is not None:
            return values[params["place"]]
        return super().bind(*args, **params)  # type: ignore[no-untyped-call]


_blank = _Blank("blank")
_blank.def_abstract_eval(lambda place, shape, dtype: jax.core.ShapedArray(shape, dtype))  # type: ignore[no-untyped-call]


def blank(place: int, shape: tuple[int, ...], dtype: Any = np.float32) -> jax.Array:
    """A numbered input that is added while tracing, since only running a program tells what it needs."""
    value: jax.Array = _blank.bind(place=place, shape=shape, dtype=np.dtype(dtype))
    return value


def blank_number(equation: Any) -> int | None:
    return equation.params["place"] if equation.primitive is _blank else None


@contextmanager
def blanks_filled(values: Mapping[int, Any]) -> Iterator[None]:
    """Evaluate a traced computation in here."""
    token = _filling.set(values)
    try:
        yield
    finally:
        _filling.reset(token)


@contextmanager
def tracing() -> Iterator[None]:
    """Keeps the caller's open handlers and JAX's settings out of what is traced."""
    with (
        LOCK,
        numpyro.handlers.block(),
        numpyro.validation_enabled(False),
        jax.enable_x64(False),
        # A GPU would otherwise round a product's factors to ten bits, and so draw other people than a CPU.
        jax.default_matmul_precision("highest"),
    ):
        yield


class Feed(NamedTuple):
    """What fills a blank: a site's noise, or a value that `do` forces on it or carries over, with NaN for none.

    Sites are known by their row, which is their place in the order drawn.
    """

    row: int
    kind: Kind | Literal["forced", "carried"]
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Structure:
    """All that worlds with one program share. It holds none of their numbers, and no name that a seed changes."""

    traced: ClosedJaxpr
    """Takes `Plan.numbers` and the moments. Gives each site, each family's value and parameters, and the summaries."""
    arguments: Any
    keys: tuple[SiteKey, ...]
    shapes: tuple[jax.ShapeDtypeStruct, ...]
    feeds: tuple[Feed, ...]
    families: Mapping[int, Family]
    bernoullis: tuple[int, ...]
    """The rows that are drawn from a Bernoulli that was given a probability, and not log odds."""
    summaries: tuple[tuple[int, Callable[[str], str]], ...]
    """Each one's row, and what names it."""

    @property
    def identity(self) -> Hashable:
        tree = jax.tree.structure(self.arguments)
        return fingerprint(self.traced), tree, self.keys, self.feeds, tuple(self.families.items())


class _FromBlanks(FromNoise):
    def __init__(self, people: int) -> None:
        super().__init__(lambda site, kind, size: self._blank(site, kind, (size, people)))
        self.feeds: list[tuple[str, Any, tuple[int, ...]]] = []
        self.families: dict[str, tuple[Family, jax.Array]] = {}
        self.bernoullis: list[str] = []
        self.summaries: dict[tuple[str, Callable[[str], str]], jax.Array] = {}
        self._forced: dict[str, jax.Array] = {}

    def process_message(self, msg: Message) -> None:
        if msg["type"] == "sample" and msg["value"] is None and is_drawn_by_its_chance(msg["fn"]):
            self.bernoullis.append(msg["name"])
        super().process_message(msg)
        if (forced := self._forced.pop(msg.get("name", ""), None)) is not None:
            for name, value in summaries(msg["fn"]).items():
                self.summaries[msg["name"], name] = _unless_nan(forced, value) if name is mean_of else value

    def _blank(self, site: str, kind: str, shape: tuple[int, ...]) -> jax.Array:
        self.feeds.append((site, kind, shape))
        return blank(len(self.feeds) - 1, shape)

    def _force(self, site: str, shape: tuple[int, ...]) -> Force | None:
        if len(shape) > 1:
            return None
        forced = self._forced[site] = self._blank(site, "forced", shape)
        return partial(_unless_nan, forced)

    def _from_key(self, site: str, law: dist.Distribution, shape: tuple[int, ...], key: jax.Array) -> Any:
        sample = partial(super()._from_key, site, law, shape, key)
        if keeps_noise(law) or (found := family_of(law, shape)) is None:
            return sample()
        family, parameters = found
        # These samplers take longer than all the rest of a program, and under `do` their values are given.
        carried, dtype = self._blank(site, "carried", shape), np.int32 if law.is_discrete else np.float32
        value = jax.lax.cond(
            jnp.isnan(carried).any(),
            lambda: _unless_nan(carried, sample().astype(dtype)),
            lambda: carried.astype(dtype),
        )
        self.families[site] = family, jnp.stack([value, *parameters], dtype=np.float32)
        return value


def trace_plan(plan: Plan, people: int) -> Structure:
    """Call it inside `tracing`."""
    handler, shapes = _FromBlanks(people), {}

    def run(numbers: Any, moments: Any) -> Sequence[jax.Array]:
        with handler:
            values = run_plan(plan, numbers, moments, {}, people)
        sites = {site: value for site, value in values.items() if jnp.shape(value)[:1] == (people,)}
        shapes.update({site: jax.ShapeDtypeStruct(value.shape, value.dtype) for site, value in sites.items()})
        handler.summaries = {key: value for key, value in handler.summaries.items() if key[0] in sites}
        families = (drawn for _, drawn in handler.families.values())
        return [*sites.values(), *families, *handler.summaries.values()]

    arguments = jax.eval_shape(lambda *given: given, plan.numbers, plan.unit_moments)
    traced = jax.make_jaxpr(run)(*arguments)
    row = {site: place for place, site in enumerate(shapes)}
    return Structure(
        traced,
        arguments,
        tuple(plan.site_keys(shapes).values()),
        tuple(shapes.values()),
        tuple(Feed(row[site], kind, shape) for site, kind, shape in handler.feeds),
        {row[site]: family for site, (family, _) in handler.families.items()},
        tuple(row[site] for site in handler.bernoullis if site in row),
        tuple((row[site], name) for site, name in handler.summaries),
    )


def _unless_nan(given: jax.Array, otherwise: jax.Array) -> jax.Array:
    return jax.lax.select(jax.lax.ne(given, given), otherwise, given.astype(otherwise.dtype))
