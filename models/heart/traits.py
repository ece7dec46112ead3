"""The heart's structure and function, and what a reader measures of them."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import sample
from pydantic import PositiveFloat

from causalworld.base.settings import Settings
from causalworld.models.population import Share, computed
from causalworld.models.trait_sites import reading_site, saturated, trait_site

TRAITS = ("edv", "esv", "wall", "motion", "lag", "t1")

# Each standardised trait's loading on the liability, in the order of TRAITS.
ARCHETYPES = {
    "dcm": (0.42, 0.70, -0.28, -0.18, 0.28, 0.15),
    "hcm": (-0.40, -0.12, 0.55, 0.05, 0.42, 0.42),
    "ischemic": (0.22, 0.42, -0.06, -0.46, 0.18, 0.35),
    "hfpef": (0.05, 0.06, 0.30, -0.02, 0.30, 0.95),
}
SCANNER_FIELD_TERMS = 6
ACDC_VARIABLE = "DTB_ACDC_ROOT"
LENGTH_IN_RADII = 3.4  # the cavity is half an ellipsoid

PerTrait = tuple[float, float, float, float, float, float]


class Heart(Settings):
    """Tuples of six are in the order of TRAITS. A pair is a trait's typical value and its change for one SD."""

    body_size_loadings: PerTrait = (0.60, 0.58, 0.50, 0.0, 0.0, 0.0)
    sex_share_of_body_size: Share = 0.81
    shared_volume_noise: Share = 0.9
    """How much of their noise the two volumes share. It sets the spread of the ejection fraction."""
    reading_error: PerTrait = (0.20, 0.20, 0.40, 0.50, 0.50, 0.64)
    """In SDs of the trait. That of T1 is for reading its pattern."""
    t1_drift_sd: PositiveFloat = 1.33
    """How far a scan's T1 level drifts, in SDs of the trait."""
    edv_ml: tuple[PositiveFloat, float] = (141.0, 0.20)
    esv_ml: tuple[PositiveFloat, float] = (56.5, 0.26)
    wall_mm: tuple[PositiveFloat, float] = (5.68, 0.19)
    """The volumes and the wall change on the log scale."""
    regional_motion: tuple[float, float] = (1.0, 0.15)
    diastolic_lag: tuple[float, float] = (0.10, 0.03)
    t1_ms: tuple[float, float] = (957.0, 18.0)

    def draw(
        self,
        loadings: jax.Array,
        liability: jax.Array,
        male_z: jax.Array,
        bmi_z: jax.Array,
        build: jax.Array,
        suffix: str,
    ) -> dict[str, jax.Array]:
        """One visit's sites. Returns the standardised traits, as other quantities follow them."""
        body_size = (
            self.sex_share_of_body_size**0.5 * male_z + (1 - self.sex_share_of_body_size) ** 0.5 * bmi_z
        )
        traits = {}
        for place, trait in enumerate(TRAITS):
            expected, on_body = loadings[place] * liability, self.body_size_loadings[place]
            noise_sd = jnp.sqrt(1 - loadings[place] ** 2 - on_body**2)
            if on_body:
                expected += on_body * body_size
            if trait in ("edv", "esv"):
                expected += self.shared_volume_noise**0.5 * noise_sd * build
                noise_sd *= (1 - self.shared_volume_noise) ** 0.5
            drawn = sample(trait_site(trait, suffix), dist.Normal(expected, noise_sd))
            sample(reading_site(trait, suffix), dist.Normal(drawn, self.reading_error[place]))
            traits[trait] = saturated(drawn)
        self.physical(traits, lambda name, value: computed(name + suffix, value))
        drift = sample(f"t1_drift{suffix}", dist.Normal(0, self.t1_drift_sd))
        computed(f"native_t1{suffix}", self.t1_ms[0] + self.t1_ms[1] * (traits["t1"] + drift))
        return traits

    def physical(
        self, traits: Mapping[str, Any], site: Callable[[str, Any], Any] = lambda name, value: value
    ) -> dict[str, Any]:
        """Saturated traits, true or as read, in mL, mm and fractions. Each passes through `site`."""
        arrays = traits["edv"].__array_namespace__()
        edv = site("edv", self.edv_ml[0] * arrays.exp(self.edv_ml[1] * traits["edv"]))
        # A heart holds no more after a beat than before it.
        esv = site("esv", arrays.minimum(self.esv_ml[0] * arrays.exp(self.esv_ml[1] * traits["esv"]), edv))
        rest = {
            "ef": 1 - esv / edv,
            "cavity_r": (1000 * edv / (2 / 3 * np.pi * LENGTH_IN_RADII)) ** (1 / 3),
            "wall_t": self.wall_mm[0] * arrays.exp(self.wall_mm[1] * traits["wall"]),
            "regional_motion": self.regional_motion[0] + self.regional_motion[1] * traits["motion"],
            "diastolic_lag": self.diastolic_lag[0] + self.diastolic_lag[1] * traits["lag"],
        }
        return {"edv": edv, "esv": esv} | {name: site(name, value) for name, value in rest.items()}
