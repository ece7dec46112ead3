"""No other user of the machine can read a key, a seed or an answer, whatever the umask."""

import os
import subprocess
import sys
import tarfile
from contextlib import closing

import pytest
from benchmark.oracle import toy

from causalworld.base.output import new_path
from causalworld.benchmark import harbor, panel, policies
from causalworld.benchmark.episodes import run_policy
from causalworld.benchmark.oracle.ledger import Ledger
from causalworld.report import write_explanation, write_report

RECIPE = {"participants": 300, "traps": "none", "model": {"proteins": 100, "variants": 512, "drivers": 1}}


@pytest.fixture(scope="module", autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.fixture(scope="module")
def built(open_umask, tmp_path_factory):
    return panel.build(tmp_path_factory.mktemp("privacy") / "panel", seed=1, worlds=1, recipe=RECIPE)


def exposed(path):
    """The files at or below a path that the group or others can reach from there."""
    if not path.stat().st_mode & 0o077:
        return set()
    return set().union(*map(exposed, path.iterdir())) if path.is_dir() else {path}


def test_a_world_shows_its_release_and_nothing_else(built, tmp_path):
    panel.pack(built.path, tmp_path / "packed", held_out_keys=True)
    for each in (built, panel.unpack(tmp_path / "packed", tmp_path / "unpacked")):
        (world,) = each.worlds()
        assert exposed(world) == set((world / "release").iterdir())
        assert not exposed(each.path)
    assert not exposed(tmp_path / "packed")
    with tarfile.open(next(tmp_path.glob("packed/worlds/*/oracle-state.tar"))) as archive:
        assert {member.mode for member in archive} == {0o600}


def test_of_all_that_is_made_from_a_world_only_the_analysts_report_is_open(built, tmp_path):
    (world,) = built.worlds()
    tmp_path.chmod(0o777)
    run_policy(world, policies.find("omniscient"), out=tmp_path / "record")
    write_explanation(tmp_path / "record", tmp_path / "explanation.html")
    harbor.export([world], tmp_path / "tasks")
    write_report(world, tmp_path / "key.html")
    write_report(world, tmp_path / "analyst.html", release_only=True)
    assert exposed(tmp_path) == {tmp_path / "analyst.html"}


def test_an_oracles_logs_are_private_in_a_folder_that_is_not(tmp_path):
    tmp_path.chmod(0o777)
    with closing(Ledger(toy.laboratory(), "full-program", tmp_path)) as ledger:
        ledger.buy("knockdown", toy.CAUSAL)
        assert [path for path in exposed(tmp_path) if any(path.read_bytes())] == []


@pytest.mark.parametrize("public", [False, True])
def test_nothing_is_open_while_it_is_being_written(tmp_path, public):
    tmp_path.chmod(0o777)
    with new_path(tmp_path / "out", public=public) as draft:
        draft.write_text("key")
        assert not exposed(tmp_path)
    assert bool(exposed(tmp_path)) == public


def test_the_commands_cache_of_compiled_programs_is_private(tmp_path):
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    del variables["JAX_COMPILATION_CACHE_DIR"]
    subprocess.run([sys.executable, "-m", "causalworld", "--version"], env=variables, check=True)
    assert (tmp_path / "causalworld").stat().st_mode & 0o077 == 0
