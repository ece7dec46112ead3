"""A world with dense regions, and the datasets that a `GwasStudy` exported. Never write these files again."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

import causalworld as cw
from causalworld.estimators import mr, score_estimates
from causalworld.formats.sums import differences, world_id

STORED = Path(__file__).with_name("format-3")


def test_the_world_opens_without_msprime_and_writes_its_release_again(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "msprime", None)
    folder = STORED / "regions"
    world, manifest = cw.load(folder), json.loads((folder / "sealed/manifest.json").read_text())
    assert differences(folder) == []
    for field in ("causal_variants", "colocalisation"):
        assert world.truth.model_dump(mode="json")[field] == manifest[field]
    (then,) = json.loads((STORED / "regions-experiments.json").read_text())
    assert world.knockdown(then["protein"])["delta"] == pytest.approx(then["delta"], rel=1e-3, abs=1e-4)

    world.save(tmp_path / "again", 60, imaging="none")
    old, new = cw.Release(folder), cw.Release(tmp_path / "again")
    assert world_id(tmp_path / "again") == world_id(folder) and "genes" in old.tables
    pd.testing.assert_frame_equal(new.genotypes(), old.genotypes())
    for table in old.tables:
        pd.testing.assert_frame_equal(new.table(table), old.table(table), rtol=1e-4, atol=1e-4, obj=table)


def test_exported_statistics_are_read_and_scored(tmp_path):
    folder, rows = STORED / "regions-datasets", []
    for each in pd.read_csv(folder / "datasets.csv").itertuples():
        (found,) = mr.read(
            folder / each.exposure, folder / each.outcome, ld=folder / each.ld
        ).exposures.values()
        fit = mr.ivw(found.clump())
        rows.append({"dataset": each.dataset, "estimate": fit.estimate, "se": fit.se})
    pd.DataFrame(rows).to_csv(tmp_path / "ivw.csv", index=False)
    fits = score_estimates(folder, tmp_path / "ivw.csv")
    assert len(fits) == 2 and ((fits["estimate"] - fits["truth"]).abs() < 4 * fits["se"]).all()
