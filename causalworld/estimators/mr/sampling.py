"""Bayesian MR in NumPyro: each variant is either valid or pleiotropic."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

from causalworld.base.errors import InputError
from causalworld.core.inference.arviz_import import arviz as az
from causalworld.estimators.estimate import Estimate, z_test
from causalworld.estimators.mr.medians import weighted_median
from causalworld.estimators.mr.regressions import NEEDS_INDEPENDENCE, ivw
from causalworld.estimators.mr.statistics import SummaryStatistics

_CHAINS, _WARMUP, _DRAWS = 4, 300, 500
_MOST_R_HAT, _LEAST_ESS, _MOST_DIVERGENT = 1.05, 100, 0.01
# Variants are padded to a multiple of this, so that most fits share one compiled sampler.
_PADDING = 32
# Both in standard errors: of the first guess, and of a variant's effect on the outcome.
_EFFECT_PRIOR, _PLEIOTROPY_PRIOR = 100.0, 10.0


def bayesian(statistics: SummaryStatistics, *, seed: int = 0) -> Estimate:
    """Bayesian MR, in which each variant is valid or pleiotropic: the posterior median and its central interval.

    The fit fails if ArviZ finds that the chains did not mix.

    Args:
        statistics: The effects of independent variants.
        seed: Fixes the sampler's random numbers.
    """
    if (guess := _first_guess(statistics)).status != "ok":
        return guess
    draws = _sample(statistics, guess, seed)
    effect = draws["effect"]
    r_hat, ess, divergences = float(az.rhat(effect)), float(az.ess(effect)), int(draws["diverging"].sum())
    diagnostics = {"r_hat": r_hat, "ess_bulk": ess, "divergences": divergences}
    if not (r_hat < _MOST_R_HAT and ess > _LEAST_ESS and divergences < _MOST_DIVERGENT * effect.size):
        message = f"the chains did not mix: R-hat {r_hat:.2f}, ESS {ess:.0f}, {divergences} divergences"
        return Estimate(status="failed", message=message, details=diagnostics)
    lower, median, upper = np.quantile(effect, [0.025, 0.5, 0.975]).tolist()
    sd = float(effect.std())
    return Estimate(median, lower, upper, sd, z_test(median / sd)["p_value"], details=diagnostics)


def posterior(statistics: SummaryStatistics, *, seed: int = 0) -> az.InferenceData:
    """Draws of `effect`, `pleiotropic_share` and each variant's chance of being `pleiotropic`, for ArviZ.

    Args:
        statistics, seed: As for `bayesian`.
    """
    guess = _first_guess(statistics)
    if guess.status != "ok":
        raise InputError(f"Bayesian MR does not apply: {guess.message}")
    draws = _sample(statistics, guess, seed)
    sample_stats = {"diverging": draws.pop("diverging")}
    coords = {"variant": list(statistics.variants)}
    return az.from_dict(draws, sample_stats=sample_stats, coords=coords, dims={"pleiotropic": ["variant"]})


def _first_guess(statistics: SummaryStatistics) -> Estimate:
    if statistics.ld is not None:
        return NEEDS_INDEPENDENCE
    median = weighted_median(statistics)
    return median if median.status == "ok" else ivw(statistics)


def _model(variants: dict[str, jax.Array], used: jax.Array, origin: jax.Array) -> None:
    """In units of each variant's `se_outcome`, with its true effect on the exposure integrated out."""
    shift = numpyro.sample("shift", dist.Normal(0, _EFFECT_PRIOR))
    share = numpyro.sample("pleiotropic_share", dist.Beta(1, 9))
    residual = variants["residual"] - shift * variants["beta"]
    valid_sd = jnp.sqrt(1 + ((origin + shift) * variants["se"]) ** 2)
    valid = dist.Normal(0, valid_sd).log_prob(residual)
    pleiotropic = jnp.log(share) + dist.Cauchy(0, _PLEIOTROPY_PRIOR * valid_sd).log_prob(residual)
    either = jnp.logaddexp(jnp.log1p(-share) + valid, pleiotropic)
    # Fewer than three variants cannot outvote one another, so they are taken to be valid.
    can_vote = used.sum() >= 3
    numpyro.deterministic("pleiotropic", can_vote * jnp.exp(pleiotropic - either))
    numpyro.factor("variants", jnp.sum(used * jnp.where(can_vote, either, valid)))


@jax.jit
def _chains(key: jax.Array, *arguments: object) -> dict[str, jax.Array]:
    def chain(key: jax.Array) -> dict[str, jax.Array]:
        kernel = NUTS(_model, target_accept_prob=0.9)
        mcmc = MCMC(kernel, num_warmup=_WARMUP, num_samples=_DRAWS, progress_bar=False)
        mcmc.run(key, *arguments)
        return dict(mcmc.get_samples() | mcmc.get_extra_fields())

    return dict(jax.lax.map(chain, jax.random.split(key, _CHAINS)))


def _sample(statistics: SummaryStatistics, guess: Estimate, seed: int) -> dict[str, np.ndarray]:
    columns = {
        "residual": statistics.beta_outcome - guess.estimate * statistics.beta_exposure,
        "beta": guess.se * statistics.beta_exposure,
        "se": guess.se * statistics.se_exposure,
    }
    padding = (0, -len(statistics) % _PADDING)
    variants = {name: np.pad(column / statistics.se_outcome, padding) for name, column in columns.items()}
    used = np.pad(np.ones(len(statistics)), padding)
    draws = jax.device_get(_chains(jax.random.key(seed), variants, used, guess.estimate / guess.se))
    draws["effect"] = guess.estimate + guess.se * draws.pop("shift").astype(float)
    draws["pleiotropic"] = draws["pleiotropic"][..., : len(statistics)]
    return dict(draws)
