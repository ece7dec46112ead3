"""Mendelian randomisation on people. The instruments are found by a scan, as an analyst would find them.

Every regression here adjusts for the covariates and for ancestry.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalworld.base.errors import InputError, unknown
from causalworld.estimators import mr
from causalworld.estimators.columns import Columns
from causalworld.estimators.data import Data, columns_of
from causalworld.estimators.estimate import Estimate, Floats
from causalworld.estimators.interface import Answer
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

Instruments = Literal["significant", "all"]

# In this many people, an r² of 0.01 is past genome-wide significance.
_PEOPLE_TO_SEE_LD = 4000


def find_instruments(data: Data, *, r2: float = INDEPENDENT_R2) -> list[str]:
    """The genotypes that reach genome-wide significance for the exposure, strongest first.

    Args:
        data: People whose `genotypes` are the candidates.
        r2: A variant in more LD than this with a stronger one is left out.
    """
    return _significant(data, columns_of(data), r2)


def wald_ratio(data: Data) -> Estimate:
    """Instrumented by the strongest variant alone."""
    strength = np.abs(_z(data, columns_of(data)))
    if not (strength > GENOME_WIDE_Z).any():
        return _no_instrument(data)
    return linear(data, _controls(data), [data.genotypes[int(strength.argmax())]])


@dataclass(frozen=True, kw_only=True)
class TwoStage:
    """Two-stage least squares in one sample, given the covariates and ancestry.

    Args:
        instruments: "significant" for every independent variant that reaches genome-wide significance, or
            "all" for every genotype. Choosing them in the sample that is analysed biases weak instruments.
    """

    instruments: Instruments = "significant"

    def __post_init__(self) -> None:
        _check(self.instruments)

    def __call__(self, data: Data) -> Estimate:
        """Take the instruments, and fit both stages.

        Args:
            data: People whose `genotypes` are the candidates.
        """
        found = data.genotypes if self.instruments == "all" else find_instruments(data)
        return linear(data, _controls(data), found) if found else _no_instrument(data)


def summary_statistics(
    data: Data, variants: Sequence[str] | None = None, *, overlap: float = 0.0, ld: bool = False
) -> mr.SummaryStatistics:
    """Split a cohort in two, and give the variants' associations with the exposure in one and the outcome in the other.

    The outcome sample is those who have the outcome, up to half of the cohort. The exposure sample is as many as
    are left. Both adjust for the covariates and ancestry.

    Args:
        data: The cohort.
        variants: The columns of genotypes to use. By default the significant, independent ones in the exposure
            sample.
        overlap: The share of the outcome sample that is also in the exposure sample, in place of others.
        ld: Whether to give the variants' correlations too.
    """
    data = data if variants is None else replace(data, genotypes=variants)
    samples = _samples(data, overlap)
    found = _significant(data, samples[0]) if variants is None else data.genotypes
    if not found:
        raise InputError(_no_instrument(data).message if variants is None else "there are no variants")
    return _associations(data, samples, data.exposure, found, ld)


@dataclass(frozen=True)
class TwoSample:
    """A summary-statistics method as an estimator, on a cohort that is split as by `summary_statistics`.

    Args:
        method: A function of `mr.SummaryStatistics`, such as `mr.egger`.
        overlap: The share of the outcome's sample that is also in the exposure's.
        r2: The most LD between instruments. Above 0.01, the method is given their LD.
        instruments: "significant" for those that reach genome-wide significance in the exposure's sample, or "all"
            for every genotype. With "all", the method is given their LD if any two clearly have an r² above 0.01.
    """

    method: Callable[[mr.SummaryStatistics], Answer]
    _: KW_ONLY
    overlap: float = 0.0
    r2: float = INDEPENDENT_R2
    instruments: Instruments = "significant"

    def __post_init__(self) -> None:
        check_share("overlap", self.overlap)
        check_share("r2", self.r2)
        _check(self.instruments)

    def __call__(self, data: Data) -> Answer:
        """Take the instruments, and hand their statistics to the method.

        Args:
            data: People whose `genotypes` are the candidates.
        """
        key = (
            self.overlap,
            self.r2,
            self.instruments,
            *map(tuple, (data.covariates, data.ancestry, data.genotypes)),
        )
        statistics = columns_of(data).once(key, lambda: self._statistics(data))
        return _no_instrument(data) if statistics is None else self.method(deepcopy(statistics))

    def _statistics(self, data: Data) -> mr.SummaryStatistics | None:
        samples = _samples(data, self.overlap)
        found = data.genotypes if self.instruments == "all" else _significant(data, samples[0], self.r2)
        if not found:
            return None
        linked = self.r2 > INDEPENDENT_R2 or (
            self.instruments == "all" and _any_linked(data, samples[1], found)
        )
        return _associations(data, samples, data.exposure, found, linked)


def multivariable_mr(data: Data) -> Estimate:
    """Multivariable IVW, of the exposure and each protein that its strongest instrument also moves."""
    samples = _samples(data, overlap=0.0)
    found = _significant(data, samples[0])
    if not found:
        return _no_instrument(data)
    people, exposures = samples[0].table, [data.exposure]
    if data.proteins:
        covariates = people[_controls(data)]
        strength = scan(people[found[:1]], people[data.proteins], covariates).z.abs().max()
        exposures.extend(strength.index[strength > GENOME_WIDE_Z])
        genotypes = varying(people[data.genotypes])
        z = scan(genotypes, people[exposures], covariates).z.abs().max(axis=1)
        found = _clumped(data, samples[0], z)
    statistics = {name: _associations(data, samples, name, found, ld=False) for name in exposures}
    return mr.multivariable(statistics)[data.exposure]


def _check(instruments: str) -> None:
    if instruments not in get_args(Instruments):
        raise unknown("choice of instruments", instruments, get_args(Instruments))


def _no_instrument(data: Data) -> Estimate:
    if not data.genotypes:
        return Estimate.not_applicable("the data have no genotype columns; name them in `genotypes`")
    return Estimate.not_applicable("no variant reaches genome-wide significance for the exposure")


def _significant(data: Data, people: Columns, r2: float = INDEPENDENT_R2) -> list[str]:
    return _clumped(data, people, pd.Series(_z(data, people), data.genotypes), r2)


def _clumped(data: Data, people: Columns, z: pd.Series, r2: float = INDEPENDENT_R2) -> list[str]:
    hits = z[z.abs() > GENOME_WIDE_Z]
    return clump(hits, pd.DataFrame(_within_ancestry(data, people, hits.index), columns=hits.index), r2=r2)


def _controls(data: Data) -> list[str]:
    return list(dict.fromkeys([*data.covariates, *data.ancestry]))


def _within_ancestry(data: Data, people: Columns, variants: Sequence[str]) -> NDArray[Any]:
    """Dosages to measure LD by, with gaps filled by the mean. Ancestry would correlate variants that are unlinked."""
    dosages = _dosages(people, variants)
    if np.isnan(dosages).any():
        dosages = np.where(np.isnan(dosages), np.nanmean(dosages, axis=0), dosages)
    if not data.ancestry:
        return dosages
    ancestry = people.controls(data.ancestry)
    return ancestry.among(ancestry.complete).residuals(dosages[ancestry.complete])


def _z(data: Data, people: Columns) -> Floats:
    """Each genotype's z score for the exposure."""
    beta, se, _ = _slopes(data, people, data.exposure, data.genotypes)
    return np.asarray(beta / se)


