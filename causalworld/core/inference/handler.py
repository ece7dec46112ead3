"""Conditions `world.model` on rows, in the form that NumPyro's own inference needs."""

import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import logsumexp, ndtr

from causalworld.base.errors import InputError
from causalworld.core.inference.density import Density, Known
from causalworld.core.inference.evidence import RowEvidence, evidence_of
from causalworld.core.inference.posterior import warn_of_unused

_MOST_COMBINATIONS = 512


def observe(model: Callable[..., Any], table: Any) -> Callable[[], None]:
    """A handler that conditions `world.model` on rows, so that stock NUTS and SVI run on it.

    The model that it returns takes no arguments. It has the hidden sites that the columns depend on, each with the
    rows as its first axis. Discrete ones are summed out, and then drawn back in. It uses the columns that
    `World.infer` uses, and warns of the others.

    Args:
        model: A world's `model`, with no other handler around it.
        table: A DataFrame or a dict of arrays, with columns named as in `world.released`. Gaps are inferred.

    >>> import jax, numpyro, numpyro.distributions as dist, causalworld as cw
    >>> def program():
    ...     numpyro.sample("y", dist.Normal(numpyro.sample("u", dist.Normal()), 1))
    >>> disease = cw.models.custom(function=program, roles={"liability": "u"}, observed=["y"], drivers=0)
    >>> conditioned = cw.observe(cw.World(disease, seed=1).model, {"y": [4.0, -4.0]})
    >>> mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(conditioned), num_warmup=200, num_samples=400, progress_bar=False)
    >>> mcmc.run(jax.random.key(0))
    >>> mcmc.get_samples()["u"].mean(0).round().tolist()
    [2.0, -2.0]
    """
    # A stock handler copies the attributes of what it wraps, and would itself be lost.
    if not hasattr(model, "simulator") or hasattr(model, "__wrapped__"):
        raise InputError("observe() takes a world's own `model`; put other handlers around what it returns")
    evidence = evidence_of(model.simulator, table)
    density, count = Density(evidence), len(evidence.rows.labels)
    combinations = _combinations(evidence, density.discrete)
    warn_of_unused(evidence)
    if steps := [site for site in density.rough if site not in density.discrete]:
        warnings.warn(
            f"the density jumps with {', '.join(steps)}, so NUTS will be slow and SVI will not learn them. "
            "Add the columns computed from them, as `world.draw` gives them, or use `world.infer`",
            stacklevel=2,
        )
    hidden = [
        site
        for site in evidence.needed
        if not np.all(evidence.rows.seen.get(site, False)) or site not in evidence.used
    ]
    plain = {site for site in density.continuous if _is_plain(evidence, site)}

    @jax.jit
    def summed(state: dict[str, Any], pick: Any, known: Known) -> tuple[Any, dict[str, Any]]:
        def given(combination: Any) -> tuple[Any, dict[str, Any]]:
            discrete = {
                site: jnp.full(count, combination[place]) for place, site in enumerate(density.discrete)
            }
            scored = density.score(state | discrete, known, {}, jax.random.key(0))
            return scored.total, {site: scored.values[site] for site in hidden if site not in plain}

        totals, values = jax.vmap(given)(combinations)
        chosen = (ndtr(pick) > jnp.cumsum(jax.nn.softmax(totals, 0), 0)[:-1]).sum(0)
        return logsumexp(totals, 0), {site: value[chosen, np.arange(count)] for site, value in values.items()}

    def conditioned() -> None:
        state = {}
        for site in density.continuous:
            # Masked, it only tells NumPyro where to start. The factor below has the density.
            start = dist.Normal(*density.usual[site]).expand_by([count]).mask(False).to_event()
            state[site] = numpyro.sample(site if site in plain else f"{site}.unconstrained", start)
        pick = (
            numpyro.sample("discrete.noise", dist.Normal().expand([count]).to_event())
            if density.discrete
            else 0.0
        )
        totals, values = summed(state, pick, Known.of(evidence, slice(None)))
        numpyro.factor("rows", totals.sum())
        for site, value in values.items():
            numpyro.deterministic(site, value)

    return conditioned


def _is_plain(evidence: RowEvidence, site: str) -> bool:
    """Whether the site's place on the real line is its value, in every row."""
    is_fixed_somewhere = site in evidence.used or site in evidence.solved.values()
    return not is_fixed_somewhere and np.array_equal(evidence.prior.places[site], evidence.prior.values[site])


def _combinations(evidence: RowEvidence, sites: list[str]) -> Any:
    categories = evidence.prior.categories
    if endless := [site for site in sites if site not in categories]:
        raise InputError(f"the hidden {endless[0]!r} is discrete and cannot be summed out; use `world.infer`")
    supports = [range(categories[site]) for site in sites]
    if (count := math.prod(map(len, supports))) > _MOST_COMBINATIONS:
        raise InputError(
            f"the hidden {', '.join(sites)} take {count:,} values together, and at most {_MOST_COMBINATIONS} can be "
            "summed out; use `world.infer`"
        )
    return np.array(list(itertools.product(*supports)), np.int32)
