"""The frontier tier's causes and consequences of the disease, apart from its traps."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy.special import ndtri

from causalworld.base.arrays import Array
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.roles import Protein
from causalworld.core.plan.stage import Stage
from causalworld.models.frontier.tier import Frontier
from causalworld.models.liability import plant_interaction

HIDDEN_CAUSES, INJURY = "hidden_causes", "injury"
INJURY_FORMS = (0.4, 0.2, 0.2, 0.2)
"""The shares of the responding proteins that follow each of `_injury_forms`."""

# A hidden cause reaches its protein at about half its size, so the largest must outweigh the drivers.
_LARGEST_HIDDEN_CAUSE = 1.4
_MOST_HIDDEN_WEIGHT = 0.3
_IN_THE_OTHER_SEX = 1 / 3  # a quarter of the effect
# Among the curves of `_curves` after the first.
_NONLINEAR_SHARES = np.array([2, 2, 1, 1]) / 6


def draw_network(count: int | None, tier: Frontier, streams: Streams) -> tuple[Array, int]:
    """The direct drivers' weights, strongest first, and how many of them have a regulator."""
    structure, rng = tier.preset.structure_rng(streams, "drivers"), streams.rng("drivers/weights")
    count = int(structure.choice(tier.driver_counts)) if count is None else count
    least, most = np.log(tier.weight_range)
    sizes = np.sort(np.exp(rng.uniform(least, most, count)))[::-1]
    return rng.choice([-1, 1], count) * sizes, int(structure.binomial(count, tier.realism.regulated_share))


def plant_network(stage: Stage, weights: Array, regulated: int, male_share: float, tier: Frontier) -> None:
    """Readouts need no planting: the background has proteins below these, as below any others."""
    drivers = [(stage.protein(), float(weight)) for weight in weights]
    shares = np.r_[1 - tier.nonlinear_share, tier.nonlinear_share * _NONLINEAR_SHARES]
    slopes = _mean_slopes(male_share, tier.saturation)
    for driver, weight in drivers:
        stage.driver(driver, weight, late_weight=weight)
        stage.ask(driver.level(), stage["liability"])
        # The curve is chosen by numbers, so that all curves share one program.
        curve = weight * stage.rng.multinomial(1, shares) / slopes
        for visit in stage.visits:
            stage.shift(
                visit["drive"],
                _drive,
                level=driver.level(visit),
                male="male",
                curve=curve,
                ceiling=tier.saturation,
            )
    plant_interaction(stage, drivers, tier)
    # Above the strongest, since only a part of a driver's effect reaches its regulator.
    for driver, _ in drivers[:regulated]:
        _plant_regulator(driver, stage, tier)


def plant_surroundings(stage: Stage, factors: int, tier: Frontier) -> None:
    """The hidden sites by which background proteins go with the disease."""
    realism = tier.realism
    largest = min(_LARGEST_HIDDEN_CAUSE * tier.weight_range[1], _MOST_HIDDEN_WEIGHT)
    weights = largest / np.sqrt(1 + np.arange(tier.preset.hidden_causes))
    causes = stage.site(HIDDEN_CAUSES, _standard_normals, like=weights)
    stage.shift(stage["liability"], _weighted_sum, causes=causes, weights=weights)
    signs = stage.rng.choice([-1, 1], len(weights))
    volunteering = signs * realism.volunteering_weight / np.sqrt(1 + stage.rng.permutation(len(weights)))
    stage.shift(stage["selection"], _weighted_sum, causes=causes, weights=volunteering)
    others = stage.rng.laplace(size=factors - 1)
    pathways = np.r_[realism.inflammation_weight, realism.pathway_sd * others / np.linalg.norm(others)]
    stage.shift(stage["liability"], _weighted_sum, causes="factors", weights=pathways)
    for visit in stage.visits:
        extent = stage.site(
            f"{INJURY}_extent{visit.suffix}",
            _injury,
            liability=visit["liability"],
            r=realism.injury_correlation,
        )
        stage.site(INJURY + visit.suffix, _injury_forms, extent=extent, male="male")


def _plant_regulator(driver: Protein, stage: Stage, tier: Frontier) -> None:
    regulator = stage.protein()
    link = stage.rng.choice([-1, 1]) * stage.rng.uniform(*tier.realism.link_range)
    # Scaled as a background protein is below its own regulator.
    scale = 1 / np.hypot(1, link)
    for visit in stage.visits:
        stage.scale(driver.level(visit), _constant, value=scale)
        stage.add(driver.level(visit), regulator.level(visit), scale * link)
    stage.driver(regulator)
    stage.ask(regulator.level(), stage["liability"])


def _curves(level: Any, male: Any, ceiling: Any) -> list[Any]:
    """Linear, saturating, above the mean alone, mostly in men, and mostly in women."""
    saturating = level.__array_namespace__().tanh(level / ceiling)
    by_sex = [level * (_IN_THE_OTHER_SEX + sex) for sex in (male, 1 - male)]
    return [level, saturating, level.clip(0), *by_sex]


def _mean_slopes(male_share: float, ceiling: float) -> Array:
    """What one unit more adds to each curve, on average over a standard normal level."""
    levels = ndtri(np.linspace(0, 1, 1_001)[1:-1])
    lower, higher = (np.mean(_curves(levels + step, male_share, ceiling), axis=1) for step in (-0.5, 0.5))
    return np.asarray(higher - lower)


def _drive(curve: Any, **inputs: Any) -> Any:
    return sum(curve[place] * each for place, each in enumerate(_curves(**inputs)))


def _constant(value: Any) -> Any:
    return value


def _standard_normals(like: Any) -> dist.Distribution:
    return dist.Normal().expand(like.shape).to_event(1)


def _weighted_sum(causes: Any, weights: Any) -> Any:
    return causes @ weights


def _injury(liability: Any, r: Any) -> dist.Distribution:
    return dist.Normal(r * liability, jnp.sqrt(1 - r**2))


def _injury_forms(extent: Any, male: Any) -> dist.Distribution:
    """Linear, convex, mostly in men, and mostly in women. Otherwise only a driver would be any of the last three."""
    convex, by_sex = (extent + 0.25 * (extent**2 - 1)) / 1.06, extent * (male - 0.5)
    forms = [extent, convex, (extent + by_sex) / 1.12, (extent - by_sex) / 1.12]
    return dist.Delta(jnp.stack(forms, axis=-1), event_dim=1)
