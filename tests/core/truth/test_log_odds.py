import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy.special import expit, logit

import causalworld as cw
from causalworld.base.errors import InputError

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)


def program(n):
    with numpyro.plate("people", n):
        x, u = numpyro.sample("x", dist.Normal()), numpyro.sample("u", dist.Normal())
        numpyro.sample("y", dist.Bernoulli(logits=-2 + 0.8 * x + 1.5 * u))


def log_odds(mean, sd):
    return logit(np.average(expit(mean + sd * NODES), weights=WEIGHTS))


@pytest.fixture(scope="module")
def world():
    return cw.World(cw.models.from_numpyro(program, size="n", observed=["x", "y"]), seed=1)


def test_a_contrast_and_a_slope_are_of_the_marginal_log_odds(world):
    sd = np.hypot(0.8, 1.5)
    expected = {
        (0, 1): log_odds(-1.2, 1.5) - log_odds(-2, 1.5),
        None: 0.8 * (log_odds(-1.999, sd) - log_odds(-2.001, sd)) / 0.002,
    }
    for contrast, value in expected.items():
        found = world.effect(cw.Ask("x", "y", contrast, scale="log_odds"))
        assert abs(found.value - value) < 4 * found.mcse < 0.03 < 0.8 - value
        assert found.estimand.endswith("in log odds")


def test_an_outcome_that_is_no_yes_or_no_is_refused(world):
    with pytest.raises(InputError, match="0 or 1"):
        world.effect(cw.Ask("x", "u", scale="log_odds"))
