"""The proteome's parameters and equations. The cast and the background share both, and their streams."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
import numpyro.distributions as dist
from pydantic import Field, NonNegativeFloat, PositiveFloat

from causalworld.base.arrays import Array
from causalworld.base.settings import Settings
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.roles import Locus, ModelStage, Protein, Visit
from causalworld.formats.ids import molecule_ids
from causalworld.models.genetics.genome import Genome
from causalworld.models.population import Fraction, Population, Share

Forced = Mapping[str, Callable[[Array], Array]]

# Only the front of a shuffled list is an even draw, once later proteins of a block have been skipped.
_MOST_SINGLES = 128


class Omics(Settings):
    """Effects on a protein are on its scale before it is standardised; those on an assay are in SDs."""

    cis_share: Share = 0.70
    cis_variance: tuple[Share, Share] = (0.01, 0.30)
    cis_skew: PositiveFloat = 2.5
    strong_cis_variance: Share = 0.05
    paired_share: Share = 0.04
    """Of the proteins, those that share a strong cis variant with another."""
    trans_share: Fraction = 0.20
    trans_variance: NonNegativeFloat = 0.01
    factors: Annotated[int, Field(ge=2, le=64)] = 12
    factor_variance: tuple[NonNegativeFloat, NonNegativeFloat] = (0.10, 0.40)
    per_year: float = 0.01
    if_male: float = 0.10
    per_bmi: float = 0.02
    noise_sd: PositiveFloat = 0.8
    assay_noise_sd: PositiveFloat = 0.15
    drug_responsive_share: Fraction = 0.05
    drug_effect_sd: NonNegativeFloat = 0.25
    transcript_correlation: tuple[Fraction, Fraction] = (0.20, 0.55)
    metabolites: Annotated[int, Field(ge=1, le=10_000)] = 150
    proteins_per_metabolite: Annotated[int, Field(ge=1, le=10)] = 3
    metabolite_variance: tuple[Fraction, Fraction] = (0.25, 0.25)
    """The shares that come from its proteins and from the factors."""
    proteins_missing: Fraction = 0.0041
    transcripts_missing: Fraction = 0.03
    metabolites_missing: Fraction = 0.02
    missing_quality_sd: NonNegativeFloat = 0.6
    """Samples differ in quality, or else a count of a person's nulls would read their liability."""
    missing_per_liability: float = 0.1
    missing_centre_spread: NonNegativeFloat = 0.4
    missing_if_imaged: float = -0.3
    """The last four are on the log of a person's rate of missing values."""


class Effects(NamedTuple):
    """A protein's standardised basal level is `cis * dosage + shared @ predictors + noise_sd * noise`."""

    cis: Any
    shared: Any
    noise_sd: Any


class Levels(NamedTuple):
    """Some proteins at one visit, each shaped (proteins, people)."""

    basal: Array
    level: Array
    assay: Array


class ProteinBatch(NamedTuple):
    """Some proteins in some people."""

    rows: Array
    genotypes: Array
    """Shaped (proteins, signals, people), with the strongest signal first."""
    sites: Mapping[str, Array]
    people: Array


