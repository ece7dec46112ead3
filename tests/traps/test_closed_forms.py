"""Each trap's bias against algebra on the published figures, which uses none of the simulator's code.

The worlds have no ordinary driver and proteins that ignore the covariates, so the trap is the only link
between its protein and the disease. Every comparison allows 5 SE, and must be able to tell the bias from none.
"""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import causalworld as cw
from causalworld import models, traps

PEOPLE = 120_000
STRENGTH = 1.5
BARE = models.cardiac(
    drivers=0,
    archetype="dcm",
    proteins=100,
    variants=512,
    omics={"per_year": 0, "if_male": 0, "per_bmi": 0, "trans_share": 0},
    genetics={"fst": 1e-5},
    population={"ancestry_bmi": (0, 0, 0)},
    participation={"ancestry_spread": 0, "centre_spread": 0},
)

AGE_SD = stats.truncnorm((45 - 59.147) / 9.245, (84 - 59.147) / 9.245, scale=9.245).std()
AGE_WITH_BMI = 0.05 * AGE_SD / 5.05
SMOKING_VARIANCE = 0.35 + 4 * 0.10 - (0.35 + 2 * 0.10) ** 2
CENTRES = np.linspace(-0.3, 0.3, 6) * np.sqrt(0.15**2 + 0.08**2 + 0.12**2 + 0.55**2)
RAW_VARIANCE = (
    0.15**2
    + 0.08**2
    + 2 * 0.15 * 0.08 * AGE_WITH_BMI
    + 0.10**2 * SMOKING_VARIANCE
    + CENTRES.var()
    + 0.12**2
    + 0.55**2
)
L_WITH_BMI = (0.15 + 0.08 * AGE_WITH_BMI) / RAW_VARIANCE**0.5
L_WITH_AGE = (0.08 + 0.15 * AGE_WITH_BMI) / RAW_VARIANCE**0.5


def planted(trap):
    world = cw.World(cw.compose(BARE, trap), seed=11)
    return world, world.sample(PEOPLE), world.questions[0].exposure


def agrees(seen, se, expected, without=0.0):
    assert abs(seen - expected) < 5 * se < abs(expected - without), (seen, expected, se)


def has_correlation(one, other, expected):
    agrees(one.corr(other), (1 - expected**2) / len(one) ** 0.5, expected)


def has_slopes(outcome, predictors, expected):
    fit = sm.OLS(outcome, sm.add_constant(predictors)).fit()
    for name, slope in expected.items():
        agrees(fit.params[name], fit.bse[name], slope)
    return fit


def test_t1_confounding():
    _, people, decoy = planted(traps.Confounding(strength=STRENGTH))
    weight = 0.55 * STRENGTH
    has_correlation(people[decoy], people.liability, weight / np.hypot(1, weight) * L_WITH_BMI)


def test_t2_reverse_causation():
    _, people, decoy = planted(traps.ReverseCausation(strength=STRENGTH))
    weight = 0.50 * STRENGTH
    has_correlation(people[decoy], people.liability, weight / np.hypot(1, weight))
    later = weight * people["liability.visit2"].std()
    has_correlation(people[f"{decoy}.visit2"], people["liability.visit2"], later / np.hypot(1, later))


def test_t3_selection():
    _, people, decoy = planted(traps.Selection(strength=STRENGTH))
    weight = 0.55 * STRENGTH
    l_with_covariates = -0.24 * L_WITH_AGE - 0.52 * L_WITH_BMI
    covariates = 0.24**2 + 0.52**2 + 2 * 0.24 * 0.52 * AGE_WITH_BMI
    score_sd = np.sqrt(covariates + 1.35**2 + 2 * weight**2 + 2 * weight * l_with_covariates)
    with_decoy, with_l = weight / score_sd, (weight + l_with_covariates) / score_sd
    # Pearson and Aitken: keeping the top fifth takes this share of the score's variance away.
    cut = stats.norm.ppf(0.8)
    mills = stats.norm.pdf(cut) / 0.2
    lost = mills * (mills - cut)
    expected = -lost * with_decoy * with_l / np.sqrt((1 - lost * with_decoy**2) * (1 - lost * with_l**2))
    imaged = people[people.imaged == 1]
    has_correlation(imaged[decoy], imaged.liability, expected)
    assert abs(people[decoy].corr(people.liability)) < 5 / PEOPLE**0.5


def test_t4_a_regression_splits_the_effect_evenly():
    world, people, _ = planted(traps.SharedCisVariant(strength=STRENGTH))
    (pair,), (driver,) = world.truth.pairs, world.truth.drivers
    members = [pair.causal, pair.partner]
    has_slopes(people.liability, people[members], dict.fromkeys(members, driver.weight / 2))
    # Undoing the standardisation gives a weight in the published range.
    explained = driver.weight**2 * (1 + people[pair.causal].corr(people[pair.partner])) / 2
    assert 0.2 < abs(driver.weight) * np.sqrt(RAW_VARIANCE / (1 - explained)) / STRENGTH < 0.4


