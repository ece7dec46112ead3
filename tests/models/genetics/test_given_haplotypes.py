"""A cohort drawn from a VCF that msprime wrote."""

import gzip
import json
import pickle
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import causalworld as cw
from causalworld.base.errors import InputError
from causalworld.core.world import plan_of

PEOPLE = 20_000
ISLANDS = slice(0, 260), slice(260, 400)


def world_of(vcf, populations):
    disease = cw.models.cardiac(drivers=2, proteins=40, haplotypes=vcf, populations=populations)
    return cw.World(disease, seed=5)


@pytest.fixture(scope="module")
def given(simulated):
    return world_of(simulated.vcf, simulated.populations)


@pytest.fixture(scope="module")
def genome(given):
    return plan_of(given).layout.proteome.genome


@pytest.fixture(scope="module")
def cohort(given, genome):
    ancestry = given.draw(PEOPLE, sites=["ancestry"])["ancestry"]
    return ancestry, genome.dosages(np.arange(given.disease.variants), np.arange(PEOPLE), ancestry)


@pytest.mark.parametrize("ancestry", [0, 1])
def test_allele_frequencies_are_those_given(simulated, genome, cohort, ancestry):
    haplotypes = simulated.haplotypes(genome.variants.position)
    dosages = cohort[1][:, cohort[0] == ancestry]

    def errors(island):
        frequency = haplotypes[:, island].mean(1)
        se = np.sqrt(frequency * (1 - frequency) / (2 * dosages.shape[1]))
        return np.abs(dosages.mean(1) / 2 - frequency) / (se + 1e-9)

    assert errors(ISLANDS[ancestry]).max() < 5
    assert np.median(errors(ISLANDS[1 - ancestry])) > 5


def test_the_moments_that_scale_effects_are_the_cohorts(genome, cohort):
    dosages = cohort[1]
    assert (np.abs(dosages.mean(1) - genome.mean) < 5 * genome.sd / PEOPLE**0.5).all()
    squares = (dosages[::10] - genome.mean[::10, None]) ** 2
    assert (np.abs(squares.mean(1) - genome.sd[::10] ** 2) < 5 * squares.std(1) / PEOPLE**0.5).all()


def test_within_an_ancestry_blocks_are_independent(genome, cohort):
    """The truth rests on this."""
    dosages = cohort[1][:, cohort[0] == 0]
    common = np.abs(dosages.mean(1) - 1) < 0.9
    block = genome.block_of[common]
    z = np.abs(np.corrcoef(dosages[common])) * dosages.shape[1] ** 0.5
    assert z[block == block[:, None] + 1].max() < 5.5  # the greatest of some 20,000 pairs
    assert np.median(z[block == block[:, None]]) > 5.5


def test_a_changed_file_is_not_served_from_the_compile_cache(simulated, given, tmp_path):
    path = Path(shutil.copy(simulated.vcf, tmp_path))
    first = world_of(path, simulated.populations)
    assert first.disease == given.disease
    sites = [next(iter(given.cast.values())).variant, "master_variants"]
    before = first.draw(500, sites=sites)
    flipped = {"0|0": "1|1", "0|1": "1|0", "1|0": "0|1", "1|1": "0|0"}
    path.write_text(re.sub(r"[01]\|[01]", lambda call: flipped[call[0]], path.read_text()))
    after = world_of(path, simulated.populations).draw(500, sites=sites)
    assert all(np.array_equal(after[site], 2 - before[site]) for site in sites)


def test_a_world_travels_to_a_worker_with_its_haplotypes(given):
    assert pickle.loads(pickle.dumps(given)).sample(50).equals(given.sample(50))


@pytest.fixture(scope="module")
def generated(simulated, cli, tmp_path_factory):
    """Written by the command, from a VCF with rsIDs that is then deleted."""
    folder = tmp_path_factory.mktemp("generated")
    vcf = folder / "private.vcf.gz"
    named = re.sub(r"^(chr1\t\d+\t)", r"\1rs777", simulated.vcf.read_text(), flags=re.MULTILINE)
    vcf.write_bytes(gzip.compress(named.encode(), 1))
    done = cli(
        *("generate", folder / "world", "--haplotypes", vcf, "--siblings", 0.2, "--seed", 5),
        *("--participants", 1_001, "--proteins", 100, "--variants", 512),
    )
    assert done.returncode == 0, done.stderr
    assert "Kept 512 of" in done.stdout
    vcf.unlink()
    return folder / "world"


def test_a_saved_world_needs_neither_the_vcf_nor_its_reader(generated, monkeypatch):
    monkeypatch.setitem(sys.modules, "cyvcf2", None)
    world = cw.load(generated)
    variants = sorted({protein.variant for protein in world.cast.values()})
    released = cw.Release(generated).genotypes(variants)
    assert np.array_equal(released, world.sample(1_001)[variants])
    assert any(world.knockdown(world.truth.drivers[0].molecule)["delta"].values())
    assert (generated / "sealed" / "recipe.json").stat().st_size < 60_000


def test_the_release_holds_the_given_frequencies_and_no_real_name(simulated, generated):
    release = cw.Release(generated)
    frequency = simulated.haplotypes(release.variants()["position"]).mean(1)
    # A pair of siblings counts as less than two people.
    se = np.sqrt(1.1 * frequency * (1 - frequency) / (2 * 1_001))
    assert (np.abs(release.genotypes().mean().to_numpy() / 2 - frequency) < 5 * se).all()
    for path in filter(lambda path: path.is_file(), generated.rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert not re.search(rb"DONOR\d|rs777\d|private\.vcf", content), path


def test_damage_to_the_stored_haplotypes_is_named(generated, tmp_path):
    shutil.copytree(generated / "sealed", tmp_path / "sealed")
    path = tmp_path / "sealed" / "recipe.json"
    recipe = json.loads(path.read_text())
    stored = recipe["model"]["haplotypes"]
    stored["arrays"] = stored["arrays"][:8_000] + "AAAA" + stored["arrays"][8_004:]
    path.write_text(json.dumps(recipe))
    with pytest.raises(InputError, match="the stored haplotypes are damaged"):
        cw.load(tmp_path)
