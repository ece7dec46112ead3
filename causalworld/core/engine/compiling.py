"""Compiled functions for each structure of world. Numbers, noise and interventions are their arguments."""

from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from causalworld.base.arrays import Array
from causalworld.core.engine.pieces import cut, runs_step_by_step
from causalworld.core.engine.structures import Memo, structure_of
from causalworld.core.engine.tracing import Feed, Structure
from causalworld.core.noise.compile_cache import heal_compile_cache
from causalworld.core.noise.fingerprints import fingerprint
from causalworld.core.plan.plan import Plan

# A program is hundreds of tiny loops. Unoptimised, it compiles seven times as fast and runs half as fast.
CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 0,
    # Each site keeps a loop of its own. Fusing loops changes which multiply-adds are fused, and so the last bits.
    "xla_disable_hlo_passes": "cse_barrier_expander",
    "xla_cpu_parallel_codegen_split_count": 1,
}
if jax.__version_info__ < (0, 11):
    CPU_OPTIONS["xla_cpu_use_fusion_emitters"] = False
BATCH = 8
"""How many blocks a piece computes at once, since a call costs more than one block's work."""
_MOST_KEPT = 1024

Compute = Callable[[Sequence[Any], int], Sequence[Any]]
"""Takes what a piece reads, and how many of the batch's blocks hold people."""


class CompiledPiece(NamedTuple):
    """A compiled piece, and where its values come from and go."""

    compute: Compute
    reads: tuple[Hashable, ...]
    makes: tuple[Hashable, ...]


class PieceRoute(NamedTuple):
    """All that some of a program's outputs take."""

    steps: list[CompiledPiece]
    feeds: dict[Hashable, Feed]


class Program:
    """A structure's pieces, each compiled when first needed.

    A site is computed by the same machine code whatever else is asked for, and whatever is set elsewhere.
    """

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        drawn = len(structure.shapes) + len(structure.families)
        self._pieces, self.outputs, blanks, self._arguments = cut(structure.traced, drawn)
        self._feeds = {name: structure.feeds[number] for name, number in blanks.items()}
        self.forced = {feed.row: name for name, feed in self._feeds.items() if feed.kind == "forced"}
        self.carried = {feed.row: name for name, feed in self._feeds.items() if feed.kind == "carried"}
        self.families = {row: output for output, row in enumerate(structure.families, len(structure.shapes))}
        """For each site that has a `Family`, the output that holds its value and parameters."""
        unset = {name: feed.shape for name, feed in self._feeds.items() if feed.kind in ("forced", "carried")}
        nans = {
            shape: on_device(np.full((BATCH, *shape), np.nan, np.float32)) for shape in set(unset.values())
        }
        self._left_alone = {name: nans[shape] for name, shape in unset.items()}
        self._steps: dict[int, CompiledPiece] = {}
        self._routes: Memo[PieceRoute] = Memo(_MOST_KEPT)

    def inputs(self, numbers: Any, moments: Any) -> dict[Hashable, Any]:
        """All that the pieces read, but noise, in a world that is left alone."""
        leaves = jax.tree.leaves((numbers, moments))
        parts = [
            np.asarray(leaves[place])[part] if part else leaves[place]
            for place, part in self._arguments.values()
        ]
        return dict(zip(self._arguments, on_device(parts), strict=True)) | self._left_alone

    def changed_moments(self, before: Array, after: Array) -> dict[Hashable, Any]:
        """Only the inputs that differ, so that the pieces which read the others need not run again."""
        last = len(self.structure.traced.in_avals) - 1
        parts = {name: part for name, (place, part) in self._arguments.items() if place == last}
        return {name: after[part] for name, part in parts.items() if (before[part] != after[part]).any()}

    def route(self, outputs: Collection[int]) -> PieceRoute:
        """Starts to compile what these outputs depend on, and nothing else."""
        return self._routes.get(frozenset(outputs), lambda: self._route(outputs))

    def _route(self, outputs: Collection[int]) -> PieceRoute:
        needed, places = {self.outputs[output] for output in outputs}, []
        for place, piece in reversed([*enumerate(self._pieces)]):
            if not needed.isdisjoint(piece.makes):
                needed.update(piece.reads)
                places.append(place)
        steps = [self._step(place) for place in reversed(places)]
        return PieceRoute(steps, {name: feed for name, feed in self._feeds.items() if name in needed})

    def _step(self, place: int) -> CompiledPiece:
        if place not in self._steps:
            computation, reads, makes = self._pieces[place]
            axes = tuple(None if name in self._arguments else 0 for name in reads)
            compute = _compiled.get((fingerprint(computation), axes), lambda: _compile(computation, axes))
            self._steps[place] = CompiledPiece(compute, reads, makes)
        return self._steps[place]


def _compile(computation: ClosedJaxpr, axes: tuple[int | None, ...]) -> Compute:
    function, shapes = jaxpr_as_fun(computation), [(each.shape, each) for each in computation.in_avals]
    # Vectorised, a loop would run for empty blocks too, and a choice would take both branches.
    at_once = not any(map(runs_step_by_step, computation.eqns))
    if at_once:
        function = jax.vmap(function, axes, axis_size=BATCH)
        shapes = [
            (shape if axis is None else (BATCH, *shape), each)
            for (shape, each), axis in zip(shapes, axes, strict=True)
        ]

    def piece(spare: jax.Array, *inputs: jax.Array) -> list[jax.Array]:
        # XLA tidies a module's code only if that calls a routine such as `log1p`, and tidying changes which
        # multiply-adds are fused. Stored worlds were drawn by tidied code, so every piece makes one such call.
        return [jax.lax.log1p(spare * spare), *function(*inputs)]

    zero = on_device(np.float32(0))
    inputs = [jax.ShapeDtypeStruct(shape, each.dtype, weak_type=each.weak_type) for shape, each in shapes]
    compiled = compile_aside(jax.jit(piece).lower(zero, *inputs))

    def all_blocks(read: Sequence[Any], blocks: int) -> Sequence[Any]:
        return list(compiled.result()(zero, *read)[1:])

    def block_by_block(read: Sequence[Any], blocks: int) -> Sequence[Any]:
        columns = [
            [each] * blocks if axis is None else np.asarray(each)
            for each, axis in zip(read, axes, strict=True)
        ]
        made = [all_blocks([column[block] for column in columns], 1) for block in range(blocks)]
        return [filled_up(np.stack(values)) for values in zip(*made, strict=True)]

    return all_blocks if at_once else block_by_block


def on_device(values: Any) -> Any:
    """Arrays that may be kept, even if the caller is being traced."""
    with jax.enable_x64(False), jax.ensure_compile_time_eval():
        return jax.device_put(values)


def filled_up(blocks: Array, axis: int = 0) -> Array:
    """Some blocks as a whole batch. What is computed for the others is never read."""
    if blocks.shape[axis] == BATCH:
        return blocks
    return blocks.take(np.arange(BATCH), axis, mode="clip")


def compile_aside(lowered: jax.stages.Lowered, cpu_options: dict[str, Any] = CPU_OPTIONS) -> Future[Any]:
    """XLA compiles on another core, while the caller draws noise or prepares the next piece."""
    heal_compile_cache()
    compiler = ThreadPoolExecutor(1)
    compiled = compiler.submit(lowered.compile, cpu_options if jax.default_backend() == "cpu" else None)
    compiler.shutdown(wait=False)
    return compiled


_compiled: Memo[Compute] = Memo(_MOST_KEPT)
_programs: Memo[Program] = Memo()


def program_of(plan: Plan) -> Program:
    structure = structure_of(plan)
    return _programs.get(structure, lambda: Program(structure))
