"""How traps say that a site is observed, made into sites of the program.

An analyst gets `SITE.observed` in the site's place. Errors come first, then limits, then gaps, and within each the
traps go in order of label, so the order of planting has no effect.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import Any

import jax.numpy as jnp
import networkx as nx
import numpyro.distributions as dist

from causalworld.core.plan.draft import Draft, Observation
from causalworld.core.plan.roles import NotApplicable, Recovery
from causalworld.core.plan.terms import Input, Term


def plant_observations(draft: Draft) -> None:
    """This waits for the last trap, since several may observe one site, or a site that another releases."""
    by_column = defaultdict(list)
    for each in sorted(draft.observations, key=lambda each: each.owner or ""):
        _require_one_column(draft, each)
        recovery = None if each.site in draft.released else draft.recoverable.get(each.site)
        by_column[(recovery and recovery.through) or each.site].append(each)
    for column in sorted(by_column):
        for each in by_column[column]:
            _require_no_cycle(draft, column, each)
        _replace_column(draft, column, by_column[column])


def reading_of(column: str) -> str:
    return f"{column}.observed"


def exact(site: str, owner: str) -> Observation:
    return Observation(site, Term.of("define", site, _exactly, {}, owner), None, None, None, owner)


def _exactly(value: Any) -> dist.Distribution:
    return dist.Delta(value)


def _require_one_column(draft: Draft, observation: Observation) -> None:
    """An analyst would learn these from elsewhere, and studies give them as they are."""
    site, recovery = observation.site, draft.recoverable.get(observation.site)
    known = [*draft.enrolment, *draft.genotypes, draft.layout.visits[0].roles.get("selected")]
    known += [protein.variant for protein in draft.cast.values()]
    proteins = draft.layout.proteome.ids if draft.layout.casts_on_demand else draft.cast
    if site in known or (recovery and not recovery.through) or site.partition(".")[0] in proteins:
        raise NotApplicable(
            f"cannot plant {observation.owner}: no one reading can replace {site!r}, since it is a protein or a "
            "genotype, says who has data, or is known through many columns"
        )


def _require_no_cycle(draft: Draft, column: str, observation: Observation) -> None:
    """Traps share one reading, so only here is it known which of them reads what it makes."""
    reads = nx.DiGraph((term.site, each.site) for term in draft.terms for each in term.inputs.values())
    errs_by = [each.site for each in observation.error.inputs.values()] if observation.error else []
    bounds = observation.least, observation.most, observation.where
    reads.add_node(root := object())
    reads.add_edges_from((root, each) for each in (*errs_by, *bounds) if isinstance(each, str))
    if made := nx.descendants(reads, root) & {reading_of(column), f"{column}.complete"}:
        raise NotApplicable(
            f"cannot plant {observation.owner}: how {column!r} is observed cannot follow {min(made)!r}, which is "
            f"the result; let it follow {column!r}"
        )


def _replace_column(draft: Draft, column: str, observations: Sequence[Observation]) -> None:
    reading, owner, measured = reading_of(column), observations[0].owner, column
    description = draft.tabulated.pop(column, column)
    errors = [each.error for each in observations if each.error]
    bounds = {
        f"{kind}_{place}": bound
        for place, each in enumerate(observations)
        for kind in ("least", "most", "where")
        if (bound := getattr(each, kind)) is not None
    }
    for place, error in enumerate(errors, 1):
        turn = sum(each.owner == error.owner for each in errors[:place])
        site = f"{error.owner}.{column}.read{turn}" if bounds or place < len(errors) else reading
        draft.terms.append(replace(error, site=site, inputs={**error.inputs, "value": Input(measured)}))
        measured = site
    given = {reading: f"{description}, as observed"}
    recovery = Recovery(f"{column} is known through {reading}", reading)
    if bounds:
        complete = f"{column}.complete"
        # Without a limit the flag must not read the value, or the graph would have gaps follow it.
        compared = 0 if all(key.startswith("where") for key in bounds) else measured
        for site, function, value in (complete, _complete, compared), (reading, _reading, measured):
            draft.terms.append(Term.of("define", site, function, {"value": value, **bounds}, owner))
        given[complete] = f"Whether {reading} is neither missing nor cut short: 0 or 1"
        # A fixed limit, such as the end of a study, depends on nothing. Positivity says whether it comes too soon.
        times = tuple(each for each in _of_kind("most", bounds) if isinstance(each, str))
        is_censored = _of_kind("most", bounds) and not _of_kind("least", bounds)
        recovery = Recovery(
            f"{recovery.assumption} where {complete} is 1, and the same relations hold where it is 0",
            reading,
            complete,
            measured,
            *((times, tuple(_of_kind("where", bounds))) if is_censored else ()),
        )
    read = [site for site, each in draft.recoverable.items() if each.through == column] or [column]
    draft.recoverable |= dict.fromkeys(read, recovery)
    draft.released[:] = [*(site for site in draft.released if site != column), *given]
    draft.tabulated |= given


def _of_kind(kind: str, bounds: dict[str, Any]) -> list[Any]:
    return [each for key, each in bounds.items() if key.startswith(kind)]


def _cut(value: Any, bounds: dict[str, Any]) -> Any:
    value = reduce(jnp.maximum, _of_kind("least", bounds), value)
    return reduce(jnp.minimum, _of_kind("most", bounds), value)


def _is_present(bounds: dict[str, Any]) -> Any:
    return reduce(and_, [each != 0 for each in _of_kind("where", bounds)], True)


def _complete(value: Any, **bounds: Any) -> dist.Distribution:
    return dist.Delta(((_cut(value, bounds) == value) & _is_present(bounds)).astype(int))


def _reading(value: Any, **bounds: Any) -> dist.Distribution:
    return dist.Delta(jnp.where(_is_present(bounds), _cut(value, bounds), jnp.nan))
