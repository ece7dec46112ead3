"""Compiled functions for each structure of world. Numbers, noise and interventions are their arguments."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from causalworld.core.compile_cache import heal_compile_cache
from causalworld.core.plan import Plan
from causalworld.core.pruning import Pruned
from causalworld.core.streams import BLOCK, Array
from causalworld.core.structures import Memo, structure_of
from causalworld.core.tracing import Feed, Structure

# A program is hundreds of tiny loops. Unoptimised, it compiles seven times as fast and runs half as fast.
CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 0,
    # A loop for each site, all in one module. Otherwise an unrelated trap changes where multiply-adds
    # are fused, and so moves a site's last bit.
    "xla_disable_hlo_passes": "cse_barrier_expander",
    "xla_cpu_parallel_codegen_split_count": 1,
}
if jax.__version_info__ < (0, 11):
    CPU_OPTIONS["xla_cpu_use_fusion_emitters"] = False
# Drawing every site for this many people takes about as long as compiling a kernel for a few.
_WORTH_A_KERNEL = 256 * BLOCK


@dataclass(frozen=True)
class Kernel:
    """Computes some sites, for one block of people."""

    compiled: Future[Any]
    pruned: Pruned
    nothing_carried: dict[int, Array]
    """NaN for each of its sites that has a `Family`."""
    places: dict[int, tuple[str, slice]]
    """For each row: the type of the flat array that holds its values, and where they are in it."""

    def __call__(
        self, numbers: Any, moments: Any, noise: Any, forced: Any, carried: Mapping[int, Array]
    ) -> tuple[dict[str, jax.Array], dict[int, jax.Array]]:
        """The flat arrays, and the value and parameters of each site that has a `Family`.

        `noise` has a row for each of `pruned.streams`, and `forced` has a row for each site.
        """
        flat, drawn = self.compiled.result()(
            numbers, moments, noise, forced, {**self.nothing_carried, **carried}
        )
        return flat, drawn


class Program:
    """A structure's kernels. Each computes some of its sites, and all agree to the last bit."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.every_row = frozenset(range(len(structure.shapes)))
        self.forcible = [feed.row for feed in structure.feeds if feed.kind == "forced"]
        self.nothing_forced = jax.device_put(np.full((len(structure.shapes), BLOCK), np.nan, np.float32))
        self._kernels: dict[frozenset[int], Kernel] = {}
        self._people_drawn: Counter[frozenset[int]] = Counter()

    def kernel(self, rows: frozenset[int]) -> Kernel:
        """Computes these sites and what they depend on, and nothing else."""
        if rows not in self._kernels:
            self._kernels[rows] = self._compile(rows)
        return self._kernels[rows]

    def cheapest_kernel(self, rows: frozenset[int], people: int) -> Kernel:
        """The kernel of all sites, until these have been asked for so often that one of their own pays.

        One for most of the sites never would.
        """
        if 2 * len(rows) <= len(self.every_row):
            self._people_drawn[rows] += people
        if rows in self._kernels or self._people_drawn[rows] >= _WORTH_A_KERNEL:
            return self.kernel(rows)
        return self.kernel(self.every_row)

    def _compile(self, rows: frozenset[int]) -> Kernel:
        structure = self.structure
        pruned = Pruned(structure, rows)
        nothing_carried = {
            row: np.full(shape, np.nan, np.float32)
            for row, kind, shape in pruned.feeds.values()
            if kind == "carried"
        }
        if nothing_carried:
            families = enumerate(structure.families, len(structure.shapes))
            pruned = Pruned(structure, rows | {output for output, row in families if row in nothing_carried})
        places: dict[int, tuple[str, slice]] = {}

        def block(numbers: Any, moments: Any, noise: Any, forced: Any, carried: Any) -> Any:
            def given(feed: Feed) -> Any:
                if feed.kind == "carried":
                    return carried[feed.row]
                return jax.lax.index_in_dim(forced, feed.row, keepdims=False)

            outputs = pruned((numbers, moments), noise, given)
            values = jax.lax.optimization_barrier(outputs[: len(rows)])
            # One array for each type, since fetching an array costs more than computing a site.
            parts: dict[str, list[jax.Array]] = {}
            for row, value in zip(sorted(rows), values, strict=True):
                same_type = parts.setdefault(value.dtype.name, [])
                start = sum(part.size for part in same_type)
                places[row] = value.dtype.name, slice(start, start + value.size)
                same_type.append(jax.lax.reshape(value, (value.size,)))
            flat = {name: jax.lax.concatenate(same_type, 0) for name, same_type in parts.items()}
            return flat, dict(zip(nothing_carried, outputs[len(rows) :], strict=True))

        noise = {
            kind: jax.ShapeDtypeStruct((size, BLOCK), "float32") for kind, size in pruned.noise_rows.items()
        }
        with jax.enable_x64(False):
            lowered = jax.jit(block).lower(*structure.arguments, noise, self.nothing_forced, nothing_carried)
        return Kernel(compile_aside(lowered), pruned, nothing_carried, places)


def compile_aside(lowered: jax.stages.Lowered, cpu_options: dict[str, Any] = CPU_OPTIONS) -> Future[Any]:
    """XLA compiles on another core, while the caller draws noise or prepares the next kernel."""
    heal_compile_cache()
    compiler = ThreadPoolExecutor(1)
    compiled = compiler.submit(lowered.compile, cpu_options if jax.default_backend() == "cpu" else None)
    compiler.shutdown(wait=False)
    return compiled


_programs: Memo[Program] = Memo()


def program_of(plan: Plan) -> Program:
    structure = structure_of(plan)
    return _programs.get(structure, lambda: Program(structure))
