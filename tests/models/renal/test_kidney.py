import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import causalworld as cw
from causalworld import models, traps
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build

SMALL = {"drivers": 2, "proteins": 100, "variants": 512}
PEOPLE = 6_000


@pytest.fixture(scope="module")
def kidney():
    return build(Recipe(seed=3, disease="kidney", model=SMALL, messy=True))


@pytest.fixture(scope="module")
def release(kidney, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kidney") / "world"
    kidney.save(folder, participants=PEOPLE, imaging="none")
    return cw.Release(folder)


def test_the_papers_generic_traps_apply(kidney):
    assert [trap.id for trap in kidney.traps] == ["A9", "T1", "T2", "T3", "T4", "T7", "T8", "T9"]


@pytest.mark.parametrize(("trap", "role"), [("T5", "scanner_field"), ("T6", "edv")])
def test_a_trap_names_the_role_that_it_lacks(trap, role):
    with pytest.raises(cw.NotApplicable, match=f"cannot plant {trap}: the model has no '{role}' role"):
        cw.World(cw.compose(models.kidney(**SMALL), traps.find(trap)()), seed=1)


def test_the_sub_cohort_is_measured_even_with_no_imaging(release):
    covariates = release.table("covariates")
    first, second = release.table("kidney_measurements"), release.table("kidney_measurements_visit2")
    assert list(first) == list(second) == ["egfr", "albuminuria"]
    assert first.index.equals(covariates.index[covariates.imaged])
    assert second.index.equals(release.table("covariates_visit2").index)
    assert len(release.table("routine_tests")) == len(release.table("kidney_failure_events")) == PEOPLE
    assert {"ecg_features", "coronary_ct", "mace_events", "mri_measurements"}.isdisjoint(release.tables)
    fields = pd.read_csv(release.path / "data_dictionary.tsv", sep="\t").field_id
    assert {*first, *release.table("routine_tests")} <= set(fields)


def test_it_has_its_own_codes_and_drugs(release):
    codes, drugs = set(release.table("ehr_diagnoses").icd10), set(release.table("ehr_medications").drug)
    assert {"N183", "N185", "R80"} <= codes and not any(code.startswith(("I50", "I42")) for code in codes)
    assert {"dapagliflozin", "sevelamer"} <= drugs and "bisoprolol" not in drugs


def test_routine_tests_reveal_the_liability_in_everyone(kidney, release):
    liability = kidney.draw(PEOPLE, sites=["liability"])["liability"]
    fit = sm.OLS(liability, sm.add_constant(release.table("routine_tests").astype(float))).fit()
    # The tests' loadings give an R2 near 0.35, whose SE here is 0.01.
    assert 0.25 < fit.rsquared < 0.5


def test_a_stored_world_loads(kidney, release):
    assert cw.load(release.path.parent).truth == kidney.truth


def test_pixels_are_refused(kidney, tmp_path):
    with pytest.raises(cw.InputError, match="pixels"):
        kidney.save(tmp_path / "world", participants=100, imaging="pixels")
    with pytest.raises(cw.InputError, match="no images"):
        kidney.images("SUBJ_00001")
    assert not list(tmp_path.iterdir())


def test_the_oracle_agrees_with_the_truth(kidney):
    for driver in kidney.truth.drivers:
        delta = kidney.knockdown(driver.molecule)["delta"]
        helps = 1 if driver.direction == "inhibit" else -1
        assert {name: np.sign(value) for name, value in delta.items()} == {
            "egfr": helps,
            "albuminuria": -helps,
            "surv5y": helps,
        }
    for protein in [decoy.molecule for decoy in kidney.truth.decoys] + [
        p.partner for p in kidney.truth.pairs
    ]:
        assert kidney.knockdown(protein)["delta"] == {"egfr": 0, "albuminuria": 0, "surv5y": 0}


def test_the_surrogate_helps_both_traits_and_shortens_life(kidney):
    (surrogate,) = kidney.truth.surrogates
    lowered = kidney.knockdown(surrogate)["delta"]
    assert lowered["egfr"] < 0 < lowered["albuminuria"] and lowered["surv5y"] > 0
    assert list(kidney.cell_perturbation(surrogate)["delta"]) == ["egfr", "albuminuria", "surv5y"]
