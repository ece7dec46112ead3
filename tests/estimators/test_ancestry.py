"""MR where allele frequencies and the disease both differ between populations."""

import numpy as np
import pandas as pd
import pytest

import causalworld as cw
from causalworld.estimators import (
    BUILT_IN,
    Data,
    Estimator,
    Study,
    find_instruments,
    scans,
    summary_statistics,
)

MR = [
    "wald_ratio",
    "two_stage_least_squares",
    "ivw",
    "ivw_with_ld",
    "egger",
    "weighted_median",
    "multivariable_mr",
]


@pytest.fixture(scope="module")
def stratified():
    """Eight unlinked instruments of a harmless exposure. The second population has more of each, and of the outcome."""
    random, people = np.random.default_rng(0), 40_000
    group = random.integers(2, size=people)
    genotypes = random.binomial(2, 0.2 + np.outer(group, np.linspace(0.2, 0.6, 8)))
    table = pd.DataFrame(genotypes).add_prefix("v")
    exposure = genotypes @ np.linspace(0.1, 0.4, 8) + random.normal(size=people)
    table = table.assign(
        pc=group, x=exposure, y=group + random.normal(size=people), other=random.normal(size=people)
    )
    return Data(table, "x", "y", genotypes=list(table)[:8], ancestry=["pc"], proteins=["other"])


@pytest.mark.parametrize("name", MR)
def test_every_mr_estimator_adjusts_for_ancestry(stratified, name):
    adjusted = BUILT_IN[name](stratified)
    assert abs(adjusted.estimate) < 4 * adjusted.se
    naive = BUILT_IN[name](Data(stratified.table, "x", "y", genotypes=stratified.genotypes))
    assert naive.status == "not_applicable" or abs(naive.estimate) > 4 * adjusted.se


def test_ancestry_is_not_taken_for_ld(stratified):
    assert len(find_instruments(stratified)) == 8
    assert np.abs(summary_statistics(stratified, ld=True).ld - np.eye(8)).max() < 5 / np.sqrt(20_000)


def test_the_wald_ratio_covers_with_haplotypes_of_two_populations(tmp_path):
    pytest.importorskip("cyvcf2")
    random, names = np.random.default_rng(0), [f"S{number}" for number in range(200)]
    lines = [
        "##fileformat=VCFv4.2",
        "##contig=<ID=1>",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="">',
    ]
    lines.append(
        "\t".join([*["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"], *names])
    )
    for place, frequencies in enumerate(random.uniform(0.1, 0.9, (512, 2)), 1):
        calls = random.binomial(1, np.repeat(frequencies, 100)[:, None], (200, 2))
        lines.append(
            f"1\t{place * 100_000}\t.\tA\tC\t.\t.\t.\tGT\t" + "\t".join(f"{a}|{b}" for a, b in calls)
        )
    (tmp_path / "pool.vcf").write_text("\n".join(lines) + "\n")
    (tmp_path / "groups.tsv").write_text("".join(f"{name}\tP{n // 100}\n" for n, name in enumerate(names)))
    model = cw.models.cardiac(
        drivers=1, proteins=40, haplotypes=tmp_path / "pool.vcf", populations=tmp_path / "groups.tsv"
    )

    def unadjusted(data):
        data.ancestry.clear()
        return BUILT_IN["wald_ratio"](data)

    estimators = ["wald_ratio", Estimator(unadjusted, reads=["covariates", "genotypes"])]
    summary = Study(model=model, estimators=estimators, participants=20_000, worlds=12, replicates=4).run(
        workers=1
    )
    print(summary[["coverage", "coverage_mcse", "rmse"]])
    adjusted, naive = summary["coverage"]
    # Three standard errors of a share of 48.
    assert adjusted > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 48) > naive


@pytest.mark.parametrize("populations", [1, 2, 5])
def test_a_screen_finds_a_component_for_each_further_population_and_none_for_ld(populations):
    random = np.random.default_rng(0)
    frequencies = random.uniform(0.2, 0.8, (populations, 200))[random.integers(populations, size=3000)]
    blocks = np.repeat(random.binomial(2, frequencies), random.integers(1, 8, 200), axis=1)
    assert scans.ancestry_components(pd.DataFrame(blocks)).shape == (3000, populations - 1)
