"""Decides how each released column can count as evidence.

A site with noise of its own has a density, and is weighed by it. One that is computed from others has none.
If it is linear in a hidden site that moves no other column, it fixes that site, and takes its density from it.
If its hidden causes matter to nothing else, it is held at its data. Otherwise it is left out.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import networkx as nx
import numpy as np

from causalworld.base.errors import InputError
from causalworld.core.compiling import tracing
from causalworld.core.engine.dependence.sites import read_dependence
from causalworld.core.engine.model import SiteDistribution
from causalworld.core.engine.simulator import Simulator
from causalworld.core.inference.columns import ReleasedRows, read_rows
from causalworld.core.inference.prior import Prior
from causalworld.core.inference.program import by_row, run_choosing
from causalworld.core.plan.roles import DATA_ROW

_ROUNDED = 0.05  # in SDs of a column


@dataclass(frozen=True)
class RowEvidence:
    world: Simulator
    rows: ReleasedRows
    prior: Prior
    graph: nx.DiGraph
    noisy: frozenset[str]
    used: tuple[str, ...]
    solved: Mapping[str, str]
    """Each computed column that fixes a hidden site, with that site."""
    held: Mapping[str, frozenset[str]]
    """Each other computed column that is used, with the hidden noise that is its alone."""
    needed: tuple[str, ...]
    """The sites that the columns' densities depend on, in the order drawn."""
    latent: tuple[str, ...]
    """Those of them that have noise, and that some row does not fix."""
    unused: Mapping[str, str]
    """Why each other column is left out, or counts for less than it says."""

    @property
    def unknown(self) -> dict[str, set[str]]:
        """The hidden sites that held columns say something of, though not what, each with those columns."""
        onward, found = self.graph.subgraph(self.graph.nodes - set(self.held)), dict[str, set[str]]()
        for column, noise in self.held.items():
            for site in noise.union(*(nx.descendants(onward, each) for each in noise)):
                found.setdefault(site, set()).add(column)
        return found


def evidence_of(world: Simulator, table: Any) -> RowEvidence:
    if world.interventions:
        raise InputError(
            "rows are of a world left alone, and this one is under do(); see world.counterfactual"
        )
    rows, dependence = read_rows(world, table), read_dependence(world.runner)
    noisy = frozenset(
        site
        for site, parts in dependence.sources.items()
        if any(at.is_noise for part in parts for at in part)
    )
    _refuse_unknown_categories(world, rows, dependence.graph)
    sorter = _ColumnSorter(world, rows, dependence.graph, noisy)
    while (site := sorter.last_unusable()) is not None:
        sorter.leave_out(site)
    evidence = sorter.evidence()
    if not evidence.used:
        reasons = "; ".join(f"{site}: {evidence.unused[site]}" for site in rows.values)
        raise InputError(f"no column can count as evidence. {reasons}")
    for site in evidence.used:
        if rows.seen[site].ndim > 1 and not evidence.prior.may_lack_a_part(site):
            raise InputError(
                f"a row has only a part of {site!r}, whose elements are computed, or bound one another; "
                "fill its gaps, or make all of it a gap in such rows"
            )
    for site in evidence.held:
        if not sorter.hidden_noise(site):
            _refuse_contradiction(evidence, site)
    return evidence


def _refuse_contradiction(evidence: RowEvidence, site: str) -> None:
    """Other columns give this one. They may have been rounded, so they are moved a little either way."""
    rows, prior = evidence.rows, evidence.prior
    between = {site, *nx.ancestors(evidence.graph, site)} - evidence.noisy
    room = {
        name: _ROUNDED * prior.values[name].std(0) * (each.dtype.kind == "f")
        for name, each in rows.values.items()
    }

    def choose(way: int, name: str, distribution: SiteDistribution) -> Any:
        if name != site and name in evidence.used and rows.seen[name].all():
            return rows.values[name] + way * np.nan_to_num(room[name])
        return distribution.derived("natural") if name in between else 0

    with tracing(evidence.world.plan.layout.double):
        found = [
            run_choosing(evidence.world, len(rows.labels), partial(choose, way))[site] for way in (0, -1, 1)
        ]
    given, allowed = rows.values[site], room[site] + 1e-5 * np.abs(found[0])
    is_off = (given < np.min(found, 0) - allowed) | (given > np.max(found, 0) + allowed)
    for row in np.nonzero(is_off & by_row(rows.seen[site], given))[0]:
        raise InputError(
            f"row {rows.labels[row]} cannot come from this world: {site} = {given[row]}, and the other columns make "
            f"it {found[0][row]}. Correct it, or leave that column out"
        )


