"""A world's people, under the interventions that `do` has made. All that measures a world draws them here."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import psutil

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError, unknown
from causalworld.core.engine.interventions import Intervention, Rule, check_reads, checked, reads_of
from causalworld.core.engine.program import Site, value
from causalworld.core.engine.runner import MOST_PEOPLE, REFERENCE_PEOPLE, Batch, Runner
from causalworld.core.engine.summaries import SUMMARIES, bounds, log_probability, mean
from causalworld.core.engine.trace import Key
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.plan import Plan
from causalworld.core.plan.planting import with_sites_for

Arm = Callable[..., dict[str, Array]]
"""Draws one group of people under some further interventions. With `lenient=True`, a person's fault gives NaN."""

_FIRST_SUBJECT_OF_EXPERIMENTS = MOST_PEOPLE


class Simulator:
    """Where it takes sites, it also takes their summaries, such as `mean_of(site)`."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.runner = runner = Runner(plan)
        self.interventions: dict[str, Intervention] = {}
        self._categories: dict[str, range] = {}
        self._batches: Callable[[int, int], list[Batch]] = lambda *people: list(runner.batches(*people))
        self._kept_batches = cache(self._batches)

    @cached_property
    def sites(self) -> tuple[str, ...]:
        return tuple(self.runner.names)

    def site(self, name: str) -> Site:
        if name not in self.runner.rows:
            raise unknown("site", name, self.sites)
        return self.runner.program.sites[self.runner.rows[name]]

    def has(self, name: str) -> bool:
        """Whether there is such a site, or such a summary of one."""
        if name in self.runner.rows:
            return True
        if (key := self._summary(name)) is None or not (
            piece := self.runner.program.piece(key)
        ).tree.num_leaves:
            return False
        return key.kind is not bounds or any(read.kind != "argument" for read in piece.reads)

    def do(self, interventions: Mapping[str, Any]) -> Self:
        if not isinstance(interventions, Mapping):
            raise InputError('do() takes a mapping, such as {"PROT_0123": -1.645}')
        read = [
            site for each in interventions.values() if isinstance(each, Rule) for site in each.sites.values()
        ]
        changed = self.naming([*read, *interventions]).left_alone()
        changed.interventions.update(self.interventions)
        for name, given in interventions.items():
            is_protein = self.plan.is_protein(name)
            for site in changed.plan.sites_set_by(name):
                changed.interventions[site] = checked(
                    name, given, None if is_protein else changed.categories(name)
                )
        for site, intervention in changed.interventions.items():
            if reads_of(intervention):
                check_reads(site, intervention, changed.sites)
        return changed

    def naming(self, names: Iterable[str]) -> Self:
        """The same people, with sites for any proteins among these, where a model makes them on demand."""
        if (plan := with_sites_for(self.plan, names)) is self.plan:
            return self
        named = type(self)(plan)
        named.interventions = self.interventions
        return named

    def left_alone(self) -> Self:
        simulator = copy.copy(self)
        simulator.interventions = {}
        return simulator

    def draw(self, people: int, *, start: int = 0, sites: Iterable[str] | None = None) -> dict[str, Array]:
        start = whole_number("start", start, 0, MOST_PEOPLE - 1)
        people = whole_number("people", people, 1, MOST_PEOPLE - start)
        names = [sites] if isinstance(sites, str) else list(self.sites if sites is None else sites)
        if (named := self.naming(names)) is not self:
            return named.draw(people, start=start, sites=names)
        found = {name: self.site(name) for name in names}
        needed = people * sum(math.prod(site.shape) * site.dtype.itemsize for site in found.values())
        if needed > 2**30 and needed > (free := psutil.virtual_memory().available):
            raise InputError(
                f"{people:,} people would take {needed / 2**30:,.1f} GiB, and {free / 2**30:,.1f} are free; "
                "draw fewer `sites`, or some people at a time with `start`"
            )
        drawn, done = {name: np.empty((people, *site.shape), site.dtype) for name, site in found.items()}, 0
        setting = self.on_sites()
        keys = [self.key(name) for name in names]
        # A batch at a time keeps the noise small.
        for batch in self.runner.batches(start, people):
            for name, part in zip(names, self.runner.results(batch, keys, setting), strict=True):
                drawn[name][done : done + len(part)] = part
            done += batch.asked.stop - batch.asked.start
        return drawn

    def arms(self, start: int, people: int, sites: Sequence[str], noise: Mapping[Key, Array] = {}) -> Arm:
        """Draws some people's noise once, unless it is given, and then their sites under any interventions."""
        batches = self.runner.with_noise(start, people, noise) if noise else self._batches(start, people)
        return partial(self._results, batches, sites)

    def keeping_people(self) -> Self:
        """For many questions in a row. What `arms` draws of some people is kept for as long as this copy is."""
        simulator = copy.copy(self)
        simulator._batches = cache(self._batches)
        return simulator

    def experiment(self, sites: Sequence[str]) -> dict[str, Array]:
        """Every experiment has the same block of people, who are in no cohort."""
        return self._results(self._kept_batches(_FIRST_SUBJECT_OF_EXPERIMENTS, BLOCK), sites, {})

    def log_probabilities(
        self, drawn: Mapping[str, Array], sites: Iterable[str]
    ) -> dict[str, tuple[Array, Array]]:
        """Each site's value, and its `log_probability` given its parents. `drawn` has every site that has noise."""
        rows = {site: self.runner.rows[site] for site in sites}
        scored = {site: Key(log_probability, row) for site, row in rows.items() if site in drawn}
        found = self.runner.given(drawn, [*map(value, rows.values()), *scored.values()])
        logs = dict(zip(scored, found[len(rows) :], strict=True))
        return {
            site: (each, logs.get(site, np.zeros(len(each)))) for site, each in zip(rows, found, strict=False)
        }

    def causes(self, sites: Iterable[str]) -> set[str]:
        """The sites that `do` can set and that these are computed from, in any world of this structure."""
        program, names = self.runner.program, self.runner.names
        keys = [self.key(name) for name in sites]
        rows = {key.of for key in program.ancestors(keys) if key.kind == "value"} | {key.of for key in keys}
        return {names[row] for row in rows if program.sites[row].can_be_set}

    def may_move(self, exposures: Iterable[str], outcomes: Iterable[str]) -> bool:
        return not self.causes(outcomes).isdisjoint(
            site for name in exposures for site in self.plan.sites_set_by(name)
        )

    def start_compiling(self) -> None:
        """For a caller that has other work to do before it draws."""
        self.runner.start_compiling([value(row) for row in range(len(self.sites))])

    def moved_without_rule(self, causes: Iterable[str], effects: Iterable[str]) -> Iterator[str]:
        """The sites between these whose distribution has no rule, so that a person keeps no noise there."""
        runner = self.runner
        moved = runner.program.reached([value(runner.rows[site]) for site in causes if site in runner.rows])
        for key in runner.program.ancestors(value(runner.rows[site]) for site in effects):
            if key.kind == "natural" and key in moved and runner.program.sites[key.of].without_rule:
                yield runner.names[key.of]

    def sd(self, site: str) -> float:
        """What a site is divided by to standardise it."""
        if site not in self.plan.standardised:
            return 1.0
        return float(self.runner.moments[self.plan.calibrated.index(site), 1])

    def categories(self, site: str) -> range | None:
        """The values that `do` may give a discrete site, or None for a continuous one."""
        if self._settable(site).dtype.kind == "f":
            return None
        if site not in self._categories:
            seen = self.left_alone().arms(0, REFERENCE_PEOPLE, [site])({}, lenient=True)[site]
            least, most = int(np.nanmin(seen)), int(np.nanmax(seen))
            # A yes or no may be so rare that nobody shows it.
            self._categories[site] = range(2) if {least, most} <= {0, 1} else range(least, most + 1)
        return self._categories[site]

    def on_sites(self, further: Mapping[str, Intervention] = {}) -> dict[str, Intervention]:
        """No site reads a protein outside the cast, so setting one leaves the program as it is."""
        setting = {
            site: to for site, to in (self.interventions | dict(further)).items() if site in self.runner.rows
        }
        for site in setting:
            self._settable(site)
        for site, relations in self.plan.layout.derived.items() if setting else ():
            causes = self.causes([site])
            for derived, relation in () if causes.isdisjoint(setting) else relations.items():
                if self.causes(derived).isdisjoint(setting) and not causes.issuperset(derived):
                    raise InputError(
                        f"{relation}, so {site!r} cannot be {'set' if site in setting else 'moved'} alone; compute "
                        "the one from the other inside the model, or set both"
                    )
        return setting

    def _results(
        self,
        batches: Sequence[Batch],
        sites: Sequence[str],
        further: Mapping[str, Intervention],
        lenient: bool = False,
    ) -> dict[str, Array]:
        setting = self.on_sites(further)
        keys = [self.key(name, setting) for name in sites]
        parts = [self.runner.results(batch, keys, setting, lenient) for batch in batches]
        return {name: np.concatenate(each) for name, *each in zip(sites, *parts, strict=True)}

    def key(self, name: str, setting: Mapping[str, Intervention] = {}) -> Key:
        if (key := None if name in self.runner.rows else self._summary(name)) is None:
            return value(self.runner.rows[name])
        return value(key.of) if key.kind is mean and self.sites[key.of] in setting else key

    def _summary(self, name: str) -> Key | None:
        kind, _, site = name.partition(" of ")
        return (
            Key(SUMMARIES[kind], self.runner.rows[site])
            if kind in SUMMARIES and site in self.runner.rows
            else None
        )

    def _settable(self, name: str) -> Site:
        if name in self.runner.rows:
            if not (site := self.site(name)).can_be_set:
                remedy = (
                    "" if site.is_sample else "; sample it from dist.Delta, and leave it out of any reparam"
                )
                raise InputError(
                    f"do() sets sample sites with one number a person, and {name!r} is not one{remedy}"
                )
            return site
        if name in self.plan.layout.named_parameters:
            raise InputError(
                f"do() sets a person's sites, and {name!r} is a parameter that everyone shares; "
                "choose its value with from_numpyro's `posterior`"
            )
        if not (proteins := self.plan.layout.proteome.ids):
            raise unknown("site", name, self.sites)
        raise InputError(f"{unknown('protein or site', name, proteins)}, and those in `world.sites`")


def whole_number(name: str, given: Any, least: int, most: int) -> int:
    if not isinstance(given, Integral) or not least <= int(given) <= most:
        limit = f"{most:,}" if most < 2**64 else f"2**{most.bit_length() - 1}"
        raise InputError(f"{name} must be a whole number from {least} to {limit}, not {given!r:.40}")
    return int(given)
