"""The resting ECG and the coronary CT, as the numbers that their tables hold."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import sample
from pydantic import PositiveFloat

from causalworld.base.settings import Settings
from causalworld.models.population import Person, computed

ECG_FIELDS = {
    "hr": "Heart rate, beats a minute",
    "pr": "PR interval, ms",
    "qrs": "QRS duration, ms",
    "qt": "QT interval, ms",
    "lvh_voltage_mv": "Sokolow-Lyon voltage (S in V1 plus R in V5), mV",
    "qwave": "1 if there is a pathological Q wave",
    "lbbb": "1 if there is left bundle branch block",
}
VESSELS = ("lad", "lcx", "rca")
CT_FIELDS = {
    "cac_agatston": "Coronary calcium, Agatston score",
    **{f"stenosis_{vessel}": f"Largest stenosis of the {vessel.upper()}, percent" for vessel in VESSELS},
    "stenosis_max": "Largest stenosis of any vessel, percent",
}


class Interval(Settings):
    """A normal quantity of the ECG. Its weights are in its own unit, for one SD of each cause."""

    mean: float
    noise_sd: PositiveFloat
    per_liability: float
    per_male: float

    def expected(self, liability: jax.Array, person: Person) -> jax.Array:
        return self.mean + self.per_liability * liability + self.per_male * person.male_z


class Ecg(Settings):
    """`qtc` is Bazett's. Voltage is on the log scale, and a Q wave and a block have log odds."""

    hr: Interval = Interval(mean=65, noise_sd=9, per_liability=2.5, per_male=-1)
    pr: Interval = Interval(mean=162, noise_sd=20, per_liability=4, per_male=4)
    qrs: Interval = Interval(mean=88, noise_sd=8, per_liability=3, per_male=4)
    qtc: Interval = Interval(mean=408, noise_sd=17, per_liability=6, per_male=-5)
    qrs_per_edv: float = 2.0
    lbbb_log_odds: float = -4.6
    lbbb_per_liability: float = 0.8
    lbbb_widening_ms: float = 55
    qwave_log_odds: float = -3.8
    qwave_per_motion: float = -0.9
    voltage_mv: PositiveFloat = 2.1
    voltage_per_wall: float = 0.18
    voltage_noise_sd: PositiveFloat = 0.22

    def draw(self, liability: jax.Array, traits: Mapping[str, jax.Array], person: Person) -> None:
        hr = sample("hr", dist.Normal(self.hr.expected(liability, person), self.hr.noise_sd))
        sample("pr", dist.Normal(self.pr.expected(liability, person), self.pr.noise_sd))
        lbbb = sample("lbbb", dist.Bernoulli(logits=self.lbbb_log_odds + self.lbbb_per_liability * liability))
        wider = self.qrs_per_edv * traits["edv"] + self.lbbb_widening_ms * lbbb
        sample("qrs", dist.Normal(self.qrs.expected(liability, person) + wider, self.qrs.noise_sd))
        qtc = sample("qtc", dist.Normal(self.qtc.expected(liability, person), self.qtc.noise_sd))
        computed("qt", qtc * jnp.sqrt(60 / jnp.maximum(hr, 30)))
        sample("qwave", dist.Bernoulli(logits=self.qwave_log_odds + self.qwave_per_motion * traits["motion"]))
        log_voltage = jnp.log(self.voltage_mv) + self.voltage_per_wall * traits["wall"]
        sample("lvh_voltage_mv", dist.LogNormal(log_voltage, self.voltage_noise_sd))


class Coronaries(Settings):
    """A hidden plaque burden sets the log of the calcium score and the logit of each stenosis."""

    ischemic_per_liability: float = 0.6
    per_age: float = 0.4
    per_male: float = 0.3
    per_smoking: float = 0.25
    noise_sd: PositiveFloat = 0.7
    log_calcium: tuple[float, float] = (1.8, 2.0)
    stenosis_logit: tuple[float, float] = (-2.0, 0.9)
    """Each pair is an intercept, and a slope on the plaque burden."""
    vessel_noise_sd: PositiveFloat = 0.6

    def draw(self, per_liability: jax.Array, liability: jax.Array, person: Person) -> None:
        expected = (
            per_liability * liability
            + self.per_age * person.age_z
            + self.per_male * person.male_z
            + self.per_smoking * person.smoking
        )
        plaque = sample("plaque", dist.Normal(expected, self.noise_sd))
        computed(
            "cac_agatston", jnp.maximum(jnp.expm1(self.log_calcium[0] + self.log_calcium[1] * plaque), 0)
        )
        for vessel in VESSELS:
            noise = sample(f"stenosis_{vessel}.noise", dist.Normal(0, self.vessel_noise_sd))
            logit = self.stenosis_logit[0] + self.stenosis_logit[1] * plaque + noise
            computed(f"stenosis_{vessel}", 100 * jax.nn.sigmoid(logit))
