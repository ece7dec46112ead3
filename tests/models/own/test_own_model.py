import re

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import sample

import causalworld as cw
from causalworld import models, traps

CENTRE_EFFECTS = (0.0, 0.4, -0.4)


def lungs():
    pack_years = sample("pack_years", dist.LogNormal(2.0, 0.6))
    dust = sample("dust", dist.Normal())
    damage = sample("damage", dist.Normal(0.06 * pack_years + 0.3 * dust, 0.7))
    sample("ct_score", dist.Normal(damage, 0.5))
    sample("inhaler", dist.Bernoulli(logits=-2.0))


@pytest.fixture(scope="module")
def smokers():
    disease = models.custom(
        function=lungs,
        roles={"liability": "damage", "risk_factor": "pack_years", "treatment": "inhaler"},
        observed=["pack_years", "ct_score", "inhaler"],
        readings={"damage": "ct_score"},
        drivers=2,
    )
    return cw.World(
        cw.compose(disease, traps.Confounding(), traps.Treatment(), traps.SharedCisVariant()), seed=1
    )


def clinic():
    age = sample("age", dist.Normal())
    centre = sample("centre", dist.Categorical(np.full(3, 1 / 3)))
    severity = sample("severity", dist.Normal(0.4 * age + jnp.array(CENTRE_EFFECTS)[centre], 0.7))
    sample("pain", dist.Normal(0.8 * severity, 0.5))
    sample("drug", dist.Bernoulli(0.2))
    sample("log_rate", dist.Delta(severity - 3))
    sample("seen", dist.Bernoulli(logits=sample("keenness", dist.Normal())))


@pytest.fixture(scope="module")
def with_every_role():
    disease = models.custom(
        function=clinic,
        roles={
            "liability": "severity",
            "risk_factor": "age",
            "centre": "centre",
            "treatment": "drug",
            "hazard": "log_rate",
            "selection": "keenness",
            "selected": "seen",
        },
        observed=["age", "centre", "severity", "pain", "drug", "log_rate", "seen"],
        traits={"pain": 0.8},
        facts={"centre_effects": CENTRE_EFFECTS},
    )
    ids = ["T1", "T2", "T3", "T4", "T7", "T8", "T9", "X1", "X2", "X3", "X5"]
    return cw.World(cw.compose(disease, *(traps.find(each)() for each in ids)), seed=2)


def test_do_follows_the_users_equation(smokers):
    people, never_smoked = smokers.sample(5_000), smokers.do({"pack_years": 0}).sample(5_000)
    assert np.allclose(never_smoked.damage - people.damage, -0.06 * people.pack_years, atol=1e-5)
    assert smokers.knockdown(smokers.truth.decoys[0].molecule)["delta"] == {"damage": 0.0}


def test_certificates_are_read_from_the_users_program(smokers):
    by_trap = {each.trap: each for each in cw.identification.certify(smokers)}
    assert by_trap["T1"].verdict.adjustment_set == ("pack_years",)
    assert by_trap["X5"].status == "instrument"
    assert by_trap["T4"].status == "unidentified" and by_trap["T4"].witness
    assert "damage is known through ct_score" in by_trap["T1"].assumptions


def test_a_study_tells_good_estimators_from_bad(smokers):
    study = cw.estimators.Study(
        model=smokers.disease,
        traps=["T1", "X1"],
        estimators=["association", "covariate_adjustment", "wald_ratio"],
        participants=5_000,
        replicates=20,
    )
    summary = study.run(workers=1).set_index(["trap", "estimator"])
    biased = summary.index[summary.bias.abs() > 5 * summary.bias_mcse]
    assert set(biased) == {("T1", "association"), ("X1", "association"), ("X1", "covariate_adjustment")}


@pytest.mark.parametrize(
    ("trap", "cause"), [("T3", "'selection'"), ("A9", "second visit"), ("X4", "'ancestry'")]
)
def test_a_trap_says_what_the_model_lacks(smokers, trap, cause):
    with pytest.raises(cw.NotApplicable, match=cause):
        cw.World(cw.compose(smokers.disease, traps.find(trap)()), seed=1)


def test_with_every_role_the_truth_agrees_with_do(with_every_role):
    world = with_every_role
    weights = {driver.molecule: driver.weight for driver in world.truth.drivers}
    assert len(world.truth.decoys) == 9 and len(weights) == 2
    before = world.draw(500)
    for protein in world.cast:
        after = world.do({protein: lambda level: level + 1}).draw(500)
        assert np.allclose(after["severity"] - before["severity"], weights.get(protein, 0), atol=1e-5)


def test_a_protein_is_the_same_in_the_cast_and_out_of_it(with_every_role, smokers):
    world = with_every_role
    protein = next(each.molecule for each in world.truth.decoys if each.trap == "T7")
    elsewhere = cw.World(smokers.disease, world.seed)
    assert protein not in elsewhere.cast
    columns = [protein, f"{protein}.assay", world.cast[protein].variant]
    assert np.allclose(
        elsewhere.sample(500, proteins=protein)[columns], world.sample(500)[columns], atol=1e-5
    )