@dataclass(eq=False, repr=False)
class Proteome:
    """One world's proteins, and their `Loci`. A protein's locus is the LD block of its cis variant."""

    settings: Omics
    count: int
    cis_scale: float
    population: Population
    genome: Genome
    visits: Sequence[Visit]
    streams: Streams

    _most_pairs = 8
    """Of those that can take roles. Each keeps a block from every other role."""

    def __post_init__(self) -> None:
        settings, count = self.settings, self.count
        self.ids = molecule_ids(count)
        self.reads: tuple[str, ...] = (*_predictors(self.visits[0]).values(), "ancestry", "treated")
        """The model's sites that `levels` needs for the baseline."""
        self.row = {protein: row for row, protein in enumerate(self.ids)}
        rng = self.streams.rng("proteome")
        self.cis_variant, cis_variance, self.all_pairs = _assign_cis_variants(
            settings, count, self.genome, rng
        )
        self.variants = self.cis_variant[:, None]
        """With a column for each signal."""
        self._choose_candidates(cis_variance > settings.strong_cis_variance, rng)
        self.cis_variance = self.cis_scale * cis_variance
        self.effects = self._draw_effects(rng)
        responds = rng.random_sample(count) < settings.drug_responsive_share
        self.drug_effect = (responds * rng.normal(0, settings.drug_effect_sd, count)).astype(np.float32)
        self.assay_noise_sd = np.full(count, settings.assay_noise_sd, np.float32)

    def cast(self, stage: ModelStage, protein: str) -> Protein:
        row = self.row[protein]
        member = Protein(protein, self.genome.cast(stage, self.cis_variant[row]))
        effects = Effects(*(np.asarray(effect[row], np.float32) for effect in self.effects))
        for visit in stage.visits:
            stage.site(
                member.basal(visit), _basal, effects=effects, dosage=member.variant, **_predictors(visit)
            )
            stage.site(member.level(visit), level_of, basal=member.basal(visit))
            stage.site(
                member.assay(visit),
                _assay,
                level=member.level(visit),
                treated="treated",
                drug_effect=self.drug_effect[row],
                noise_sd=self.assay_noise_sd[row],
            )
        return member

    def background(
        self,
        proteins: Sequence[str],
        sites: Mapping[str, Array],
        people: Array,
        forced: Forced,
        visits: Sequence[Visit] = (),
    ) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        batch = self.batch(self.rows(proteins), sites, people)
        for visit in visits or self.visits:
            levels = self.levels(batch, visit, forced)
            for protein, *values in zip(proteins, *levels, strict=True):
                columns.update(zip(_site_names(protein, visit), values, strict=True))
        return columns

    def locus(self, protein: str) -> Locus:
        genome, shares, cis = (
            self.genome,
            self.population.ancestry_shares,
            self.cis_variant[self.row[protein]],
        )
        block, alleles = genome.block(genome.block_of[cis])
        own = block.tolist().index(cis)
        frequencies = alleles.mean(-1)
        centred = alleles - frequencies[..., None]
        with_cis, variance = (centred * centred[own]).mean(-1) @ shares, (centred**2).mean(-1) @ shares
        neighbours = {
            str(genome.variants.id[variant]): float(
                with_cis[place] / np.sqrt(variance[place] * variance[own])
            )
            for place, variant in enumerate(block)
            if place != own and variance[place]
        }
        effect = self.effects.cis[self.row[protein]] * genome.sd[cis]
        return Locus(tuple(frequencies[own].tolist()), neighbours, float(effect))

    def cis_dosages(
        self, proteins: Sequence[str], sites: Mapping[str, Array], people: Array
    ) -> dict[str, tuple[str, Array]]:
        variants = self.cis_variant[self.rows(proteins)]
        names, dosages = self.genome.variants.id[variants].tolist(), self.dosages(variants, sites, people)
        return dict(zip(proteins, zip(names, dosages, strict=True), strict=True))

    def cast_variant(self, stage: ModelStage, variant: str) -> str:
        return self.genome.cast(stage, self.genome.variants.id.tolist().index(variant))

    def rows(self, proteins: Sequence[str]) -> Array:
        return np.array([self.row[protein] for protein in proteins], int)

    def batch(self, rows: Array, sites: Mapping[str, Array], people: Array) -> ProteinBatch:
        variants = self.variants[rows]
        genotypes = self.dosages(variants.ravel(), sites, people).reshape(*variants.shape, len(people))
        return ProteinBatch(rows, genotypes, sites, people)

    def batches(self, size: int) -> list[Array]:
        """All rows, in the groups in which they are best drawn."""
        return np.split(np.arange(self.count), range(size, self.count, size))

    def levels(self, batch: ProteinBatch, visit: Visit, forced: Forced) -> Levels:
        """Any proteins, many at a time. Those of the cast are taken from their sites."""
        rows, _, sites, people = batch
        names = [_site_names(self.ids[row], visit) for row in rows]
        basal, level = self._basal_and_level(batch, visit, forced)
        assay = _expected_assay(level, sites["treated"].astype(np.float32), self.drug_effect[rows, None])
        assay += self.assay_noise_sd[rows, None] * self.streams.normal([site for *_, site in names], people)
        for place, own in enumerate(names):
            for values, site in zip((basal, level, assay), own, strict=True):
                if site in sites:
                    values[place] = sites[site]
        return Levels(basal, level, assay)

    def transcribed(self, batch: ProteinBatch, levels: Levels) -> Array:
        """What the transcripts of some proteins follow."""
        return levels.basal

    def dosages(self, variants: Array, sites: Mapping[str, Array], people: Array) -> Array:
        """Those that `sites` holds are not drawn."""
        ancestry, names = sites["ancestry"], self.genome.variants.id[variants].tolist()
        is_held = np.array([name in sites for name in names], bool)
        dosages = np.empty((len(variants), len(people)), np.uint8)
        dosages[~is_held] = self.genome.dosages(variants[~is_held], people, ancestry)
        for place in np.flatnonzero(is_held):
            dosages[place] = sites[names[place]]
        return dosages

    def _basal_and_level(self, batch: ProteinBatch, visit: Visit, forced: Forced) -> tuple[Array, Array]:
        basal, sites = self._basal(batch, visit), batch.sites
        level_sites = [self.ids[row] + visit.suffix for row in batch.rows]
        level = basal.copy() if any(site in forced or site in sites for site in level_sites) else basal
        for place, site in enumerate(level_sites):
            if site in forced and site not in sites:
                level[place] = forced[site](level[place])
        return basal, level

    def _basal(self, batch: ProteinBatch, visit: Visit) -> Array:
        rows, genotypes, sites, people = batch
        cis, shared, noise_sd = (each[rows] for each in self.effects)
        predictors = {name: sites[site] for name, site in _predictors(visit).items()}
        basal: Array = _expected_basal(Effects(cis[:, None], shared, None), genotypes[:, 0], **predictors)
        names = [_site_names(self.ids[row], visit)[0] for row in rows]
        basal += noise_sd[:, None] * self.streams.normal(names, people)
        return basal

    def _choose_candidates(self, strong: Array, rng: np.random.RandomState) -> None:
        """The proteins and pairs that may get a role, each in an LD block of its own."""
        block = self.genome.block_of[self.cis_variant]
        pairs, spares = np.split(
            self.all_pairs[_first_of_each(block[self.all_pairs[:, 0]])], [self._most_pairs]
        )
        singles = rng.permutation(np.flatnonzero(strong & ~np.isin(block, block[pairs])))
        singles = singles[_first_of_each(block[singles])][:_MOST_SINGLES]
        self.singles = [self.ids[row] for row in singles]
        self.pairs, self.spare_pairs = (
            [(self.ids[one], self.ids[other]) for one, other in some]
            for some in (pairs, spares[~np.isin(block[spares[:, 0]], block[singles])])
        )

    def _draw_effects(self, rng: np.random.RandomState) -> Effects:
        settings, population, genome, count = self.settings, self.population, self.genome, self.count
        # Cubed, so that a few factors carry most of a protein, as pathways do.
        factors = rng.standard_normal((count, settings.factors)) ** 3
        factors *= np.sqrt(rng.uniform(*settings.factor_variance, count) / (factors**2).sum(1))[:, None]
        masters = genome.groups["master_variants"]
        shared = np.hstack([factors, self._draw_slopes(rng)])

        age_mean, age_sd = population.age_moments
        ones = np.ones(settings.factors)
        means = np.r_[0 * ones, genome.mean[masters], age_mean, population.male_share, population.bmi_mean]
        sds = np.r_[ones, genome.sd[masters], age_sd, population.male_sd, population.bmi_sd]
        scale = np.sqrt((1 - self.cis_variance) / (shared**2 @ sds**2 + settings.noise_sd**2))
        shared *= scale[:, None]
        cis = rng.choice([-1, 1], count) * np.sqrt(self.cis_variance) / genome.sd[self.cis_variant]
        # Opposite signs would cancel in a balanced pair, and leave its variant with no effect on the disease.
        cis[self.all_pairs[:, 0]] = cis[self.all_pairs[:, 1]]
        intercept = -shared @ means - cis * genome.mean[self.cis_variant]
        # The background's product is taken in double precision, so its rounding does not depend on its shape.
        return Effects(
            cis.astype(np.float32), np.c_[shared, intercept], (settings.noise_sd * scale).astype(np.float32)
        )

    def _draw_slopes(self, rng: np.random.RandomState) -> Array:
        """Each protein's weights on the master variants, and then on age, sex and BMI."""
        settings, genome, count = self.settings, self.genome, self.count
        masters = genome.groups["master_variants"]
        has_trans = (rng.random_sample(count) < settings.trans_share) * rng.choice([-1, 1], count)
        trans = np.eye(len(masters))[rng.randint(len(masters), size=count)] * has_trans[:, None]
        trans *= np.sqrt(settings.trans_variance) / genome.sd[masters]
        covariates = np.tile([settings.per_year, settings.if_male, settings.per_bmi], (count, 1))
        return np.hstack([trans, covariates])