def test_t4_the_shared_variant_implicates_both_members_with_the_whole_effect():
    for seed in range(4):
        world = cw.World(cw.compose(BARE, traps.SharedCisVariant(strength=STRENGTH)), seed)
        people, (driver,) = world.sample(PEOPLE // 4), world.truth.drivers
        for member in world.cast.values():
            on_member = people[member.variant].corr(people[member.id])
            wald = people[member.variant].corr(people.liability) / on_member
            agrees(wald, 1 / abs(on_member) / len(people) ** 0.5, driver.weight)


def test_t4_unbalanced_a_regression_finds_the_driver():
    world, people, _ = planted(traps.SharedCisVariant(balanced=False))
    (pair,), (driver,) = world.truth.pairs, world.truth.drivers
    fit = has_slopes(people.liability, people[[pair.causal, pair.partner]], {pair.causal: driver.weight})
    assert abs(fit.tvalues[pair.partner]) < 5


def test_a9_shows_at_visit_2_and_evenly():
    world, people, _ = planted(traps.SlowEffect())
    (pair,), (driver,) = world.truth.pairs, world.truth.drivers
    early = dict.fromkeys([pair.causal, pair.partner], 0.75 * driver.weight / 2)
    late = {f"{member}.visit2": 0.35 * driver.late_weight / 2 for member in early}
    has_slopes(people["liability.visit2"], people[[*early, *late]], early | late)
    assert 0.04 < driver.weight / driver.late_weight < 0.10
    assert 1.15 < abs(driver.late_weight) * RAW_VARIANCE**0.5 / 0.4 < 1.45


def test_t5_batch_effect():
    world, people, _ = planted(traps.BatchEffect(strength=STRENGTH))
    low, high = world.questions[0].contrast
    error = (people["edv_z.reading"] - people.edv_z).groupby(people.centre)
    agrees(error.mean()[high] - error.mean()[low], np.hypot(*error.sem()[[low, high]]), 0.6 * STRENGTH)
    # A minority has two home centres of the six.
    odds = np.exp(1.2 * STRENGTH)
    minority = people.centre[people.ancestry == 1]
    at_home = minority.value_counts(normalize=True).nlargest(2).sum()
    agrees(at_home, 0.5 / len(minority) ** 0.5, 2 * odds / (2 * odds + 4), without=1 / 3)


def test_t6_benign_remodeling():
    world, people, _ = planted(traps.BenignRemodeling(strength=STRENGTH))
    predictors = people[["bmi", "male", "liability"]].assign(exercise=stats.zscore(people.exercise))
    has_slopes(people.edv_z, predictors, {"exercise": 0.22 * STRENGTH})
    has_slopes(people.esv_z, predictors, {"exercise": -0.12 * STRENGTH})
    outcomes = ["liability", "liability.visit2", "surv5y"]
    assert world.do({"exercise": 10}).sample(1_000)[outcomes].equals(people[outcomes][:1_000])


def test_t7_pleiotropy():
    world, people, decoy = planted(traps.Pleiotropy(strength=STRENGTH))
    variant, weight = people[world.cast[decoy].variant], 0.10 * STRENGTH
    on_liability = weight / np.sqrt(RAW_VARIANCE + weight**2)
    has_correlation(variant, people.liability, on_liability)
    # The Wald ratio, for a true effect of 0, with its first-order error.
    on_decoy = variant.corr(people[decoy])
    wald = variant.cov(people.liability) / variant.cov(people[decoy])
    agrees(wald, 1 / abs(on_decoy) / PEOPLE**0.5, on_liability / on_decoy)


def test_t7_on_a_shared_variant_makes_two_decoys_and_may_speed_progression():
    world, people, _ = planted(traps.Pleiotropy(shared=True, on_progression=-0.3, strength=STRENGTH))
    one, other = (world.cast[decoy.molecule] for decoy in world.truth.decoys)
    assert one.id != other.id and one.variant == other.variant
    assert not world.truth.drivers and not world.truth.pairs
    assert not any(value for each in (one, other) for value in world.knockdown(each.id)["delta"].values())
    variant = people[one.variant].rename("variant")
    later = STRENGTH * (0.75 * 0.10 - 0.35 * 0.3) / np.sqrt(RAW_VARIANCE + (0.10 * STRENGTH) ** 2)
    has_slopes(people["liability.visit2"], (variant / variant.std()).to_frame(), {"variant": later})


def test_t8_harmful_surrogate():
    _, people, surrogate = planted(traps.HarmfulSurrogate(strength=STRENGTH))
    for trait, loading in {"edv_z": 0.42, "esv_z": 0.70, "wall_z.visit2": -0.28}.items():
        level = surrogate + (".visit2" if trait.endswith(".visit2") else "")
        has_slopes(people[trait], people[[level]], {level: -0.25 * STRENGTH * loading})
    has_slopes(people.log_hazard, people[[surrogate]], {surrogate: 0.40 * STRENGTH})


def test_t9_unit_mixing():
    _, people, decoy = planted(traps.UnitMixing(strength=STRENGTH))
    factor, offset, share = 1 + 1.2 * STRENGTH, 1.1 * STRENGTH, 1 / 6
    variance = (1 + 0.15**2) * (1 - share + share * factor**2) + offset**2 * share * (1 - share)
    covariance = offset * share * CENTRES.max() / RAW_VARIANCE**0.5
    has_correlation(people[f"{decoy}.assay"], people.liability, covariance / variance**0.5)
    assert abs(people[decoy].corr(people.liability)) < 5 / PEOPLE**0.5


@pytest.mark.parametrize("label", ["T4", "A9"])
def test_a_pairs_twin_has_the_same_people_and_the_other_driver(world, label):
    stack = [trap.twin() if trap.label == label else trap for trap in world.traps]
    twin = cw.World(cw.compose(world.disease, *stack), world.seed)
    people = world.sample(20_000)
    assert twin.sample(20_000)[people.columns].equals(people)
    pair = next(pair for pair in world.truth.pairs if pair.trap == label)
    assert any(world.knockdown(pair.causal)["delta"].values()) and any(
        twin.knockdown(pair.partner)["delta"].values()
    )
    assert not any(twin.knockdown(pair.causal)["delta"].values())
