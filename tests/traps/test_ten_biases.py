"""Ten well-known biases, each as its author would write it, and what is certified of it."""

import numpyro.distributions as dist
import pytest
from numpyro import plate, sample

import causalworld as cw
from causalworld import traps
from causalworld.identification import certify


def world_of(person, observed, *stack):
    def program(people):
        with plate("people", people):
            person()

    model = cw.models.from_numpyro(program, size="people", observed=observed.split())
    return cw.World(cw.compose(model, *stack), seed=1)


def test_missing_values():
    def person():
        age = sample("age", dist.Normal())
        training = sample("training", dist.Bernoulli(0.5))
        sample("wage", dist.Normal(age + training * (1 + age)))

    def verdict(on, observed):
        trap = traps.MissingValues(site="wage", on=on, exposure="training", outcome="wage")
        return certify(world_of(person, observed, trap))[0]

    # Training is randomised, yet the complete cases are younger, and it does less for them.
    assert verdict("age", "age training wage").verdict.adjustment_set == ("age",)
    assert verdict("age", "training wage").status == "unidentified"
    assert verdict("wage", "age training wage").status == "unidentified"


def test_informative_censoring():
    def person():
        frail, drug = sample("frail", dist.Bernoulli(0.5)), sample("drug", dist.Bernoulli(0.5))
        sample("years", dist.Weibull(2 + drug - frail, 2.0))

    trap = traps.Censoring(site="years", on="frail", exposure="drug", outcome="years")
    (known,) = certify(world_of(person, "frail drug years", trap))
    assert known.verdict.adjustment_set == ("frail",) and known.check
    assert certify(world_of(person, "drug years", trap))[0].status == "unidentified"


def test_a_competing_risk_that_shares_a_hidden_cause():
    def person():
        frail, drug = sample("frail", dist.Bernoulli(0.5)), sample("drug", dist.Bernoulli(0.5))
        sample("years", dist.Weibull(2 + drug - 0.1 * frail, 2.0))
        sample("death", dist.Exponential(0.1 + 0.1 * frail))

    trap = traps.Censoring(site="years", by="death", exposure="drug", outcome="years")
    assert certify(world_of(person, "drug years death", trap))[0].status == "unidentified"


def test_a_misdiagnosed_hidden_disease():
    def person():
        sample("disease", dist.Bernoulli(0.1 + 0.3 * sample("smokes", dist.Bernoulli(0.3))))

    def certified(**accuracy):
        trap = traps.Misclassification(site="disease", exposure="smokes", outcome="disease", **accuracy)
        world = world_of(person, "smokes", trap)
        assert world.released == ("smokes", "disease.observed")
        return certify(world)[0]

    assert "disease.observed can stand for disease (it rises by 0.7" in certified().how
    assert certified(sensitivity=1, specificity=1).status == "identified"


def test_m_bias():
    def person():
        sample("ill", dist.Bernoulli(logits=sample("drug", dist.Bernoulli(0.5)) - 1.0))

    world = world_of(person, "drug ill", traps.MBias(exposure="drug", outcome="ill"))
    assert "MBias.covariate" in world.released and certify(world)[0].verdict.adjustment_set == ()


def test_a_limit_of_detection():
    def person():
        sample("harm", dist.Normal(0.5 * sample("lead", dist.LogNormal(0, 0.5))))

    def certified(site, contrast=None):
        world = world_of(person, "lead harm", traps.DetectionLimit(site=site, least=0.7))
        return certify(world, cw.Ask("lead", "harm", contrast))[0]

    # A world whose line is flat below the limit would give the same data, and another mean slope.
    assert certified("lead").how == "none holds: positivity fails"
    assert certified("lead", (1, 2)).status == "identified"
    assert certified("harm").status == "unidentified"


def test_lords_paradox():
    def person():
        male = sample("male", dist.Bernoulli(0.5))
        before = sample("before", dist.Normal(2.0 * male))
        after = sample("after", dist.Normal(male + 0.5 * before))
        sample("gain", dist.Delta(after - before))

    total = cw.Ask("male", "gain", name="total")
    direct = cw.Ask("male", "gain", mediators="before", effect="direct", name="direct")
    world = world_of(person, "male before after gain", total, direct)
    # Both statisticians are right, about different questions.
    assert [world.effect(each).value for each in (total, direct)] == pytest.approx([0, 1], abs=1e-4)
    assert {each.trap: each.verdict.strategy for each in certify(world)} == {
        "total": "adjustment",
        "direct": "mediation_formula",
    }


def test_volunteers():
    def person():
        health, drug = sample("health", dist.Normal()), sample("drug", dist.Bernoulli(0.5))
        sample("relief", dist.Normal(drug * (1 + health)))

    class Volunteers(cw.Trap):
        id = "volunteers"

        def plant(self, stage):
            joins = stage.site("joins", lambda: dist.Bernoulli(0.3))
            stage.add(joins, "health", self.strength)
            stage.enrol(joins)
            stage.ask("drug", "relief")

    (known,) = certify(world_of(person, "health drug relief", Volunteers()))
    assert known.verdict.adjustment_set == ("health",)
    assert "the distribution of {health} is known in the population asked about" in known.assumptions
    assert certify(world_of(person, "drug relief", Volunteers()))[0].status == "unidentified"


def test_proximal_confounding():
    def person():
        hidden = sample("hidden", dist.Normal())
        z, w = sample("z", dist.Normal(hidden)), sample("w", dist.Normal(hidden))
        sample("y", dist.Normal(sample("x", dist.Normal(hidden + z)) + hidden + w))

    # Proxies identify the effect only if they are complete, which no graph says.
    (found,) = certify(world_of(person, "z w x y", cw.Ask("x", "y")))
    assert (found.status, found.proof) == ("unidentified", "counterexample")


def test_lagged_feedback():
    def person():
        hidden, dose = sample("hidden", dist.Normal()), 0
        for visit in range(2):
            level = sample(f"level{visit}", dist.Normal(hidden - dose))
            dose = sample(f"dose{visit}", dist.Bernoulli(logits=level))
        sample("y", dist.Normal(hidden + 0.5 * level - dose))

    ask = cw.Ask(("dose0", "dose1"), "y", contrast=(0, 1))
    world = world_of(person, "level0 dose0 level1 dose1 y", ask)
    assert world.effect(ask).value == pytest.approx(-1.5, abs=1e-4)
    assert certify(world)[0].verdict.strategy == "g_formula"


def test_interference():
    def person():
        vaccinated = sample("vaccinated", dist.Bernoulli(0.5))
        sample("infected", dist.Bernoulli(logits=-vaccinated - 2 * vaccinated.mean()))

    with pytest.raises(cw.InputError, match=r"'infected'.*(other people|each other|others)"):
        world_of(person, "vaccinated infected")
