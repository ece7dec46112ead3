"""Traps on a plain model, against algebra. Every comparison allows 5 SE, and can tell the bias from none."""

import re
from functools import cache

import numpy as np
import numpyro.distributions as dist
import pytest
import statsmodels.api as sm
from numpyro import plate, sample
from scipy import special, stats
from testing.effects import check_effects

import causalworld as cw
from causalworld import traps
from causalworld.identification import certify
from causalworld.testing import TrapError, check_trap
from causalworld.traps.registry import BUILT_IN

PEOPLE = 60_000
XY = {"exposure": "x", "outcome": "y"}


def program(people):
    with plate("people", people):
        x = sample("x", dist.Normal())
        sample("y", dist.Normal(0.5 * x))
        sample("later", dist.Normal())
        treated = sample("treated", dist.Bernoulli(0.5))
        sample("ill", dist.Bernoulli(0.2 + 0.4 * treated))
        sample("time", dist.Exponential(1.0 + treated))
        sample("death", dist.Exponential(0.4))


@cache
def model():
    return cw.models.from_numpyro(program, size="people")


def planted(*stack):
    return cw.World(cw.compose(model(), *stack), seed=1)


def seen(world):
    """What an analyst has."""
    people = world.sample(PEOPLE)
    return people.loc[people[list(world.enrolment)].all(axis=1), list(world.released)].astype(float)


def assert_slope(people, outcome, columns, expected, unbiased):
    fit = sm.OLS(people[outcome], sm.add_constant(people[columns]), missing="drop").fit(cov_type="HC0")
    assert abs(fit.params[columns[0]] - expected) < 5 * fit.bse[columns[0]] < abs(expected - unbiased)


def assert_mean(values, expected):
    assert abs(values.mean() - expected) < 5 * values.sem()


def certificate(world):
    (only,) = certify(world)
    return only


def test_error_in_the_exposure_shrinks_the_slope():
    world = planted(traps.MeasurementError(site="x", sd=1, **XY))
    assert "x" not in world.released and not world.proteins
    assert_slope(seen(world), "y", ["x.observed"], 0.5 / 2, 0.5)
    assert world.effect(world.questions[0]).value == pytest.approx(0.5, abs=1e-4)
    assert "x.observed can stand for x" in certificate(world).how
    assert certificate(world).status == "unidentified"


def test_a_planted_error_is_not_let_pass_for_being_a_small_share_of_the_effect():
    world = planted(traps.MeasurementError(site="x", sd=0.25, **XY))  # It shrinks the slope by 6%.
    assert certificate(world).status == "unidentified"


def test_error_in_the_outcome_misleads_only_if_it_is_differential():
    assert certificate(planted(traps.MeasurementError(site="y", **XY))).status == "identified"
    world = planted(traps.MeasurementError(site="y", on="x", weight=0.3, **XY))
    assert_slope(seen(world), "y.observed", ["x"], 0.5 + 0.3 * 1.25**0.5, 0.5)
    assert certificate(world).status == "unidentified"


def test_misclassification_scales_a_risk_difference():
    world = planted(traps.Misclassification(site="ill", exposure="treated", outcome="ill"))
    assert_slope(seen(world), "ill.observed", ["treated"], 0.4 * (0.8 + 0.9 - 1), 0.4)
    found = certificate(world)
    assert (found.status, found.graph.hidden) == ("unidentified", {"ill"})
    check_effects(found.counterexample, "treated", "ill", hidden=["ill"])
    with pytest.raises(cw.InputError, match=r"'x\.observed' .* not always 0 or 1.*`MeasurementError`"):
        planted(traps.Misclassification(site="x")).draw(10)


def test_misclassification_is_seen_however_rare_the_outcome():
    def rare(people):
        with plate("people", people):
            sample("y", dist.Bernoulli(0.0005 * (1 + sample("x", dist.Bernoulli(0.5)))))

    model = cw.compose(cw.models.from_numpyro(rare, size="people"), traps.Misclassification(site="y", **XY))
    assert certificate(cw.World(model, seed=1)).status == "unidentified"


