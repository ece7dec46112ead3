"""X1 to X5 against algebra that uses none of the simulator's code.

The worlds have no driver, and neither their proteins nor their liability read a covariate, so the trap is the only
link between the two. Every comparison allows 5 SE, and must be able to tell the bias from none.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special, stats

import causalworld as cw
from causalworld import models, traps

PEOPLE = 100_000
STRENGTH = 1.25
NOISE_VARIANCE = 0.55**2
ASSAY_VARIANCE = 0.15**2
BARE = models.kidney(
    drivers=0,
    proteins=100,
    variants=512,
    omics={"per_year": 0, "if_male": 0, "per_bmi": 0, "trans_share": 0, "drug_responsive_share": 0},
    genetics={"fst": 1e-5},
    liability=dict.fromkeys(["per_bmi", "per_smoking", "per_age", "per_direct_variant", "centre_spread"], 0),
    outcomes={"treated": {"base": 0.1}, "treated_if_prevalent": 0},
)


def planted(trap, disease=BARE):
    world = cw.World(cw.compose(disease, trap(strength=STRENGTH)), seed=5)
    people = world.sample(PEOPLE)
    (decoy,) = world.cast.values()
    others = [site for site in people if site.startswith("VAR_") and site != decoy.variant]
    names = {decoy.level(): "level", decoy.assay(): "assay", decoy.basal(): "basal", decoy.variant: "cis"}
    people = people.rename(columns=names | dict.fromkeys(others, "neighbour"))
    knocked_down = world.do({decoy.id: -1.645}).draw(2_000, sites=["liability"])["liability"]
    assert np.array_equal(knocked_down, people.liability[:2_000])
    return world, people


def fitted(people, exposure, *controls):
    fit = sm.OLS(people.liability, sm.add_constant(people[[exposure, *controls]].astype(float))).fit()
    return fit.params[exposure], fit.bse[exposure]


def wald_ratio(people, variant):
    on_assay = np.polyfit(people[variant], people.assay, 1)[0]
    on_liability, se = fitted(people, variant)
    return on_liability / on_assay, se / abs(on_assay)


def is_biased_by(expected, fit):
    estimate, se = fit
    assert abs(estimate - expected) < 5 * se < abs(expected), (estimate, expected, se)


def is_null(fit):
    assert abs(fit[0]) < 5 * fit[1], fit


def shared_cause(on_decoy, on_liability):
    """The slope of the liability on the assay, when a cause of variance 1 is added to both."""
    covariance = on_decoy / np.hypot(1, on_decoy) * on_liability / np.sqrt(NOISE_VARIANCE + on_liability**2)
    return covariance / (1 + ASSAY_VARIANCE)


def test_x1_survives_adjustment_for_the_factors_and_yields_to_the_instrument():
    world, people = planted(traps.HiddenConfounder)
    bias = shared_cause(0.60 * STRENGTH, 0.30 * STRENGTH)
    is_biased_by(bias, fitted(people, "assay"))
    factors = pd.DataFrame(world.draw(PEOPLE, sites=["factors"])["factors"]).add_prefix("factor")
    adjusted, se = fitted(people.join(factors), "assay", *factors)
    assert adjusted > bias - 5 * se
    is_null(wald_ratio(people, "cis"))


def test_x2_moves_the_assay_alone_and_makes_a_false_instrument():
    _, people = planted(traps.Epitope)
    assert people.level.equals(people.basal)
    on_assay, raw = 0.60 * STRENGTH, 0.15 * STRENGTH
    on_liability = raw / np.sqrt(NOISE_VARIANCE + raw**2)
    linked = people.neighbour.corr(people.level)
    with_assay = (on_assay + linked) / np.sqrt(1 + 2 * on_assay * linked + on_assay**2)
    is_biased_by(on_liability * with_assay / (1 + ASSAY_VARIANCE), fitted(people, "assay"))
    is_biased_by(on_liability / with_assay, wald_ratio(people, "neighbour"))
    assert abs(people.neighbour.corr(people.assay)) > abs(people.cis.corr(people.assay))
    is_null(fitted(people, "assay", "neighbour"))


def test_x3_biases_the_wald_ratio_by_the_ld():
    _, people = planted(traps.Linkage)
    ld = people.cis.corr(people.neighbour)
    raw = STRENGTH * min(0.10 / abs(ld), 0.35)
    on_liability = raw / np.sqrt(NOISE_VARIANCE + raw**2)
    is_biased_by(on_liability * ld / people.cis.corr(people.level), wald_ratio(people, "cis"))
    is_null(fitted(people, "cis", "neighbour"))


def test_x4_biases_association_and_the_instrument_until_ancestry_is_held_fixed():
    _, people = planted(traps.Stratification, BARE.replace(genetics={"fst": 0.05}))
    gradient = stats.zscore(people.groupby("ancestry").cis.mean().rank()[people.ancestry].to_numpy())
    on_decoy, raw = 0.50 * STRENGTH, 0.25 * STRENGTH
    on_liability = raw / np.sqrt(NOISE_VARIANCE + raw**2)
    drift, cis = np.corrcoef(people.cis, gradient)[0, 1], people.cis.corr(people.basal)
    decoy_sd = np.sqrt(1 + 2 * on_decoy * cis * drift + on_decoy**2)
    covariance = on_liability * (on_decoy + cis * drift) / decoy_sd
    is_biased_by(covariance / (1 + ASSAY_VARIANCE), fitted(people, "assay"))
    is_biased_by(on_liability * drift * decoy_sd / (cis + on_decoy * drift), wald_ratio(people, "cis"))
    strata = pd.get_dummies(people.ancestry, prefix="ancestry", drop_first=True)
    for exposure in "assay", "cis":
        is_null(fitted(people.join(strata), exposure, *strata))


def test_x5_biases_association_and_not_among_the_untreated():
    _, people = planted(traps.Treatment)
    liability, weights = np.polynomial.hermite_e.hermegauss(60)
    chance = special.expit(np.log(0.1) + STRENGTH * liability)
    share, covariance = (np.average(each, weights=weights) for each in (chance, chance * liability))
    effect = 1.5 * STRENGTH
    decoy_sd = np.sqrt(1 + effect**2 * share * (1 - share))
    is_biased_by(effect * covariance / decoy_sd / (1 + ASSAY_VARIANCE), fitted(people, "assay"))
    is_null(fitted(people[people.treated == 0], "assay"))
    is_null(wald_ratio(people, "cis"))
