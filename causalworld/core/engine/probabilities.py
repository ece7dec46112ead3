"""How probable a world's own program finds some people's values."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.interpreters.partial_eval import dce_jaxpr
from numpyro import handlers

from causalworld.base.arrays import Array
from causalworld.core.engine.tracing import tracing
from causalworld.core.noise.people_first import unwrapped
from causalworld.core.world import World

Scorer = Callable[[Mapping[str, Array], Iterable[str]], dict[str, tuple[Array, Array]]]


def log_probabilities(world: World, like: Mapping[str, Array]) -> Scorer:
    """A function of `drawn`, which is shaped `like` the values of every site that has noise, and of some sites.

    It computes the other sites from those. For each site asked for, it gives each person's value and its log density
    or mass given the parents: -inf outside the support, and NaN where there is none, as at a scale of 0.
    """
    model, sites, people = world.model, set(world.sites), len(next(iter(like.values())))

    def run(drawn: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        trace = handlers.trace(handlers.substitute(handlers.seed(model, 0), drawn)).get_trace(people)
        return {
            site: (each["value"], _log_probability(each) if site in drawn else jnp.zeros(people))
            for site, each in trace.items()
            if site in sites
        }

    with tracing():
        traced, shapes = jax.make_jaxpr(run, return_shape=True)(dict(like))

    @cache
    def compiled(sites: tuple[str, ...]) -> Any:
        wanted = [site in sites for site in sorted(shapes) for _ in range(2)]
        return jax.jit(partial(jax.core.eval_jaxpr, dce_jaxpr(traced.jaxpr, wanted, instantiate=True)[0]))

    def score(drawn: Mapping[str, Array], sites: Iterable[str]) -> dict[str, tuple[Array, Array]]:
        sites = tuple(sorted(set(sites)))
        outputs = map(np.asarray, compiled(sites)(traced.consts, *(drawn[site] for site in sorted(like))))
        return {site: (next(outputs), next(outputs)) for site in sites}

    return score


def _log_probability(site: Mapping[str, Any]) -> Any:
    distribution, value = unwrapped(site["fn"]), site["value"]
    if isinstance(distribution, dist.BernoulliProbs | dist.BinomialProbs):  # NumPyro keeps these off 0 and 1.
        probs, trials = distribution.probs, getattr(distribution, "total_count", 1)
        possible = ((value == 0) | (probs > 0)) & ((value == trials) | (probs < 1))
    else:
        possible = True
    try:
        each = jnp.where(distribution.support(value) & possible, distribution.log_prob(value), -jnp.inf)
    except NotImplementedError:
        return jnp.full(len(value), jnp.nan)
    return each.reshape(len(value), -1).sum(1)
