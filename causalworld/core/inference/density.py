"""The joint density of each row's columns and latent sites. Rows are independent, given the world."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import biject_to

from causalworld.core.engine.model import SiteDistribution
from causalworld.core.engine.program import value as value_key
from causalworld.core.engine.summaries import log_factors, support
from causalworld.core.inference.evidence import RowEvidence
from causalworld.core.inference.program import by_row, drawn, run_choosing

BySite = Mapping[str, Any]


class Known(NamedTuple):
    """The used columns of some rows, and which of their values are seen."""

    values: BySite
    seen: BySite

    @classmethod
    def of(cls, evidence: RowEvidence, rows: Any) -> "Known":
        parts = evidence.rows.values, evidence.rows.seen
        return cls(*({site: part[site][rows] for site in evidence.used} for part in parts))


class Scored(NamedTuple):
    state: dict[str, Any]
    """Each latent site: a discrete one's value, or a continuous one's place on the real line."""
    values: dict[str, Any]
    terms: dict[str, Any]
    """The log density of each site, for each row."""
    priors: dict[str, Any]
    """The part of each latent site's term that is of what the row lacks, and so of what a redraw proposes."""

    @property
    def total(self) -> Any:
        total = sum(self.terms.values(), jnp.zeros(len(next(iter(self.values.values())))))
        return jnp.where(jnp.isnan(total), -jnp.inf, total)


class Density:
    def __init__(self, evidence: RowEvidence) -> None:
        self.evidence, prior = evidence, evidence.prior
        self.discrete = [site for site in evidence.latent if site in prior.discrete]
        self.continuous = [site for site in evidence.latent if site not in self.discrete]
        self.usual = {site: _usual(prior.places[site]) for site in self.continuous}
        self.rough = [
            site for site in evidence.latent if site in self.discrete or self._only_feeds_steps(site)
        ]
        """The latent sites that no gradient can guide."""

    def score(self, state: BySite, known: Known, redraw: BySite, key: jax.Array) -> Scored:
        """A latent site whose flag in `redraw` is set is drawn again where unseen, given its causes. Use `jit`."""
        solved, values = self.evidence.solved, dict(known.values)
        seen = {**known.seen, **{pivot: known.seen[site] for site, pivot in solved.items()}}
        if not solved:
            return self._score(state, known, redraw, key)[0]
        probes = {
            pivot: np.quantile(self.evidence.prior.values[pivot], [0.25, 0.75]).astype(np.float32)
            for pivot in solved.values()
        }

        def computed_at(pivots: BySite) -> BySite:
            computed = self._score(state, Known(values | dict(pivots), seen), redraw, key)[1]
            return {site: computed[site] for site in solved}

        stretch = {}
        for site, (low, high) in jax.vmap(computed_at)(probes).items():
            pivot = solved[site]
            slope = jnp.where(seen[site], (high - low) / np.ptp(probes[pivot]), 1)
            values[pivot] = probes[pivot][0] + (values[site] - low) / slope
            stretch[site] = -jnp.log(jnp.abs(slope))
        scored = self._score(state, Known(values, seen), redraw, key)[0]
        return scored._replace(terms=scored.terms | stretch)

    def _score(self, state: BySite, known: Known, redraw: BySite, key: jax.Array) -> tuple[Scored, BySite]:
        """Also what the program computes for each site that has no noise, whatever a column says."""
        evidence, scored, computed = self.evidence, Scored(dict(state), {}, {}, {}), {}

        def choose(site: str, distribution: SiteDistribution) -> Any:
            if site in evidence.needed and site not in evidence.noisy:
                value = computed[site] = drawn(distribution, key)
            elif site in state:
                value = self._latent(site, distribution, scored, redraw.get(site), known, key)
            else:
                value = jnp.zeros(distribution.shape(), distribution.site.dtype)
            if site in known.values:
                value = jnp.where(by_row(known.seen[site], value), known.values[site], value)
            if site in evidence.needed:
                scored.values[site] = value
                if site in evidence.noisy and site not in state:
                    scored.terms[site] = distribution.log_prob(value)
            return value

        values = run_choosing(evidence.world, len(next(iter(known.seen.values()))), choose)
        scored.values.update({site: values[site] for site in evidence.used})
        return scored, computed

    def _latent(
        self,
        site: str,
        distribution: SiteDistribution,
        scored: Scored,
        redraw: Any,
        known: Known,
        key: jax.Array,
    ) -> Any:
        place, is_discrete = scored.state[site], site in self.discrete
        seen = known.seen.get(site, jnp.zeros(len(place), bool))
        transform = (
            dist.transforms.IdentityTransform() if is_discrete else biject_to(distribution.derived(support))
        )
        # A part of a row can be drawn again only if it is independent of the rest.
        is_split = seen.ndim > 1 and site in self.evidence.prior.independent
        unseen = ~seen if is_split else ~seen.reshape(len(seen), -1).any(1)
        if redraw is not None:
            fresh = transform.inv(drawn(distribution, key)).astype(place.dtype)
            scored.state[site] = place = jnp.where(
                by_row(redraw, place) & by_row(unseen, place), fresh, place
            )
        free = transform(place)
        whole = jnp.where(by_row(seen, free), known.values.get(site, free), free).astype(
            distribution.site.dtype
        )
        if is_split:
            logs = distribution.derived(log_factors, {value_key(distribution.row): whole}).reshape(seen.shape)
        else:
            logs = distribution.log_prob(whole)
        scored.terms[site], scored.priors[site] = _sum(logs), _sum(logs, unseen)
        if not is_discrete:
            stretch = _sum(jnp.asarray(transform.log_abs_det_jacobian(place, free)), unseen)
            # Where a row has the value, its latent stands idle, and needs some density to stay put.
            scored.terms[site] += stretch + _sum(dist.Normal(*self.usual[site]).log_prob(place), seen)
            scored.priors[site] += stretch
        return whole

    def _only_feeds_steps(self, site: str) -> bool:
        evidence = self.evidence
        readers = [reader for reader in evidence.graph.succ[site] if reader in evidence.needed]
        return bool(readers) and all(
            reader not in evidence.noisy and evidence.prior.values[reader].dtype.kind != "f"
            for reader in readers
        )


def _usual(places: Any) -> tuple[Any, Any]:
    """A centre and a spread, which heavy tails do not move."""
    low, middle, high = np.nanquantile(places, [0.16, 0.5, 0.84], axis=0)
    return middle.astype(np.float32), np.maximum((high - low) / 2, 1e-12).astype(np.float32)


def _sum(terms: Any, where: Any = None) -> Any:
    """Within each row."""
    terms = terms if where is None else jnp.where(by_row(where, terms), terms, 0)
    return terms.sum(tuple(range(1, terms.ndim)))
