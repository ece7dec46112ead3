"""The settings of a biobank that other settings can keep from being met. A default gives way, and is not checked."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

from causalworld.base.settings import Settings
from causalworld.core.plan.stage import Stage
from causalworld.models.genetics.genome import FEWEST_CARRIERS, Genetics, Genome
from causalworld.models.genetics.haplotypes import Haplotypes
from causalworld.models.liability import Tier
from causalworld.models.omics import Omics, Proteome
from causalworld.models.outcomes import Participation
from causalworld.models.population import Population
from causalworld.models.tiers import TIERS

_RANGES = ("weight_range", "cis_variance", "age_range", "bmi_range", "exercise_range")
_OF_MADE_UP_HAPLOTYPES = ("frequency_span", "frequency_shape", "fst", "ld_decay_bp", "pool_size")
# In SDs. Age and BMI are cut to a range, which moves their means and SDs somewhat even by default.
_ROOM_FOR_A_RANGE = 0.3
_ROOM_FOR_A_SHARE = 0.05


def given(settings: Settings, *names: str) -> dict[str, Any]:
    """Those of the settings that are not at their defaults."""
    values = {name: getattr(settings, name) for name in names}
    return {
        name: value for name, value in values.items() if value != type(settings).model_fields[name].default
    }


def expect_of_people(stage: Stage, population: Population, participation: Participation) -> None:
    for site, sd, others in (
        ("age", population.age_sd, ""),
        ("bmi", population.bmi_sd, ", or change its causes"),
    ):
        if asked := given(population, f"{site}_mean", f"{site}_sd"):
            stage.expect(
                site,
                mean=asked.get(f"{site}_mean"),
                sd=asked.get(f"{site}_sd"),
                within=_ROOM_FOR_A_RANGE * sd,
                otherwise=f"widen population.{site}_range{others}",
            )
    if participation != Participation():
        stage.expect(
            stage["selected"],
            mean=participation.share,
            within=2 * _ROOM_FOR_A_SHARE * min(participation.share, 1 - participation.share),
            otherwise="participation.share needs a score that is near normal, so raise participation.noise_sd",
        )


def unmet_in_groups(tier: Tier, **groups: Settings) -> Iterator[str]:
    if tier.name not in TIERS:
        yield f"unknown tier {tier.name!r:.40}; known: {', '.join(TIERS)}"
    for group, settings in {"tier": tier, **groups}.items():
        for name in _RANGES:
            low, high = getattr(settings, name, (0, 0))
            if low > high:
                yield f"{group}.{name} goes from low to high, and is {low:g} to {high:g}"


def unmet_in_genome(genetics: Genetics, genome: Genome, haplotypes: Haplotypes | None) -> Iterator[str]:
    variants, blocks = len(genome.block_of), int(genome.block_of[-1]) + 1
    if given(genetics, "polygenic_variants") and genetics.polygenic_variants > len(
        genome.groups["polygenic_variants"]
    ):
        yield (
            f"genetics.polygenic_variants is {genetics.polygenic_variants}, and {blocks} LD blocks have room for "
            f"{len(genome.groups['polygenic_variants'])}; ask for more variants"
        )
    if haplotypes:
        for name in given(genetics, *_OF_MADE_UP_HAPLOTYPES):
            if name != "pool_size" or set(haplotypes.sizes) != {genetics.pool_size}:  # as simulated ones are
                yield f"genetics.{name} is for made-up haplotypes, and yours have their own; leave it out"
        return
    if given(genetics, "block_variants") and blocks > max(variants // genetics.block_variants, 1):
        yield (
            f"genetics.block_variants is {genetics.block_variants}, and {variants:,} variants are cut into at least "
            f"{blocks} blocks; ask for more variants, or lower genetics.fewest_blocks"
        )
    if given(genetics, "fewest_blocks") and blocks < genetics.fewest_blocks:
        yield f"genetics.fewest_blocks is {genetics.fewest_blocks:,}, which takes twice as many variants"
    if given(genetics, "least_frequency") and genetics.least_frequency * genetics.pool_size < FEWEST_CARRIERS:
        yield (
            f"genetics.least_frequency is {genetics.least_frequency:g}, and {genetics.pool_size} haplotypes hold "
            f"none under {FEWEST_CARRIERS / genetics.pool_size:.2g}; raise genetics.pool_size"
        )


def unmet_in_omics(omics: Omics, proteome: Proteome, paired_share: float | None) -> Iterator[str]:
    """`paired_share` is None if it was not given."""
    proteins, paired = len(proteome.ids), proteome.all_pairs.size
    if paired_share is not None and abs(paired - paired_share * proteins) > 2:
        yield (
            f"paired_share is {paired_share:g}, and {paired} of {proteins:,} proteins are paired: traps need a few "
            "pairs, and only proteins with a strong cis variant can be in one"
        )
    if sum(omics.metabolite_variance) > 1 + 1e-9:
        yield "the two shares of omics.metabolite_variance add up to more than 1"
    spread = np.hypot(omics.missing_quality_sd, omics.missing_per_liability)
    for name, share in given(omics, "proteins_missing", "transcripts_missing", "metabolites_missing").items():
        if share and spread:
            # A person's rate is log-normal, and cannot pass 1.
            score = np.log(share) / spread
            found = share * NormalDist().cdf(-score - spread / 2) + NormalDist().cdf(score - spread / 2)
            if found < (1 - _ROOM_FOR_A_SHARE) * share:
                yield (
                    f"omics.{name} is {share:g}, and only {found:.2g} would be missing; "
                    "lower omics.missing_quality_sd and omics.missing_per_liability"
                )
