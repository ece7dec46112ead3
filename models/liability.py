"""The hidden liability to disease, and the ordinary drivers that raise it."""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from pydantic import Field, NonNegativeFloat, PositiveFloat

from causalworld.base.arrays import Array
from causalworld.base.settings import Settings
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.roles import Protein
from causalworld.core.plan.stage import Stage
from causalworld.models.genetics.genome import Genome, draw_group
from causalworld.models.population import VISIT2, Person, computed

DriverCount = Annotated[int, Field(ge=0, le=64)]


class Tier(Settings):
    """How hard the drivers are to find."""

    name: str = "standard"
    weight_range: tuple[PositiveFloat, PositiveFloat] = (0.2, 0.4)
    driver_counts: Annotated[tuple[DriverCount, ...], Field(min_length=1)] = (2, 3, 4)
    """Unless the number of ordinary drivers is given, the seed picks one of these."""
    noise_sd: PositiveFloat = 0.55
    saturation: PositiveFloat | None = None
    """An ordinary driver acts through `saturation * tanh(level / saturation)`."""
    interaction: NonNegativeFloat = 0.0
    """Times the lesser weight of the two strongest drivers, it weighs their product."""
    polygenic_sd: NonNegativeFloat = 0.0
    cis_scale: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Scales the variance that each cis variant explains."""


class LiabilityParameters(NamedTuple):
    centre_effects: Array
    direct_weight: Array
    polygenic_weights: Array


class Liability(Settings):
    """Weights on the liability before it is standardised. BMI, age and the direct variant are in SDs."""

    per_bmi: float = 0.15
    per_smoking: float = 0.10
    per_age: float = 0.08
    per_direct_variant: float = 0.12
    centre_spread: NonNegativeFloat = 0.6
    """About how many SDs of liability lie between the best centre and the worst, before any trap."""
    carried_over: float = 0.75
    late_scale: float = 0.35
    """At visit 2 it is `carried_over` times the first, plus `late_scale` times the late drive."""

    @property
    def late_drive(self) -> dict[str, float]:
        """That equation solved for the drive, so that it counts what a trap adds to the later liability itself."""
        if not self.late_scale:
            return {}
        return {f"liability{VISIT2}": 1 / self.late_scale, "liability": -self.carried_over / self.late_scale}

    def parameters(
        self, tier: Tier, weights: Array, centres: int, genome: Genome, streams: Streams
    ) -> LiabilityParameters:
        rng = streams.rng("liability")
        terms = [
            *weights,
            tier.noise_sd,
            tier.polygenic_sd,
            self.per_bmi,
            self.per_age,
            self.per_direct_variant,
        ]
        centre_effects = rng.permutation(np.linspace(-0.5, 0.5, centres)) * self.centre_spread
        polygenic = genome.groups["polygenic_variants"]
        effects = rng.standard_normal(len(polygenic))
        return LiabilityParameters(
            centre_effects * np.linalg.norm(terms),
            self.per_direct_variant / genome.sd[genome.groups["direct_variant"]],
            tier.polygenic_sd * effects / np.linalg.norm(effects) / genome.sd[polygenic],
        )

    def draw(
        self, tier: Tier, parameters: LiabilityParameters, alleles: Any, person: Person
    ) -> tuple[jax.Array, jax.Array]:
        """The liability at each visit. Drivers are woven into it, and into the late drive."""
        expected = (
            self.per_bmi * person.bmi_z
            + self.per_smoking * person.smoking
            + self.per_age * person.age_z
            + parameters.centre_effects[person.centre]
            + draw_group("direct_variant", alleles["direct_variant"], person.ancestry)
            @ parameters.direct_weight
        )
        if tier.polygenic_sd:
            dosages = draw_group("polygenic_variants", alleles["polygenic_variants"], person.ancestry)
            expected += dosages @ parameters.polygenic_weights
        liability = numpyro.sample("liability", dist.Normal(expected, tier.noise_sd))
        # Divided like the liability, so that both of a driver's weights are on one scale.
        late_drive = computed("late_drive", jnp.zeros(())) / numpyro.param("liability.sd", 1.0)
        return liability, computed(
            f"liability{VISIT2}", self.carried_over * liability + self.late_scale * late_drive
        )


def draw_weights(count: int | None, tier: Tier, streams: Streams) -> Array:
    """The ordinary drivers' weights."""
    count = int(streams.rng("drivers/count").choice(tier.driver_counts)) if count is None else count
    size, sign = streams.rng("drivers/weights").random_sample((count, 2)).T
    least, most = tier.weight_range
    weights: Array = np.where(sign < 0.5, -1, 1) * (least + (most - least) * size)
    return weights


def plant_drivers(stage: Stage, weights: Array, tier: Tier) -> None:
    # Strongest first, so that the interaction's wiring is the same for every seed.
    drivers = [(stage.protein(), float(weight)) for weight in sorted(weights, key=abs, reverse=True)]
    for driver, weight in drivers:
        for visit in stage.visits:
            if tier.saturation:
                stage.shift(
                    visit["drive"],
                    _saturating,
                    level=driver.level(visit),
                    weight=weight,
                    ceiling=tier.saturation,
                )
            else:
                stage.add(visit["drive"], driver.level(visit), weight)
        stage.driver(driver, weight, late_weight=weight)
        stage.ask(driver.level(), stage["liability"])
    plant_interaction(stage, drivers, tier)


def plant_interaction(stage: Stage, drivers: list[tuple[Protein, float]], tier: Tier) -> None:
    """`drivers` are with their weights, the strongest first."""
    if tier.interaction and len(drivers) >= 2:
        (first, _), (second, lesser) = drivers[:2]
        stage.shift(
            stage["drive"],
            _product,
            one=first.level(),
            other=second.level(),
            weight=tier.interaction * abs(lesser),
        )


def _saturating(level: Any, weight: Any, ceiling: Any) -> Any:
    return weight * ceiling * jnp.tanh(level / ceiling)


def _product(one: Any, other: Any, weight: Any) -> Any:
    return weight * one * other