def test_gaps_that_follow_the_outcome_shift_the_complete_cases():
    world = planted(traps.MissingValues(site="ill", on="ill", exposure="treated", outcome="ill"))
    people = seen(world)
    assert (people["ill.observed"].isna() == (people["ill.complete"] == 0)).all()
    kept = special.expit(special.logit(0.7) - 1.5 * (np.arange(2) - 0.4) / 0.24**0.5)
    low, high = (risk * kept[1] / (risk * kept[1] + (1 - risk) * kept[0]) for risk in (0.2, 0.6))
    assert_slope(people, "ill.observed", ["treated"], high - low, 0.4)
    assert (certificate(world).status, certificate(world).proof) == ("unidentified", "counterexample")


@pytest.mark.parametrize(("site", "on"), [("y", None), ("y", "x"), ("x", "x"), ("later", "y")])
def test_gaps_that_do_not_follow_the_outcome_are_harmless(site, on):
    assert certificate(planted(traps.MissingValues(site=site, on=on, **XY))).status == "identified"


def test_gaps_at_random_leave_a_front_door_open():
    graph = cw.models.from_graph("dag { x -> m -> y; x <-> y }")
    world = cw.World(cw.compose(graph, traps.MissingValues(site="m", **XY)), seed=1)
    assert certificate(world).verdict.mediators == ("m",)


def test_a_limit_scales_the_slope_by_the_share_within_it():
    world = planted(traps.DetectionLimit(site="y", least=-0.5, most=1, **XY))
    people, share = seen(world), np.diff(stats.norm(0, 1.25**0.5).cdf([-0.5, 1])).item()
    assert_mean(people["y.complete"], share)
    assert_slope(people, "y.observed", ["x"], 0.5 * share, 0.5)
    assert certificate(world).status == "unidentified"


@pytest.mark.parametrize("cause", [{"rate": 0.4}, {"by": "death"}], ids=["dropout", "competing"])
def test_censored_times_have_the_sum_of_the_rates_and_weights_undo_that(cause):
    world = planted(traps.Censoring(site="time", exposure="treated", outcome="time", **cause))
    people = seen(world)
    assert_slope(people, "time.observed", ["treated"], 1 / 2.4 - 1 / 1.4, 1 / 2 - 1)
    assert_mean(people["time.complete"][people.treated == 0], 1 / 1.4)
    found = certificate(world)
    assert found.status == "identified" and any("weights for censoring" in each for each in found.assumptions)


def test_adjusting_for_a_collider_adds_bias():
    world = planted(traps.MBias(**XY))
    # Given the covariate, whose variance is 3, x has a variance of 2 - 1/3 and a covariance with y's cause of -1/3.
    assert_slope(seen(world), "y", ["x", "MBias.covariate"], 0.5 - 1 / 5, 0.5)
    found = certificate(world)
    assert (found.verdict.adjustment_set, found.naive) == ((), "covariate_adjustment")


@pytest.mark.parametrize(
    ("trap", "added", "status"),
    [
        (traps.HiddenConfounder(**XY), 0.6 * 0.3 / (1 + 0.6**2), "unidentified"),
        (traps.Confounding(**XY), 0.55**2 / (1 + 0.55**2), "identified"),
    ],
)
def test_a_confounder_acts_on_the_sites_that_it_is_given(trap, added, status):
    world = planted(trap)
    assert_slope(seen(world), "y", ["x"], 0.5 + added, 0.5)
    assert certificate(world).status == status


def test_a_yes_or_no_is_moved_on_its_log_odds():
    people = planted(traps.HiddenConfounder(exposure="treated", outcome="ill")).sample(PEOPLE)
    fit = sm.Logit(people.treated, people["X1.confounder"]).fit(disp=0)
    assert abs(fit.params.item() - 0.6) < 5 * fit.bse.item()


@pytest.mark.parametrize("column", [[0, 1, 2], [0.0, 1.0, 1.0]])
def test_a_column_of_codes_is_not_made_a_quantity(column):
    def wages(x, y=None):
        sample("y", dist.Normal(x), obs=y)

    with pytest.raises(cw.InputError, match="obs="):
        cw.World(cw.compose(cw.models.from_numpyro(wages, {"x": column}), traps.HiddenConfounder(**XY)), 1)


