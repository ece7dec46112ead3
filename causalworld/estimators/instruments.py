"""Mendelian randomisation on people. The instruments are found by a scan, as an analyst would find them."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pandas as pd

from causalworld.core.errors import InputError
from causalworld.estimators import mr
from causalworld.estimators.columns import Columns
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.interface import Answer, Data, columns_of
from causalworld.estimators.regression import linear
from causalworld.estimators.scans import (
    GENOME_WIDE_Z,
    INDEPENDENT_R2,
    check_share,
    clump,
    correlations,
    scan,
    varying,
)
from causalworld.estimators.slopes import Slopes


def find_instruments(data: Data, *, r2: float = INDEPENDENT_R2) -> list[str]:
    """The genotypes that reach genome-wide significance for the exposure, strongest first, in LD up to `r2`."""
    return _instruments(data, data.table, r2)


def wald_ratio(data: Data) -> Estimate:
    """Instrumented by the strongest variant alone."""
    strength = np.abs(_z(data, columns_of(data)))
    if not (strength > GENOME_WIDE_Z).any():
        return _no_instrument(data)
    return linear(data, data.covariates, [data.genotypes[int(strength.argmax())]])


def two_stage_least_squares(data: Data) -> Estimate:
    """Instrumented by every independent variant that reaches genome-wide significance."""
    found = find_instruments(data)
    return linear(data, data.covariates, found) if found else _no_instrument(data)


def summary_statistics(
    data: Data, variants: Sequence[str] | None = None, *, overlap: float = 0.0, ld: bool = False
) -> mr.SummaryStatistics:
    """Associations in an exposure sample and an outcome sample, of `variants` or of the first's instruments.

    The outcome sample is those who have the outcome, up to half of the cohort. The exposure sample is as many
    as are left, and takes in the share `overlap` of the outcome sample in place of others.
    """
    samples = _samples(data, overlap)
    if variants is None and not (variants := _instruments(data, samples[0])):
        raise InputError(_no_instrument(data).message)
    return _associations(data, samples, data.exposure, replace(data, genotypes=variants).genotypes, ld)


@dataclass(frozen=True)
class TwoSample:
    """A summary-statistics method as an estimator. With `r2` above 0.01 it is given the instruments' LD."""

    method: Callable[[mr.SummaryStatistics], Answer]
    _: KW_ONLY
    overlap: float = 0.0
    r2: float = INDEPENDENT_R2

    def __post_init__(self) -> None:
        check_share("overlap", self.overlap)
        check_share("r2", self.r2)

    def __call__(self, data: Data) -> Answer:
        """Find instruments in the exposure's sample, and hand their statistics to the method."""
        samples = _samples(data, self.overlap)
        found = _instruments(data, samples[0], self.r2)
        if not found:
            return _no_instrument(data)
        return self.method(_associations(data, samples, data.exposure, found, ld=self.r2 > INDEPENDENT_R2))


def multivariable_mr(data: Data) -> Estimate:
    """Multivariable IVW, of the exposure and each protein that its strongest instrument also moves."""
    samples = _samples(data, overlap=0.0)
    people = samples[0]
    found = _instruments(data, people)
    if not found:
        return _no_instrument(data)
    exposures, covariates = [data.exposure], people[data.covariates]
    if data.proteins:
        strength = scan(people[found[:1]], people[data.proteins], covariates).z.abs().max()
        exposures.extend(strength.index[strength > GENOME_WIDE_Z])
        genotypes = varying(people[data.genotypes])
        found = clump(scan(genotypes, people[exposures], covariates).z.abs().max(axis=1), genotypes)
    statistics = {name: _associations(data, samples, name, found, ld=False) for name in exposures}
    return mr.multivariable(statistics)[data.exposure]


def _no_instrument(data: Data) -> Estimate:
    if not data.genotypes:
        return Estimate.not_applicable("the data have no genotype columns; name them in `genotypes`")
    return Estimate.not_applicable("no variant reaches genome-wide significance for the exposure")


def _instruments(data: Data, people: pd.DataFrame, r2: float = INDEPENDENT_R2) -> list[str]:
    return clump(pd.Series(_z(data, Columns(people)), data.genotypes), people, r2=r2)


def _z(data: Data, people: Columns) -> Floats:
    """Of each genotype for the exposure. Single precision is ample for ranking them."""
    slopes = Slopes(people.numbers([data.exposure], np.float32), people.controls(data.covariates))
    beta, se, _ = slopes.on(people.numbers(data.genotypes, np.float32))
    return (beta / se)[:, 0]


def _samples(data: Data, overlap: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    check_share("overlap", overlap)
    everyone = np.arange(len(data.table))
    with_outcome = everyone[data.table[data.outcome].notna()][: len(everyone) // 2]
    shared = round(overlap * len(with_outcome))
    with_exposure = np.concatenate([with_outcome[:shared], np.setdiff1d(everyone, with_outcome)[shared:]])
    return data.table.iloc[with_exposure], data.table.iloc[with_outcome]


def _associations(
    data: Data, samples: tuple[pd.DataFrame, pd.DataFrame], exposure: str, variants: Sequence[str], ld: bool
) -> mr.SummaryStatistics:
    columns: dict[str, pd.Series] = {}
    for role, people, trait in zip(("exposure", "outcome"), samples, (exposure, data.outcome), strict=True):
        found = scan(people[variants], people[trait], people[data.covariates])
        columns |= {
            f"beta_{role}": found.beta[trait],
            f"se_{role}": found.se[trait],
            f"n_{role}": found.n[trait],
        }
    # The outcome's errors are those that the estimators weigh, so the LD is its sample's.
    return mr.SummaryStatistics(variants, **columns, ld=correlations(samples[1][variants]) if ld else None)
