"""Runs one world's compiled program over blocks of people."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.batches import BlockBatch, Values, batches_of
from causalworld.core.engine.chances import warn_of_impossible_chances
from causalworld.core.engine.compiling import PieceRoute, on_device, program_of
from causalworld.core.engine.interventions import Assignment, Intervention, forced_value
from causalworld.core.engine.structures import users_sites
from causalworld.core.engine.summaries import mean_of
from causalworld.core.noise.streams import BLOCK, component_streams
from causalworld.core.plan.plan import Plan

# People are numbered from 0. Those past this limit are kept for experiments and for calibration.
MOST_PEOPLE = 2**31
_FIRST_SUBJECT_OF_EXPERIMENTS = MOST_PEOPLE
_FIRST_REFERENCE_PERSON = MOST_PEOPLE + 2**30
REFERENCE_PEOPLE = 32 * BLOCK
_SETTLED = 1e-4
_PEOPLE_AT_ONCE = 16 * BLOCK


class Simulator:
    """A plan, compiled and calibrated. Worlds that differ only by interventions share one."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._streams = plan, plan.streams
        self._program = program_of(plan)
        self.structure = self._program.structure
        self._names = list(plan.site_names(self._program.structure.keys).values())
        self.sites = dict(zip(self._names, self._program.structure.shapes, strict=True))
        self.forcible = [self._names[row] for row in self._program.forced]
        self._row = {site: row for row, site in enumerate(self._names)}
        first = len(self._names) + len(self.structure.families)
        self.shapes = dict(self.sites)
        """Of all that can be drawn: the sites, and their summaries."""
        for output, (row, name) in enumerate(self.structure.summaries, first):
            self._row[name(self._names[row])] = output
            self.shapes[name(self._names[row])] = self.structure.traced.out_avals[output]
        self._experiments: dict[frozenset[int], list[BlockBatch]] = {}
        self._categories: dict[str, range] = {}
        self._bernoullis = users_sites(plan, (self._names[row] for row in self.structure.bernoullis))
        self._checked: set[Hashable] = set()

    @cached_property
    def numbers(self) -> Any:
        return on_device(self._plan.numbers)

    @cached_property
    def _inputs(self) -> Values:
        return self._program.inputs(self._plan.numbers, self.moments)

    def start_compiling(self) -> None:
        """For a caller that has other work to do before it draws."""
        self._route(self._names)

    def sd(self, site: str) -> float:
        """What a site is divided by to standardise it."""
        if site not in self._plan.standardised:
            return 1.0
        return float(self.moments[self._plan.calibrated.index(site), 1])

    def causes(self, sites: Iterable[str]) -> set[str]:
        """The sites that `do` can set and that these are computed from, in any world of this structure."""
        return {self._names[feed.row] for feed in self._route(sites).feeds.values() if feed.kind == "forced"}

    def categories(self, site: str) -> range | None:
        """The values that a discrete site takes, or None for a continuous one."""
        if self.sites[site].dtype.kind == "f":
            return None
        if site not in self._categories:
            seen = self.run(0, REFERENCE_PEOPLE, {}, [site])[site]
            least, most = int(seen.min()), int(seen.max())
            # A yes or no may be so rare that nobody shows it.
            self._categories[site] = range(2) if {least, most} <= {0, 1} else range(least, most + 1)
        return self._categories[site]

    def run(
        self,
        start: int,
        count: int,
        interventions: Mapping[str, Intervention],
        sites: Sequence[str],
    ) -> dict[str, Array]:
        """The values of some sites, for the people numbered from `start`."""
        route = self._route(sites, interventions)
        values = {
            site: np.empty((count, *self.sites[site].shape[1:]), self.sites[site].dtype) for site in sites
        }
        # Blocks always start at the same people, and a few at a time keep the noise small.
        for first in range(start - start % BLOCK, start + count, _PEOPLE_AT_ONCE):
            low, high = max(first, start), min(first + _PEOPLE_AT_ONCE, start + count)
            drawn = self._evaluate(self._batches(route, low, high - low), sites, interventions)
            for site, value in drawn.items():
                values[site][low - start : high - start] = value[low - first : high - first]
        return values

    def arms(
        self, start: int, count: int, sites: Sequence[str], always: Mapping[str, Intervention]
    ) -> Callable[[Mapping[str, Intervention]], dict[str, Array]]:
        """Draws some people's noise once, and then their `sites` under any interventions on those, on top of `always`.

        `start` is the first of a block.
        """
        # A probability is checked only where its site is drawn.
        sites = [*sites, *(site for site in self._bernoullis if mean_of(site) in sites)]
        batches = self._batches(self._route(sites, always), start, count)

        def arm(interventions: Mapping[str, Intervention]) -> dict[str, Array]:
            drawn = self._evaluate(batches, sites, {**always, **interventions})
            return {site: values[:count] for site, values in drawn.items()}

        return arm

    def run_experiment(
        self, arms: Sequence[Mapping[str, Intervention]], sites: Sequence[str]
    ) -> list[dict[str, Array]]:
        """Some sites in each arm. Every arm is the same block of fresh people."""
        route = self._route(sites, *arms)
        if (key := frozenset(feed.row for feed in route.feeds.values())) not in self._experiments:
            self._experiments[key] = self._batches(route, _FIRST_SUBJECT_OF_EXPERIMENTS, BLOCK)
        return [self._evaluate(self._experiments[key], sites, arm) for arm in arms]

    def _route(self, sites: Iterable[str], *arms: Mapping[str, Intervention]) -> PieceRoute:
        """To the sites asked for, and to those that an intervention reads."""
        read = [each for arm in arms for site, value in arm.items() for each in _needed(site, value)]
        return self._program.route({self._row[site] for site in (*sites, *read)})

    def _batches(self, route: PieceRoute, start: int, count: int) -> list[BlockBatch]:
        return batches_of(route, self._streams, self._names, start, count)

    def _evaluate(
        self, batches: Sequence[BlockBatch], sites: Sequence[str], interventions: Mapping[str, Intervention]
    ) -> dict[str, Array]:
        route = self._route(sites, interventions)
        inputs = [self._under(interventions, route, batch) for batch in batches]
        if self._bernoullis:
            self._check_chances(route, batches[0], interventions, inputs[0])
        return self._draw(sites, batches, inputs)

    def _draw(
        self, sites: Sequence[str], batches: Sequence[BlockBatch], inputs: Sequence[Values]
    ) -> dict[str, Array]:
        route, outputs = self._route(sites), self._program.outputs
        drawn = [(batch, batch.run(route, given)) for batch, given in zip(batches, inputs, strict=True)]
        return {
            site: np.concatenate(
                [batch.by_person(values[outputs[self._row[site]]]) for batch, values in drawn]
            )
            for site in sites
        }

    def _check_chances(
        self, route: PieceRoute, batch: BlockBatch, interventions: Mapping[str, Intervention], inputs: Values
    ) -> None:
        """On one batch, once for the world left alone and once for each value that is set."""

        def drawn_with(site: str, noise: Hashable, uniform: float) -> Array:
            return self._draw(
                [site], [batch], [{**inputs, noise: np.full_like(batch.noise[noise], uniform)}]
            )[site]

        arm = frozenset(
            (site, None if isinstance(to, Assignment) else to) for site, to in interventions.items()
        )
        uniforms = {
            self._names[feed.row]: name for name, feed in route.feeds.items() if feed.kind == "uniform"
        }
        for site in list(self._bernoullis):
            if site in uniforms and site not in interventions and (site, arm) not in self._checked:
                self._checked.add((site, arm))
                if warn_of_impossible_chances(site, partial(drawn_with, site, uniforms[site])):
                    self._bernoullis.remove(site)

    def _under(
        self, interventions: Mapping[str, Intervention], route: PieceRoute, batch: BlockBatch
    ) -> Values:
        """A batch's inputs, with what is forced, and with the values that keep their quantiles downstream of that.

        Both are worked out here and not in the program, so that users' functions may use NumPy and compile nothing.
        They are taken in order, since each moves what the later ones read.
        """
        if not interventions:
            return self._inputs
        program, inputs, people = self._program, dict(self._inputs), batch.people

        def value_and_parameters(row: int) -> list[Array]:
            output = program.families[row]
            drawn = np.asarray(batch.run(program.route([output]), inputs)[program.outputs[output]])
            return [batch.by_person(each) for each in drawn.swapaxes(0, 1)]

        rows = {self._row[site] for site in interventions}
        downstream = {
            feed.row for feed in route.feeds.values() if feed.kind == "carried" and feed.row > min(rows)
        }
        left_alone = {row: value_and_parameters(row) for row in downstream}
        inputs |= {program.carried[row]: batch.by_block(left_alone[row][0]) for row in downstream}
        for row in sorted(rows | downstream):
            site = self._names[row]
            if row in downstream:
                (natural, *before), (_, *after) = left_alone[row], value_and_parameters(row)
                ties = self._streams.uniform(component_streams(f"{site}.tie", natural[0].size), people)
                carried = self.structure.families[row].carried(
                    natural, before, after, ties.T.reshape(natural.shape)
                )
                inputs[program.carried[row]] = batch.by_block(carried)
            if row in rows:
                value: Any = interventions[site]
                if needed := _needed(site, value):
                    seen = self._draw(needed, [batch], [inputs])
                    value = forced_value(value, seen[site], seen, people)
                inputs[program.forced[row]] = batch.by_block(np.broadcast_to(value, people.shape))
        return inputs

    @cached_property
    def moments(self) -> Array:
        """Each mean and SD, fixed on reference people again and again until those upstream have settled."""
        sites, moments = self._plan.calibrated, self._plan.unit_moments
        if not sites:
            return moments
        inputs = self._program.inputs(self._plan.numbers, moments)
        batches = self._batches(self._route(sites), _FIRST_REFERENCE_PERSON, REFERENCE_PEOPLE)
        for _ in range(len(sites) + 2):
            before, drawn = moments, self._draw(sites, batches, [inputs] * len(batches))
            moments = np.array(
                [
                    self._recalibrated(site, drawn[site], *old)
                    for site, old in zip(sites, before, strict=True)
                ],
                np.float32,
            )
            if np.array_equal(before, moments):
                return moments
            inputs |= self._program.changed_moments(before, moments)
        raise InputError(f"the means and SDs of {', '.join(sites)} do not settle")

    def _recalibrated(self, site: str, values: Array, mean: float, sd: float) -> tuple[float, float]:
        seen_mean, seen_sd = float(values.mean(dtype=float)), float(values.std(dtype=float))
        if not 0 < seen_sd < np.inf:
            raise InputError(f"{site!r} cannot be standardised: its SD is {seen_sd}")
        if site not in self._plan.standardised:
            return seen_mean, seen_sd
        # Left alone once settled, so that its last bit does not depend on how long other sites take.
        if abs(seen_mean) < _SETTLED and abs(seen_sd - 1) < _SETTLED:
            return mean, sd
        return mean + sd * seen_mean, sd * seen_sd


def _needed(site: str, intervention: Intervention) -> list[str]:
    return [site, *intervention.reads] if isinstance(intervention, Assignment) else []
