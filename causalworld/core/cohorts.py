"""Draws a long study's cohorts: whole, by optimised code, and in the background while the last one is fitted.

The values are those of `World.draw` but for rounding, so a release never comes from here.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from causalworld.core.compiling import CPU_OPTIONS, compile_aside
from causalworld.core.streams import BLOCK, Array, component_streams
from causalworld.core.structures import Memo
from causalworld.core.tracing import Feed, Structure, blank_number, blanks_filled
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
    draws: list[Feed]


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
    of_kind: dict[str, list[str]] = {}
    for row, kind, (size, _) in kernel.draws:
        of_kind.setdefault(kind, []).extend(component_streams(names[row], size))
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
    pruned, used, feeds = _pruned(structure, rows)
    draws = {place: feed for place, feed in feeds.items() if feed.kind in ("normal", "uniform")}
    counts: dict[str, int] = {}
    firsts = {}
    for place, (_, kind, shape) in draws.items():
        firsts[place] = counts.get(kind, 0)
        counts[kind] = firsts[place] + shape[0]

    def block(arguments: Any, noise: Any) -> list[jax.Array]:
        fed = {
            place: jax.lax.slice_in_dim(noise[kind], firsts[place], firsts[place] + shape[0])
            if place in draws
            else jax.lax.full(shape, np.nan, np.float32)
            for place, (_, kind, shape) in feeds.items()
        }
        leaves = (leaf for leaf, is_used in zip(jax.tree.leaves(arguments), used, strict=True) if is_used)
        with blanks_filled(fed):
            return list(jax.core.eval_jaxpr(pruned, structure.traced.consts, *leaves))

    def cohort(numbers: Any, moments: Any, noise: Any) -> list[jax.Array]:
        sites = jax.vmap(block, (None, 0), axis_size=blocks)((numbers, moments), noise)
        return [jnp.moveaxis(site.reshape(blocks * BLOCK, *site.shape[2:]), 0, -1) for site in sites]

    noise = {kind: jax.ShapeDtypeStruct((blocks, count, BLOCK), np.float32) for kind, count in counts.items()}
    lowered = jax.jit(cohort).lower(*structure.arguments, noise)
    return _CohortKernel(compile_aside(lowered, _OPTIMISED), list(draws.values()))


def _pruned(structure: Structure, rows: Sequence[int]) -> tuple[Any, list[bool], dict[int, Feed]]:
    """The computation of these sites alone, which of the numbers it uses, and what fills each of its blanks."""
    pruned, used = dce_jaxpr(
        structure.traced.jaxpr, [row in rows for row in range(len(structure.traced.out_avals))]
    )
    places = (place for place in map(blank_number, pruned.eqns) if place is not None)
    return pruned, used, {place: structure.feeds[place] for place in places}


def may_move(world: World, exposures: Iterable[str], outcomes: Iterable[str]) -> bool:
    """Whether the outcomes are computed from any of the exposures, in this or any world of its structure."""
    names = world.sites
    *_, feeds = _pruned(world._simulator().structure, list(map(names.index, outcomes)))
    return not {names[feed.row] for feed in feeds.values()}.isdisjoint(exposures)
