"""Checks of an MR analysis: heterogeneity, direction and colocalisation."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from causalworld.base.errors import InputError
from causalworld.estimators.estimate import Z_95, Floats, Status, z_test
from causalworld.estimators.mr.loci import check_one_region
from causalworld.estimators.mr.regressions import regress
from causalworld.estimators.mr.statistics import SummaryStatistics, fields_of
from causalworld.estimators.mr.traits import PRIOR_EFFECT_IN_SD, Prior, Trait, to_liability

_HYPOTHESES = {
    "h0": "neither trait has a causal variant here",
    "h1": "only the exposure has a causal variant here",
    "h2": "only the outcome has a causal variant here",
    "h3": "the traits have different causal variants",
    "h4": "the traits share a causal variant",
}


@dataclass(frozen=True)
class Check:
    """What a check found, in words and in figures.

    Attributes:
        message: The finding in words, or why there is none.
        details: Its figures, by name.
        status: "ok", or "not_applicable" if the statistics lack what it needs.
    """

    message: str
    details: Mapping[str, float] = field(default_factory=dict)
    status: Status = "ok"


def cochran_q(statistics: SummaryStatistics) -> Check:
    """Whether the variants disagree about the effect by more than chance.

    Args:
        statistics: The variants' effects on the exposure and the outcome.
    """
    fit = regress(statistics, statistics.beta_exposure)
    if fit.is_collinear or not fit.df:
        return Check("needs at least 2 variants, and an effect on the exposure", status="not_applicable")
    p_value = float(special.chdtrc(fit.df, fit.q))
    shape, half = fit.df / 2, fit.q / 2
    # Where the p-value underflows, the leading term of the tail's continued fraction is ample.
    log_p = (
        np.log(p_value)
        if p_value
        else shape * np.log(half) - half - special.gammaln(shape) - np.log(half - shape + 1)
    )
    details = {
        "q": float(fit.q),
        "df": fit.df,
        "p_value": p_value,
        "neg_log10_p": float(abs(log_p) / np.log(10)),
        "i2": 1 - fit.df / max(fit.q, fit.df),
    }
    return Check("the variants disagree" if p_value < 0.05 else "no sign that the variants disagree", details)


def steiger(statistics: SummaryStatistics) -> Check:
    """Whether the variants explain more of the exposure than of the outcome (Hemani 2017).

    A disease is taken on the scale of its liability, which needs its case counts and its prevalence.

    Args:
        statistics: The variants' effects, with both sample sizes.
    """
    traits = Trait(statistics, "exposure"), Trait(statistics, "outcome")
    if lacking := [column for trait in traits for column in trait.lacks()]:
        return Check(f"needs {' and '.join(lacking)}", status="not_applicable")
    exposure, outcome = (trait.explained() for trait in traits)
    if max(exposure, outcome) >= 1:
        return Check("the variants explain over 100% of a trait; are they in LD?", status="not_applicable")
    lesser = traits[exposure > outcome]
    share = lesser.share_if_disease()
    if share and min(exposure, outcome) * to_liability(share, share) > max(exposure, outcome):
        return Check(
            f"needs units.{lesser.role}, for the direction turns if it is a disease", status="not_applicable"
        )
    se = np.sqrt(sum(trait.variance_of_correlation() for trait in traits))
    test = z_test((np.arctanh(np.sqrt(exposure)) - np.arctanh(np.sqrt(outcome))) / se)
    direction = "from exposure to outcome" if exposure > outcome else "from outcome to exposure"
    return Check(
        f"the effect runs {direction}" if test["p_value"] < 0.05 else "the direction is unclear",
        {"forward": exposure > outcome, "r2_exposure": exposure, "r2_outcome": outcome} | test,
    )


def colocalise(
    region: SummaryStatistics,
    *,
    sd_exposure: float | None = None,
    sd_outcome: float | None = None,
    p1: float = 1e-4,
    p2: float = 1e-4,
    p12: float = 1e-5,
) -> Check:
    """Posteriors `h0` to `h4` for a region with at most one causal variant a trait (Giambartolomei 2014).

    An effect's prior SD is 0.15 of the trait's SD, or 0.2 for a log odds ratio.

    Args:
        region: The statistics of every variant in the region, significant or not.
        sd_exposure, sd_outcome: Each trait's SD. By default its units, errors, frequencies and sample sizes give its
            scale. It is refused if they leave a doubt that could change the verdict.
        p1, p2, p12: A variant's prior probability of affecting the exposure, the outcome and both. As in coloc, none
            is above 1 / (variants + 1).
    """
    if not all(sd is None or 0 < sd < 1e30 for sd in (sd_exposure, sd_outcome)):
        raise InputError(f"the traits' SDs must be finite and above 0, not {sd_exposure} and {sd_outcome}")
    if not all(0 < prior < 1 for prior in (p1, p2, p12)):
        raise InputError(f"priors must lie between 0 and 1, not {p1}, {p2} and {p12}")
    check_one_region(pd.concat([each._places for each in (region, region.unsigned) if each]))
    remarks = []
    if region.unsigned:
        remarks.append(f"variants of unknown sign are included ({len(region.unsigned):,})")
        region = SummaryStatistics(**fields_of(region.to_frame().drop_duplicates("SNP")))
    if len(region) < 2:
        return Check("cannot tell a shared variant from two with one variant", status="not_applicable")
    traits = {Trait(region, "exposure"): sd_exposure, Trait(region, "outcome"): sd_outcome}
    priors = {trait: Prior(PRIOR_EFFECT_IN_SD * sd) if sd else trait.prior() for trait, sd in traits.items()}
    remarks += [prior.remark for prior in priors.values() if prior.remark]
    remarks += [
        f"every variant has p under 0.05 for the {trait.role}, and if the others were filtered out, this verdict is "
        "unsound: give the whole region"
        for trait in traits
        if np.abs(trait.z).min() > Z_95
    ]
    if max(p1, p2, p12) > (most := 1 / (len(region) + 1)):
        p1, p2, p12 = (min(prior, most) for prior in (p1, p2, p12))
        remarks.append(f"priors are lowered to {most:.2g} for {len(region):,} variants")
    factors = {trait: _log_bayes_factors(trait, prior.sd) for trait, prior in priors.items()}
    log_priors = np.log([1, p1, p2, p1 * p2, p12])
    found = _posterior(log_priors, *factors.values())
    for trait, prior in priors.items():
        for sd in prior.rivals + prior.extremes:
            other = _posterior(log_priors, *(factors | {trait: _log_bayes_factors(trait, sd)}).values())
            if other.argmax() != found.argmax() or (sd in prior.rivals and abs(other - found).max() > 0.05):
                raise trait.unclear_scale()
    posterior = dict(zip(_HYPOTHESES, found.tolist(), strict=True))
    likeliest = f"most likely, {_HYPOTHESES[max(posterior, key=posterior.__getitem__)]}"
    return Check("; ".join([likeliest, *remarks]), posterior)


def _posterior(log_priors: Floats, exposure: Floats, outcome: Floats) -> Floats:
    # Each variant against all those before it, both ways round: subtracting the diagonal would cancel.
    distinct = np.logaddexp(
        exposure[1:] + np.logaddexp.accumulate(outcome)[:-1],
        outcome[1:] + np.logaddexp.accumulate(exposure)[:-1],
    )
    evidence = [special.logsumexp(terms) for terms in ([0], exposure, outcome, distinct, exposure + outcome)]
    return np.asarray(special.softmax(log_priors + evidence))


def _log_bayes_factors(trait: Trait, prior_sd: float) -> Floats:
    """Wakefield's approximation."""
    prior, variance = prior_sd**2, trait.se**2
    return np.asarray((prior / (prior + variance) * trait.z**2 - np.log1p(prior / variance)) / 2)
