"""The user's code that the stored study and the stored twin were made with."""

import numpyro
import numpyro.distributions as dist

import causalworld as cw


def trial(age, response=None):
    slope = numpyro.sample("slope", dist.Normal(1, 0.5))
    with numpyro.plate("patients", len(age)):
        frail = numpyro.sample("frail", dist.Bernoulli(logits=age))
        dose = numpyro.sample("dose", dist.Normal(age - frail))
        numpyro.sample("response", dist.Normal(slope * dose + age), obs=response)


MODEL = cw.models.from_numpyro(trial, {"age": [-1.0, 0.0, 0.5, 2.0]}, observed=["age", "dose", "response"])


def normal():
    return dist.Normal()


class Hopeless(cw.Trap):
    """A hidden confounder, and a cis variant that is no instrument."""

    id = "hopeless"

    def plant(self, stage):
        decoy, hidden = stage.protein(), stage.site("confounder", normal)
        stage.add(decoy.level(), hidden, 0.6 * self.strength)
        stage.add(stage["drive"], hidden, 0.3 * self.strength)
        stage.add(stage["drive"], stage.z(decoy.variant), 0.1 * self.strength)
        stage.decoy(decoy, "confounding")
        stage.ask(decoy.level(), stage["liability"])
