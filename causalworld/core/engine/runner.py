"""Runs one world's program on numbered people, a batch at a time."""

import math
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_args

import jax
import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.compiling import on_device
from causalworld.core.engine.capture import arguments_of, explained, has_users_code, program_of
from causalworld.core.engine.checks import CROWD, check_program
from causalworld.core.engine.format_2 import CaptureOfFormat2, is_drawn_as_then
from causalworld.core.engine.interventions import Assignment, Intervention, forced_value
from causalworld.core.engine.program import Program, Run, Step, natural, value
from causalworld.core.engine.trace import Key, Piece
from causalworld.core.noise.generators import Kind
from causalworld.core.noise.streams import BLOCK, FEWEST_AT_ONCE, Streams, component_streams
from causalworld.core.plan.plan import Plan

# People are numbered from 0. Those past this limit are kept for experiments and for calibration.
MOST_PEOPLE = 2**31
FIRST_REFERENCE_PERSON = MOST_PEOPLE + 2**30
REFERENCE_PEOPLE = 32 * BLOCK
_SETTLED = 1e-4
# A call costs more than one block's work. A batch is smaller only if a person has very many numbers.
_MOST_AT_ONCE, _NUMBERS_AT_ONCE = 8 * BLOCK, 2**22


@dataclass
class Batch:
    """Some whole blocks of people. Those after them only fill the batch up."""

    people: Array
    asked: slice
    """Which of them are asked for."""
    left_alone: Run = field(init=False)
    setting: Sequence[str] = ()
    faulty: Array | None = None
    """While it is an array, faults are marked in it and not refused."""


