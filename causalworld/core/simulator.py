"""Runs one world's compiled program over blocks of people."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any

import jax
import numpy as np

from causalworld.core.chances import warn_of_impossible_chances
from causalworld.core.compiling import Kernel, program_of
from causalworld.core.errors import InputError
from causalworld.core.interventions import Assignment, Intervention, forced_value
from causalworld.core.plan import Plan
from causalworld.core.streams import BLOCK, Array, component_streams
from causalworld.core.structures import users_sites

Noise = list[dict[str, Array]]

# People are numbered from 0. Those past this limit are kept for experiments and for calibration.
MOST_PEOPLE = 2**31
_FIRST_SUBJECT_OF_EXPERIMENTS = MOST_PEOPLE
_FIRST_REFERENCE_PERSON = MOST_PEOPLE + 2**30
REFERENCE_PEOPLE = 32 * BLOCK
_SETTLED = 1e-4
_PEOPLE_AT_ONCE = 16 * BLOCK
_NOBODY = np.arange(0)


class Simulator:
    """A plan, compiled and calibrated. Worlds that differ only by interventions share one."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._streams = plan, plan.streams
        self._program = program_of(plan)
        self.structure = self._program.structure
        self._names = list(plan.site_names(self._program.structure.keys).values())
        self.sites = dict(zip(self._names, self._program.structure.shapes, strict=True))
        self.forcible = [self._names[row] for row in self._program.forcible]
        self._row = {site: row for row, site in enumerate(self._names)}
        self._experiments: dict[tuple[int, ...], tuple[Noise, dict[str, Array]]] = {}
        self._categories: dict[str, range] = {}
        self._bernoullis = users_sites(plan, (self._names[row] for row in self.structure.bernoullis))
        self._checked: set[Hashable] = set()

    @cached_property
    def numbers(self) -> Any:
        with jax.enable_x64(False):
            return jax.device_put(self._plan.numbers)

    def start_compiling(self) -> None:
        """For a caller that has other work to do before it draws."""
        self._program.kernel(self._program.every_row)
        if self._plan.calibrated:
            self._program.kernel(self._rows_for(self._plan.calibrated))

    def sd(self, site: str) -> float:
        """What a site is divided by to standardise it."""
        if site not in self._plan.standardised:
            return 1.0
        return float(self.moments[self._plan.calibrated.index(site), 1])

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
        kernel = self._program.cheapest_kernel(self._rows_for(sites, interventions), count)
        values = {
            site: np.empty((count, *self.sites[site].shape[1:]), self.sites[site].dtype) for site in sites
        }
        moments = self.moments
        # Blocks always start at the same people, and a few at a time keep the noise small.
        for first in range(start - start % BLOCK, start + count, _PEOPLE_AT_ONCE):
            low, high = max(first, start), min(first + _PEOPLE_AT_ONCE, start + count)
            noise = self._noise(kernel, first, high - first)
            # Those who only fill up a block are treated as the nearest who was asked for.
            people = np.arange(first, first + len(noise) * BLOCK).clip(low, high - 1)
            drawn = self._evaluate(kernel, moments, noise, sites, interventions, people)
            for site, value in drawn.items():
                values[site][low - start : high - start] = value[low - first : high - first]
        return values

    def arms(
        self, start: int, count: int, sites: Sequence[str], always: Mapping[str, Intervention]
    ) -> Callable[[Mapping[str, Intervention]], dict[str, Array]]:
        """Draws some people's noise once, and then their `sites` under any interventions on those, on top of `always`.

        `start` is the first of a block.
        """
        kernel = self._program.cheapest_kernel(self._rows_for(sites, always), 3 * count)
        noise = self._noise(kernel, start, count)
        people = np.arange(start, start + len(noise) * BLOCK).clip(max=start + count - 1)

        def arm(interventions: Mapping[str, Intervention]) -> dict[str, Array]:
            drawn = self._evaluate(kernel, self.moments, noise, sites, {**always, **interventions}, people)
            return {site: values[:count] for site, values in drawn.items()}

        return arm

    def run_experiment(
        self, arms: Sequence[Mapping[str, Intervention]], sites: Sequence[str]
    ) -> list[dict[str, Array]]:
        """Some sites in each arm. Every arm is the same block of fresh people, run through the same kernel."""
        kernel = self._program.kernel(self._rows_for(sites, *arms))
        if (key := tuple(kernel.places)) not in self._experiments:
            noise = self._noise(kernel, _FIRST_SUBJECT_OF_EXPERIMENTS, BLOCK)
            computed = [self._names[row] for row in kernel.places]
            self._experiments[key] = noise, self._evaluate(kernel, self.moments, noise, computed)
        noise, left_alone = self._experiments[key]
        people = _FIRST_SUBJECT_OF_EXPERIMENTS + np.arange(BLOCK)
        return [
            self._evaluate(kernel, self.moments, noise, sites, arm, people) if arm else left_alone
            for arm in arms
        ]

    def _rows_for(self, sites: Sequence[str], *arms: Mapping[str, Intervention]) -> frozenset[int]:
        """The sites asked for, and those that an intervention reads."""
        read = [each for arm in arms for site, value in arm.items() for each in _needed(site, value)]
        return frozenset(self._row[site] for site in (*sites, *read))

    def _noise(self, kernel: Kernel, first: int, count: int) -> Noise:
        streams = kernel.pruned.streams(self._names)
        blocks = -(-count // BLOCK)
        people = np.arange(first, first + blocks * BLOCK)
        draw = {"normal": self._streams.normal, "uniform": self._streams.uniform}
        noise = {kind: np.hsplit(draw[kind](names, people), blocks) for kind, names in streams.items()}
        return [{kind: np.ascontiguousarray(noise[kind][block]) for kind in noise} for block in range(blocks)]

    def _evaluate(
        self,
        kernel: Kernel,
        moments: Array,
        noise: Noise,
        sites: Sequence[str],
        interventions: Mapping[str, Intervention] = MappingProxyType({}),
        people: Array = _NOBODY,
    ) -> dict[str, Array]:
        blocks = []
        for place, block in enumerate(noise):
            run = partial(kernel, self.numbers, moments, block)
            forced, carried = self._program.nothing_forced, dict[int, Array]()
            if interventions:
                forced, carried = self._forced(kernel, run, interventions, people[place * BLOCK :][:BLOCK])
            blocks.append(run(forced, carried)[0])
            # Calibration gives no `people`, and is not checked, since its moments have not settled.
            if self._bernoullis and not place and len(people):
                self._check_chances(kernel, block, interventions, forced, carried)
        return self._gather(kernel, blocks, sites)

    def _check_chances(
        self,
        kernel: Kernel,
        noise: Mapping[str, Array],
        interventions: Mapping[str, Intervention],
        *set_to: Any,
    ) -> None:
        """On one block, once for the world left alone and once for each value that is set."""

        def draw(site: str, noise: Mapping[str, Array]) -> Array:
            return self._gather(kernel, [kernel(self.numbers, self.moments, noise, *set_to)[0]], [site])[site]

        arm = frozenset(
            (site, None if isinstance(to, Assignment) else to) for site, to in interventions.items()
        )
        for site in list(self._bernoullis):
            if (
                self._row[site] in kernel.places
                and site not in interventions
                and (site, arm) not in self._checked
            ):
                self._checked.add((site, arm))
                streams = kernel.pruned.streams(self._names)["uniform"]
                if warn_of_impossible_chances(site, partial(draw, site), noise, streams):
                    self._bernoullis.remove(site)

    def _forced(
        self,
        kernel: Kernel,
        run: Callable[..., Any],
        interventions: Mapping[str, Intervention],
        people: Array,
    ) -> tuple[Any, dict[int, Array]]:
        """What to force on one block of people, and the values that keep their quantiles downstream of that.

        Both are worked out here and not in the kernel, so that users' functions may use NumPy and compile nothing.
        The block is run for each in turn, since those before it move what it reads.
        """
        forced, carried = np.array(self._program.nothing_forced), dict[int, Array]()
        rows = {self._row[site] for site in interventions}
        downstream = {row for row in kernel.nothing_carried if row > min(rows)}
        left_alone = jax.device_get(run(forced, carried)[1]) if downstream else {}
        carried |= {row: left_alone[row][0] for row in downstream}
        for row in sorted(rows | downstream):
            site = self._names[row]
            if row in downstream:
                (natural, *before), (_, *after) = left_alone[row], np.asarray(run(forced, carried)[1][row])
                ties = self._streams.uniform(component_streams(f"{site}.tie", natural[0].size), people)
                family = self._program.structure.families[row]
                carried[row] = family.carried(natural, before, after, ties.T.reshape(natural.shape))
            if row in rows:
                value: Any = interventions[site]
                if needed := _needed(site, value):
                    seen = self._gather(kernel, [run(forced, carried)[0]], needed)
                    value = forced_value(value, seen[site], seen, people)
                forced[row] = value
        return forced, carried

    def _gather(
        self, kernel: Kernel, blocks: Sequence[Mapping[str, jax.Array]], sites: Sequence[str]
    ) -> dict[str, Array]:
        flat = {name: [np.asarray(block[name]) for block in blocks] for name in blocks[0]}
        values = {}
        for site in sites:
            name, place = kernel.places[self._row[site]]
            joined = np.concatenate([block[place] for block in flat[name]])
            values[site] = joined.reshape(len(blocks) * BLOCK, *self.sites[site].shape[1:])
        return values

    @cached_property
    def moments(self) -> Array:
        """Each mean and SD, fixed on reference people again and again until those upstream have settled."""
        sites, moments = self._plan.calibrated, self._plan.unit_moments
        if not sites:
            return moments
        kernel = self._program.kernel(self._rows_for(sites))
        noise = self._noise(kernel, _FIRST_REFERENCE_PERSON, REFERENCE_PEOPLE)
        for _ in range(len(sites) + 2):
            before, drawn = moments, self._evaluate(kernel, moments, noise, sites)
            moments = np.array(
                [
                    self._recalibrated(site, drawn[site], *old)
                    for site, old in zip(sites, before, strict=True)
                ],
                np.float32,
            )
            if np.array_equal(before, moments):
                return moments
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