@pytest.mark.parametrize(
    "trap",
    [
        traps.ReverseCausation(exposure="later", outcome="y"),
        traps.Treatment(exposure="later", outcome="y"),
        traps.Selection(exposure="later", outcome="y", strength=2),
        traps.SurvivorBias(exposure="later", outcome="y"),
        traps.IndexEvent(exposure="later", outcome="y"),
    ],
    ids=lambda trap: trap.id,
)
def test_an_idle_site_is_made_to_look_like_a_cause(trap):
    world = planted(trap)
    people = seen(world)
    people = people[people.get("X7.case", people.y * 0 + 1) == 1]
    fit = stats.linregress(people.later, people.y)
    assert abs(fit.slope) > 10 * fit.stderr and not world.proteins
    assert world.effect(world.questions[0]).value == 0


def test_a_pleiotropic_variant_biases_its_ratio_and_is_adjusted_for():
    world = planted(traps.Pleiotropy(**XY))
    people = world.sample(PEOPLE).assign(variant=world.draw(PEOPLE)["T7.variant"][:, 0])
    per_allele = (2 * 0.3 * 0.7) ** -0.5
    assert_slope(people, "y", ["variant"], (0.5 * 0.4 + 0.1) * per_allele, 0.5 * 0.4 * per_allele)
    assert (certificate(world).status, certificate(world).naive) == ("identified", "wald_ratio")


def test_mixed_units_shrink_the_slope_and_leave_the_other_centre_alone():
    world = planted(traps.UnitMixing(**XY))
    people = seen(world)
    variance = (1 + 2.2**2) / 2 + 1.1**2 / 4
    assert_slope(people, "y", ["x.observed"], 0.5 * (1 + 2.2) / 2 / variance, 0.5)
    assert_slope(people[people["T9.centre"] == 0], "y", ["x.observed"], 0.5, 0.5 / 2.2)
    assert world.effect(world.questions[0]).value == pytest.approx(0.5, abs=1e-4)


def test_feedback_follows_a_models_own_exposure():
    world = planted(traps.TreatmentFeedback(**XY))
    assert world.effect(world.questions[0]).value == pytest.approx(0.5 - 2 * 0.2 - 0.8 * 0.25, abs=1e-3)
    assert certificate(world).verdict.strategy == "g_formula"


@pytest.mark.parametrize("kind", BUILT_IN, ids=lambda kind: kind.id)
def test_a_trap_takes_sites_or_names_one_that_does(kind):
    try:
        assert kind(**XY).exposure == "x"
    except cw.NotApplicable as error:
        others = [traps.find(name) for name in re.findall(r"`([A-Z]\w+)", str(error))]
        assert others and all("exposure" in each.model_fields for each in others)


def test_a_bowl_is_added_to_the_true_curve():
    world, doses = planted(traps.UShape(**XY)), np.arange(-2, 3)
    curve = world.effect(world.questions[0]).value
    # The exposure's mean and SD are measured on 32,768 people, which gives the ends an SE of 0.006.
    assert curve - curve[2] == pytest.approx(0.5 * doses + 0.15 * doses**2, abs=0.03)


def test_traps_on_one_site_combine_and_may_name_a_later_traps_site():
    site = "T1.risk_factor"
    world = planted(
        traps.MissingValues(site=site, name="A"),
        traps.DetectionLimit(site=site, least=0, name="B"),
        traps.MeasurementError(site=site, name="C"),
        traps.Confounding(**XY),
    )
    assert [each for each in world.released if site in each] == [f"{site}.observed", f"{site}.complete"]
    people = seen(world)
    assert_mean(people[f"{site}.complete"], 0.7 / 2)
    assert_mean(people[f"{site}.observed"].dropna(), 2**0.5 * stats.norm.pdf(0))


def test_a_confounder_with_gaps_serves_unless_they_follow_its_own_value():
    def verdict(on):
        return certificate(
            planted(traps.Confounding(**XY), traps.MissingValues(site="T1.risk_factor", on=on))
        )

    assert verdict(None).verdict.adjustment_set == ("T1.risk_factor",)
    assert verdict("x").verdict.strategy == verdict("y").verdict.strategy == "do_calculus"
    assert verdict("T1.risk_factor").proof == "counterexample"


