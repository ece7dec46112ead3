"""Regions from a coalescent simulation of three human populations."""

from functools import lru_cache
from typing import Any

import numpy as np

from causalworld.base.errors import InputError
from causalworld.models.genetics.genome import ALLELES, Genetics
from causalworld.models.genetics.haplotypes import Haplotypes, Regions
from causalworld.models.genetics.regions import Snp, haplotypes_of
from causalworld.models.population import Population

_POPULATIONS = ("EUR", "AFR", "EAS")
# Per base pair and generation.
_RECOMBINATION, _MUTATION = 1e-8, 1.65e-8
_BETWEEN_REGIONS_BP = 10_000_000


@lru_cache(maxsize=4)
def simulate(regions: Regions, genetics: Genetics) -> Haplotypes:
    """The same for every world, as a file's haplotypes are."""
    try:
        import msprime
    except ImportError:
        raise InputError(
            "simulating regions needs msprime; in its clone: pip install '.[simulated]'"
        ) from None
    size, demography, found = genetics.pool_size, _out_of_africa(msprime), []
    for number in range(regions.count):
        trees = msprime.sim_ancestry(
            [msprime.SampleSet(size, population, ploidy=1) for population in _POPULATIONS],
            demography=demography,
            sequence_length=regions.length_bp,
            recombination_rate=_RECOMBINATION,
            random_seed=number + 1,
        )
        trees = msprime.sim_mutations(trees, _MUTATION, model="binary", random_seed=number + 1)
        alleles = trees.genotype_matrix().astype(bool)
        frequency = alleles.reshape(-1, len(_POPULATIONS), size).mean(2) @ Population().ancestry_shares
        common = np.abs(frequency - 0.5) <= 0.5 - genetics.least_frequency
        if not common.any():
            raise InputError("a simulated region has no common variant; raise regions.length_bp")
        rng, (turn, chromosome) = np.random.RandomState(number), divmod(number, 22)
        position = (1 + turn) * _BETWEEN_REGIONS_BP + trees.sites_position[common].astype(int)
        letters = ALLELES[rng.randint(len(ALLELES), size=len(position))]
        calls = np.packbits(alleles[common], axis=1)
        found.append(
            [
                Snp(1 + chromosome, at, ref, alt, row)
                for at, (ref, alt), row in zip(position, letters, calls, strict=True)
            ]
        )
    found.sort(key=lambda region: region[0][:2])
    summary = f"Simulated {sum(map(len, found)):,} common variants in {regions.count} regions."
    return haplotypes_of(found, regions.length_bp, genetics, dict.fromkeys(_POPULATIONS, size), summary)


def _out_of_africa(msprime: Any) -> Any:
    """The model of Gutenkunst and others 2009. Times are in generations before now."""
    demography = msprime.Demography()
    demography.add_population(name="EUR", initial_size=29_725, growth_rate=0.004)
    demography.add_population(name="AFR", initial_size=12_300, initially_active=True)
    demography.add_population(name="EAS", initial_size=54_090, growth_rate=0.0055)
    demography.add_population(name="emigrants", initial_size=2_100)
    for pair, rate in {("AFR", "EUR"): 3e-5, ("AFR", "EAS"): 1.9e-5, ("EUR", "EAS"): 9.6e-5}.items():
        demography.set_symmetric_migration_rate(pair, rate)
    demography.add_population_split(848, derived=["EUR", "EAS"], ancestral="emigrants")
    demography.add_symmetric_migration_rate_change(848, ["AFR", "emigrants"], 25e-5)
    demography.add_population_split(5_600, derived=["emigrants"], ancestral="AFR")
    demography.add_population_parameters_change(8_800, population="AFR", initial_size=7_300)
    return demography