def _assign_cis_variants(
    settings: Omics, count: int, genome: Genome, rng: np.random.RandomState
) -> tuple[Array, Array, Array]:
    """Each protein's variant and the share of variance it explains (0 for some), and the pairs that share one."""
    with_cis = round(settings.cis_share * count)
    least, most = settings.cis_variance
    # Evenly spaced quantiles, so that a small world has its due of strong variants.
    quantiles = (rng.permutation(with_cis) + rng.random_sample(with_cis)) / with_cis
    variance = np.r_[least + (most - least) * quantiles**settings.cis_skew, np.zeros(count - with_cis)]
    variance = rng.permutation(variance)
    strong = rng.permutation(np.flatnonzero(variance > settings.strong_cis_variance))
    # Enough for the pair traps, and no more than a small world can spare.
    fewest_pairs = 4 if count >= 80 else 2
    pair_count = min(max(fewest_pairs, round(settings.paired_share * count / 2)), len(strong) // 2)
    pairs = strong[: 2 * pair_count].reshape(2, pair_count).T

    # The strong go round the blocks first, so that they share one only when blocks run out.
    order = np.r_[strong[pair_count:], rng.permutation(np.setdiff1d(np.arange(count), strong))]
    variant = np.zeros(count, int)
    variant[order] = genome.pick(rng, np.resize(genome.genic_blocks, len(order)))
    variant[pairs[:, 0]], variance[pairs[:, 0]] = variant[pairs[:, 1]], variance[pairs[:, 1]]
    return variant, variance, pairs


def _first_of_each(values: Array) -> Array:
    return np.sort(np.unique(values, return_index=True)[1])


def _site_names(protein: str, visit: Visit) -> tuple[str, str, str]:
    member = Protein(protein, variant="")
    return member.basal(visit), member.level(visit), member.assay(visit)


def _predictors(visit: Visit) -> dict[str, str]:
    # Each visit's assay is centred on its own, so the years between visits shift nothing.
    return {
        "factors": "factors",
        "masters": "master_variants",
        "age": "age",
        "male": "male",
        "bmi": visit["risk_factor"],
    }


def _expected_basal(
    effects: Effects, dosage: Any, factors: Any, masters: Any, age: Any, male: Any, bmi: Any
) -> Any:
    arrays = factors.__array_namespace__()
    predictors = arrays.concat([factors.T, masters.T, arrays.stack([age, male, bmi, arrays.ones_like(age)])])
    return effects.cis * dosage + (effects.shared @ predictors).astype(np.float32)


def _expected_assay(level: Any, treated: Any, drug_effect: Any) -> Any:
    return level + drug_effect * treated


def _basal(effects: Effects, **inputs: Any) -> dist.Distribution:
    return dist.Normal(_expected_basal(effects, **inputs), effects.noise_sd)


def level_of(basal: Any) -> dist.Distribution:
    return dist.Delta(basal)


def _assay(noise_sd: Any, **inputs: Any) -> dist.Distribution:
    return dist.Normal(_expected_assay(**inputs), noise_sd)
