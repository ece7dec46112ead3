"""Models that most small crowds would pass for independent, and numbers that overflow."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample

import causalworld as cw

DATA = {"home": np.arange(20_000) // 2, "rare": (np.arange(20_000) == 7).astype(int)}


def world_with(mean):
    def model(home, rare):
        with plate("people", len(home)):
            sample("y", dist.Normal(mean(home, rare, sample("case", dist.Bernoulli(1e-6)))))

    return cw.World(cw.models.from_numpyro(model, DATA), seed=1)


@pytest.mark.parametrize(
    "mean",
    [
        lambda home, rare, case: rare - rare.mean(),
        lambda home, rare, case: jnp.any(case) * 1.0,
        lambda home, rare, case: jnp.cumsum(case),
        lambda home, rare, case: jax.ops.segment_sum(rare, home, 10_000)[home] - rare,
        lambda home, rare, case: jnp.arange(len(home)) // 1000,
        lambda home, rare, case: 2.0 if len(home) > 500 else 1.0,
    ],
)
def test_people_who_seldom_affect_each_other_are_refused(mean):
    with pytest.raises(cw.InputError, match="depends on other people"):
        world_with(mean)


def test_a_product_of_whole_numbers_is_refused_where_it_overflows():
    assert world_with(lambda home, rare, case: 1e-8 * home**2).sample(1000)["y"].notna().all()
    with pytest.raises(cw.InputError, match="overflow"):
        world_with(lambda home, rare, case: 1e-12 * home**3).sample(1000)
