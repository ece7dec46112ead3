from dataclasses import replace
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import causalworld as cw
from causalworld.core.world import plan_of
from causalworld.identification import world_graph
from causalworld.report import associations
from causalworld.report.associations import Associations
from causalworld.report.charts import kaplan_meier
from causalworld.report.heart.realism import compare
from causalworld.report.key import outline
from causalworld.report.observed import Observed
from causalworld.report.roles import roles_of


@pytest.fixture(scope="module")
def observed(saved_world):
    return Observed.each(cw.Release(saved_world))[0]


@pytest.fixture(scope="module")
def found(observed):
    return Associations.of(observed)


def row(observed, quantity):
    (only,) = [each for each in compare(observed) if each.quantity.startswith(quantity)]
    return only


def test_realism_is_measured_from_the_release(observed):
    male = observed.release.table("covariates")["p31_i0"] == 1
    ef = 100 * observed.release.table("mri_measurements").loc[male, "ef"]
    assert row(observed, "Ejection fraction, men").ours == f"{ef.mean():.1f} ± {ef.std():.1f}"


def test_heart_failure_rows_agree_with_the_people_underneath(observed, world):
    people = world.sample(len(observed.people))
    assert row(observed, "Heart failure at").limits[0].ours == pytest.approx(100 * people["prevalent"].mean())
    new = people[(people["event"] == 1) & (people["prevalent"] == 0)]
    alive = kaplan_meier(new["followed_years"] - new["event_years"], new["died"]).evaluate(5)
    dead = row(observed, "Heart failure, dead")
    assert dead.count == len(new)
    assert dead.limits[0].ours == pytest.approx(100 * (1 - alive), abs=0.1)


@pytest.mark.parametrize(
    ("mean", "sd", "misses"),
    [(957, 30, []), (971, 37, []), (973, 30, ["mean high"]), (941, 22, ["mean low", "SD low"])],
)
def test_a_row_outside_its_tolerance_says_so(observed, mean, sd, misses):
    t1 = observed.organ["native_t1"]
    organ = observed.organ.assign(native_t1=mean + sd * (t1 - t1.mean()) / t1.std())
    comparison = row(replace(observed, organ=organ), "Native T1")
    assert comparison.misses == misses
    assert comparison.verdict == ("outside" if misses else "within")


def test_mass_index_of_a_heart_worked_by_hand(observed):
    # Half-ellipsoids of 30 x 30 x 100 and 36 x 36 x 106 mm: 188.50 and 287.72 mL. The body has 1.946 m2.
    organ = observed.organ.assign(edv=188.5, cavity_r=30.0, wall_t=6.0)
    alike = replace(observed, organ=organ, people=observed.people.assign(bmi=25.0))
    assert row(alike, "LV mass index, men").limits[0].ours == pytest.approx(1.05 * 99.22 / 1.946, rel=1e-3)


def test_sentinel_codes_are_not_averaged(world, observed, tmp_path):
    world.save(tmp_path / "messy", participants=500, messy=True)
    people = Observed.each(cw.Release(tmp_path / "messy"))[0].people
    assert people["exercise"].isna().any()
    pd.testing.assert_frame_equal(people.dropna(), observed.people.loc[people.dropna().index])


def test_cis_pqtls_found_in_the_release_are_those_planted(found, world):
    planted = plan_of(world).layout.proteome.cis_variance
    has = found.has_cis_pqtl.to_numpy()
    assert has[planted > 0.02].mean() > 0.9
    assert has.mean() == pytest.approx((planted > 0).mean(), abs=0.05)  # the realism table's own tolerance


def test_a_variant_that_moves_many_proteins_is_not_taken_for_cis():
    z = pd.DataFrame(0.0, ["master", "local"], [f"PROT_{number}" for number in range(8)])
    z.iloc[0, :6] = 8
    z.iloc[1, [0, 6]] = -20, 6
    assert list(z.columns[associations._has_cis_pqtl(z, SimpleNamespace(tables=()))]) == ["PROT_0", "PROT_6"]


def test_the_scans_do_not_depend_on_the_size_of_their_blocks(observed, found, monkeypatch):
    monkeypatch.setattr(associations, "_CELLS_AT_ONCE", 64 * len(observed.people))
    pd.testing.assert_series_equal(Associations.of(observed).protein_z, found.protein_z, atol=1e-3)


def test_the_proteome_scan_finds_the_disease_in_its_consequence(found, world):
    (consequence,) = [decoy.molecule for decoy in world.truth.decoys if decoy.trap == "T2"]
    assert found.protein_z[consequence] > 5 > np.median(found.protein_z.abs())


def test_the_drawn_graph_has_no_false_arrow_and_every_driver(world):
    drawn = [(cause.split()[0], effect.split()[0]) for cause, effect in outline(world, roles_of(world)).edges]
    whole = world_graph(world).to_networkx()
    assert all(nx.has_path(whole, *edge) for edge in drawn)
    causes = {cause for cause, effect in drawn if effect == "liability" and cause in world.cast}
    assert causes == {driver.molecule for driver in world.truth.drivers}