def test_a_study_sees_only_the_readings_and_aims_at_the_truth():
    study = cw.estimators.Study(
        model=cw.compose(
            model(), traps.MeasurementError(site="T1.risk_factor"), traps.MissingValues(site="x")
        ),
        traps=traps.Confounding(**XY),
        estimators="covariate_adjustment",
        participants=PEOPLE,
        replicates=2,
    )
    data = study.data()
    assert not {"x", "T1.risk_factor"} & set(data.table) and "T1.risk_factor.observed" in data.covariates
    assert_mean(data.table[data.exposure].isna(), 0.3)
    fit, left = study.fits(workers=1).iloc[0], 0.55**2 / 2
    assert abs(fit.estimate - fit.truth - left / (1 + left)) < 5 * fit.se < left


def test_check_trap_runs_the_estimator_that_a_trap_names():
    def unadjusted(data):
        fit = stats.linregress(data.table[data.exposure], data.table[data.outcome])
        return fit.slope, fit.stderr

    class Named(traps.MBias):
        id = "named"

        def plant(self, stage):
            stage.ask("x", "y", naive=unadjusted)
            super().plant(stage)

    checked = check_trap(traps.MBias(**XY), disease=model(), participants=5_000)
    assert checked["composition"] == "holds with MissingValues, MeasurementError, T3, T1, X1"
    assert checked["bait"].startswith("covariate_adjustment of x on y")
    with pytest.raises(TrapError, match="bait"):
        check_trap(Named(**XY), disease=model(), participants=5_000)


@pytest.mark.slow
@pytest.mark.parametrize(
    "trap",
    [
        traps.MeasurementError(site="x", **XY),
        traps.Misclassification(site="ill", exposure="treated", outcome="ill"),
        traps.MissingValues(site="y", on="y", **XY),
        traps.DetectionLimit(site="y", least=0, **XY),
        traps.Censoring(site="time", exposure="treated", outcome="time"),
        traps.HiddenConfounder(exposure="treated", outcome="ill", strength=2),
        traps.Pleiotropy(**XY),
        traps.UnitMixing(**XY),
        traps.TreatmentFeedback(exposure="x", outcome="y"),
    ],
    ids=lambda trap: trap.id,
)
def test_it_conforms(trap):
    assert check_trap(trap, disease=model()).keys() == {"verdict", "bait", "composition"}


@pytest.mark.slow
def test_a_release_has_the_reading_in_place_of_the_site(tmp_path):
    disease = cw.models.kidney(drivers=1, proteins=100, variants=512)
    world = cw.World(cw.compose(disease, traps.MissingValues(site="bmi")), seed=1)
    world.save(tmp_path / "world", participants=300)
    shown = cw.Release(tmp_path / "world").table("covariates")["p21001_i0"]
    assert shown.isna().any()
    np.testing.assert_array_equal(shown, world.draw(300, sites=["bmi.observed"])["bmi.observed"])
    assert cw.load(tmp_path / "world").traps == world.traps
    with pytest.raises(cw.InputError, match="would still show it"):
        cw.World(cw.compose(disease, traps.Misclassification(site="male")), seed=1).save(tmp_path / "other")


@pytest.mark.slow
def test_a_biobanks_study_has_the_readings_too():
    misread = traps.Misclassification(site="event"), traps.MeasurementError(site="bmi")
    disease = cw.models.kidney(drivers=1, proteins=100, variants=512)
    data = cw.estimators.Study(model=cw.compose(disease, *misread), traps="T1", participants=500).data()
    assert not {"event", "bmi"} & set(data.table)
    assert data.event == "event.observed" and "bmi.observed" in data.covariates


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: traps.HiddenConfounder(outcome="y"), "needs an `exposure`"),
        (lambda: traps.MissingValues(site="y", exposure="x"), "both"),
        (lambda: traps.DetectionLimit(site="y"), "least"),
        (lambda: traps.Censoring(site="time", on="x", by="death"), "second trap"),
        (lambda: planted(traps.MissingValues(site="wage")), "'wage', which is not a site"),
        (lambda: planted(traps.Selection(**XY), traps.MissingValues(site="T3.enrolled")), "who has data"),
        (lambda: planted(traps.ReverseCausation(**XY)), "draw 'y' first.*site='x', on='y'"),
        (lambda: planted(traps.Treatment(**XY)), "X5 makes 'x' depend on 'y'.*site='x', on='y'"),
        (lambda: planted(traps.Pleiotropy(shared=True, **XY)), "pair of proteins"),
    ],
)
def test_what_makes_no_sense_is_refused(make, cause):
    with pytest.raises(cw.InputError, match=cause):
        make()
