"""The user's code that the stored world was made with."""

import jax.numpy as jnp
import numpyro.distributions as dist

import causalworld as cw


def flares(level):
    return dist.Poisson(jnp.exp(1 + 0.5 * level))


def frailty():
    return dist.Gamma(2.0, 2.0)


class Flares(cw.Trap):
    """A driver that acts through a count."""

    id = "flares"

    def plant(self, stage):
        protein = stage.protein()
        count = stage.site("count", flares, level=protein.level())
        stage.add(stage["drive"], count, 0.1 * self.strength)
        stage.add(stage["drive"], stage.site("frailty", frailty), 0.2 * self.strength)
        stage.release(count)
        stage.driver(protein)
