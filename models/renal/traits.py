"""How well the kidneys filter and how much they leak, and the routine tests that hint at both."""

from collections.abc import Mapping
from typing import Any

import jax
import numpyro.distributions as dist
from numpyro import sample
from pydantic import PositiveFloat

from causalworld.base.settings import Settings
from causalworld.models.population import Person, computed
from causalworld.models.trait_sites import reading_site, saturated, trait_site

TRAIT_FIELDS = {
    "egfr": "Estimated glomerular filtration rate, mL/min/1.73 m2",
    "albuminuria": "Urine albumin-to-creatinine ratio, mg/mmol",
}
ROUTINE_FIELDS = {
    "urea": "Serum urea, mmol/L",
    "urate": "Serum urate, umol/L",
    "haemoglobin": "Haemoglobin, g/dL",
    "systolic_bp": "Systolic blood pressure, mmHg",
    "dipstick_protein": "1 if a urine dipstick shows protein",
}


class Quantity(Settings):
    """A log-normal quantity. Its weights and its noise are in SDs of its log."""

    typical: PositiveFloat
    log_sd: PositiveFloat
    per_liability: float = 0.0
    per_age: float = 0.0
    per_male: float = 0.0
    noise_sd: PositiveFloat

    def expected(self, liability: jax.Array, person: Person) -> Any:
        terms = (self.per_liability, liability), (self.per_age, person.age_z), (self.per_male, person.male_z)
        # A weight of 0 must leave no edge in the graph.
        return sum(weight * value for weight, value in terms if weight)

    def in_units(self, standardised: Any) -> Any:
        return self.typical * standardised.__array_namespace__().exp(self.log_sd * saturated(standardised))


class Kidneys(Settings):
    """The two structure traits. Errors of reading are in SDs of the trait."""

    egfr: Quantity = Quantity(typical=88, log_sd=0.17, per_liability=-0.70, per_age=-0.35, noise_sd=0.62)
    albuminuria: Quantity = Quantity(
        typical=1.1, log_sd=1.0, per_liability=0.60, per_male=-0.10, noise_sd=0.79
    )
    egfr_reading_error: PositiveFloat = 0.30
    albuminuria_reading_error: PositiveFloat = 0.45

    @property
    def traits(self) -> dict[str, Quantity]:
        return {"egfr": self.egfr, "albuminuria": self.albuminuria}

    def draw(self, liability: jax.Array, person: Person, suffix: str) -> dict[str, jax.Array]:
        """One visit's sites. Returns the standardised traits, as other quantities follow them."""
        drawn = {}
        errors = self.egfr_reading_error, self.albuminuria_reading_error
        for (name, trait), error in zip(self.traits.items(), errors, strict=True):
            expected = trait.expected(liability, person)
            drawn[name] = sample(trait_site(name, suffix), dist.Normal(expected, trait.noise_sd))
            sample(reading_site(name, suffix), dist.Normal(drawn[name], error))
            computed(name + suffix, trait.in_units(drawn[name]))
        return {name: saturated(value) for name, value in drawn.items()}


class RoutineTests(Settings):
    """What everyone has at baseline. The dipstick's weights are log odds."""

    urea: Quantity = Quantity(typical=5.3, log_sd=0.24, per_liability=0.15, per_male=0.15, noise_sd=0.85)
    urea_per_egfr: float = -0.40
    urate: Quantity = Quantity(typical=300, log_sd=0.26, per_liability=0.32, per_male=0.50, noise_sd=0.80)
    haemoglobin: Quantity = Quantity(
        typical=14.1, log_sd=0.09, per_liability=-0.28, per_male=0.58, noise_sd=0.76
    )
    systolic_bp: Quantity = Quantity(
        typical=137, log_sd=0.13, per_liability=0.28, per_age=0.32, noise_sd=0.90
    )
    dipstick_log_odds: float = -3.6
    dipstick_per_albuminuria: float = 1.4

    def draw(self, liability: jax.Array, traits: Mapping[str, jax.Array], person: Person) -> None:
        for name in ("urea", "urate", "haemoglobin", "systolic_bp"):
            test: Quantity = getattr(self, name)
            expected = test.expected(liability, person)
            if name == "urea":
                expected += self.urea_per_egfr * traits["egfr"]
            median = jax.numpy.log(test.typical) + test.log_sd * expected
            sample(name, dist.LogNormal(median, test.log_sd * test.noise_sd))
        odds = self.dipstick_log_odds + self.dipstick_per_albuminuria * traits["albuminuria"]
        sample("dipstick_protein", dist.Bernoulli(logits=odds))
