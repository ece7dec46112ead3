"""Worlds of one program, with their numbers side by side, and how JAX maps a run over them.

The values are those of `World.draw` but for rounding, so a release never comes from here.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, lru_cache, partial
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalworld.base.arrays import Array
from causalworld.core.batches.segments import in_segments
from causalworld.core.compiling import Memo, compile_aside, has_accelerator, on_device, tracing
from causalworld.core.engine.capture import arguments_of
from causalworld.core.engine.program import Program, Run, value
from causalworld.core.engine.runner import FIRST_REFERENCE_PERSON, REFERENCE_PEOPLE
from causalworld.core.engine.simulator import Simulator
from causalworld.core.engine.trace import Key
from causalworld.core.noise.generators import GROUP, of_people
from causalworld.core.noise.streams import keys_of
from causalworld.core.plan.plan import Plan

_MOST_PEOPLE_AT_ONCE, _NUMBERS_IN_A_CACHE = 128 * GROUP, 2**18
_MOST_QUANTILES = 3
_compiled: Memo[Callable[..., Any]] = Memo()


def differs_only_by_parameters(plan: Plan) -> bool:
    """Whether every other seed gives this plan too, but for the model's parameters."""
    streams = plan.streams
    is_drawn = streams.has_given_generators or streams.has_relatives or plan.expectations
    return bool(plan.layout.parameters_of) and not is_drawn


