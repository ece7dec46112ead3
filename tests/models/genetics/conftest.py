from types import SimpleNamespace

import msprime
import numpy as np
import pytest


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A VCF that msprime wrote, of 16 Mb and two populations, with its haplotypes by position."""
    demography = msprime.Demography.island_model([1_000, 1_000], migration_rate=1e-3)
    trees = msprime.sim_ancestry(
        {0: 130, 1: 70},
        demography=demography,
        sequence_length=16e6,
        recombination_rate=1e-8,
        model="smc_prime",
        random_seed=1,
    )
    trees = msprime.sim_mutations(trees, rate=4e-9, random_seed=1)
    folder, names = tmp_path_factory.mktemp("msprime"), [f"DONOR{number}" for number in range(200)]
    vcf, populations = folder / "pool.vcf", folder / "populations.tsv"
    vcf.write_text(trees.as_vcf(individual_names=names).replace("\n1\t", "\nchr1\t"))
    populations.write_text("".join(f"{name}\tISLAND{place >= 130:d}\n" for place, name in enumerate(names)))
    at = dict(zip(trees.sites_position.astype(int).tolist(), trees.genotype_matrix(), strict=True))
    return SimpleNamespace(
        vcf=vcf,
        populations=populations,
        haplotypes=lambda positions: np.array([at[each] for each in positions]),
    )


@pytest.fixture(scope="session")
def regional():
    """Twenty short regions, in which drivers, a pair and three kinds of decoy each have a role."""
    import causalworld as cw

    disease = cw.models.cardiac(haplotypes="simulated", regions={"length_bp": 100_000}, drivers=2)
    traps = [cw.traps.find(label)() for label in ("T1", "T4", "T7", "T8", "X2", "X3")]
    return cw.World(cw.compose(disease, *traps), seed=1)