def _refuse_unknown_categories(world: Simulator, rows: ReleasedRows, graph: nx.DiGraph) -> None:
    """A column of a model's data has no density to rule a value out, and JAX would clamp an index past the end."""
    for site in rows.values.keys() & graph.succ.get(DATA_ROW, {}).keys():
        try:
            if world.site(site).can_be_set:
                world.do({site: rows.values[site][rows.seen[site]]})
        except InputError as error:
            raise InputError(
                f"the column {site!r} has a value that this world's data lack: {error}"
            ) from None


class _ColumnSorter:
    def __init__(
        self, world: Simulator, rows: ReleasedRows, graph: nx.DiGraph, noisy: frozenset[str]
    ) -> None:
        self._world, self._rows, self._graph, self._noisy = world, rows, graph, noisy
        self._used, self._unused = list(rows.values), dict(rows.ignored)
        self._prior = Prior(world, noisy)
        self._is_linear = cache(self._prior.is_linear)
        self._take_stock()
        # The genotypes all but give ancestry away, and it would be a pity to lose them all for its sake.
        self._known_groups = {site for site in world.plan.recoverable if site in self._prior.discrete}

    def last_unusable(self) -> str | None:
        for site in reversed(self._computed()):
            shared = set() if site in self._solved else self._shared(site)
            matters = self._noisy & nx.descendants(self._graph, site)
            if shared - self._known_groups or (shared and not matters):
                return site
        return None

    def leave_out(self, site: str) -> None:
        self._unused[site] = (
            f"it is computed from the hidden {some_of(self._shared(site))}, with no noise of its own to give it a "
            "density"
        )
        if DATA_ROW in self._shared(site):
            self._unused[site] = (
                "the model's own columns count only if every row has them all; infer the complete rows on their own"
            )
        self._used.remove(site)
        self._take_stock()

    def evidence(self) -> RowEvidence:
        solved = self._solved
        held = [site for site in self._computed() if site not in solved]
        unused = self._unused | {
            site: f"it is held at its data, and what it says of {some_of(shared)} is not used"
            for site in held
            if (shared := self._shared(site))
        }
        needed = self._needed()
        fixed = self._complete | {solved[site] for site in solved.keys() & self._complete}
        return RowEvidence(
            self._world,
            self._rows,
            self._prior,
            self._graph,
            self._noisy,
            tuple(self._used),
            solved,
            {site: frozenset(self.hidden_noise(site) - self._known_groups) for site in held},
            tuple(site for site in self._graph if site in needed),
            tuple(site for site in self._graph if site in (needed & self._noisy) - fixed),
            unused,
        )

    def _computed(self) -> list[str]:
        return [site for site in self._used if site not in self._noisy]

    def _take_stock(self) -> None:
        self._complete = {site for site in self._used if self._rows.seen[site].all()}
        self._solved = {site: pivot for site in self._computed() if (pivot := self._pivot(site))}

    def _upstream(self, sites: Iterable[str], barred: str | None = None) -> set[str]:
        """What these are computed from, as far back as the columns that every row has."""
        found, ends, todo = set[str](), self._complete | {barred}, list(sites)
        while todo:
            new = set(self._graph.pred[todo.pop()]) - found
            found |= new
            todo += new - ends
        return found

    def hidden_noise(self, site: str) -> set[str]:
        return (self._upstream([site]) & self._noisy) - self._complete

    def _needed(self, barred: str | None = None) -> set[str]:
        """With `barred`, the sites that are needed otherwise than through that one."""
        held_for_all = self._complete - self._noisy - self._solved.keys()
        roots = set(self._used) - held_for_all - {barred}
        return roots | self._upstream(roots, barred)

    def _shared(self, site: str) -> set[str]:
        return self.hidden_noise(site) & (self._needed(site) | self._world.plan.recoverable.keys())

    def _pivot(self, site: str) -> str | None:
        """The hidden site that a computed column fixes, if there is one."""
        if not self._prior.is_number(site):
            return None
        others = [other for other in self._used if other != site]
        taken = self._upstream(others, barred=site).union(others)
        own = self.hidden_noise(site) - taken
        for pivot in (each for each in reversed(list(self._graph)) if each in own):
            between = nx.descendants(self._graph, pivot) & own
            if self._prior.is_number(pivot) and not between and self._is_linear(site, pivot):
                return str(pivot)
        return None


def some_of(sites: Iterable[str]) -> str:
    names = sorted(sites, key=lambda name: (name.lower() != name, name))
    return ", ".join(names[:3]) + (" and others" if len(names) > 3 else "")
