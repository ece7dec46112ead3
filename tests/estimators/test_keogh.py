"""Keogh and others (2021, Biometrical Journal 63:1526): survival under five treatments in turn."""

import jax.numpy as jnp
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample

import causalworld as cw


def keogh(n):
    with plate("people", n):
        u, level, treated, time = sample("U", dist.Normal(0, 0.1)), 0, 0, jnp.inf
        for k in range(5):
            level = sample(f"L{k}", dist.Normal(0.8 * level - treated + 0.1 * k + u))
            treated = sample(f"A{k}", dist.Bernoulli(logits=-2 + 0.5 * level + treated))
            hazard = jnp.maximum(0.7 - 0.2 * treated + 0.05 * level + 0.05 * u, 1e-6)
            wait = sample(f"wait{k}", dist.Exponential(hazard))
            time = jnp.minimum(time, jnp.where(wait < 1, k + wait, jnp.inf))
        sample("time", dist.Delta(jnp.minimum(time, 6)))


COURSE = [f"A{k}" for k in range(5)]
MODEL = cw.models.from_numpyro(keogh, size="n", observed=[*COURSE, *(f"L{k}" for k in range(5)), "time"])
PUBLISHED = {0: [0.498, 0.247, 0.122, 0.059, 0.029], 1: [0.607, 0.387, 0.256, 0.173, 0.119]}


def test_survival_if_never_or_always_treated_is_as_published():
    world = cw.World(MODEL, seed=1)
    for rule, curve in PUBLISHED.items():
        for time, published in enumerate(curve, 1):
            found = world.effect(cw.Ask(COURSE, "time", rule=rule, survival_at=time))
            assert abs(found.value - published) < 4 * found.mcse + 0.0005  # They are rounded.


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "published_se"), [(0, 0.003), (1, 0.053)])
def test_the_weighted_estimate_is_unbiased_and_as_precise_as_published(rule, published_se):
    ask, weighted = cw.Ask(COURSE, "time", rule=rule, survival_at=5), cw.estimators.additive_hazards(range(5))
    study = cw.estimators.Study(
        model=MODEL, traps=ask, estimators=weighted, participants=5_000, replicates=60
    )
    found = study.run(workers=1).iloc[0]
    assert abs(found.bias) < 3 * found.bias_mcse and found.coverage > 0.95 - 3 * found.coverage_mcse
    assert abs(found.empirical_se - published_se) < 3 * found.empirical_se_mcse + 0.0005
