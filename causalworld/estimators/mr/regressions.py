"""Estimators that regress the variants' effects on the outcome on their effects on the exposure."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from causalworld.base.errors import InputError
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.mr.statistics import SummaryStatistics, decorrelate, oriented

NO_EFFECT = Estimate.not_applicable("no variant has an effect on the exposure")
NEEDS_INDEPENDENCE = Estimate.not_applicable("needs independent variants, and these are in LD")


def too_few(needed: int, found: int) -> Estimate:
    return Estimate.not_applicable(f"needs at least {needed} variants, and has {found}")


@dataclass(frozen=True)
class Fit:
    """Generalised least squares. `se` is for fixed effects, and `q` is Cochran's."""

    coefficients: Floats
    se: Floats
    q: float
    df: int

    def estimate(self, term: int, *, random_effects: bool = True, **details: float) -> Estimate:
        residual_se = np.sqrt(self.q / self.df) if self.df else 1.0
        # Variants that agree better than chance allows are no reason for more confidence.
        scale = max(1.0, residual_se) if random_effects else 1.0
        fit = {"q": self.q, "q_df": self.df, "residual_se": residual_se} if self.df else {}
        return Estimate.normal(self.coefficients[term], scale * self.se[term], **fit, **details)


def regress(statistics: SummaryStatistics, *terms: Floats) -> Fit | None:
    """Regress the outcome's effects on `terms`, or return None if those are collinear."""
    columns = np.column_stack([*terms, statistics.beta_outcome]) / statistics.se_outcome[:, None]
    whitened = decorrelate(statistics, columns)
    units = np.linalg.norm(whitened[:, :-1], axis=0)
    if not units.all():
        return None
    design, response = whitened[:, :-1] / units, whitened[:, -1]
    if np.linalg.matrix_rank(design, tol=1e-7) < len(terms):
        return None
    inverse = np.linalg.pinv(design)
    coefficients = inverse @ response
    q = float(np.sum((response - design @ coefficients) ** 2))
    return Fit(coefficients / units, np.linalg.norm(inverse, axis=1) / units, q, len(response) - len(terms))


def wald_ratio(statistics: SummaryStatistics) -> Estimate:
    """The ratio for the variant most strongly tied to the exposure, with a first-order error.

    Args:
        statistics: The variants' effects on the exposure and the outcome.
    """
    strongest = np.argmax(np.abs(statistics.beta_exposure / statistics.se_exposure))
    return ivw(statistics.take([int(strongest)]))


def ivw(statistics: SummaryStatistics, *, random_effects: bool = True) -> Estimate:
    """Inverse-variance weighting. For one variant it is the Wald ratio.

    Args:
        statistics: The variants' effects on the exposure and the outcome. Their LD is used if it is given.
        random_effects: Whether the error widens when the variants disagree by more than chance.

    >>> from causalworld.estimators import mr
    >>> variants, errors = ["rs1", "rs2", "rs3"], [0.01] * 3
    >>> statistics = mr.SummaryStatistics(variants, [0.1, 0.2, 0.3], errors, [0.05, 0.1, 0.15], errors)
    >>> round(mr.ivw(statistics).estimate, 3)
    0.5
    """
    fit = regress(statistics, statistics.beta_exposure)
    if fit is None:
        return NO_EFFECT
    strength = np.mean(decorrelate(statistics, statistics.beta_exposure / statistics.se_exposure) ** 2)
    return fit.estimate(0, random_effects=random_effects, f_statistic=float(strength))


def egger(statistics: SummaryStatistics) -> Estimate:
    """MR-Egger (Bowden 2015), whose intercept takes up directional pleiotropy.

    Args:
        statistics: The effects of three variants or more. Their LD is used if it is given.

    >>> from causalworld.estimators import mr
    >>> variants, errors = ["rs1", "rs2", "rs3"], [0.01] * 3
    >>> found = mr.egger(mr.SummaryStatistics(variants, [0.1, 0.2, 0.3], errors, [0.15, 0.2, 0.25], errors))
    >>> round(found.estimate, 3), round(found.details["intercept"], 3)
    (0.5, 0.1)
    """
    if len(statistics) < 3:
        return too_few(3, len(statistics))
    statistics = oriented(statistics)
    fit = regress(statistics, statistics.beta_exposure, np.ones(len(statistics)))
    if fit is None:
        return Estimate.not_applicable("needs variants that differ in their effect on the exposure")
    intercept = fit.estimate(1)
    return fit.estimate(
        0,
        intercept=intercept.estimate,
        intercept_se=intercept.se,
        intercept_p_value=intercept.p_value,
        i2_gx=_i2_gx(statistics),
    )