class Runner:
    """Worlds that differ only by interventions share one."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def check(self) -> None:
        """Trace the program now, before users' code or what it reads can change."""
        program = self.program
        # A stored world was checked by the rules of its day, and must open.
        if has_users_code(self.plan) and self._drawing is program and not self.plan.is_of_format_2:
            check_program(self.plan, program, self.names, self._some_people(self._arguments(None)))

    @cached_property
    def program(self) -> Program:
        return program_of(self.plan)

    @property
    def digest(self) -> tuple[str, str]:
        """JAX's version, and what users' code computes under it."""
        return jax.__version__, self.program.trace.identity[0].digest if has_users_code(self.plan) else ""

    @cached_property
    def names(self) -> list[str]:
        return list(self.plan.site_names(site.key for site in self.program.sites).values())

    @cached_property
    def rows(self) -> dict[str, int]:
        return {site: row for row, site in enumerate(self.names)}

    @cached_property
    def arguments(self) -> dict[Key, Any]:
        return self._arguments(self.moments)

    @cached_property
    def size(self) -> int:
        """How many people a piece computes at once."""
        if self._stored:  # JAX's samplers magnify rounding, so they must be compiled just as they were.
            return BLOCK
        widest = max(sum(site.noise.values(), math.prod(site.shape)) for site in self.program.sites)
        fitting = 2 ** int(math.log2(max(2 * _NUMBERS_AT_ONCE / widest, FEWEST_AT_ONCE)))
        return min(fitting, _MOST_AT_ONCE)

    def start_compiling(self, wanted: Sequence[Key]) -> None:
        self._drawing.start_compiling(wanted, self.size)

    def batches(self, start: int, count: int, arguments: Mapping[Key, Any] | None = None) -> Iterator[Batch]:
        """A block always starts at the same person, and has its noise once `prepare` has been called."""
        block, arguments = min(BLOCK, self.size), self.arguments if arguments is None else arguments
        end = start + count + -(start + count) % block
        for first in range(start - start % block, end, self.size):
            asked = slice(max(start - first, 0), min(start + count - first, self.size))
            yield self._batch(np.arange(first, min(first + self.size, end)), asked, arguments)

    def noise(self, wanted: Sequence[Key]) -> dict[Key, int]:
        """How many numbers a person has of each part of the noise that these are drawn from."""
        return self._drawing.noise(wanted)

    def with_noise(
        self, start: int, count: int, noise: Mapping[Key, Array], arguments: Mapping[Key, Any] | None = None
    ) -> list[Batch]:
        """Whole blocks of people, some of whose noise is given. It has the people last."""
        batches = list(self.batches(start, count, arguments))
        for batch in batches:
            own = batch.people - start
            batch.left_alone.values |= {key: self._filled_up(each[:, own], 1) for key, each in noise.items()}
        return batches

    def prepare(self, batch: Batch, wanted: Sequence[Key]) -> None:
        """Start to compile what these results take, and meanwhile draw the noise that the batch lacks."""
        self.start_compiling(wanted)
        values = batch.left_alone.values
        keys = [*wanted, *(Key("sampled", key.of) for key in batch.left_alone.steps)]
        keys += [read for step in batch.left_alone.steps.values() for read in step.reads]
        lacking = {key: size for key, size in self._drawing.noise(keys).items() if key not in values}
        for key, drawn in self._drawn(self.plan.streams, lacking, batch.people):
            values[key] = self._filled_up(drawn, axis=1)

    def _drawn(
        self, streams: Streams, noise: Mapping[Key, int], people: Array
    ) -> Iterator[tuple[Key, Array]]:
        for kind in get_args(Kind) if noise else ():
            if sizes := {key: size for key, size in noise.items() if key.kind == kind}:
                names = [each for key, size in sizes.items() for each in self.streams(key, size)]
                drawn = streams.noise(kind, names, people)
                yield from zip(sizes, np.split(drawn, np.cumsum(list(sizes.values()))[:-1]), strict=True)

    @cached_property
    def common_reference_noise(self) -> dict[Key, Array]:
        """Worlds that differ only by parameters share their reference people's noise, so a study draws it once."""
        plan, people = self.plan, FIRST_REFERENCE_PERSON + np.arange(REFERENCE_PEOPLE)
        if not plan.layout.parameters_of or plan.is_of_format_2 or plan.streams.has_relatives:
            return {}
        return dict(
            self._drawn(Streams(0), self.noise([value(self.rows[site]) for site in plan.calibrated]), people)
        )

    def streams(self, key: Key, size: int) -> list[str]:
        """Those of one part of a site's noise."""
        site = self.names[key.of]
        return component_streams(f"{site}/{key.part}" if key.part and key.kind != "low" else site, size)

    def results(
        self,
        batch: Batch,
        wanted: Sequence[Key],
        interventions: Mapping[str, Intervention],
        lenient: bool = False,
    ) -> list[Array]:
        """For the people who are asked for. If `lenient`, those with a fault get NaN, and are not refused."""
        values, steps = {}, {}
        for site, intervention in interventions.items():
            row = self.rows[site]
            if isinstance(intervention, Assignment):
                steps[value(row)] = self._step(batch, site, intervention)
            else:
                values[value(row)] = np.full(self.size, intervention, self.program.sites[row].dtype)
        self.prepare(batch, [*wanted, *(key for step in steps.values() for key in step.reads)])
        batch.setting, run = list(interventions), batch.left_alone.under(values, steps)
        batch.faulty = np.zeros(self.size, bool) if lenient else None
        with jax.enable_x64(self.plan.layout.double):
            found = [np.asarray(each) for each in [run[key] for key in wanted]]
        if batch.faulty is not None and batch.faulty.any():
            found = [np.where(batch.faulty, np.nan, each.T).T for each in found]
        return [each[batch.asked] for each in found]

    def given(self, drawn: Mapping[str, Array], wanted: Sequence[Key]) -> list[Array]:
        """For people whose sites have these values, which need not be possible. All that has noise must be there."""
        program, count, parts = self.program, len(next(iter(drawn.values()))), []
        for first in range(0, count, self.size):
            values = dict(self.arguments)
            for site, each in drawn.items():
                row, part = self.rows[site], self._filled_up(each[first : first + self.size])
                values[value(row)] = values[natural(row)] = part.astype(program.sites[row].dtype, copy=False)
            run = Run(program, values, lambda piece, read: piece.compiled(self.size, *read))
            with jax.enable_x64(self.plan.layout.double):
                parts.append([run[key] for key in wanted])
        return [np.concatenate(each)[:count] for each in zip(*parts, strict=True)]

    @cached_property
    def moments(self) -> Array:
        """Each mean and SD, fixed on reference people again and again until those upstream have settled."""
        sites, dtype = self.plan.calibrated, np.float64 if self.plan.layout.double else np.float32
        moments = np.tile(np.array([0, 1], dtype), (len(sites), 1))
        if not sites:
            return moments
        wanted = [value(self.rows[site]) for site in sites]
        noise, arguments = self.common_reference_noise, self._arguments(moments)
        batches = self.with_noise(FIRST_REFERENCE_PERSON, REFERENCE_PEOPLE, noise, arguments)
        keys = self.program.arguments[-moments.size :]
        for batch in batches:
            self.prepare(batch, wanted)
            # Until the moments settle, a parameter may be one that the world never has.
            batch.faulty = np.zeros(self.size, bool)
        runs = [batch.left_alone for batch in batches]
        for _ in range(len(sites) + 2):
            with jax.enable_x64(self.plan.layout.double):
                drawn = [[run[key] for run in runs] for key in wanted]
            before = moments
            moments = np.array(
                [
                    self._recalibrated(site, np.concatenate(parts), *old)
                    for site, parts, old in zip(sites, drawn, before, strict=True)
                ],
                dtype,
            )
            if np.array_equal(before, moments):
                return moments
            changed = {
                key: new for key, old, new in zip(keys, before.flat, moments.flat, strict=True) if old != new
            }
            runs = [run.under(changed) for run in runs]
        raise InputError(f"the means and SDs of {', '.join(sites)} do not settle")

    def _recalibrated(self, site: str, values: Array, mean: float, sd: float) -> tuple[float, float]:
        seen_mean, seen_sd = float(values.mean(dtype=float)), float(values.std(dtype=float))
        if not 0 < seen_sd < np.inf:
            raise InputError(f"{site!r} cannot be standardised: its SD is {seen_sd}")
        if site not in self.plan.standardised:
            return seen_mean, seen_sd
        # Left alone once settled, so that its last bit does not depend on how long other sites take.
        if abs(seen_mean) < _SETTLED and abs(seen_sd - 1) < _SETTLED:
            return mean, sd
        return mean + sd * seen_mean, sd * seen_sd

    @cached_property
    def _stored(self) -> tuple[CaptureOfFormat2, Program] | None:
        if not self.plan.is_of_format_2 or all(
            is_drawn_as_then(site.template) for site in self.program.sites
        ):
            return None
        with explained():
            return (capture := CaptureOfFormat2(self.plan)), capture.program()

    @property
    def _drawing(self) -> Program:
        return self._stored[1] if self._stored else self.program

    def _arguments(self, moments: Any) -> dict[Key, Any]:
        fixed = on_device(jax.tree.leaves(arguments_of(self.plan, moments)[1]), self.plan.layout.double)
        return dict(zip(self.program.arguments, [*self._numbers, *fixed], strict=True))

    @cached_property
    def _numbers(self) -> list[Any]:
        return list(on_device(jax.tree.leaves(self.plan.numbers), self.plan.layout.double))

    def _batch(self, people: Array, asked: slice, arguments: Mapping[Key, Any]) -> Batch:
        def call(piece: Piece, inputs: Sequence[Any]) -> list[Any]:
            made = piece.compiled(self.size, *inputs)
            if piece.makes[-1].kind == "fault":
                row, faults = self.program.faults[piece.makes[-1]]
                if owner.faulty is None:
                    faults.refuse(self.names[row], np.asarray(made[-1])[asked], owner.setting)
                else:
                    owner.faulty |= np.asarray(made[-1]) > 0
            return made

        batch = Batch(people, asked)
        # In a cycle, all its arrays would wait for the garbage collector, which does not know their size.
        owner = weakref.proxy(batch)
        batch.left_alone = Run(self._drawing, arguments, call, checked=True)
        if self._stored:
            self._stored[0].keep_quantiles(batch.left_alone, self.plan.streams, self._filled_up(people))
        return batch

    def _some_people(self, arguments: Mapping[Key, Any]) -> Callable[[Key], Any]:
        """For the check, which reads their values and not their faults."""
        batches = list(self.batches(0, 2 * CROWD, arguments))

        def joined(key: Key) -> Array:
            for batch in batches:
                batch.faulty = np.zeros(self.size, bool)
                self.prepare(batch, [key])
            with jax.enable_x64(self.plan.layout.double):
                return np.concatenate([batch.left_alone[key] for batch in batches])

        return lambda key: arguments[key] if key in arguments else joined(key)[: 2 * CROWD]

    def _step(self, batch: Batch, site: str, assignment: Assignment) -> Step:
        """Users' functions are run here and not in the program, so that they may use NumPy and compile nothing."""
        row, count = self.rows[site], len(batch.people)
        # Those who only fill up a block have the number of the nearest who was asked for.
        people = batch.people.clip(*batch.people[batch.asked][[0, -1]])

        def compute(*read: Any) -> Array:
            *others, own = (np.array(each)[:count] for each in read)
            sites = dict(zip(assignment.reads, others, strict=True))
            return self._filled_up(forced_value(assignment, own, sites, people))

        return Step([*(value(self.rows[each]) for each in assignment.reads), natural(row)], compute)

    def _filled_up(self, values: Array, axis: int = 0) -> Array:
        """What is computed for the copies is never read."""
        if values.shape[axis] == self.size:
            return values
        return values.take(np.arange(self.size), axis, mode="clip")
