"""The field's own tools read our genotypes."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import causalworld as cw
from causalworld.core.world import plan_of


def run(tool, *arguments):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed (Debian: apt-get install bcftools tabix plink1.9 plink2)")
    done = subprocess.run([tool, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def release(saved_world):
    return cw.Release(saved_world)


def test_bcftools_reads_the_same_calls(release):
    text = run("bcftools", "query", "--format", "%ID[\t%GT]\n", release.path / "genotypes.vcf.gz")
    rows = [line.split("\t") for line in text.splitlines()]
    genotypes = release.genotypes()
    assert [row[0] for row in rows] == list(genotypes)
    assert np.array_equal([[call.count("1") for call in row[1:]] for row in rows], genotypes.T)
    assert run("bcftools", "query", "--list-samples", release.path / "genotypes.vcf.gz").split() == list(
        genotypes.index
    )


def test_tabix_indexes_and_queries_the_vcf(release, tmp_path):
    vcf = shutil.copy(release.path / "genotypes.vcf.gz", tmp_path)
    run("tabix", "--preset", "vcf", vcf)
    assert run("tabix", "--list-chroms", vcf).split() == [str(number) for number in range(1, 23)]
    found = [line.split("\t", 3)[2] for line in run("tabix", vcf, "7").splitlines()]
    assert found == list(release.variants().query("chromosome == 7").index)


def test_plink1_keeps_everyones_phenotype(release, tmp_path):
    people = release.table("covariates")
    people[["p21001_i0"]].set_index(people.index, append=True).to_csv(tmp_path / "bmi", sep=" ", header=False)
    analysis = ["--pheno", tmp_path / "bmi", "--assoc", "--memory", 1000, "--out", tmp_path / "scan"]
    log = run("plink1.9", "--bfile", release.path / "genotypes", *analysis)
    assert f"({people.p31_i0.sum():.0f} males, {(people.p31_i0 == 0).sum()} females)" in log
    assert (len(people) == pd.read_csv(tmp_path / "scan.qassoc", sep=r"\s+").NMISS).all()


@pytest.mark.parametrize(("flag", "name"), [("--vcf", "genotypes.vcf.gz"), ("--bfile", "genotypes")])
def test_plink2_recovers_each_planted_cis_effect_with_its_sign(world, release, tmp_path, flag, name):
    drivers = [driver.molecule for driver in world.truth.drivers]
    proteins = release.table("proteomics", drivers).rename_axis("IID").reset_index()
    proteins.insert(0, "#FID", proteins.IID)
    proteins.to_csv(tmp_path / "proteins.tsv", sep="\t", na_rep="NA", index=False)
    ids = ["--double-id"] if flag == "--vcf" else []
    analysis = ["--pheno", tmp_path / "proteins.tsv", "--glm", "allow-no-covars", "omit-ref"]
    run("plink2", flag, release.path / name, *ids, *analysis, "--memory", 1000, "--out", tmp_path / "scan")
    proteome = plan_of(world).layout.proteome
    for driver in drivers:
        scan = pd.read_csv(tmp_path / f"scan.{driver}.glm.linear", sep="\t", index_col="ID")
        hit, planted = scan.loc[world.cast[driver].variant], proteome.effects.cis[proteome.row[driver]]
        assert release.variants().alt[hit.name] == hit.A1
        assert abs(hit.BETA - planted) < 5 * hit.SE < abs(planted)
