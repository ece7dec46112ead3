"""Draws a long study's cohorts: whole, by optimised code, and in the background while the last one is fitted.

The values are those of `World.draw` but for rounding, so a release never comes from here.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.compiling import Memo, compile_aside, tracing
from causalworld.core.engine.program import Run, value
from causalworld.core.engine.runner import Runner
from causalworld.core.engine.simulator import Simulator
from causalworld.core.engine.trace import Key
from causalworld.core.noise.generators import BLOCK, of_people

_MOST_AT_ONCE = 24 * BLOCK

_compiled: Memo[Future[Any]] = Memo()


def begin_cohort(
    simulator: Simulator, people: int, start: int, sites: Iterable[str]
) -> Callable[[], dict[str, Array]]:
    """Start to draw a world that is left alone. Call the result to wait for it. The arrays are only to be read."""
    runner, names = simulator.runner, sorted(set(sites), key=simulator.sites.index)
    if simulator.plan.streams.has_relatives:
        return partial(simulator.draw, people, start=start, sites=names)
    wanted, size = [value(runner.rows[site]) for site in names], -(-people // -(-people // _MOST_AT_ONCE))
    noise = runner.program.noise(wanted)
    keys = [simulator.plan.streams.keys(runner.streams(*part)) for part in noise.items()]
    inputs = [*runner.arguments.values()], np.concatenate([np.zeros((0, 2), np.uint32), *keys])
    compiled = _compiled.get((runner.program, *wanted, size), lambda: _compile(runner, wanted, size, inputs))
    with jax.enable_x64(simulator.plan.layout.double):
        parts = [compiled.result()(*inputs, np.uint32(first)) for first in range(start, start + people, size)]

    def wait() -> dict[str, Array]:
        drawn, faults = jax.tree.map(
            lambda *each: np.concatenate(each, -1)[..., :people] if each[1:] else np.asarray(*each), *parts
        )
        if np.any(faults):
            simulator.draw(people, start=start, sites=names)  # It says what is wrong.
        return {site: np.moveaxis(each, -1, 0) for site, each in zip(names, drawn, strict=True)}

    return wait


def _compile(runner: Runner, wanted: Sequence[Key], size: int, inputs: Any) -> Future[Any]:
    program = runner.program

    def cohort(arguments: list[Any], keys: Any, start: Any) -> Any:
        values, people, top = (
            dict(zip(program.arguments, arguments, strict=True)),
            start + jnp.arange(size, dtype=np.uint32),
            0,
        )
        for part, rows in program.noise(wanted).items():
            values[part], top = (
                jax.lax.optimization_barrier(of_people(part.kind, keys[top : top + rows, None], people)),
                top + rows,
            )
        run = Run(
            program,
            values,
            lambda piece, read: jax.lax.optimization_barrier(piece.mapped(size, *read)),
            checked=True,
        )
        sites = [jnp.moveaxis(run[key], 0, -1) for key in wanted]
        return sites, sum(
            (each for key, each in run.values.items() if key.kind == "fault"), jnp.zeros(size, np.int32)
        )

    with tracing(program.trace.double):
        return compile_aside(cohort, "often", *inputs, np.uint32(0))
