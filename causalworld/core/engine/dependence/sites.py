"""Runs a world's program on what each number is computed from, in place of the number."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import networkx as nx
import numpy as np

from causalworld.core.compiling import tracing
from causalworld.core.engine.capture import arguments_of
from causalworld.core.engine.dependence.following import follow
from causalworld.core.engine.dependence.values import Value
from causalworld.core.engine.program import Run, natural, value
from causalworld.core.engine.runner import Runner


class Origin(NamedTuple):
    """One of a person's numbers at a site, or one of those that the site takes as its noise."""

    site: str
    component: int
    is_noise: bool


@dataclass(frozen=True)
class Dependence:
    """For each site in the order drawn, what each of its components is computed from.

    A source may be named that has no effect, as in `x - x`. One that has an effect is never left out.
    """

    sources: Mapping[str, tuple[frozenset[Origin], ...]]

    @cached_property
    def graph(self) -> nx.DiGraph:
        """Whole sites, with an edge wherever one is computed from another."""
        graph = nx.DiGraph()
        graph.add_nodes_from(self.sources)
        for site, components in self.sources.items():
            parents = {source.site for sources in components for source in sources if not source.is_noise}
            graph.add_edges_from((parent, site) for parent in sorted(parents))
        return nx.freeze(graph)


_known: WeakKeyDictionary[Runner, Dependence] = WeakKeyDictionary()


def read_dependence(runner: Runner) -> Dependence:
    """Of the world left alone. Its numbers count, so a weight that this seed makes exactly 0 is no edge."""
    if runner not in _known:
        with tracing(runner.program.trace.double):
            _known[runner] = _read(runner)
    return _known[runner]


def _read(runner: Runner) -> Dependence:
    program, found = runner.program, {}
    # A source's place here is its bit. The first is `UNKNOWN`.
    sources: list[Origin | None] = [None]

    def new(origins: list[Origin], shape: tuple[int, ...], dtype: Any) -> Value:
        bits = np.array([1 << len(sources) + place for place in range(len(origins))], object)
        sources.extend(origins)
        return Value.reading(bits.reshape(shape), dtype)

    def named(bits: int) -> frozenset[Origin]:
        packed = np.frombuffer(int(bits).to_bytes(len(sources) // 8 + 1, "little"), np.uint8)
        places = np.flatnonzero(np.unpackbits(packed, bitorder="little").view(bool)).tolist()
        return frozenset(filter(None, map(sources.__getitem__, places)))

    numbers = jax.tree.leaves(arguments_of(runner.plan)[0])
    arguments = {
        key: Value.constant(numbers[key.of], like) if key.of < len(numbers) else Value.unknown(like)
        for key, like in zip(program.arguments, program.trace.computation.in_avals, strict=True)
    }
    run = Run(program, arguments, lambda piece, read: follow(piece.computation, read))
    for row, (name, site) in enumerate(zip(runner.names, program.sites, strict=True)):
        parts = count()
        for key, size in site.noise.items():
            dtype = np.uint32 if key.kind in ("high", "low") else np.float32
            run.values[key] = new([Origin(name, next(parts), True) for _ in range(size)], (size, 1), dtype)
        # Whatever reads a site's natural value reads its causes, and not the site.
        reads = run[natural(row)].reads
        found[name] = tuple(map(named, reads.flat))
        run.values[value(row)] = new(
            [Origin(name, part, False) for part in range(reads.size)], reads.shape, site.dtype
        )
    return Dependence(found)