def _i2_gx(statistics: SummaryStatistics) -> float:
    """How little Egger's slope is diluted by error in the exposure's effects (Bowden 2016)."""
    columns = np.column_stack([statistics.beta_exposure, statistics.se_outcome])
    effects, level = decorrelate(statistics, columns / statistics.se_exposure[:, None]).T
    spread = np.sum((effects - level * (level @ effects) / (level @ level)) ** 2)
    return float(1 - (len(statistics) - 1) / max(spread, len(statistics) - 1))


def multivariable(exposures: Mapping[str, SummaryStatistics]) -> dict[str, Estimate]:
    """Each exposure's direct effect, by multivariable IVW.

    Args:
        exposures: The statistics of each, by name. All must have the same variants, effect alleles and outcome.
    """
    if not exposures:
        raise InputError("there are no exposures")
    (first_name, first), *others = exposures.items()
    for name, other in others:
        if other.variants != first.variants or not np.allclose(
            other.beta_outcome, first.beta_outcome, atol=0
        ):
            raise InputError(f"{name} and {first_name} differ in their variants, effect alleles or outcome")
    if len(first) < len(exposures):
        return dict.fromkeys(exposures, too_few(len(exposures), len(first)))
    fit = regress(first, *(statistics.beta_exposure for statistics in exposures.values()))
    if fit is None:
        return dict.fromkeys(
            exposures, Estimate.not_applicable("the variants cannot tell the exposures apart")
        )
    return {name: fit.estimate(term) for term, name in enumerate(exposures)}


def debiased_ivw(statistics: SummaryStatistics) -> Estimate:
    """IVW without the bias of many weak instruments (Ye 2021), allowing balanced pleiotropy.

    Args:
        statistics: The effects of two independent variants or more.
    """
    if statistics.ld is not None:
        return NEEDS_INDEPENDENCE
    if len(statistics) < 2:
        return too_few(2, len(statistics))
    weight = statistics.se_outcome**-2
    signal, noise = weight * statistics.beta_exposure**2, weight * statistics.se_exposure**2
    information = np.sum(signal - noise)
    if information <= 0:
        return Estimate.not_applicable("the effects on the exposure are no larger than their errors")
    effect = np.sum(weight * statistics.beta_exposure * statistics.beta_outcome) / information
    residual = statistics.beta_outcome - effect * statistics.beta_exposure
    pleiotropy = max(0, np.sum(weight * residual**2 - 1 - effect**2 * noise) / weight.sum())
    variance = np.sum(signal * (1 + pleiotropy * weight) + effect**2 * noise * (signal + noise))
    return Estimate.normal(effect, np.sqrt(variance) / information)


def max_likelihood(statistics: SummaryStatistics) -> Estimate:
    """Maximum likelihood with error in both sets of effects (Burgess 2013), and random effects.

    Args:
        statistics: The variants' effects on the exposure and the outcome. Their LD is used if it is given.
    """
    start = ivw(statistics)
    if start.status != "ok":
        return start
    exposure, outcome = statistics.se_exposure, statistics.se_outcome

    def deviance(steps: float) -> float:
        """Profiled over the true effects on the exposure, at so many of IVW's errors from IVW."""
        effect = start.estimate + steps * start.se
        residual = statistics.beta_outcome - effect * statistics.beta_exposure
        if statistics.ld is None:
            return float(np.sum(residual**2 / (outcome**2 + effect**2 * exposure**2)))
        covariance = statistics.ld * (np.outer(outcome, outcome) + effect**2 * np.outer(exposure, exposure))
        return float(residual @ np.linalg.solve(covariance, residual))

    best, step = optimize.minimize_scalar(deviance, bracket=(0, 1)), 0.01
    curvature = (deviance(best.x - step) - 2 * best.fun + deviance(best.x + step)) / (2 * step**2)
    if not (best.success and curvature > 1e-8):
        return Estimate(status="failed", message="the likelihood has no maximum")
    effect, se = start.estimate + best.x * start.se, start.se / np.sqrt(curvature)
    return Fit(np.array([effect]), np.array([se]), best.fun, len(statistics) - 1).estimate(0)
