"""Mendelian randomisation on people. The instruments are found by a scan, as an analyst would find them.

Every regression here adjusts for the covariates and for ancestry.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalworld.base.errors import InputError, unknown
from causalworld.base.least_squares import LeastSquares
from causalworld.estimators import mr
from causalworld.estimators.batch import Batch, batch_of
from causalworld.estimators.data import Data
from causalworld.estimators.estimate import Estimate, Estimates, Floats
from causalworld.estimators.interface import Answer, Batched, attempt
from causalworld.estimators.mr.regressions import for_a_stack
from causalworld.estimators.mr.statistics import StackedStatistics
from causalworld.estimators.mr.trust import trusted
from causalworld.estimators.regression import linear
from causalworld.estimators.scans import (
    GENOME_WIDE_Z,
    INDEPENDENT_R2,
    check_share,
    correlations,
    independent,
    scan,
    varying,
)
from causalworld.estimators.slopes import Slopes

Variants = tuple[str, ...]
Instruments = Literal["significant", "all"]

# In this many people, an r² of 0.01 is past genome-wide significance.
_PEOPLE_TO_SEE_LD = 4000


def find_instruments(data: Data, *, r2: float = INDEPENDENT_R2) -> list[str]:
    """The genotypes that reach genome-wide significance for the exposure, strongest first.

    Args:
        data: People whose `genotypes` are the candidates.
        r2: A variant in more LD than this with a stronger one is left out.
    """
    return list(_significant(batch_of(data), r2)[0])


@Batched
def wald_ratio(batch: Batch) -> Estimates:
    """Instrumented by the strongest variant alone."""
    names = batch.roles.genotypes
    strongest = [(names[row.argmax()],) if (row > GENOME_WIDE_Z).any() else () for row in np.abs(_z(batch))]
    return _two_stages(batch, strongest)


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
        return self._fit_batch(batch_of(data))[0]

    def _fit_batch(self, batch: Batch) -> Estimates:
        return _two_stages(batch, _chosen(batch, self.instruments))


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
    samples = _samples(batch_of(data), overlap)
    (found,) = _chosen(samples[0], "significant" if variants is None else "all")
    if not found:
        raise InputError(_no_instrument(data).message if variants is None else "there are no variants")
    return _associations(samples, data.exposure, found, np.array([ld])).of(0)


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
        ((_, found),) = self._statistics(batch_of(data))
        return _no_instrument(data) if found is None else self.method(found.of(0))

    def _fit_batch(self, batch: Batch) -> Estimates:
        groups, absent = self._statistics(batch), _no_instrument(batch.roles)
        parts = [self._fit(found) if found else Estimates.of([absent] * len(rows)) for rows, found in groups]
        return Estimates.joined(parts, [rows for rows, _ in groups])

    def _fit(self, found: "_Associations") -> Estimates:
        alone = partial(attempt, lambda row: self.method(found.of(row)))
        together, rows = for_a_stack(self.method), np.arange(len(found.ld))
        if together is None:
            return Estimates.of(list(map(alone, rows)))
        usual = found.stack.is_sound & [ld is None for ld in found.ld]
        stack = StackedStatistics(**{name: values[usual] for name, values in found.columns.items()})
        parts = [together(stack), Estimates.of(list(map(alone, rows[~usual])))]
        return Estimates.joined(parts, [rows[usual], rows[~usual]])

    def _statistics(self, batch: Batch) -> list[tuple[NDArray[np.intp], "_Associations | None"]]:
        """For each group of cohorts that has the same instruments. Other methods with these settings share them."""

        def of_group(samples: tuple[Batch, Batch], rows: NDArray[np.intp], found: Variants) -> _Associations:
            samples = samples[0].cohorts(rows), samples[1].cohorts(rows)
            linked = np.full(len(rows), self.r2 > INDEPENDENT_R2)
            if self.instruments == "all" and not linked.all():
                linked = _any_linked(samples[1], found)
            return _associations(samples, batch.roles.exposure, found, linked)

        def measure() -> list[tuple[NDArray[np.intp], _Associations | None]]:
            samples = _samples(batch, self.overlap)
            groups = _groups(_chosen(samples[0], self.instruments, self.r2)).items()
            return [(rows, of_group(samples, rows, found) if found else None) for found, rows in groups]

        roles = batch.roles
        columns = map(tuple, (roles.covariates, roles.ancestry, roles.genotypes))
        return batch.once((self.overlap, self.r2, self.instruments, *columns), measure)


def multivariable_mr(data: Data) -> Estimate:
    """Multivariable IVW, of the exposure and each protein that its strongest instrument also moves."""
    samples = _samples(batch_of(data), overlap=0.0)
    people, exposures = samples[0], [data.exposure]
    (found,) = _significant(people)
    if not found:
        return _no_instrument(data)
    if data.proteins:

        def table(names: Sequence[str]) -> pd.DataFrame:
            return pd.DataFrame({name: people[name].ravel() for name in names}, range(people.people))

        covariates = table(_controls(data))
        strength = scan(table(found[:1]), table(data.proteins), covariates).z.abs().max()
        exposures.extend(strength.index[strength > GENOME_WIDE_Z])
        z = scan(varying(table(data.genotypes)), table(exposures), covariates).z.abs().max(axis=1)
        found = _clumped(people, z.reindex(data.genotypes, fill_value=0).to_numpy())
    statistics = {name: _associations(samples, name, found, np.array([False])).of(0) for name in exposures}
    return mr.multivariable(statistics)[data.exposure]


class _Associations(NamedTuple):
    """Each column has a row for each cohort, and `ld` a matrix for each one whose variants are linked."""

    variants: Variants
    columns: dict[str, Any]
    ld: list[Floats | None]

    @property
    def stack(self) -> StackedStatistics:
        return StackedStatistics(**self.columns)

    def of(self, row: int) -> mr.SummaryStatistics:
        columns: dict[str, Any] = {name: trusted(values[row]) for name, values in self.columns.items()}
        ld = self.ld[row]
        return mr.SummaryStatistics(self.variants, **columns, ld=None if ld is None else trusted(ld))


def _check(instruments: str) -> None:
    if instruments not in get_args(Instruments):
        raise unknown("choice of instruments", instruments, get_args(Instruments))


def _no_instrument(data: Data) -> Estimate:
    if not data.genotypes:
        return Estimate.not_applicable("the data have no genotype columns; name them in `genotypes`")
    return Estimate.not_applicable("no variant reaches genome-wide significance for the exposure")


def _groups(chosen: Sequence[Variants]) -> dict[Variants, NDArray[np.intp]]:
    """The cohorts that have each choice of instruments, which can be fitted together."""
    groups: dict[Variants, list[int]] = {}
    for row, variants in enumerate(chosen):
        groups.setdefault(variants, []).append(row)
    return {variants: np.array(rows) for variants, rows in groups.items()}


def _two_stages(batch: Batch, chosen: Sequence[Variants]) -> Estimates:
    groups, controls, absent = _groups(chosen), _controls(batch.roles), _no_instrument(batch.roles)
    parts = [
        linear(batch.cohorts(rows), controls, found) if found else Estimates.of([absent] * len(rows))
        for found, rows in groups.items()
    ]
    return Estimates.joined(parts, list(groups.values()))


def _chosen(batch: Batch, instruments: Instruments, r2: float = INDEPENDENT_R2) -> list[Variants]:
    return [tuple(batch.roles.genotypes)] * len(batch) if instruments == "all" else _significant(batch, r2)


def _significant(batch: Batch, r2: float = INDEPENDENT_R2) -> list[Variants]:
    return [_clumped(batch.cohorts(slice(row, row + 1)), z, r2) for row, z in enumerate(_z(batch))]


def _clumped(cohort: Batch, z: Floats, r2: float = INDEPENDENT_R2) -> Variants:
    places = np.flatnonzero(np.abs(z) > GENOME_WIDE_Z)
    hits = [cohort.roles.genotypes[place] for place in places.tolist()]
    return tuple(hits[place] for place in independent(z[places], _within_ancestry(cohort, hits)[0], r2))


def _controls(data: Data) -> list[str]:
    return list(dict.fromkeys([*data.covariates, *data.ancestry]))


def _within_ancestry(batch: Batch, variants: Sequence[str]) -> NDArray[Any]:
    """Dosages to measure LD by, with gaps filled by the mean. Ancestry would correlate variants that are unlinked."""
    ancestry = batch.roles.ancestry
    batch = batch.complete(ancestry)
    dosages = _dosages(batch, variants)
    if batch.with_gaps(variants):
        dosages = np.where(np.isnan(dosages), np.nanmean(dosages, axis=1, keepdims=True), dosages)
    return batch.controls(ancestry).residuals(dosages) if ancestry else dosages


def _z(batch: Batch) -> Floats:
    """Each genotype's z score for the exposure, in each cohort."""
    roles = batch.roles
    key = "z", roles.exposure, tuple(_controls(roles)), *roles.genotypes
    beta, se, _ = batch.once(key, lambda: _slopes(batch, roles.exposure, roles.genotypes))
    return np.asarray(beta / se)


