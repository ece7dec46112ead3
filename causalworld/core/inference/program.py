"""Runs a world's program with every site's value chosen from outside."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from causalworld.base.arrays import Array
from causalworld.core.engine.compiling import CPU_OPTIONS
from causalworld.core.engine.dependence.sites import Simulated
from causalworld.core.engine.interventions import Intervention
from causalworld.core.engine.tracing import tracing
from causalworld.core.engine.weaving import Message
from causalworld.core.noise.people_first import unwrapped
from causalworld.core.plan.roles import Recovery

Choose = Callable[[str, dist.Distribution, "Run"], Any]
"""Gives a site's value, from its distribution and the run so far."""


class Inferable(Simulated, Protocol):
    """What is needed here of a `World`."""

    @property
    def sites(self) -> tuple[str, ...]: ...

    @property
    def released(self) -> tuple[str, ...]: ...

    @property
    def recoverable(self) -> Mapping[str, Recovery]: ...

    @property
    def interventions(self) -> Mapping[str, Intervention]: ...

    @property
    def model(self) -> Callable[..., dict[str, Any]]: ...

    def draw(self, people: int) -> dict[str, Array]: ...

    def do(self, interventions: Mapping[str, Any]) -> Self: ...


@dataclass
class Run:
    """Each site's value and distribution. That of a deterministic site is a Delta."""

    values: dict[str, Any] = field(default_factory=dict)
    laws: dict[str, dist.Distribution] = field(default_factory=dict)
    natural: dict[str, Any] = field(default_factory=dict)
    """For a site that an intervention has set, the value that it would have had."""


class _Choosing(Messenger):  # type: ignore[misc]
    def __init__(self, sites: dict[str, Any], choose: Choose) -> None:
        super().__init__()
        self.run, self._sites, self._choose = Run(), sites, choose

    def process_message(self, msg: Message) -> None:
        if msg["type"] not in ("sample", "deterministic") or (site := msg["name"]) not in self._sites:
            return
        law = msg["fn"] if msg["type"] == "sample" else dist.Delta(msg["value"])
        # A mask hides a density from a model's own inference, and the world draws the site all the same.
        while isinstance(law, dist.MaskedDistribution):
            law = law.base_dist.expand(law.batch_shape)
        self.run.laws[site] = law
        value = jnp.asarray(self._choose(site, law, self.run), self._sites[site].dtype)
        msg["value"] = self.run.values[site] = jnp.broadcast_to(value, law.shape())
        if site in self.run.natural:
            msg["natural"] = self.run.natural[site]


def run_choosing(world: Inferable, people: int, choose: Choose, *, checked: bool = False) -> Run:
    """If `checked`, a value outside its distribution's support has a density of 0."""
    model, choosing = world.model, _Choosing(world._simulator().sites, choose)
    with tracing(), numpyro.validation_enabled(checked), choosing:
        model(people)
    return choosing.run


def quickly_compiled(function: Callable[..., Any], optimisation: int = 0) -> Any:
    """`jit`, for a program of hundreds of small sites, where compiling takes longer than running."""
    options = CPU_OPTIONS | {"xla_backend_optimization_level": optimisation}
    return jax.jit(function, compiler_options=options if jax.default_backend() == "cpu" else None)


def drawn(law: dist.Distribution, key: jax.Array, run: Run) -> Any:
    """A fresh value for the site that a run has come to."""
    if isinstance(plain := unwrapped(law), dist.Delta):
        return jnp.broadcast_to(plain.v, law.shape())
    return law.sample(jax.random.fold_in(key, len(run.values)))


def by_row(flags: Any, like: Any) -> Any:
    """One flag a row, shaped to broadcast against a site's values."""
    return flags.reshape(flags.shape + (1,) * (jnp.ndim(like) - 1))
