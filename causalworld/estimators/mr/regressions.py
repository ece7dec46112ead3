"""Estimators that regress the variants' effects on the outcome on their effects on the exposure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import optimize

from causalworld.base.errors import InputError
from causalworld.estimators.estimate import Estimate, Estimates, Floats
from causalworld.estimators.mr.statistics import (
    StackedStatistics,
    Statistics,
    SummaryStatistics,
    decorrelate,
    oriented,
)

NO_EFFECT = Estimate.not_applicable("no variant has an effect on the exposure")
NEEDS_INDEPENDENCE = Estimate.not_applicable("needs independent variants, and these are in LD")
_COLLINEAR = 1e-7
WEAK_F = 10


def too_few(needed: int, found: int) -> Estimate:
    return Estimate.not_applicable(f"needs at least {needed} variants, and has {found}")


@dataclass(frozen=True)
class Fit:
    """Generalised least squares, of one cohort or of a stack. `se` is for fixed effects, and `q` is Cochran's."""

    coefficients: Floats
    se: Floats
    q: Any
    df: int
    is_collinear: Any = False

    def estimates(self, term: int, *, random_effects: bool = True, **details: Any) -> Estimates:
        residual_se = np.sqrt(self.q / self.df) if self.df else 1.0
        # Variants that agree better than chance allows are no reason for more confidence.
        scale = np.maximum(1.0, residual_se) if random_effects else 1.0
        fit = {"q": self.q, "q_df": self.df, "residual_se": residual_se} if self.df else {}
        estimate, se = np.atleast_1d(self.coefficients[..., term], scale * self.se[..., term])
        return Estimates(estimate, se, fit | details)


def regress(statistics: Statistics, *terms: Floats) -> Fit:
    """Regress the outcome's effects on `terms`. Where those are collinear, the figures mean nothing."""
    columns = np.stack([*terms, statistics.beta_outcome], axis=-1) / statistics.se_outcome[..., None]
    whitened = decorrelate(statistics, columns)
    units = np.linalg.norm(whitened[..., :-1], axis=-2)
    units[units == 0] = 1
    design, response = whitened[..., :-1] / units[..., None, :], whitened[..., -1:]
    left, sizes, right = np.linalg.svd(design, full_matrices=False)
    inverse = right.mT / np.maximum(sizes, _COLLINEAR)[..., None, :] @ left.mT
    coefficients = inverse @ response
    q = np.sum((response - design @ coefficients) ** 2, axis=(-2, -1))
    se, is_collinear = np.linalg.norm(inverse, axis=-1), (sizes > _COLLINEAR).sum(axis=-1) < len(terms)
    return Fit(coefficients[..., 0] / units, se / units, q, len(statistics) - len(terms), is_collinear)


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
    return _ivw(statistics, random_effects)[0]


def _ivw(statistics: Statistics, random_effects: bool = True) -> Estimates:
    fit = regress(statistics, statistics.beta_exposure)
    strength = np.mean(decorrelate(statistics, statistics.beta_exposure / statistics.se_exposure) ** 2, -1)
    found = fit.estimates(0, random_effects=random_effects, f_statistic=strength)
    return found.but(fit.is_collinear, NO_EFFECT)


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
    return _egger(statistics)[0]


def _egger(statistics: Statistics) -> Estimates:
    if len(statistics) < 3:
        return Estimates.of([too_few(3, len(statistics))] * statistics.beta_exposure[..., 0].size)
    statistics = oriented(statistics)
    fit = regress(statistics, statistics.beta_exposure, np.ones_like(statistics.beta_exposure))
    intercept = fit.estimates(1)
    found = fit.estimates(
        0,
        intercept=intercept.estimate,
        intercept_se=intercept.se,
        intercept_p_value=intercept.p_value,
        i2_gx=_i2_gx(statistics),
    )
    alike = Estimate.not_applicable("needs variants that differ in their effect on the exposure")
    return found.but(fit.is_collinear, alike)


