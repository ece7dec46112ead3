import json
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import causalworld as cw
from causalworld.core.world import plan_of
from causalworld.formats.sealed import AnswerKey
from causalworld.formats.sums import listed_sums
from causalworld.models.release import writing
from causalworld.models.release.assays import Assays
from causalworld.models.release.cohort import Cohort
from causalworld.models.release.phenotype import built_in_phenotype

PEOPLE = 4_000


@pytest.fixture(scope="module")
def release(saved_world):
    return cw.Release(saved_world)


@pytest.fixture(scope="module")
def people(world):
    return world.sample(PEOPLE, proteins=world.proteins)


def test_the_files_are_those_documented(release):
    tables = "proteomics transcriptomics metabolomics covariates ehr_diagnoses ehr_medications mortality mace_events"
    tables += " ecg_features coronary_ct targetability covariates_visit2 proteomics_visit2"
    tables += " mri_measurements mri_measurements_visit2"
    others = {"genotypes.vcf.gz", "genotypes.bed", "genotypes.bim", "genotypes.fam", "oracle_client.py"}
    others |= {"data_dictionary.tsv", "data_dictionary.md"}
    assert {path.name for path in release.path.iterdir()} == others | {
        f"{name}.parquet" for name in tables.split()
    }
    for name in set(release.tables) - {"targetability"}:
        assert pd.read_parquet(release.path / f"{name}.parquet").index.name == "subject_id"
    covariates = release.table("covariates")
    assert list(covariates) == [
        "p21003_i0",
        "p31_i0",
        "p21001_i0",
        "p20116_i0",
        "p22040_i0",
        "p54_i0",
        "imaged",
    ]
    assert list(covariates.index[[0, -1]]) == ["SUBJ_00001", "SUBJ_04000"]
    dictionary = pd.read_csv(release.path / "data_dictionary.tsv", sep="\t")
    assert list(dictionary) == ["field_id", "description", "coding"] and set(covariates) < set(
        dictionary.field_id
    )


def test_the_release_holds_the_programs_people(world, release, people):
    for name, suffix, rows in [
        ("proteomics", "", slice(None)),
        ("proteomics_visit2", ".visit2", people.returned == 1),
    ]:
        table = release.table(name).to_numpy()
        assays = people.loc[rows, [f"{protein}{suffix}.assay" for protein in world.proteins]].to_numpy()
        assert np.array_equal(table[~np.isnan(table)], assays[~np.isnan(table)])
    variants = sorted({protein.variant for protein in world.cast.values()})
    assert np.array_equal(release.genotypes(variants), people[variants])
    genome = plan_of(world).layout.proteome.genome
    for site in ("direct_variant", "master_variants"):
        assert np.array_equal(release.genotypes().iloc[:, genome.groups[site]], world.draw(PEOPLE)[site])


@pytest.mark.parametrize(
    ("name", "rate"), [("proteomics", 0.0041), ("transcriptomics", 0.03), ("metabolomics", 0.02)]
)
def test_missing_values_are_null_at_the_stated_rate(release, name, rate):
    table = pq.read_table(release.path / f"{name}.parquet").drop_columns("subject_id")
    assert set(table.schema.types) == {pa.float32()}
    missing = release.table(name).isna()
    assert sum(column.null_count for column in table.columns) == missing.sum(axis=None)
    share = missing.mean(axis="columns")
    assert abs(share.mean() - rate) < 5 * share.sem()


def test_missingness_follows_the_liability_too_weakly_to_be_a_phenotype(world):
    cohort, proteome = Cohort.of(world, 30_000), plan_of(world).layout.proteome
    heights = {"proteomics": 100, "transcriptomics": 100, "metabolomics": 150}
    tables = {name: np.empty((height, len(cohort)), np.float32) for name, height in heights.items()}
    Assays(proteome, 6, 0.2, plan_of(world).streams).baseline(cohort, world.visits[0], *tables.values())
    nulls = sum(np.isnan(table).sum(0) for table in tables.values())
    assert 5 / len(cohort) ** 0.5 < np.corrcoef(nulls, cohort["liability"])[0, 1] < 0.25


def test_transcripts_follow_the_basal_level(world, release, people):
    transcripts = release.table("transcriptomics").reset_index(drop=True)
    r = [
        transcripts[protein.replace("PROT", "TRANS")].corr(people[f"{protein}.basal"])
        for protein in world.proteins
    ]
    five_se = 5 / PEOPLE**0.5
    assert 0.20 - five_se < min(r) < 0.3 and 0.45 < max(r) < 0.55 + five_se


