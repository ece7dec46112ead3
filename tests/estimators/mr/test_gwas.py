import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import causalworld as cw
from causalworld.base.errors import InputError
from causalworld.core.world import plan_of
from causalworld.estimators import mr

SIZES = {"n_exposure": 20_000, "n_outcome": 200_000}
DISEASE = {"haplotypes": "simulated", "regions": {"length_bp": 100_000}, "drivers": 1}


@pytest.fixture(scope="module")
def world():
    return cw.World(
        cw.compose(cw.models.cardiac(**DISEASE), cw.traps.Confounding(), cw.traps.UShape()), seed=1
    )


@pytest.fixture(scope="module")
def driver(world):
    return next(each.molecule for each in world.truth.drivers if each.direction != "mixed")


@pytest.fixture(scope="module")
def region(world, driver):
    return world.gwas(driver, "prevalent", **SIZES, cases=20_000, seed=0)


@pytest.fixture(scope="module")
def files(region, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    for columns in ("gwas-ssf", "regenie"):
        region.export(folder / columns, columns)
    return folder


def neighbour(world, protein):
    """A protein outside the cast, with signals of its own in the same region."""
    proteome = plan_of(world).layout.proteome
    rows = np.flatnonzero(
        (proteome.region == proteome.region[proteome.row[protein]]) & (proteome.cis_variance > 0)
    )
    return next(proteome.ids[row] for row in rows if proteome.ids[row] not in world.cast)


def test_a_seed_is_one_replicate_whatever_was_drawn_before(world, driver):
    first, other, again = (world.gwas(driver, "liability", **SIZES, seed=seed) for seed in (1, 1_000, 1))
    assert first.to_frame().equals(again.to_frame())
    assert (first.beta_exposure != other.beta_exposure).all()
    with pytest.raises(ValueError, match="read-only"):  # Replicates share it.
        first.ld[0, 1] = 0


def test_neighbouring_proteins_get_the_same_scan_of_the_outcome(world, driver):
    ours, theirs = (
        world.gwas(each, "liability", **SIZES, seed=0) for each in (driver, neighbour(world, driver))
    )
    assert (ours.beta_outcome == theirs.beta_outcome).all() and (
        ours.beta_exposure != theirs.beta_exposure
    ).all()


@pytest.mark.parametrize("which", ["curved", "outside the cast"])
def test_the_means_are_those_of_drawn_people_of_that_ancestry(world, driver, which):
    curved = next(each.molecule for each in world.truth.drivers if each.direction == "mixed")
    protein, people = curved if which == "curved" else neighbour(world, driver), 200_000
    ancestries = {"ancestry_exposure": "AFR", "ancestry_outcome": 1}
    expected = world.gwas(protein, "liability", n_exposure=10**8, n_outcome=10**8, seed=0, **ancestries)
    sample = world.do({"ancestry": 1}).sample(people, proteins=protein)
    genome = plan_of(world).layout.proteome.genome
    places = np.flatnonzero(np.isin(genome.variants.id, expected.variants))
    dosages = genome.dosages(places, np.arange(people), sample["ancestry"].to_numpy()).astype(np.float32)
    dosages -= dosages.mean(1, keepdims=True)
    for role, column in {"exposure": f"{protein}.assay", "outcome": "liability"}.items():
        slopes = dosages @ sample[column].to_numpy() / (dosages**2).sum(1)
        errors = getattr(expected, f"se_{role}") * (10**8 / people) ** 0.5
        assert np.abs((slopes - getattr(expected, f"beta_{role}")) / errors).max() < 4.5
        assert np.abs(slopes / errors).max() > 4.5 or (which, role) == ("curved", "outcome")


def test_the_wald_ratio_finds_a_driver_and_no_confounded_decoy(world, driver):
    for protein in (driver, world.truth.decoys[0].molecule):
        found = mr.wald_ratio(world.gwas(protein, "liability", n_exposure=10**8, n_outcome=10**6, seed=0))
        assert abs(found.estimate - world.effect(cw.Ask(protein, "liability")).value) < 4 * found.se < 0.03


def test_a_panel_estimates_the_ld_of_its_ancestry(world, driver):
    def ld(**panel):
        found = world.gwas(driver, "liability", **SIZES, seed=0, **panel)
        return pd.DataFrame(found.ld, found.variants, found.variants)

    exact, african = ld(), ld(ancestry_panel="AFR")
    for people in (200, 20_000):
        # The error of a correlation is about (1 - r²) over the root of the people, and more for rare alleles.
        assert 0.5 < (ld(n_panel=people) - exact).stack().std() * people**0.5 < 1.3
    assert (
        (ld(n_panel=20_000, ancestry_panel="AFR") - african).stack().std()
        < 0.01
        < (african - exact).stack().std() / 10
    )
    assert len(ld(n_panel=10)) < len(exact)  # A variant that the panel lacks is left out.


def test_clumping_keeps_the_strongest_of_variants_in_ld(region):
    kept, z = region.clump(0.2), np.abs(region.beta_exposure / region.se_exposure)
    assert len(kept) > 1 and region.variants[z.argmax()] in kept.variants
    assert (kept.ld**2 - np.eye(len(kept))).max() <= 0.2
    rows = [region.variants.index(each) for each in kept.variants]
    assert z[rows].min() > 5.45 and ((region.ld[rows] ** 2).max(0) > 0.2)[z > 5.46].all()
    assert kept.loci.equals(region.loci.iloc[rows].reset_index(drop=True))


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        ("liabilty", {}, "unknown site 'liabilty'"),
        ("factors", {}, "several numbers a person"),
        ("liability", {"cases": 100}, "cases are for an outcome that is 0 or 1"),
        ("prevalent", {"cases": 300_000}, "not 50 cases and 50 controls"),
        ("prevalent", {"cases": 100, "overlap": 1}, "lower the overlap"),
        ("liability", {"overlap": 0.5, "ancestry_outcome": "EAS"}, "cannot overlap"),
        ("liability", {"ancestry_panel": "SAS"}, "known: EUR, AFR, EAS"),
        ("liability", {"overlap": 500}, "overlap"),
        ("liability", {"seed": -1}, "seed must be a whole number"),
    ],
)
def test_impossible_samples_are_refused(world, driver, outcome, options, message):
    with pytest.raises(InputError, match=message):
        world.gwas(driver, outcome, **SIZES | {"seed": 0} | options)