def _slopes(batch: Batch, trait: str, variants: Sequence[str]) -> list[Floats]:
    """Single precision is ample for counts of alleles, and for a trait once it is near 0."""
    controls = _controls(batch.roles)
    batch = batch.complete([trait, *controls])
    values, terms, dosages = batch.numbers([trait]), batch.controls(controls), _dosages(batch, variants)
    values -= values.min(axis=1, keepdims=True, initial=np.inf)
    if batch.with_gaps(variants):
        (values,), (dosages,), terms = values, dosages, LeastSquares(*terms.columns)
    slopes = Slopes(values.astype(np.float32), terms).on(dosages)
    return [each.reshape(len(batch), len(variants)).astype(float) for each in slopes]


def _dosages(batch: Batch, variants: Sequence[str]) -> NDArray[Any]:
    return batch.once(("dosages", *variants), lambda: batch.numbers(variants, np.float32))


def _samples(batch: Batch, overlap: float) -> tuple[Batch, Batch]:
    """Only a lone cohort has gaps, so the first one's people stand for all."""
    check_share("overlap", overlap)
    known = pd.notna(batch.column(batch.roles.outcome).reshape(batch.shape)[0])
    with_outcome = np.flatnonzero(known)[: batch.people // 2]
    shared = round(overlap * len(with_outcome))
    others = np.delete(np.arange(batch.people), with_outcome)
    with_exposure = np.concatenate([with_outcome[:shared], others[shared:]])
    return batch.take(_as_slice(with_exposure)), batch.take(_as_slice(with_outcome))


def _as_slice(rows: NDArray[np.intp]) -> NDArray[np.intp] | slice:
    """Rows that follow one another are given as a slice, which takes them without a copy."""
    return slice(rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else rows


def _associations(
    samples: tuple[Batch, Batch], exposure: str, variants: Variants, linked: NDArray[np.bool_]
) -> _Associations:
    columns: dict[str, Floats] = {}
    traits = {"exposure": exposure, "outcome": samples[1].roles.outcome}
    for (role, trait), sample in zip(traits.items(), samples, strict=True):
        found = _slopes(sample, trait, variants)
        columns.update(zip((f"beta_{role}", f"se_{role}", f"n_{role}"), found, strict=True))
    ld: list[Floats | None] = [None] * len(linked)
    for row in np.flatnonzero(linked).tolist():
        # The outcome's errors are those that the estimators weigh, so the LD is its sample's.
        with np.errstate(invalid="ignore"):  # A constant genotype is refused by name.
            ld[row] = correlations(_within_ancestry(samples[1].cohorts(slice(row, row + 1)), variants)[0])
    return _Associations(variants, columns, ld)


def _any_linked(batch: Batch, variants: Sequence[str]) -> NDArray[np.bool_]:
    dosages = _within_ancestry(batch, variants)[:, :_PEOPLE_TO_SEE_LD]
    people, means = dosages.shape[1], dosages.mean(axis=1, keepdims=True)
    covariance = dosages.mT @ dosages / people - means.mT * means
    variances, least = covariance.diagonal(0, 1, 2)[:, None], max(INDEPENDENT_R2, GENOME_WIDE_Z**2 / people)
    return np.asarray(np.triu(covariance**2 > least * variances.mT * variances, 1).any(axis=(1, 2)))
