"""Runs a world's program with the sites' values chosen from outside."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from causalworld.core.engine.model import SiteDistribution, run_of
from causalworld.core.engine.program import natural, value
from causalworld.core.engine.simulator import Simulator

Choose = Callable[[str, SiteDistribution], Any]


def run_choosing(simulator: Simulator, people: int, choose: Choose) -> dict[str, Any]:
    """`choose` gives each site its value, from its distribution."""
    run, values = run_of(simulator.runner, people), {}
    for row, site in enumerate(simulator.sites):
        distribution = SiteDistribution(run, row, people)
        chosen = jnp.broadcast_to(
            jnp.asarray(choose(site, distribution), distribution.site.dtype), distribution.shape()
        )
        values[site] = run.values[value(row)] = run.values[natural(row)] = chosen
    return values


def drawn(distribution: SiteDistribution, key: jax.Array) -> Any:
    return distribution.sample(jax.random.fold_in(key, distribution.row) if distribution.site.noise else key)


def by_row(flags: Any, like: Any) -> Any:
    """Flags of rows or of their elements, shaped to broadcast against a site's values."""
    return flags.reshape(flags.shape + (1,) * (jnp.ndim(like) - flags.ndim))
