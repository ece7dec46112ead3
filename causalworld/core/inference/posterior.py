"""Posteriors and counterfactuals of rows, as ArviZ holds them."""

import json
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError, unknown
from causalworld.core.compiling import jit, tracing
from causalworld.core.engine.interventions import forced_value
from causalworld.core.engine.model import SiteDistribution, run_of
from causalworld.core.engine.program import natural, value
from causalworld.core.engine.simulator import Simulator, whole_number
from causalworld.core.engine.summaries import recovered_noise
from causalworld.core.engine.trace import Key
from causalworld.core.inference.density import Density
from causalworld.core.inference.evidence import RowEvidence, evidence_of, some_of
from causalworld.core.inference.program import by_row, drawn, run_choosing
from causalworld.core.inference.sampler import CHAINS, sample_rows
from causalworld.core.noise.distributions import NoRule
from causalworld.core.plan.roles import DATA_ROW

if TYPE_CHECKING:
    import arviz as az

MOST_NUMBERS = 2**29
_FEWEST_DRAWS = 4
_FAR_SCORE, _FAR_SHARE = 4.75, 1e-6
_UNUSED = "some columns could not be used:"

Finish = Callable[[dict[str, Any], Array, np.random.Generator], Mapping[str, Any]]
"""From the sites of some draws, and the row of each draw, to what is reported of them."""


def infer(
    world: Simulator, table: Any, sites: Iterable[str] | None, draws: int, seed: int
) -> "az.InferenceData":
    evidence = evidence_of(world, table)
    complete = {site for site in evidence.used if evidence.rows.seen[site].all()}
    wanted = _wanted(evidence, sites, [site for site in world.sites if site not in complete])
    return _collected(evidence, wanted, draws, seed)


def counterfactual(
    world: Simulator, table: Any, given: Mapping[str, Any], sites: Iterable[str] | None, draws: int, seed: int
) -> "az.InferenceData":
    evidence = evidence_of(world, table)
    if isinstance(given, Mapping):
        given = {site: _for_rows(site, each, evidence.rows.labels) for site, each in given.items()}
    forces = world.do(given).on_sites()
    moved = set[str]().union(*(nx.descendants(evidence.graph, site) for site in forces))
    for site, noise in evidence.held.items():
        if noise and site in moved:
            raise InputError(
                f"the intervention would change {site!r}, and its value does not give back its noise. "
                "Leave that column out of the table"
            )

    def under_intervention(were: dict[str, Any], rows: Array, rng: np.random.Generator) -> dict[str, Any]:
        runner, values = world.runner, dict(were)
        given = {key(row): were[site] for site, row in runner.rows.items() for key in (value, natural)}
        factual, run = (run_of(runner, len(rows), given) for _ in range(2))
        for site, row in runner.rows.items():
            if site in moved:
                before, after = (SiteDistribution(each, row, len(rows)) for each in (factual, run))
                noise = _noise_of(site, before, rng)
                new, old = (each.derived("natural", noise) for each in (after, before))
                after.refuse_faults(site, noise, list(forces))
                lost = rows[_is_beyond_its_noise(noise, were[site], old, new)]
                if (often := np.flatnonzero(np.bincount(lost) > CHAINS * draws / 100)).size:
                    raise InputError(
                        f"{site!r} in row {evidence.rows.labels[often[0]]} is further out in its tail than 1 in 10 "
                        "million, where its noise is lost. Leave that row out, or give the site a heavier tail"
                    )
                # So that where nothing has changed, rounding changes nothing.
                values[site] = run.values[natural(row)] = jnp.where(new == old, were[site], new)
            if site in forces:
                values[site] = forced_value(
                    forces[site], np.array(values[site]), jax.device_get(values), rows
                )
            run.values[value(row)] = values[site]
        # What the intervention does not reach stays as it was, whether or not it could count as evidence.
        for site in evidence.rows.values.keys() - moved - forces.keys():
            seen = by_row(evidence.rows.seen[site][rows], values[site])
            values[site] = jnp.where(seen, evidence.rows.values[site][rows], values[site])
        return values

    return _collected(evidence, _wanted(evidence, sites, world.sites), draws, seed, under_intervention)


def _for_rows(site: str, given: Any, labels: Array) -> Any:
    """A column of the table's own rows goes by their labels. Any other array goes with the rows in order."""
    if np.ndim(given) != 1:
        return given
    if len(given) != len(labels):
        raise InputError(f"{site!r} has {len(given)} values, for {len(labels)} rows")
    if hasattr(given, "iloc") and given.index.is_unique and set(given.index) == set(labels):
        given = given.loc[list(labels)]
    return np.asarray(given)


def _noise_of(site: str, factual: SiteDistribution, rng: np.random.Generator) -> dict[Key, Any]:
    spare = {Key("key", factual.row): rng.integers(2**32, size=(*factual.batch_shape, 2), dtype=np.uint32)}
    try:
        parts = factual.derived(recovered_noise, spare) if factual.site.noise else []
    except (NoRule, NotImplementedError):
        raise InputError(
            f"the intervention would change {site!r}, whose distribution does not give back its noise. "
            "Draw that site's noise as a site of its own, and compute it from that"
        ) from None
    return {key: part.T for key, part in zip(factual.site.noise, parts, strict=True)}


