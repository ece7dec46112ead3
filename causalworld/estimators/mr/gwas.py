"""A region's summary statistics, drawn without people from their large-sample normal distribution.

A person is two haplotypes of a pool. The program gives each trait's mean for each haplotype, and so every variant's
slope. A slope's error is the mean over people of dosage times residual, whose covariance follows from the pool.
"""

import copy
from functools import lru_cache
from typing import Annotated, Any, cast

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import linalg, special

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError, unknown
from causalworld.base.settings import Settings
from causalworld.core.world import World, plan_of
from causalworld.estimators.mr.statistics import SummaryStatistics
from causalworld.estimators.mr.trust import trusted
from causalworld.models.genetics.responses import haplotype_means, ordinary_values, proteome_of

# As in a real GWAS. With fewer copies of an allele, its estimate is far from normal.
_LEAST_FREQUENCY, _FEWEST_COPIES = 0.01, 10
_MOST_VARIANTS = 10_000
# One product of matrices serves this many seeds, for little more than the cost of one.
_SEEDS_AT_ONCE = 64
# Perfect proxies make a correlation matrix singular.
_JITTER = 1e-9

People = Annotated[int, Field(ge=100, le=10**8)]


class Samples(Settings):
    """The options of `World.gwas`."""

    n_exposure: People
    n_outcome: People
    cases: Annotated[int, Field(ge=50)] | None = None
    overlap: Annotated[float, Field(ge=0, le=1)] = 0.0
    ancestry_exposure: int | str = 0
    ancestry_outcome: int | str = 0
    n_panel: Annotated[int, Field(ge=10, le=20_000)] | None = None
    ancestry_panel: int | str | None = None


def ancestry_number(world: World, ancestry: int | str) -> int:
    proteome_of(world)
    names = [name for name, _ in cast(Any, world.disease).haplotypes.populations]
    if ancestry not in (*names, *range(len(names))):
        raise unknown("ancestry", ancestry, [*names, *map(str, range(len(names)))])
    return names.index(ancestry) if isinstance(ancestry, str) else ancestry


class _Scan:
    """One trait's linear regression on each variant. `alleles` is shaped (haplotypes, variants).

    `sd` is how much estimates vary. Beside a strong signal that is not quite the `se` that a regression reports.
    """

    def __init__(self, alleles: Array, means: Array, values: Array, people: int) -> None:
        self.values, self.variance = values, values.var(dtype=float)
        self.people, self.effective_people = people, float(people)
        self.frequency = alleles.mean(0)
        self.centred, self.means = alleles - self.frequency, means - means.mean()
        spread = 2 * self.frequency * (1 - self.frequency)
        self.beta = 2 * self.means @ self.centred / len(alleles) / spread
        self.residuals = self.means[:, None] - self.centred * self.beta
        self._estimate(alleles, means, spread)

    def _estimate(self, alleles: Array, means: Array, spread: Array) -> None:
        self.se = np.sqrt((self.variance / spread - self.beta**2) / self.people)
        self.covariance = self.covariance_with(self, self.variance)
        self.sd = np.sqrt(np.diag(self.covariance) / self.people) / spread

    def covariance_with(self, other: "_Scan", of_traits: float) -> Array:
        """Of one person's dosage times residual, between each variant for this trait and each for the other."""

        def mean(left: Array, right: Array) -> Array:
            return np.asarray(left.T @ right / len(left))

        alleles, ours, theirs = self.centred, self.residuals, other.residuals
        from_elsewhere = of_traits - 2 * mean(self.means, other.means)
        # An allele multiplies what lies outside the region, the other haplotype's residual, and its own haplotype's.
        half = (
            mean(alleles, alleles) * (from_elsewhere + mean(ours, theirs))
            + mean(alleles, theirs) * mean(ours, alleles)
            + mean(alleles * ours, alleles * theirs)
        )
        return np.asarray(2 * half)