def _i2_gx(statistics: Statistics) -> Any:
    """How little Egger's slope is diluted by error in the exposure's effects (Bowden 2016)."""
    columns = np.stack([statistics.beta_exposure, statistics.se_outcome], axis=-1)
    effects, level = np.moveaxis(decorrelate(statistics, columns / statistics.se_exposure[..., None]), -1, 0)
    mean = np.vecdot(level, effects) / np.vecdot(level, level)
    spread = np.sum((effects - level * mean[..., None]) ** 2, axis=-1)
    return 1 - (len(statistics) - 1) / np.maximum(spread, len(statistics) - 1)


def for_a_stack(method: object) -> Callable[[StackedStatistics], Estimates] | None:
    """The same method for many cohorts at once, if it is written so."""
    return _ivw if method is ivw else _egger if method is egger else None


def multivariable(exposures: Mapping[str, SummaryStatistics]) -> dict[str, Estimate]:
    """Each exposure's direct effect, by multivariable IVW.

    Each has a `conditional_f` among its details, and a `message` if that is under 10.

    Args:
        exposures: The statistics of each, by name. All must have the same variants, effect alleles and outcome.
    """
    if not exposures:
        raise InputError("there are no exposures")
    (first_name, first), *others = exposures.items()
    for name, other in others:
        if other.variants != first.variants or not np.allclose(
            [other.beta_outcome, other.se_outcome], [first.beta_outcome, first.se_outcome], atol=0
        ):
            raise InputError(f"{name} and {first_name} differ in their variants, effect alleles or outcome")
    linked = [each for each in exposures.values() if each.ld is not None]
    if not all(np.allclose(cast(Floats, each.ld), cast(Floats, linked[0].ld), atol=1e-3) for each in linked):
        raise InputError("the exposures have different LD matrices; give the outcome's sample's to all")
    # Whichever comes first, what one knows of the variants holds for all.
    first, *_ = linked or [each for each in exposures.values() if each.clumped] or [first]
    for each in () if first.ld is not None or first.clumped else exposures.values():
        each._check_independent()
    if len(first) < len(exposures):
        return dict.fromkeys(exposures, too_few(len(exposures), len(first)))
    fit = regress(first, *(statistics.beta_exposure for statistics in exposures.values()))
    if fit.is_collinear:
        return dict.fromkeys(
            exposures, Estimate.not_applicable("the variants cannot tell the exposures apart")
        )
    found = {}
    for term, name in enumerate(exposures):
        strength = _conditional_f(list(exposures.values()), term, first.ld)
        found[name] = fit.estimates(term, conditional_f=np.array([strength]))[0]
        if strength < WEAK_F and found[name].status == "ok":
            message = (
                f"weak instruments (conditional F {strength:.2g}), so every estimate may be biased either way"
            )
            found[name] = replace(found[name], message=message)
    return found


def _conditional_f(exposures: Sequence[SummaryStatistics], term: int, ld: Floats | None) -> float:
    """What the other exposures leave of one's effects (Sanderson 2021), if their errors are independent."""
    effects = np.column_stack([each.beta_exposure for each in exposures])
    errors = np.column_stack([each.se_exposure for each in exposures])
    is_other = np.arange(len(exposures)) != term
    contrast = np.where(is_other, 0.0, 1.0)
    for _ in range(3):  # The weights depend on the slopes.
        scaled = errors * contrast
        if ld is None:
            weighted = effects / np.sum(scaled**2, axis=1, keepdims=True)
        else:
            weighted = np.linalg.solve(ld * (scaled @ scaled.T), effects)
        products = effects.T @ weighted
        q = contrast @ products @ contrast
        contrast[is_other] = -np.linalg.solve(products[np.ix_(is_other, is_other)], products[is_other, term])
    return float(q / (len(effects) - is_other.sum()))


def debiased_ivw(statistics: SummaryStatistics) -> Estimate:
    """IVW without the bias of many weak instruments (Ye 2021), allowing balanced pleiotropy.

    Args:
        statistics: The effects of two independent variants or more.
    """
    if statistics.ld is not None:
        return NEEDS_INDEPENDENCE
    statistics._check_independent()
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
    return Fit(np.array([effect]), np.array([se]), best.fun, len(statistics) - 1).estimates(0)[0]
