"""Draws a long study's cohorts: whole, by optimised code, and in the background while the last one is fitted.

The values are those of `World.draw` but for rounding, so a release never comes from here.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.engine.compiling import CPU_OPTIONS, compile_aside
from causalworld.core.engine.pruning import Pruned
from causalworld.core.engine.structures import Memo
from causalworld.core.engine.tracing import Structure
from causalworld.core.noise.streams import BLOCK
from causalworld.core.world import World, plan_of

_MOST_BLOCKS_AT_ONCE = 24
_FEW_NUMBERS = 16
_OPTIMISED = CPU_OPTIONS | {
    "xla_backend_optimization_level": 1,
    # The other core is for the estimators.
    "xla_disable_hlo_passes": CPU_OPTIONS["xla_disable_hlo_passes"] + ",cpu-parallel-task-assigner",
}


class _CohortKernel(NamedTuple):
    """Takes the noise of several blocks, and gives some sites, each with people as its last axis."""

    compiled: Future[Any]
    pruned: Pruned


_kernels: Memo[_CohortKernel] = Memo()


def begin_cohort(
    world: World, people: int, start: int, sites: Iterable[str]
) -> Callable[[], dict[str, Array]]:
    """Start to draw a world that is left alone, from the first person of a block. Call the result to wait for it.

    The arrays are only to be read.
    """
    simulator, streams, names = world._simulator(), plan_of(world).streams, world.sites
    rows = tuple(sorted(map(names.index, set(sites))))
    chunks = -(-people // (_MOST_BLOCKS_AT_ONCE * BLOCK))
    blocks = -(-people // (chunks * BLOCK))
    kernel = _kernels.get(
        (simulator.structure, rows, blocks), lambda: _compile(simulator.structure, rows, blocks)
    )
    of_kind = kernel.pruned.streams(names)
    moments, numbers, parts = simulator.moments, plan_of(world).numbers, []
    # A few numbers are passed faster than they are put on the device, and a world may be drawn only once.
    numbers = numbers if len(jax.tree.leaves(numbers)) <= _FEW_NUMBERS else simulator.numbers
    for some in np.arange(start, start + chunks * blocks * BLOCK).reshape(chunks, blocks, BLOCK):
        noise = {kind: streams.in_blocks(kind, each, some) for kind, each in of_kind.items()}
        with jax.enable_x64(False):
            parts.append(kernel.compiled.result()(numbers, moments, noise))

    def wait() -> dict[str, Array]:
        joined = (
            np.concatenate(values, axis=-1) if chunks > 1 else np.asarray(*values)
            for values in zip(*parts, strict=True)
        )
        return {
            names[row]: np.moveaxis(each[..., :people], -1, 0) for row, each in zip(rows, joined, strict=True)
        }

    return wait


def _compile(structure: Structure, rows: Sequence[int], blocks: int) -> _CohortKernel:
    pruned = Pruned(structure, rows)

    def block(arguments: Any, noise: Any) -> list[jax.Array]:
        return pruned(arguments, noise, lambda feed: jax.lax.full(feed.shape, np.nan, np.float32))

    def cohort(numbers: Any, moments: Any, noise: Any) -> list[jax.Array]:
        sites = jax.vmap(block, (None, 0), axis_size=blocks)((numbers, moments), noise)
        return [jnp.moveaxis(site.reshape(blocks * BLOCK, *site.shape[2:]), 0, -1) for site in sites]

    noise = {
        kind: jax.ShapeDtypeStruct((blocks, count, BLOCK), np.float32)
        for kind, count in pruned.noise_rows.items()
    }
    lowered = jax.jit(cohort).lower(*structure.arguments, noise)
    return _CohortKernel(compile_aside(lowered, _OPTIMISED), pruned)


def may_move(world: World, exposures: Iterable[str], outcomes: Iterable[str]) -> bool:
    """Whether the outcomes are computed from any of the exposures, in this or any world of its structure."""
    names = world.sites
    exposures = [site for name in exposures for site in world._plan.sites_set_by(name)]
    feeds = Pruned(world._simulator().structure, list(map(names.index, outcomes))).feeds
    return not {names[feed.row] for feed in feeds.values()}.isdisjoint(exposures)
