"""Draws one world's parameters, from their priors or from a posterior."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.compiling import Memo, compile_aside, on_device, tracing
from causalworld.core.engine.capture import explained
from causalworld.core.engine.checks import check_operations, stray_noise
from causalworld.core.engine.faults import Faults
from causalworld.core.engine.trace import Key, Trace, placeholder
from causalworld.core.engine.weaving import Message, naming
from causalworld.core.noise.distributions import LEAST_UNIFORM, Shape, draw, sample_from
from causalworld.core.noise.generators import Kind, of_parameters
from causalworld.core.noise.streams import Streams, keys_of
from causalworld.models.own.arrays import Arrays, draws_of
from causalworld.models.own.calls import Call, Intercept, dtype_of, shape_of
from causalworld.models.own.structure import FEW, ModelStructure

_NUMBERS_AT_ONCE = 2**20

_compiled: Memo[tuple[Future[Any], Faults]] = Memo()


def posterior_of(structure: ModelStructure, samples: Mapping[str, Any]) -> Arrays:
    """The draws of the model's own parameters, and no others. A `param` may have one value, as SVI gives it."""
    shapes = {name: structure.parameters[name] for name in (*structure.drawn, *structure.fitted)}
    single = [
        name for name in structure.fitted if name in samples and np.shape(samples[name]) == shapes[name]
    ]
    found = {name: draws_of(samples, name, shape) for name, shape in shapes.items() if name not in single}
    if missing := [name for name, draws in found.items() if draws is None]:
        raise InputError(
            f"the posterior has no draws of {', '.join(missing[:10])}. A world takes one whole draw, so give them all, "
            "with the fitted value of each `param`, or fix the others with numpyro.handlers.substitute"
        )
    count = max((len(draws) for draws in found.values() if draws is not None), default=1)
    posterior = Arrays(
        found | {name: np.broadcast_to(samples[name], (count, *shapes[name])) for name in single}
    )
    if len({len(draws) for draws in posterior.values()}) > 1:
        raise InputError(f"the posterior needs as many draws of each parameter, and has {posterior}")
    if broken := [name for name, draws in posterior.items() if not np.isfinite(draws).all()]:
        raise InputError(
            f"the posterior has draws of {broken[0]!r} that are not finite; leave those draws out"
        )
    return posterior


