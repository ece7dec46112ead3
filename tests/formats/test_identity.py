"""What makes a world this world, and what leaves it whole."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import causalworld as cw
from causalworld.benchmark.episodes.brief import write_brief
from causalworld.formats.sums import differences, listed_sums, world_id
from causalworld.identification import twin_world

STORED = Path(__file__).parents[1] / "compatibility" / "format-1"
ID_OF_SEED_7 = "900b558b76a4a5ee"


def id_of(world, folder, participants=20, **options):
    world.save(folder, participants, **options)
    return world_id(folder)


def test_another_writers_bytes_leave_the_id_alone(world, tmp_path, monkeypatch):
    first = id_of(world, tmp_path / "first")
    to_parquet = partial(pd.DataFrame.to_parquet, compression="gzip")
    monkeypatch.setattr(pd.DataFrame, "to_parquet", lambda table, path: to_parquet(table, path))
    assert id_of(cw.load(tmp_path / "first"), tmp_path / "second") == first
    assert listed_sums(tmp_path / "first") != listed_sums(tmp_path / "second")


def test_a_recipe_has_one_id_in_every_release(tmp_path):
    model = cw.models.cardiac(proteins=100, variants=512)
    assert id_of(cw.World(model, seed=7), tmp_path / "w") == ID_OF_SEED_7


@pytest.mark.slow
def test_64_bit_floats_leave_the_id_alone(cli, tmp_path):
    flags = ["--seed", 7, "--participants", 20, "--proteins", 100, "--variants", 512, "--traps", "none"]
    done = cli("generate", tmp_path / "w", *flags, "--json", env=os.environ | {"JAX_ENABLE_X64": "1"})
    assert json.loads(done.stdout)["id"] == ID_OF_SEED_7


def test_the_id_tells_a_world_from_its_twin_and_its_other_releases(world, tmp_path):
    ids = {
        id_of(world, tmp_path / "world"),
        id_of(twin_world(world, "T4"), tmp_path / "twin"),
        id_of(world, tmp_path / "larger", 21),
        id_of(world, tmp_path / "messy", messy=True),
        id_of(cw.World(cw.compose(world.disease, *world.traps), seed=8), tmp_path / "other"),
    }
    assert len(ids) == 5


def test_a_stored_world_keeps_the_id_that_its_episodes_have():
    assert (
        world_id(STORED / "cardiac") == json.loads((STORED / "episode/episode.json").read_text())["world_id"]
    )


def test_a_file_browsers_litter_is_no_damage(tmp_path):
    world = shutil.copytree(STORED / "cardiac", tmp_path / "world")
    brief = write_brief(world / "release", "observational", None)
    for half in ("release", "sealed"):
        (world / half / "__MACOSX").mkdir()
        for name in (".DS_Store", "Thumbs.db", "desktop.ini", "._covariates.parquet", "__MACOSX/x"):
            (world / half / name).write_bytes(b"\0litter")
    assert differences(world) == []
    assert cw.Release(world).tables == cw.Release(STORED / "cardiac").tables
    assert write_brief(world / "release", "observational", None) == brief
    (world / "release" / ".hidden").touch()
    assert differences(world) == ["release/.hidden is not listed"]


def test_a_lost_id_is_damage(saved_world, tmp_path):
    shutil.copy(saved_world / "sha256sums.txt", tmp_path)
    with pytest.raises(cw.InputError, match=r"id\.txt is missing"):
        world_id(tmp_path)