def test_markers_have_their_stated_moments(with_every_role):
    count = 40_000
    people = with_every_role.sample(count)
    linked, unlinked = (people.filter(like=f".{kind}").iloc[:, 0] for kind in ("linked", "unlinked"))
    for neighbour, correlation in (linked, 0.7), (unlinked, 0.0):
        assert abs(neighbour.corr(people[neighbour.name.partition(".")[0]]) - correlation) < 5 / count**0.5
    driver = with_every_role.cast[with_every_role.truth.drivers[0].molecule]
    assert abs(people[driver.id].std() - 1) < 5 / (2 * count) ** 0.5
    assert abs(people[driver.id].corr(people[driver.variant]) - 0.15**0.5) < 5 / count**0.5


def plain():
    sample("y", dist.Normal())
    numpyro.deterministic("twice", 2 * sample("x", dist.Normal()))


def branching():
    if sample("y", dist.Normal()) > 0:
        sample("x", dist.Normal())


def with_a_vector(total):
    def program():
        sample("y", dist.Normal(total(sample("diet", dist.Normal().expand([3]).to_event(1)))))

    return program


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"roles": {"liabilty": "y"}}, "roles must name"),
        ({"roles": {"liability": "why"}}, "unknown site 'why'; known: y, x, twice"),
        ({"observed": ["z"]}, "unknown site 'z'"),
        ({"readings": {"x": "twice"}}, "must be observed"),
        ({"roles": {"liability": "twice"}}, "must be a sample site"),
        ({"function": branching}, "under jit"),
        ({"function": lambda data: None}, "missing 1 required positional argument"),
        ({"function": lambda: [sample("y", dist.Normal()) for _ in "ab"]}, "unique names"),
        ({"function": with_a_vector(lambda diet: diet.sum())}, "'y' depends on other people"),
        ({"function": with_a_vector(lambda diet: diet[0][0])}, "'y' depends on other people"),
        ({"function": with_a_vector(lambda diet: diet.sum(-1) - diet.mean())}, "'y' depends on other people"),
        (
            {"function": with_a_vector(lambda diet: diet.sum(-1)), "roles": {"liability": "diet"}},
            "one number a person",
        ),
    ],
)
def test_a_mistake_is_named(settings, cause):
    with pytest.raises(cw.InputError, match=re.escape(cause)):
        models.custom(**{"function": plain, "roles": {"liability": "y"}, "observed": ["y"]} | settings)


def test_a_study_leaves_room_for_sites_called_exposure_and_outcome():
    def program():
        sample("outcome", dist.Normal(0.5 * sample("exposure", dist.Normal()), 0.7))

    roles = {"liability": "outcome", "risk_factor": "exposure"}
    disease = models.custom(function=program, roles=roles, observed=["exposure", "outcome"])
    estimators = ["association", "covariate_adjustment"]
    study = cw.estimators.Study(
        model=disease, traps="T1", estimators=estimators, participants=2_000, replicates=20
    )
    summary = study.run(workers=1).set_index("estimator").loc[estimators]
    assert (summary.bias.abs() < 5 * summary.bias_mcse).tolist() == [False, True]


def test_only_a_bernoulli_has_log_odds():
    disease = models.custom(function=plain, roles={"liability": "y", "treatment": "x"}, observed=["y"])
    with pytest.raises(cw.InputError, match="'x' is not drawn from a Bernoulli"):
        cw.World(cw.compose(disease, traps.Treatment()), seed=1).sample(1)


def test_it_is_no_biobank(smokers, tmp_path):
    with pytest.raises(cw.InputError, match="no biobank"):
        smokers.save(tmp_path / "world")


def test_a_setting_per_sd_of_the_liability_is_met_on_any_scale():
    def breathing():
        sample("volume", dist.Normal(3000.0, 400.0))
        sample("treated", dist.Bernoulli(logits=0.0))
        sample("seen", dist.Delta(1 * (sample("score", dist.Normal()) > 0)))

    roles = {"liability": "volume", "treatment": "treated", "selection": "score", "selected": "seen"}
    disease = cw.models.custom(function=breathing, roles=roles, observed=["volume", "treated", "seen"])
    world = cw.World(cw.compose(disease, traps.ReverseCausation(), traps.Selection(), traps.Treatment()), 1)
    decoy = next(each.molecule for each in world.truth.decoys if each.trap == "T2")
    people = world.sample(10_000)
    # Five standard errors. A logistic slope of 1 gives a correlation of 0.413.
    expected = {decoy: 0.5 / 1.25**0.5, "score": 0.55 / (1 + 2 * 0.55**2) ** 0.5, "treated": 0.413}
    for site, correlation in expected.items():
        assert people[site].corr(people["volume"]) == pytest.approx(correlation, abs=0.042)