def _slopes(data: Data, people: Columns, trait: str, variants: Sequence[str]) -> list[NDArray[Any]]:
    """Single precision is ample for counts of alleles, and for a trait once it is near 0."""
    values = people.numbers([trait])
    values -= np.nan_to_num(np.fmin.reduce(values, initial=np.nan))
    slopes = Slopes(values.astype(np.float32), people.controls(_controls(data)))
    return [each[:, 0] for each in slopes.on(_dosages(people, variants))]


def _dosages(people: Columns, variants: Sequence[str]) -> NDArray[Any]:
    return people.once(("dosages", *variants), lambda: people.numbers(variants, np.float32))


def _samples(data: Data, overlap: float) -> tuple[Columns, Columns]:
    check_share("overlap", overlap)
    people = columns_of(data)
    with_outcome = np.flatnonzero(pd.notna(people[data.outcome]))[: len(people) // 2]
    shared = round(overlap * len(with_outcome))
    others = np.delete(np.arange(len(people)), with_outcome)
    with_exposure = np.concatenate([with_outcome[:shared], others[shared:]])
    names = [data.exposure, data.outcome, *_controls(data), *data.genotypes, *data.proteins]
    return people.take(names, _as_slice(with_exposure)), people.take(names, _as_slice(with_outcome))


def _as_slice(rows: NDArray[np.intp]) -> NDArray[np.intp] | slice:
    """Rows that follow one another are given as a slice, which takes them without a copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else rows


def _associations(
    data: Data, samples: tuple[Columns, Columns], exposure: str, variants: Sequence[str], ld: bool
) -> mr.SummaryStatistics:
    columns: dict[str, Any] = {}
    for role, people, trait in zip(("exposure", "outcome"), samples, (exposure, data.outcome), strict=True):
        found = _slopes(data, people, trait, variants)
        columns.update(zip((f"beta_{role}", f"se_{role}", f"n_{role}"), found, strict=True))
    statistics = mr.SummaryStatistics(variants, **columns)
    if not ld:
        return statistics
    # The outcome's errors are those that the estimators weigh, so the LD is its sample's.
    return replace(statistics, ld=correlations(pd.DataFrame(_within_ancestry(data, samples[1], variants))))


def _any_linked(data: Data, people: Columns, variants: Sequence[str]) -> bool:
    dosages = _within_ancestry(data, people, variants)[:_PEOPLE_TO_SEE_LD]
    means = dosages.mean(axis=0)
    covariance = dosages.T @ dosages / len(dosages) - np.outer(means, means)
    least = max(INDEPENDENT_R2, GENOME_WIDE_Z**2 / len(dosages))
    return bool(np.triu(covariance**2 > least * np.outer(*[np.diag(covariance)] * 2), 1).any())