class Inherited(cw.Trap):
    """The region's haplotypes act by something other than a variant."""

    id, after_casting = "inherited", True

    def plant(self, stage):
        for region in range(20):
            if f"block_{region:04d}" in {term.site for term in stage._draft.terms}:
                stage.shift(stage["liability"], lambda picks: picks[:, 0], picks=f"block_{region:04d}")


def test_a_world_whose_statistics_would_be_wrong_is_refused(world, driver):
    worlds = {
        "under do": world.do({"bmi": 25}),
        "no dense regions": cw.World(cw.models.cardiac(proteins=100, variants=512), seed=1),
        "enrols only some": cw.World(cw.compose(world.disease, cw.traps.SurvivorBias()), seed=1),
        "do not cause": cw.World(cw.compose(world.disease, Inherited()), seed=1),
    }
    for message, each in worlds.items():
        with pytest.raises(InputError, match=message):
            each.gwas(driver, "liability", **SIZES, seed=0)


@pytest.mark.parametrize("outcome", ["gwas-ssf/outcome.tsv", "regenie/outcome.regenie"])
@pytest.mark.parametrize("exposure", ["gwas-ssf/exposure.tsv", "regenie/exposure.regenie"])
def test_a_pair_of_files_reads_back(region, files, exposure, outcome):
    found = mr.read(files / exposure, files / outcome, ld=files / "regenie/ld.csv")
    (back,) = found.exposures.values()
    assert not found.left_out and back.variants == region.variants
    assert mr.steiger(back.clump()).details == pytest.approx(mr.steiger(region.clump()).details, rel=1e-3)
    pd.testing.assert_frame_equal(back.to_frame(), region.to_frame(), check_dtype=False, check_like=True)
    np.testing.assert_allclose(back.ld, region.ld, atol=1e-6)
    assert back.loci["position"].tolist() == region.loci["position"].tolist()
    assert mr.colocalise(back).details["h4"] == pytest.approx(mr.colocalise(region).details["h4"], abs=1e-4)


def test_an_outcome_as_the_catalogue_has_it_gives_the_same(region, files, tmp_path):
    """Other names, another order, odds ratios for the other allele, a gap, and a variant with a third allele."""
    table = pd.read_table(files / "gwas-ssf/outcome.tsv")
    table = table.assign(
        effect_allele=table["other_allele"],
        other_allele=table["effect_allele"],
        effect_allele_frequency=1 - table["effect_allele_frequency"],
        odds_ratio=np.exp(-table["beta"]),
        rsid=[f"rs{number}" for number in range(len(table))],
        info="#NA",
    ).drop(columns=["beta", "SNP"], index=0)
    table.loc[1, "effect_allele"] = "AT"
    table[::-1].to_csv(tmp_path / "outcome.tsv.gz", sep="\t", index=False)
    found = mr.read(files / "regenie/exposure.regenie", tmp_path / "outcome.tsv.gz")
    (back,) = found.exposures.values()
    assert list(found.left_out) == list(region.variants[:2]) and back.traits["units.outcome"][0] == "log odds"
    np.testing.assert_allclose(back.beta_outcome, region.beta_outcome[2:], atol=1e-6)

    table.assign(base_pair_location=table["base_pair_location"] + 10**7).to_csv(
        tmp_path / "far.csv", index=False
    )
    with pytest.raises(InputError, match="no variant in common"):
        mr.read(files / "gwas-ssf/exposure.tsv", tmp_path / "far.csv")
    table.rename(columns={"effect_allele": "A1"}).to_csv(tmp_path / "unclear.csv", index=False)
    with pytest.raises(InputError, match="no column called effect_allele"):
        mr.read(files / "gwas-ssf/exposure.tsv", tmp_path / "unclear.csv")


def test_the_command_clumps_a_dense_pair_and_asks_for_its_ld(cli, region, files):
    pair = files / "gwas-ssf/exposure.tsv", files / "regenie/outcome.regenie"
    for flags, r2 in ((), 0.1), (("--clump", 0.3), 0.3):
        found = json.loads(
            cli("mr", *pair, "--ld", files / "gwas-ssf/ld.csv", *flags, "--json", check=True).stdout
        )
        assert found["ivw"]["estimate"] == pytest.approx(mr.ivw(region.clump(r2)).estimate, rel=1e-4)
    assert "give --ld" in cli("mr", *pair).stderr
    assert "share a causal variant" in cli("mr", *pair, "--coloc", check=True).stdout


def test_files_with_a_mismatched_panel_are_read(world, driver, tmp_path):
    found = world.gwas(driver, "liability", **SIZES, seed=0, n_panel=100, ancestry_panel="AFR")
    found.export(tmp_path / "pair")
    pair = mr.read(tmp_path / "pair/exposure.tsv", tmp_path / "pair/outcome.tsv", ld=tmp_path / "pair/ld.csv")
    np.testing.assert_allclose(pair.exposures["exposure"].ld, found.ld, atol=1e-6)
    with pytest.raises(InputError, match="position and alleles"):
        replace(found, loci=None).export(tmp_path / "other")
    assert not (tmp_path / "other").exists()