def worlds_in_a_stack(plan: Plan) -> int:
    """As many as keep their numbers to some megabytes."""
    return int(np.clip(2**22 // max(sum(map(np.size, jax.tree.leaves(plan.numbers))), 1), 1, _most_worlds()))


class Stack:
    """The worlds of some seeds, with the sites of `first`, or without seeds that one alone. `of_seed` builds one."""

    def __init__(
        self, first: Simulator, of_seed: Callable[[int], Simulator], seeds: Sequence[int] | None
    ) -> None:
        plan, self._is_only_first = first.plan, seeds is None
        self.first, self.seeds, self._of_seed = first, seeds or [plan.streams.seed], of_seed
        self._keys: dict[Key, Array] = {}
        own = jax.tree.leaves(plan.numbers)
        self.is_mapped = not plan.streams.has_relatives and not plan.is_of_format_2
        if seeds is None:
            columns: list[Any] = [None] * len(own)
        elif plan.layout.parameters_of and differs_only_by_parameters(plan):
            columns = jax.tree.leaves((plan.layout.parameters_of(seeds), plan.numbers[1]))
            columns = [None if each is fixed else each for each, fixed in zip(columns, own, strict=True)]
        else:
            others = list(map(of_seed, seeds))
            self.is_mapped &= all(each.runner.program is self.program for each in others)
            numbers = [jax.tree.leaves(each.plan.numbers) for each in others if self.is_mapped]
            columns = list(zip(*numbers, strict=True))
        likes = self.program.trace.computation.in_avals
        self._numbers = [
            None if each is None else np.asarray(each, like.dtype)
            for each, like in zip(columns, likes, strict=False)
        ]

    def simulator(self, world: int) -> Simulator:
        return self._of_seed(self.seeds[world])

    def of_first(self) -> "Stack":
        """Computed by the same code as the others."""
        return Stack(self.first, self._of_seed, [self.first.plan.streams.seed])

    def __len__(self) -> int:
        return len(self.seeds)

    @property
    def program(self) -> Program:
        return self.first.runner.program

    def begin_cohorts(
        self, worlds: Array, starts: Array, people: int, sites: Sequence[str]
    ) -> Callable[[], dict[str, Array]]:
        """Start to draw a cohort of each of these worlds, from the start of a block. Call the result to wait.

        The arrays are shaped (cohorts, people, ...), and are only to be read.
        """

        def one_by_one(cohorts: Iterable[int]) -> dict[str, Array]:
            drawn = [
                self.simulator(worlds[each]).draw(people, start=int(starts[each]), sites=sites)
                for each in cohorts
            ]
            return stacked(drawn)

        if not self.is_mapped:
            return partial(one_by_one, range(len(worlds)))
        parts = -(-people // _MOST_PEOPLE_AT_ONCE)
        size, wanted = (
            -(-people // (parts * GROUP)) * GROUP,
            tuple(value(self.first.runner.rows[site]) for site in sites),
        )
        firsts = (np.asarray(starts)[:, None] + size * np.arange(parts)).ravel()
        wait = self.begin_values(wanted, size, np.repeat(worlds, parts), firsts)

        def cohorts() -> dict[str, Array]:
            drawn, faults = wait()
            if faults.any():
                one_by_one(np.flatnonzero(faults.reshape(len(worlds), -1).any(1)))  # It says what is wrong.
            return {
                site: each.reshape(len(worlds), -1, *each.shape[2:])[:, :people]
                for site, each in zip(sites, drawn, strict=True)
            }

        return cohorts

    def begin_values(
        self,
        wanted: Sequence[Key],
        people: int,
        worlds: Array,
        starts: Array,
        given: Mapping[Key, Array] = {},
        common: Mapping[Key, Array] = {},
    ) -> Callable[[], tuple[list[Array], Array]]:
        """As `begin`, with the `given` sites set. It gives these results, and whether each world had a fault."""
        wait = self.begin(_Values(wanted), wanted, people, worlds, starts, given, common)

        def values() -> tuple[list[Array], Array]:
            drawn, faults = wait()
            return [np.moveaxis(each, -1, 1) for each in drawn], faults

        return values

    def begin(
        self,
        function: Callable[[Run, int], Any],
        wanted: Sequence[Key],
        people: int,
        worlds: Array,
        starts: Array,
        given: Mapping[Key, Array] = {},
        common: Mapping[Key, Array] = {},
        moments: Sequence[Array] | None = None,
    ) -> Callable[[], Any]:
        """Start `function(run, people)` for each of these worlds and its people. Call the result to wait.

        The function must be hashable, and may read what `wanted` is computed from. `given` has a row of
        values for each of `worlds`, which the function finds by `given_in`. `common` is noise that they all have.
        """
        # All noise of one kind is drawn by one loop, since each loop is slow to compile.
        program, given = self.program, dict(given)
        noise = dict(sorted(program.noise(wanted).items(), key=lambda part: str(part[0].kind)))
        noise = {key: size for key, size in noise.items() if key not in common}
        data = self._data, on_device(dict(common))
        numbers = [*self._numbers, *(self._moments if moments is None else moments)]
        keys = np.concatenate([np.zeros((len(self), 0, 2), np.uint32), *map(self._keys_of, noise.items())], 1)
        own = [each for each in numbers if each is not None]
        width = sum(noise.values()) + sum(math.prod(program.sites[key.of].shape) for key in wanted)
        is_segmented = _quantiles(program, *wanted) > _MOST_QUANTILES
        # A segment reads little of the noise, and a call of its own costs time.
        at_once = _worlds_at_once(people * width // (4 if is_segmented else 1))
        are_data = tuple(each is None for each in numbers)

        def inputs(first: int) -> tuple[Any, ...]:
            some = np.arange(first, first + at_once).clip(max=len(worlds) - 1)
            return (
                data,
                [each[worlds[some]] for each in own],
                keys[worlds[some]],
                starts[some].astype(np.uint32),
                {key: each[some] for key, each in given.items()},
            )

        def compile_it() -> Callable[..., Any]:
            mapped = jax.vmap(
                partial(_one_world, program, function, noise, people, are_data), (None, 0, 0, 0, 0)
            )
            with tracing(program.trace.double):
                if is_segmented:
                    return in_segments(mapped, *inputs(0))
                whole = compile_aside(mapped, "often", *inputs(0))
            return lambda *arguments: whole.result()(*arguments)

        # By its type too, since a cohort and a calibration of the same sites are equal as tuples.
        identity = program, type(function).__name__, function, people, are_data, *given, *common
        compiled = _compiled.get(identity, compile_it)

        def run(first: int) -> Any:
            with jax.enable_x64(program.trace.double):
                return jax.tree.map(np.asarray, compiled(*inputs(first)))

        parts = [_background().submit(run, first) for first in range(0, len(worlds), at_once)]
        return lambda: jax.tree.map(
            lambda *each: (np.concatenate(each) if each[1:] else each[0])[: len(worlds)],
            *(part.result() for part in parts),
        )

    def _keys_of(self, part: tuple[Key, int]) -> Array:
        if (key := part[0]) not in self._keys:
            self._keys[key] = keys_of(self.seeds, self.first.runner.streams(*part))
        return self._keys[key]

    @cached_property
    def _data(self) -> Any:
        """The numbers that all the worlds share."""
        numbers = zip(jax.tree.leaves(self.first.plan.numbers), self._numbers, strict=True)
        return on_device([each for each, own in numbers if own is None], self.program.trace.double)

    @cached_property
    def _moments(self) -> list[Array]:
        """Each calibrated site's mean and then its SD, in each world."""
        plan, rows = self.first.plan, self.first.runner.rows
        units = [np.full(len(self), each) for each in jax.tree.leaves(arguments_of(plan)[1])]
        if not units or self._is_only_first:
            return list(self.first.runner.moments.reshape(-1, 1))
        sites = _Calibration(value(rows[site]) for site in plan.calibrated)
        starts, common = np.full(len(self), FIRST_REFERENCE_PERSON), self.first.runner.common_reference_noise
        found: list[Array] = self.begin(
            sites, sites, REFERENCE_PEOPLE, np.arange(len(self)), starts, {}, common, units
        )()
        for world in np.flatnonzero(~np.all([np.isfinite(each) & (each > 0) for each in found[1::2]], 0)):
            self.simulator(int(world)).draw(1)  # It says what is wrong.
        return found


def faults_of(*runs: Run) -> Any:
    """Whether each person has had a fault in any of them."""
    return (
        sum(
            (each for run in runs for key, each in run.values.items() if key.kind == "fault"),
            jnp.zeros((), int),
        )
        > 0
    )


def given_in(run: Run) -> dict[Key, Any]:
    return {key.of: each for key, each in run.values.items() if key.kind == "given"}


class _Values(tuple[Key, ...]):
    def __call__(self, run: Run, people: int) -> Any:
        arm = run.under(given_in(run))
        return [jnp.moveaxis(arm[key], 0, -1) for key in self], faults_of(run, arm).any()


class _Calibration(tuple[Key, ...]):
    """In one pass, each site's moments are fixed before any later site is computed."""

    def __call__(self, run: Run, people: int) -> list[Any]:
        keys, found = run.program.arguments[-2 * len(self) :], dict[Key, Any]()
        for place, site in sorted(enumerate(self), key=lambda each: each[1].of):
            values = run[site].astype(float)
            found |= {keys[2 * place]: values.mean(), keys[2 * place + 1]: values.std()}
            run = run.under({key: found[key] for key in keys[2 * place : 2 * place + 2]})
        return [found[key] for key in keys]


def _one_world(
    program: Program,
    function: Callable[[Run, int], Any],
    noise: dict[Key, int],
    people: int,
    are_data: Sequence[bool],
    data: tuple[Sequence[Any], Mapping[Key, Any]],
    numbers: Sequence[Any],
    keys: Any,
    start: Any,
    given: Mapping[Key, Any],
) -> Any:
    sources = iter(numbers), iter(data[0])
    values = {key: next(sources[is_data]) for key, is_data in zip(program.arguments, are_data, strict=True)}
    values |= {Key("given", key): each for key, each in given.items()} | dict(data[1])
    persons, top = start + jnp.arange(people, dtype=np.uint32).reshape(-1, GROUP), 0
    # Without the barriers, XLA would draw the noise and compute a site again wherever it is read.
    for kind, parts in groupby(noise, lambda part: part.kind):
        sizes = {part: noise[part] for part in parts}
        rows = sum(sizes.values())
        drawn = of_people(kind, keys[top : top + rows, None, None], persons, in_groups=True)
        split = jax.lax.split(_barrier(drawn.reshape(rows, people)), list(sizes.values()))
        values, top = values | dict(zip(sizes, split, strict=True)), top + rows
    return function(
        Run(program, values, lambda piece, read: _barrier(piece.mapped(people, *read)), checked=True), people
    )


@jax.custom_jvp
def _barrier(values: Any) -> Any:
    return jax.lax.optimization_barrier(values)


_barrier.defjvp(lambda values, tangents: (_barrier(*values), *tangents))


def stacked(cohorts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """With the cohorts first. In memory the people are last, so that each column is contiguous."""
    if len(cohorts) == 1:
        return {name: values[None] for name, values in cohorts[0].items()}
    return {
        name: np.moveaxis(np.array([np.moveaxis(each[name], 0, -1) for each in cohorts]), -1, 1)
        for name in cohorts[0]
    }


def numbers_at_once() -> int:
    """A CPU is quickest on what its cache holds, and a GPU on as much as leaves it room to work."""
    memory = (jax.devices()[0].memory_stats() or {}).get("bytes_limit") if has_accelerator() else None
    return _NUMBERS_IN_A_CACHE if memory is None else int(np.clip(memory // 256, _NUMBERS_IN_A_CACHE, 2**26))


@lru_cache(64)
def _quantiles(program: Program, *wanted: Key) -> int:
    return sum(program.piece(key).has_quantiles for key in program.ancestors(wanted) if program.makes(key))


def _most_worlds() -> int:
    return 256 if numbers_at_once() == _NUMBERS_IN_A_CACHE else 2048


def _worlds_at_once(numbers: int) -> int:
    return min(1 << int(math.log2(max(numbers_at_once() / numbers, 1))), _most_worlds())


@cache
def _background() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(2)
