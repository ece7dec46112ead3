"""The whole curve of LD decay in a written release, against that of the VCF."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import causalworld as cw

simulate = runpy.run_path(Path(__file__).parents[3] / "scripts/ld_decay.py")["simulate"]

PEOPLE, PARTS = 4_000, 20
EDGES = np.array([0, 5e3, 20e3, 50e3, 100e3, 200e3, 500e3, 1e6, 2e6, 5e6, np.inf])


def released(folder, megabases, variants):
    haplotypes = simulate(folder / "pool.vcf", megabases, samples=100)
    disease = cw.models.cardiac(haplotypes=folder / "pool.vcf", drivers=2, proteins=40, variants=variants)
    cw.World(disease, seed=1).save(folder / "world", PEOPLE, imaging="none")
    release = cw.Release(folder / "world")
    loci = release.variants()[["chromosome", "position"]].to_numpy()
    return SimpleNamespace(
        loci=loci,
        given=np.array([haplotypes[tuple(locus)] for locus in loci]),
        dosages=release.genotypes().to_numpy().T,
        block=disease.haplotypes.pool().block_of,
        summary=disease.haplotypes.summary,
    )


def shortfall(case, dosages):
    """How far the cohort's mean r2 is under the VCF's at each distance that has pairs, and its standard error."""
    chromosome, position = case.loci.T
    first, second = np.nonzero(np.triu(chromosome == chromosome[:, None], 1))
    distance = np.searchsorted(EDGES, position[second] - position[first]) - 1
    across = case.block[first] != case.block[second]
    counts = np.bincount(distance)

    def mean(values):
        return np.bincount(distance, values)[counts > 0] / counts[counts > 0]

    def r2(alleles):
        chromosomes = np.split(alleles, np.flatnonzero(np.diff(chromosome)) + 1)
        squares = (np.corrcoef(each, dtype=np.float32) ** 2 for each in chromosomes)
        return np.concatenate([square[np.triu_indices(len(square), 1)] for square in squares])

    def jackknife(alleles, pairs):
        """The curve over `pairs`, less the 1 / n of chance, which the jackknife takes off; and its variance."""
        part = np.arange(alleles.shape[1]) % PARTS
        whole, *without = (mean(pairs * r2(alleles[:, part != left_out])) for left_out in range(-1, PARTS))
        pseudovalues = PARTS * whole - (PARTS - 1) * np.array(without)
        return pseudovalues.mean(0), pseudovalues.var(0, ddof=1) / PARTS

    # In a block the VCF's haplotypes are the cohort's whole population. Across a cut they are a sample of one.
    within = mean(~across * r2(case.given))
    beyond, beyond_variance = jackknife(case.given, across)
    drawn, drawn_variance = jackknife(dosages, 1)
    return within + beyond - drawn, np.sqrt(beyond_variance + drawn_variance)


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    return released(tmp_path_factory.mktemp("genome"), [12] * 8, 1_536)


def test_ld_matches_at_every_distance(genome):
    lost, se = shortfall(genome, genome.dosages)
    assert len(lost) == len(EDGES) - 1 and genome.block.max() == 31
    assert (np.abs(lost) < 5 * se).all(), lost / se
    assert "LD is kept" in genome.summary


@pytest.mark.parametrize("together", [1, 24])
def test_the_check_fails_when_ld_is_destroyed(genome, together):
    """People are shuffled apart for each variant, or for each stretch of about half a block. Frequencies stay."""
    rng = np.random.default_rng(0)
    pieces = np.split(genome.dosages, len(genome.dosages) // together)
    lost, se = shortfall(genome, np.vstack([piece[:, rng.permutation(PEOPLE)] for piece in pieces]))
    assert (lost > 5 * se).sum() >= (6 if together == 1 else 3), lost / se


@pytest.mark.slow
def test_ld_matches_along_one_chromosome(tmp_path):
    chromosome = released(tmp_path, [60], 1_024)
    lost, se = shortfall(chromosome, chromosome.dosages)
    assert (np.abs(lost) < 5 * se).all(), lost / se


def test_a_short_region_says_what_it_loses(tmp_path):
    region = released(tmp_path, [6], 512)
    stated = re.search(r"too short to keep its LD: .* up to ([\d.]+) .* over (\d+) kb", region.summary)
    lost, se = shortfall(region, region.dosages)
    unharmed = 1000 * int(stated[2]) >= EDGES[1:]
    assert unharmed.sum() >= 2 and (np.abs(lost) < 5 * se)[unharmed].all()
    assert (lost > 5 * se).any()
    assert abs(lost.max() - float(stated[1])) < 5 * se[lost.argmax()]
