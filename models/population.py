"""Who the people are: age, sex, body, habits, ancestry and centre."""

from typing import Annotated, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import sample
from pydantic import Field, PositiveFloat, model_validator

from causalworld.base.settings import Settings

Share = Annotated[float, Field(gt=0, lt=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
VISIT2 = ".visit2"


class Person(NamedTuple):
    """The covariates, as the later equations read them."""

    ancestry: jax.Array
    centre: jax.Array
    smoking: jax.Array
    age_z: jax.Array
    male_z: jax.Array
    bmi_z: jax.Array
    later_bmi_z: jax.Array


class Population(Settings):
    """Ages are in years, BMI in kg/m2 and exercise in hours a week."""

    age_mean: float = 59.147
    age_sd: PositiveFloat = 9.245
    age_range: tuple[float, float] = (45, 84)
    male_share: Share = 0.4804
    bmi_mean: float = 28.30
    bmi_per_year: float = 0.05
    bmi_if_male: float = 0.45
    bmi_sd: PositiveFloat = 5.05
    bmi_range: tuple[float, float] = (15, 55)
    bmi_change_sd: PositiveFloat = 1.5
    exercise_scale: PositiveFloat = 1.8
    exercise_per_bmi: float = -0.06
    exercise_reference_bmi: float = 27
    exercise_range: tuple[float, float] = (0, 20)
    smoking_shares: tuple[Share, Share, Share] = (0.55, 0.35, 0.10)
    ancestry_shares: tuple[Annotated[float, Field(gt=0, le=1)], ...] = (0.76, 0.14, 0.10)
    ancestry_bmi: tuple[float, ...] = (0.0, 0.7, -0.9)
    centres: Annotated[int, Field(ge=2, le=100)] = 6

    @model_validator(mode="after")
    def _shares_add_up(self) -> Self:
        if not np.allclose([sum(self.smoking_shares), sum(self.ancestry_shares)], 1):
            raise ValueError("smoking_shares and ancestry_shares must each add up to 1")
        if len(self.ancestry_bmi) != len(self.ancestry_shares):
            raise ValueError("ancestry_bmi needs one value for each of ancestry_shares")
        return self

    @property
    def age_moments(self) -> tuple[float, float]:
        """The mean and SD of age once it is truncated."""
        ages = np.linspace(*self.age_range, 2001)
        density = np.exp(-0.5 * ((ages - self.age_mean) / self.age_sd) ** 2)
        mean = np.average(ages, weights=density)
        return float(mean), float(np.average((ages - mean) ** 2, weights=density) ** 0.5)

    @property
    def male_sd(self) -> float:
        return float((self.male_share * (1 - self.male_share)) ** 0.5)

    def draw(self) -> Person:
        ancestry = sample("ancestry", dist.Categorical(np.array(self.ancestry_shares)))
        preference = computed("centre_preference", np.zeros(self.centres, np.float32), event_dim=1)
        centre = sample("centre", dist.Categorical(logits=preference))
        youngest, oldest = self.age_range
        age = sample("age", dist.TruncatedNormal(self.age_mean, self.age_sd, low=youngest, high=oldest))
        male = sample("male", dist.Bernoulli(self.male_share))
        smoking = sample("smoking", dist.Categorical(np.array(self.smoking_shares)))

        usual_bmi = (
            self.bmi_mean
            + self.bmi_per_year * (age - self.age_mean)
            + self.bmi_if_male * (male - self.male_share)
            + jnp.array(self.ancestry_bmi)[ancestry]
        )
        bmi = _clipped("bmi", usual_bmi + sample("bmi.noise", dist.Normal(0, self.bmi_sd)), self.bmi_range)
        change = sample(f"bmi{VISIT2}.noise", dist.Normal(0, self.bmi_change_sd))
        later_bmi = _clipped(f"bmi{VISIT2}", bmi + change, self.bmi_range)

        # Two exponentials add up to a Gamma of shape 2, and unlike it they come straight from their noise.
        habit = sample("exercise.noise", dist.Exponential(np.full(2, 1 / self.exercise_scale)).to_event(1))
        hours = habit.sum(-1) + self.exercise_per_bmi * (bmi - self.exercise_reference_bmi)
        _clipped("exercise", hours, self.exercise_range)

        age_mean, age_sd = self.age_moments
        return Person(
            ancestry,
            centre,
            smoking,
            age_z=(age - age_mean) / age_sd,
            male_z=(male - self.male_share) / self.male_sd,
            bmi_z=(bmi - self.bmi_mean) / self.bmi_sd,
            later_bmi_z=(later_bmi - self.bmi_mean) / self.bmi_sd,
        )


def computed(site: str, value: Any, event_dim: int = 0) -> jax.Array:
    """A site with no noise of its own. It is a sample site, since stock `do` ignores deterministic ones."""
    drawn: jax.Array = sample(site, dist.Delta(value, event_dim=event_dim))
    return drawn


def _clipped(site: str, value: jax.Array, limits: tuple[float, float]) -> jax.Array:
    return computed(site, jnp.clip(value, *limits))
