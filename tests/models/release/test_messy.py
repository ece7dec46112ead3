import shutil

import numpy as np
import pandas as pd
import pytest

import causalworld as cw
from causalworld.formats.recipe import Recipe
from causalworld.formats.sums import file_sum
from causalworld.recipes import build

CHANGED = {"covariates", "covariates_visit2", "ehr_diagnoses"}


@pytest.fixture(scope="module")
def messy_world(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("messy") / "world"
    world.save(folder, participants=4_000, messy=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def clean(saved_world):
    return cw.Release(saved_world)


@pytest.fixture(scope="module")
def messy(messy_world):
    return cw.Release(messy_world)


def test_only_the_presentation_differs(saved_world, messy_world):
    differing = {
        path.stem
        for path in saved_world.glob("*/*")
        if file_sum(path) != file_sum(messy_world / path.relative_to(saved_world))
    }
    assert differing == CHANGED | {"data_dictionary", "recipe", "id"}


@pytest.mark.parametrize("table", ["covariates", "covariates_visit2"])
def test_a_covariate_is_right_or_marked_as_absent(clean, messy, table):
    before, after = clean.table(table).astype(float), messy.table(table).astype(float)
    absent = after.isna() | (after < 0)
    pd.testing.assert_frame_equal(after.mask(absent, before), before)
    assert {column[:-3] for column in after.columns[absent.any()]} == {"p21001", "p20116", "p22040"}


def test_gaps_have_their_stated_rates(messy):
    covariates = messy.table("covariates")
    for seen, rate in [(covariates["p20116_i0"] == -3, 0.015), (covariates["p21001_i0"].isna(), 0.02)]:
        assert seen.mean() == pytest.approx(rate, abs=4 * np.sqrt(rate / len(seen)))  # 4 SE


def test_the_dictionary_explains_every_sentinel(clean, messy):
    coding = pd.read_csv(messy.path / "data_dictionary.tsv", sep="\t", index_col=0)["coding"]
    covariates = messy.table("covariates").join(messy.table("covariates_visit2")).astype(float)
    for column, values in covariates.items():
        for code in values[values < 0].unique():
            assert f"{code:.0f}=" in coding[column]
    assert "-3=declined" in coding["p20116_i0"]
    assert "declined" not in (clean.path / "data_dictionary.tsv").read_text()


def test_diagnoses_repeat_and_coarsen_but_tell_the_same_history(clean, messy):
    def history(diagnoses):
        return diagnoses.groupby(["subject_id", diagnoses["icd10"].str[:3], "disease_phase"])["date"].min()

    before, after = clean.table("ehr_diagnoses"), messy.table("ehr_diagnoses")
    assert len(after) > 1.3 * len(before)
    assert "I50" in set(after["icd10"]) - set(before["icd10"])
    assert after.dtypes.equals(before.dtypes)
    pd.testing.assert_series_equal(history(after), history(before))


def test_a_repeat_keeps_its_phase_and_comes_before_death(messy):
    diagnoses = messy.table("ehr_diagnoses").join(messy.table("mortality"))
    assert ((diagnoses["date"] < "2020-01-01") == (diagnoses["disease_phase"] == "prevalent")).all()
    assert diagnoses["died"].any()
    assert not (diagnoses["date"] > diagnoses["date_of_death"]).any()


@pytest.mark.parametrize("participants", [1, 300])
def test_a_persons_mess_does_not_depend_on_the_cohorts_size(world, messy, tmp_path, participants):
    world.save(tmp_path / "few", participants=participants, messy=True)
    few = cw.Release(tmp_path / "few")
    people = few.table("covariates").index
    for name in CHANGED:
        whole = messy.table(name)
        assert few.table(name).to_csv() == whole[whole.index.isin(people)].to_csv()


def test_all_traps_include_unit_mixing_only_when_messy():
    recipe = Recipe(seed=7, model={"drivers": 3, "proteins": 100, "variants": 512})
    plain, messy = build(recipe), build(recipe.replace(messy=True))
    assert {trap.id for trap in messy.traps} - {trap.id for trap in plain.traps} == {"T9"}
    assert messy.truth.drivers == plain.truth.drivers