class _CaseControlScan(_Scan):
    """A log odds ratio is the difference between the logits of an allele's frequency in cases and in controls."""

    def __init__(self, alleles: Array, means: Array, values: Array, people: int, cases: int) -> None:
        self._sizes = cases, people - cases
        super().__init__(alleles, means, values, people)

    def _estimate(self, alleles: Array, means: Array, spread: Array) -> None:
        self.variance = means.mean() * (1 - means.mean())
        self.effective_people = 1 / (self.variance * sum(1 / size for size in self._sizes))
        shares = np.array([means / means.sum(), (1 - means) / (1 - means).sum()])
        frequencies = shares @ alleles
        errors = np.vstack(
            [
                np.sqrt(share / (2 * size))[:, None] * (alleles - frequency) / (frequency * (1 - frequency))
                for share, frequency, size in zip(shares, frequencies, self._sizes, strict=True)
            ]
        )
        self.beta, self.covariance = np.subtract(*special.logit(frequencies)), errors.T @ errors
        self.se = self.sd = np.sqrt(np.diag(self.covariance))
        self.frequency = self._sizes @ frequencies / self.people


class _TwoSamples:
    """All that does not depend on the seed."""

    def __init__(self, world: World, protein: str, outcome: str, samples: Samples) -> None:
        proteome, self._samples, self._streams = proteome_of(world), samples, plan_of(world).streams
        region = int(proteome.region[proteome.row[protein]])
        in_panel = samples.ancestry_outcome if samples.ancestry_panel is None else samples.ancestry_panel
        named = samples.ancestry_exposure, samples.ancestry_outcome, in_panel
        *ancestries, panel = (ancestry_number(world, each) for each in named)
        if samples.overlap and ancestries[0] != ancestries[1]:
            raise InputError("samples of different ancestries cannot overlap")
        traits = list(zip(ancestries, (protein, outcome), strict=True))
        values = [ordinary_values(world, *trait) for trait in traits]
        means = [haplotype_means(world, region, *trait) for trait in traits]
        cases = _cases(outcome, values[1], means[1].mean(), samples)

        members, alleles = proteome.genome.block(region)
        fewest = [samples.n_exposure, min(cases, samples.n_outcome - cases) if cases else samples.n_outcome]
        rarer = 0.5 - np.abs(alleles[:, ancestries].mean(2) - 0.5)
        kept = ((rarer >= _LEAST_FREQUENCY) & (2 * rarer * fewest >= _FEWEST_COPIES)).all(1)
        kept &= np.ptp(alleles[:, panel], axis=1) > 0
        if not 0 < kept.sum() <= _MOST_VARIANTS:
            raise InputError(
                f"the region has {kept.sum():,} variants that are common in both samples, "
                f"and must have from 1 to {_MOST_VARIANTS:,}"
            )
        pools = {each: alleles[kept, each].T.astype(float) for each in {*ancestries, panel}}
        exposure = _Scan(pools[ancestries[0]], means[0], values[0], samples.n_exposure)
        sample = pools[ancestries[1]], means[1], values[1], samples.n_outcome
        effect = _CaseControlScan(*sample, cases) if cases else _Scan(*sample)
        self._panel = pools[panel]
        self._name = f"gwas/{region}"
        self._means = np.r_[exposure.beta, effect.beta]
        roots = _roots(exposure, effect, samples.overlap, (protein, outcome))
        self._roots = [(name, root.astype(np.float32)) for name, root in roots.items()]
        self._drawn: tuple[int, Array] | None = None

        known = {"eaf.exposure": exposure.frequency, "eaf.outcome": effect.frequency}
        known |= {"units.exposure": "raw", "units.outcome": "raw"}
        if cases:
            counts = {"ncase.outcome": cases, "ncontrol.outcome": samples.n_outcome - cases}
            known |= counts | {"units.outcome": "log odds", "prevalence.outcome": means[1].mean()}
        names, chromosome, position, ref, alt = (column[members[kept]] for column in proteome.genome.variants)
        loci = {"chromosome": chromosome, "position": position, "effect_allele": alt, "other_allele": ref}
        expected = SummaryStatistics(
            names,
            exposure.beta,
            exposure.se,
            effect.beta,
            effect.se,
            n_exposure=np.array(samples.n_exposure),
            n_outcome=np.array(samples.n_outcome),
            traits=known,
            loci=pd.DataFrame(loci),
        )
        self._expected = expected if samples.n_panel else _with(expected, ld=_correlations(self._panel))

    def draw(self, seed: int) -> SummaryStatistics:
        block, place = divmod(seed, _SEEDS_AT_ONCE)
        if (drawn := self._drawn) is None or drawn[0] != block:
            errors = [
                self._rng(name, block).standard_normal((_SEEDS_AT_ONCE, len(root)), np.float32) @ root
                for name, root in self._roots
            ]
            drawn = self._drawn = block, np.hstack(errors)
        exposure, outcome = (self._means + drawn[1][place]).reshape(2, -1)
        statistics = _with(self._expected, beta_exposure=exposure, beta_outcome=outcome)
        if not self._samples.n_panel:
            return statistics
        picks = self._rng("panel", seed).integers(len(self._panel), size=(2, self._samples.n_panel))
        dosages = self._panel[picks[0]] + self._panel[picks[1]]
        varying = np.flatnonzero(np.ptp(dosages, axis=0))
        return _with(statistics.take(varying), ld=_correlations(dosages[:, varying]))

    def _rng(self, name: str, number: int) -> np.random.Generator:
        return np.random.default_rng([*self._streams.keys([f"{self._name}/{name}"])[0].tolist(), number])