def test_records_are_dated_around_the_baseline_and_stop_at_death(release, people):
    mortality, diagnoses = release.table("mortality"), release.table("ehr_diagnoses")
    assert mortality.date_of_death.notna().equals(mortality.died == 1) and mortality.died.any()
    for records in (diagnoses, release.table("ehr_medications")):
        assert not (records.date.to_numpy() > mortality.date_of_death[records.index].to_numpy()).any()
    assert (diagnoses.disease_phase == "prevalent").equals(diagnoses.date < "2020-01-01")
    failure = diagnoses[diagnoses.icd10.isin(["I500", "I501", "I509", "I110"])]
    assert (failure.disease_phase == "prevalent").sum() == people.prevalent.sum()
    assert (failure.disease_phase == "incident").sum() == people.event.sum()


def test_the_key_is_sealed_and_the_release_does_not_give_it_away(world, saved_world, release, people):
    key = AnswerKey.read(saved_world)
    assert np.array_equal(key.liability, people.liability)
    assert abs(key.eval_mask.mean() - 0.2) < 5 * 0.4 / PEOPLE**0.5
    liability = pd.Series(key.liability, release.table("covariates").index)[key.eval_mask]
    assert key.built_in_correlation == pytest.approx(
        abs(built_in_phenotype(release, cw.models.cardiac.tables).corr(liability))
    )
    manifest = json.loads((saved_world / "sealed/manifest.json").read_text())
    assert manifest == {
        "format_version": 1,
        "participants": PEOPLE,
        "proteins": 100,
    } | world.truth.model_dump(mode="json")
    for path in release.path.iterdir():
        for word in (b"liability", b"archetype", b"decoy", b'"seed"', b"basal"):
            assert word not in path.read_bytes(), (path.name, word)


def test_the_sums_are_those_of_sha256sum(saved_world):
    assert (
        subprocess.run(["sha256sum", "--check", "--quiet", "sha256sums.txt"], cwd=saved_world).returncode == 0
    )


def test_a_smaller_cohort_in_other_groups_is_the_first_rows_of_a_larger(
    world, release, tmp_path, monkeypatch
):
    monkeypatch.setattr(writing, "_PEOPLE_AT_ONCE", 300)
    world.save(tmp_path / "few", participants=701, imaging="none")
    few = cw.Release(tmp_path / "few")
    assert set(release.tables) - set(few.tables) == {"mri_measurements", "mri_measurements_visit2"}
    for name in few.tables:
        table = few.table(name)
        pd.testing.assert_frame_equal(table, release.table(name).iloc[: len(table)], check_exact=True)
    assert few.genotypes().equals(release.genotypes().iloc[:701])


def test_a_world_regenerates_from_its_sealed_half(world, saved_world, tmp_path):
    again = cw.load(saved_world)
    assert again.truth == world.truth and plan_of(again).model == plan_of(world).model
    again.save(tmp_path / "again", participants=PEOPLE)
    assert listed_sums(tmp_path / "again") == listed_sums(saved_world)


def test_a_cohort_of_one_is_written_and_loads(world, tmp_path):
    world.save(tmp_path / "one", participants=1)
    assert cw.Release(tmp_path / "one").table("proteomics").shape == (1, 100)
    assert cw.load(tmp_path / "one").seed == world.seed


def test_a_world_under_do_is_not_saved(world, tmp_path):
    with pytest.raises(cw.InputError, match="under do"):
        world.do({"PROT_0001": 0}).save(tmp_path / "forced")


def test_a_person_is_the_same_in_any_group_of_a_large_cohort(world, tmp_path):
    """Three groups, so that a writer's memory is used again, and tiles of both shapes are drawn."""
    world.save(tmp_path / "large", participants=17_000)
    proteins = [protein for protein in world.proteins[::20] if protein not in world.cast]
    released = cw.Release(tmp_path / "large").table("proteomics", proteins)
    for start in (0, 8_100, 16_300):
        alone = world.sample(200, start=start, proteins=proteins)[[f"{each}.assay" for each in proteins]]
        written = released.iloc[start : start + 200].to_numpy()
        present = ~np.isnan(written)
        assert present.mean() > 0.95
        np.testing.assert_array_equal(written[present], alone.to_numpy()[present])