def _is_beyond_its_noise(noise: Mapping[Key, Any], was: Any, again: Any, new: Any) -> Array:
    """Whether each value is lost, by noise that is near its end and does not give that value again."""
    ends = [
        np.abs(each) > _FAR_SCORE if key.kind == "normal" else np.abs(each - 0.5) > 0.5 - _FAR_SHARE
        for key, each in jax.device_get(dict(noise)).items()
        if key.kind in ("normal", "uniform")
    ]
    was, again, new = (np.asarray(each, float).reshape(len(was), -1) for each in (was, again, new))
    with np.errstate(invalid="ignore"):
        is_kept = np.abs(again - was) <= np.abs(new - again) / 100 + 1e-4 * np.abs(was)
    return np.asarray(np.vstack([np.zeros(len(was), bool), *ends]).any(0) & ~is_kept.all(1))


def _wanted(evidence: RowEvidence, sites: Iterable[str] | None, usual: Iterable[str]) -> list[str]:
    asked = list(usual) if sites is None else [sites] if isinstance(sites, str) else list(sites)
    for site in asked:
        if site not in evidence.graph:
            raise unknown("site", site, evidence.graph)
    if not asked:
        raise InputError("there is no site to infer: the table gives them all, or `sites` is empty")
    beyond = evidence.unknown
    wanted = [site for site in asked if site not in beyond]
    lost = {site: beyond[site] for site in asked if site in beyond}
    is_refused = sites is not None or not wanted
    # Nobody misses which row of a model's data a person was drawn from.
    if lost and (is_refused or lost.keys() != {DATA_ROW}):
        columns = some_of(set[str]().union(*lost.values()))
        reason = (
            f"{columns}: computed with no noise of their own to give them a density, so there is no posterior of "
            f"{some_of(lost)}. Leave these columns out, or draw them from a distribution"
        )
        if is_refused:
            raise InputError(f"{_UNUSED} {reason}")
        warnings.warn(f"{_UNUSED} {reason}", stacklevel=4)
    return wanted


def _collected(
    evidence: RowEvidence, sites: list[str], draws: int, seed: int, finish: Finish | None = None
) -> "az.InferenceData":
    from causalworld.core.inference.arviz_import import arviz as az

    labels, like = evidence.rows.labels, evidence.prior.values
    if not isinstance(draws, Integral) or draws < _FEWEST_DRAWS:
        raise InputError(f"draws must be a whole number of at least {_FEWEST_DRAWS}, not {draws!r:.40}")
    if (numbers := CHAINS * draws * len(labels) * sum(like[site][0].size for site in sites)) > MOST_NUMBERS:
        raise InputError(
            f"the result would hold {numbers:,} numbers, and the limit is {MOST_NUMBERS:,}. "
            "Ask for fewer `sites` or `draws`, or pass fewer rows"
        )
    warn_of_unused(evidence)
    result = {
        site: np.empty((len(labels), CHAINS, draws, *like[site].shape[1:]), like[site].dtype)
        for site in sites
    }
    r_hat, ess = np.ones((2, len(labels)))
    rng = np.random.default_rng(whole_number("seed", seed, 0, 2**256))
    complete = jit(partial(_completed, evidence, list(like) if finish else sites))
    with tracing(evidence.world.plan.layout.double):
        for rows, sampled, mixing in sample_rows(Density(evidence), draws, rng):
            r_hat[rows], ess[rows] = mixing.r_hat, np.minimum(mixing.ess, CHAINS * draws)
            values = complete(sampled, jax.random.key(rng.integers(2**31)))
            if finish:
                values = finish(values, rows.repeat(CHAINS * draws), rng)
            for site in sites:
                result[site][rows] = np.reshape(values[site], result[site][rows].shape)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "More chains")
        return az.from_dict(
            {site: np.moveaxis(each, 0, 2) for site, each in result.items()},
            constant_data={"r_hat": r_hat, "ess": ess},
            coords={"row": labels},
            dims={name: ["row"] for name in (*sites, "r_hat", "ess")},
            attrs={"unused": json.dumps(dict(evidence.unused))},
        )


def warn_of_unused(evidence: RowEvidence) -> None:
    by_reason: dict[str, list[str]] = {}
    for column, reason in evidence.unused.items():
        by_reason.setdefault(reason, []).append(column)
    lines = [
        f"  {', '.join(names[:8])}{f' and {len(names) - 8} more' if len(names) > 8 else ''}: {reason}"
        for reason, names in by_reason.items()
    ]
    if lines:
        warnings.warn("\n".join([_UNUSED, *lines]), stacklevel=5)


def _completed(
    evidence: RowEvidence, sites: list[str], sampled: Mapping[str, Any], key: jax.Array
) -> dict[str, Any]:
    """Some sites, for each draw. Those that no column depends on are drawn given the others."""
    flat = {site: each.reshape(-1, *each.shape[3:]) for site, each in sampled.items()}
    values = run_choosing(
        evidence.world,
        len(next(iter(flat.values()))),
        lambda site, distribution: flat[site] if site in flat else drawn(distribution, key),
    )
    return {site: values[site] for site in sites}