@lru_cache(maxsize=4)
def two_samples(world: World, protein: str, outcome: str, samples: Samples) -> _TwoSamples:
    return _TwoSamples(world, protein, outcome, samples)


def _cases(outcome: str, values: Array, prevalence: float, samples: Samples) -> int | None:
    """None for an outcome that is not a yes or no."""
    if not np.isin(values, (0, 1)).all():
        if samples.cases:
            raise InputError(f"cases are for an outcome that is 0 or 1, and {outcome!r} is not one")
        return None
    cases = samples.cases or round(prevalence * samples.n_outcome)
    if min(cases, samples.n_outcome - cases) < 50:
        raise InputError(f"{cases:,} cases of {samples.n_outcome:,} people are not 50 cases and 50 controls")
    shared = samples.overlap * min(samples.n_exposure, samples.n_outcome)
    for name, share, count in (
        ("cases", prevalence, cases),
        ("controls", 1 - prevalence, samples.n_outcome - cases),
    ):
        if shared * share > count + 1:
            raise InputError(
                f"the {shared:,.0f} people in both samples include about {shared * share:,.0f} {name}, "
                f"and there are only {count:,}; lower the overlap"
            )
    return cases


def _roots(exposure: _Scan, outcome: _Scan, overlap: float, traits: tuple[str, str]) -> dict[str, Array]:
    """What multiplies rows of normals to give the errors. Apart, neighbouring proteins get one GWAS of the outcome."""
    roots = [_root(scan.covariance) * scan.sd for scan in (exposure, outcome)]
    if not overlap:
        return {f"exposure/{traits[0]}": roots[0], f"outcome/{traits[1]}": roots[1]}
    # Cases are shared as often as they occur among the exposure's people.
    shared = overlap * min(exposure.people, outcome.people)
    weight = min(1.0, shared / np.sqrt(exposure.people * outcome.effective_people))
    of_traits = np.corrcoef(exposure.values, outcome.values)[0, 1] * np.sqrt(
        exposure.variance * outcome.variance
    )
    between, linear = (
        weight * exposure.covariance_with(outcome, of_traits),
        outcome.covariance_with(outcome, outcome.variance),
    )
    ours, theirs = np.hsplit(_root(np.block([[exposure.covariance, between], [between.T, linear]])), 2)
    # The two go together as linear regressions would, and the outcome's errors then get their own covariance.
    theirs = linalg.solve_triangular(_root(linear), theirs.T, trans="T").T @ roots[1]
    return {"/".join(traits): np.c_[ours * exposure.sd, theirs]}


def _root(covariance: Array) -> Array:
    """The upper Cholesky factor of its correlations."""
    scale = np.diag(covariance) ** -0.5
    correlation = covariance * scale * scale[:, None] + _JITTER * np.eye(len(scale))
    try:
        return np.asarray(linalg.cholesky(correlation, check_finite=False))
    except linalg.LinAlgError:
        raise InputError(
            "the region's variants all but fix the outcome, so its estimates are not normal"
        ) from None


def _correlations(dosages: Array) -> Array:
    scores = dosages - dosages.mean(0)
    scores /= np.linalg.norm(scores, axis=0)
    return trusted(np.clip(scores.T @ scores, -1, 1))


def _with(statistics: SummaryStatistics, **fields: Array) -> SummaryStatistics:
    """A copy that is not checked again, which would cost more than drawing. It shares arrays, so they are read-only."""
    changed = copy.copy(statistics)
    vars(changed).update(fields, traits=dict(statistics.traits), loci=copy.copy(statistics.loci))
    for values in vars(changed).values():
        if isinstance(values, np.ndarray):
            values.flags.writeable = False
    return changed
