"""What users of other MR packages have tripped over."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats

from causalworld import InputError
from causalworld.estimators import mr

METHODS = [
    mr.wald_ratio,
    mr.ivw,
    mr.egger,
    mr.weighted_median,
    partial(mr.weighted_median, weights="second"),
    mr.max_likelihood,
    mr.debiased_ivw,
    mr.cochran_q,
    mr.steiger,
    mr.colocalise,
]
LD = 0.4 ** np.abs(np.subtract.outer(range(12), range(12)))


def figures(result):
    own = {name: getattr(result, name) for name in ("estimate", "se") if hasattr(result, name)}
    return own | dict(result.details) if result.status == "ok" else {}


def test_close_agreement_does_not_shrink_the_random_effects_error(statistics):
    agreeing = replace(statistics, beta_outcome=0.4 * statistics.beta_exposure + 1e-5).take([0, 1, 2])
    assert mr.ivw(agreeing).details["residual_se"] < 0.01
    assert mr.ivw(agreeing).se == mr.ivw(agreeing, random_effects=False).se
    disagreeing = replace(statistics, beta_outcome=statistics.beta_outcome + 0.05)
    assert mr.ivw(disagreeing).se > 2 * mr.ivw(disagreeing, random_effects=False).se


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("ld", [None, LD], ids=["independent", "in LD"])
def test_flipping_alleles_and_reordering_change_nothing(statistics, method, ld):
    effects = np.where(np.arange(12) == 3, 0, statistics.beta_exposure)
    statistics = replace(statistics, beta_exposure=effects, ld=ld)
    sign = np.where(np.arange(12) % 3, 1, -1)
    flipped = replace(
        statistics,
        beta_exposure=sign * statistics.beta_exposure,
        beta_outcome=sign * statistics.beta_outcome,
        ld=None if ld is None else ld * np.outer(sign, sign),
    )
    assert figures(method(flipped.take(np.arange(12)[::-1]))) == pytest.approx(
        figures(method(statistics)), 1e-4
    )


@pytest.mark.parametrize("method", METHODS)
def test_an_identity_matrix_is_the_same_as_none(statistics, method):
    assert method(replace(statistics, ld=np.eye(12))) == method(statistics)


@pytest.mark.parametrize("method", [mr.ivw, mr.egger, mr.weighted_median, mr.max_likelihood, mr.steiger])
def test_ld_matters_unless_it_is_slight(statistics, method):
    alone = figures(method(statistics))
    assert figures(method(replace(statistics, ld=LD**40))) == pytest.approx(alone, 1e-4)
    assert figures(method(replace(statistics, ld=LD))) != pytest.approx(alone, 1e-2)


def test_one_instrument_gives_the_wald_ratio_and_two_give_ivw(statistics):
    one, two = statistics.take([0]), statistics.take([0, 1])
    assert mr.ivw(one).estimate == pytest.approx(one.beta_outcome[0] / one.beta_exposure[0])
    assert mr.ivw(one).se == pytest.approx(one.se_outcome[0] / abs(one.beta_exposure[0]))
    weights = (two.beta_exposure / two.se_outcome) ** 2
    assert mr.ivw(two).estimate == pytest.approx(
        np.average(two.beta_outcome / two.beta_exposure, weights=weights)
    )
    for result in [method(few) for method in (mr.egger, mr.weighted_median) for few in (one, two)]:
        assert result.status == "not_applicable"
        assert "at least 3 variants" in result.message


def test_a_p_value_that_underflows_keeps_its_z_and_logarithm(statistics):
    precise = replace(statistics, beta_outcome=0.4 * statistics.beta_exposure, se_outcome=np.full(12, 1e-4))
    found = mr.ivw(precise)
    assert found.p_value == 0
    assert found.details["neg_log10_p"] == pytest.approx(found.details["z"] ** 2 / 2 / np.log(10), 1e-4)
    # With 2 degrees of freedom, the tail is exactly exp(-q / 2).
    scattered = mr.cochran_q(replace(statistics, se_outcome=np.full(12, 1e-5)).take([0, 1, 2])).details
    assert scattered["p_value"] == 0
    assert scattered["neg_log10_p"] == pytest.approx(scattered["q"] / 2 / np.log(10))


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_steiger_keeps_its_direction_in_other_units(statistics, unit):
    rescaled = replace(
        statistics, beta_exposure=unit * statistics.beta_exposure, se_exposure=unit * statistics.se_exposure
    )
    assert mr.steiger(rescaled).details == pytest.approx(mr.steiger(statistics).details)
    assert mr.steiger(rescaled).details["forward"]
    swapped = statistics.to_frame().rename(
        columns=lambda name: (
            name.replace("exposure", "@").replace("outcome", "exposure").replace("@", "outcome")
        )
    )
    assert not mr.steiger(mr.SummaryStatistics.from_frame(swapped)).details["forward"]


@pytest.mark.parametrize("column", ["se_exposure", "se_outcome"])
@pytest.mark.parametrize("error", [0, -1, np.nan, np.inf])
def test_an_impossible_error_names_its_variant(statistics, column, error):
    with pytest.raises(InputError, match=f"variant v7: {column.replace('_', '.')} is"):
        replace(statistics, **{column: np.where(np.arange(12) == 7, error, 0.01)})


def test_a_variant_in_perfect_ld_is_named(statistics):
    with pytest.raises(InputError, match="variant v1 adds nothing"):
        mr.ivw(replace(statistics.take([0, 1]), beta_exposure=[0.2, 0.2], ld=np.ones((2, 2))))


def test_eggers_interval_and_p_value_both_come_from_the_normal(statistics):
    found = mr.egger(replace(statistics, se_outcome=np.full(12, 0.05)).take(range(4)))
    assert (found.lower, found.upper) == pytest.approx(stats.norm.interval(0.95, found.estimate, found.se))
    assert found.p_value == pytest.approx(2 * stats.norm.sf(abs(found.estimate / found.se)))


def test_the_median_weights_to_first_order_unless_asked():
    # Ratios of 1, 2 and 3. First-order weights are equal; second-order ones are 1/2, 1/5 and 1/10.
    ones = np.ones(3)
    statistics = mr.SummaryStatistics(list("abc"), ones, ones / 10, [1, 2, 3], ones / 10)
    assert mr.weighted_median(statistics).estimate == pytest.approx(2)
    assert mr.weighted_median(statistics, weights="second").estimate == pytest.approx(1 + 3 / 7)


def test_colocalisation_cannot_tell_with_one_variant(statistics):
    found = mr.colocalise(statistics.take([0]))
    assert (found.status, found.details) == ("not_applicable", {})
    assert "cannot tell" in found.message


@pytest.mark.parametrize(("peak", "hypothesis"), [(0, "h4"), (1, "h3")])
def test_colocalisation_tells_a_shared_variant_from_two_even_when_p_underflows(peak, hypothesis):
    errors = np.full(5, 0.001)
    region = mr.SummaryStatistics(list("abcde"), np.eye(5)[0], errors, np.eye(5)[peak], errors)
    assert mr.colocalise(region).details[hypothesis] > 0.99


def test_variants_with_no_effect_on_the_exposure_give_no_estimate(statistics):
    idle = replace(statistics, beta_exposure=np.zeros(12))
    assert {method(idle).status for method in METHODS[:8]} == {"not_applicable"}