class ParameterDrawer:
    """Make it inside `tracing`. A prior that reads a column, as Normal(y.mean(), 10) does, reads all the data."""

    def __init__(self, call: Call, structure: ModelStructure) -> None:
        self._call, self._structure, self._posterior = call, structure, call.posterior
        trace, self._faults = self._traced()
        self._piece = piece = trace.piece(*trace.results)
        self._data = on_device(dict(call.data), piece.double)
        self._shapes = {
            key: like.shape for key, like in zip(piece.reads, piece.computation.in_avals, strict=True)
        }
        self._noise = [key for key in piece.reads if key.kind == "uniform"]
        self._sizes = [math.prod(self._shapes[key]) for key in self._noise]
        self.streams = [*(f"parameter/{key.of}" for key in self._noise), "posterior"]
        self._identity = trace.identity, piece.reads
        self._run, self._indexes = _compiled.get(self._identity, partial(self._check_and_compile, trace))

    def __call__(self, streams: Streams) -> dict[str, Any]:
        with jax.enable_x64(self._piece.double):
            return self._checked(
                self._indexes, *self._run.result()(*self._inputs(streams.keys(self.streams)))
            )

    def of_seeds(self, seeds: Sequence[int]) -> dict[str, Array]:
        """The same for many worlds, but for rounding."""
        keys = keys_of(seeds, self.streams)
        at_once = int(
            np.clip(_NUMBERS_AT_ONCE // max(sum(self._sizes), *map(len, self._data.values()), 1), 1, 256)
        )
        parts = [
            self._inputs(keys.take(range(first, first + at_once), 0, mode="clip"))
            for first in range(0, len(keys), at_once)
        ]
        run, indexes = _compiled.get((*self._identity, at_once), partial(self._compile, parts[0], at_once))
        with jax.enable_x64(self._piece.double):
            drawn = jax.device_get([run.result()(*part) for part in parts])
        return self._checked(indexes, *jax.tree.map(lambda *each: np.concatenate(each)[: len(keys)], *drawn))

    def _checked(self, indexes: Faults, made: Sequence[Any], code: Any) -> dict[str, Any]:
        indexes.refuse("a parameter", code)
        results = dict(zip(self._piece.makes, made, strict=True))
        for name, faults in self._faults.items():
            faults.refuse(name, results[Key("fault", name)])
        return {name: results[Key("value", name)] for name in self._structure.parameters}

    def _inputs(self, keys: Array) -> list[Any]:
        """`keys` has the key of each of `streams`, for one world or along a first axis for many."""
        owners = np.repeat(np.arange(len(self._noise)), self._sizes)
        parts = np.array([key.part for key in self._noise], np.uint32)[owners]
        places = np.concatenate([np.arange(size, dtype=np.uint32) for size in (0, *self._sizes)])
        noise = np.split(of_parameters(keys[..., owners, :], parts, places), np.cumsum(self._sizes)[:-1], -1)
        inputs = {
            key: each.reshape(keys.shape[:-2] + self._shapes[key])
            for key, each in zip(self._noise, noise, strict=False)
        }
        inputs |= {
            Key("draw", name): draws[keys[..., -1, 0] % len(draws)] for name, draws in self._posterior.items()
        }
        inputs |= {Key("column", name): column for name, column in self._data.items()}
        return [inputs[key] for key in self._piece.reads]

    def _check_and_compile(self, trace: Trace) -> tuple[Future[Any], Faults]:
        again = self._traced()[0]
        for name in self._structure.parameters:
            piece, other = (each.piece(Key("value", name)) for each in (trace, again))
            check_operations(name, piece)
            if piece.fingerprint.digest != other.fingerprint.digest:
                raise stray_noise(name)
        return self._compile(self._inputs(Streams(0).keys(self.streams)))

    def _compile(self, inputs: Sequence[Any], worlds: int | None = None) -> tuple[Future[Any], Faults]:
        indexes, axes = Faults(), [None if key.kind == "column" else 0 for key in self._piece.reads]

        def parameters(inputs: Sequence[Any], _: Any = None) -> Any:
            return indexes.run(self._piece, inputs), indexes.code

        def of_each(*inputs: Any) -> Any:
            if worlds is None:
                return parameters(inputs)
            return jax.vmap(parameters, (axes, 0))(list(inputs), jnp.zeros(worlds))

        with tracing(self._piece.double):
            return compile_aside(of_each, "once", *inputs), indexes

    def _traced(self) -> tuple[Trace, dict[str, Faults]]:
        call, structure, results, faults = self._call, self._structure, {}, dict[str, Faults]()

        def at_site(msg: Message) -> Any:
            name, value = msg["name"], msg["value"]
            if name in self._posterior:
                draws = self._posterior[name]
                value = placeholder(Key("draw", name), draws.shape[1:], draws.dtype)
                value = value.astype(dtype_of(msg) if msg["type"] == "sample" else float)
            elif value is None and name not in structure.parameters:
                value = jnp.zeros(shape_of(msg), dtype_of(msg))
            elif value is None:
                with naming(name):
                    value = _from_prior(msg)
                faults.setdefault(name, Faults()).check(msg["fn"], value)
                results[Key("fault", name)] = faults[name].code
            if name in structure.parameters:
                results[Key("value", name)] = jnp.asarray(value)
            return value

        def run() -> dict[Key, Any]:
            data = {
                name: placeholder(Key("column", name), rows.shape, rows.dtype)
                for name, rows in call.data.items()
            }
            call.run(Intercept(at_site, structure.aliases), next(map(len, call.data.values()), FEW), data)
            return results

        with explained():
            return Trace(run), faults


def _from_prior(msg: Message) -> Any:
    parts: list[Any] = []

    def noise(kind: Kind, shape: Shape) -> Any:
        parts.append(uniform := placeholder(Key("uniform", msg["name"], len(parts)), shape, np.float32))
        if kind == "normal":
            return (
                jax.lax.erf_inv(2 * uniform - np.nextafter(np.float32(1), np.float32(0))) * 2**0.5
            ).astype(float)
        return jnp.maximum(uniform, LEAST_UNIFORM).astype(float)

    shape = shape_of(msg)
    return jnp.broadcast_to(
        draw(msg["fn"], shape, noise, lambda *part: sample_from(noise("uniform", (2,)), *part)), shape
    )
