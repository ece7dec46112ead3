"""A world as a plain NumPyro program, which replays its trace."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.primitives import _PYRO_STACK, Messenger

from causalworld.core.engine.interventions import Intervention, forced_value
from causalworld.core.engine.program import Derive, Run, natural, value
from causalworld.core.engine.runner import Runner
from causalworld.core.engine.summaries import log_probability, mean, support
from causalworld.core.engine.trace import Key, Piece
from causalworld.core.engine.weaving import Message
from causalworld.core.noise.distributions import fresh_noise
from causalworld.core.noise.people_first import unwrapped

# The compiled program rounds otherwise than one that runs a step at a time, and by far less than this.
_ROUNDING = 1e-4


def run_of(runner: Runner, people: int, values: Mapping[Key, Any] = {}) -> Run:
    """A run by JAX's own operations, so that a caller can compile it or take its gradient."""
    return Run(
        runner.program, runner.arguments | dict(values), lambda piece, read: piece.mapped(people, *read)
    )


class SiteDistribution(dist.Distribution):  # type: ignore[misc]
    """Each person's distribution at a site, given the values that a run has so far."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    pytree_aux_fields = ("run", "row", "site")

    def __init__(self, run: Run, row: int, people: int) -> None:
        self.run, self.row, self.site = run, row, run.program.sites[row]
        super().__init__((people,), self.site.shape, validate_args=False)

    def derived(self, derive: Derive | str, given: Mapping[Key, Any] = {}) -> Any:
        """Nothing that it computes from `given` is left in the run."""
        return self._made(self.run.program.piece(Key(derive, self.row)), given)[0]

    def refuse_faults(self, name: str, noise: Mapping[Key, Any], setting: Sequence[str]) -> None:
        piece = self.run.program.piece(natural(self.row), checked=True)
        if piece.makes[-1].kind == "fault":
            self.run.program.faults[piece.makes[-1]][1].refuse(name, self._made(piece, noise)[-1], setting)

    def _made(self, piece: Piece, given: Mapping[Key, Any]) -> list[Any]:
        return piece.mapped(
            self.batch_shape[0], *(given[key] if key in given else self.run[key] for key in piece.reads)
        )

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        if sample_shape:
            return jax.vmap(partial(self.sample, sample_shape=sample_shape[1:]))(
                jax.random.split(key, sample_shape[0])
            )
        parts = enumerate(self.site.noise.items())
        return self.derived(
            "natural",
            {
                part: fresh_noise(part.kind, jax.random.fold_in(key, place), (size, *self.batch_shape))
                for place, (part, size) in parts
            },
        )

    def log_prob(self, given: Any) -> Any:
        given = jnp.broadcast_to(given, jnp.broadcast_shapes(jnp.shape(given), self.shape()))
        if given.ndim > len(self.shape()):
            return jax.vmap(self.log_prob)(given)
        is_whole = given == given.astype(self.site.dtype)
        if self.site.noise:
            found = self.derived(log_probability, {value(self.row): given.astype(self.site.dtype)})
            is_possible = is_whole | (self.site.dtype.kind == "f")
        else:
            found, room = 0.0, _ROUNDING * (self.site.dtype.kind == "f")
            is_possible = jnp.isclose(given, self.derived("natural"), room, room, equal_nan=True)
        return jnp.where(is_possible.reshape(len(given), -1).all(1), found, -jnp.inf)

    @cached_property
    def support(self) -> Any:
        constraint = self.derived(support)
        return (
            dist.constraints.independent(constraint, self.event_dim - constraint.event_dim)
            if self.event_dim
            else constraint
        )

    @property
    def is_discrete(self) -> bool:
        return bool(self.site.dtype.kind != "f")

    @property
    def mean(self) -> Any:
        if (found := self.derived(mean if self.site.noise else "natural")) is None:
            raise NotImplementedError
        return found


def replay(runner: Runner, interventions: Mapping[str, Intervention], people: int) -> dict[str, Any]:
    run, values = run_of(runner, people), {}
    with _PooledNoise(runner, people) as pool, numpyro.plate("people", people):
        for row, (name, site) in enumerate(zip(runner.names, runner.program.sites, strict=True)):
            distribution = SiteDistribution(run, row, people)
            if not site.is_sample:
                given = numpyro.deterministic(name, distribution.derived("natural"))
            elif name in interventions:
                pool.drawn[row] = values[f"{name}.natural"] = own = numpyro.sample(
                    f"{name}.natural", distribution
                )
                given = numpyro.sample(name, dist.Delta(forced_value(interventions[name], own, values)))
            else:
                given = numpyro.sample(name, distribution)
            # Stock `do` and `condition` pass a single number on as it is.
            values[name] = run.values[value(row)] = jnp.broadcast_to(given, distribution.shape()).astype(
                site.dtype
            )
            run.values[natural(row)] = jnp.asarray(pool.drawn.get(row, values[name]), site.dtype)
    return values


class _PooledNoise(Messenger):  # type: ignore[misc]
    """Stands outside the caller's handlers, and draws what they have left without a value, from one key.

    XLA takes a third of a second to compile each site's own sampler, and longer the more there are.
    """

    def __init__(self, runner: Runner, people: int) -> None:
        super().__init__()
        self.drawn: dict[int, Any] = {}
        self._sizes = {key: size for site in runner.program.sites for key, size in site.noise.items()}
        self._people, self._noise = people, dict[Key, Any]()

    def __enter__(self) -> "_PooledNoise":
        _PYRO_STACK.insert(0, self)
        return self

    def __exit__(self, *error: object) -> None:
        _PYRO_STACK.remove(self)

    def process_message(self, msg: Message) -> None:
        if msg["type"] != "sample" or msg["value"] is not None or (key := msg["kwargs"]["rng_key"]) is None:
            return
        distribution = unwrapped(msg["fn"])  # `Predictive` masks every site.
        if isinstance(distribution, SiteDistribution) and distribution.shape() == msg["fn"].shape():
            self._noise = self._noise or self._pools(key)
            msg["value"] = self.drawn[distribution.row] = distribution.derived("natural", self._noise)

    def _pools(self, key: Any) -> dict[Key, Any]:
        noise: dict[Key, Any] = {}
        for place, kind in enumerate(sorted({part.kind for part in self._sizes})):
            sizes = {part: size for part, size in self._sizes.items() if part.kind == kind}
            pool = _pool(jax.random.fold_in(key, place), kind, sum(sizes.values()), self._people)
            noise.update(zip(sizes, jnp.split(pool, np.cumsum([*sizes.values()])[:-1]), strict=True))
        return noise


@partial(jax.jit, static_argnums=(1, 2, 3))
def _pool(key: Any, kind: Any, rows: int, people: int) -> Any:
    # In a loop, or XLA would copy the sampler into each site that reads a row.
    return jax.lax.map(lambda key: fresh_noise(kind, key, (people,)), jax.random.split(key, rows))
