import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from benchmark.oracle import toy

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes import run_policy
from causalworld.benchmark.harbor import export
from causalworld.benchmark.harbor.verifier import verify
from causalworld.benchmark.oracle import BUDGETS, Laboratory
from causalworld.formats import oracle_client
from causalworld.formats.sums import world_id


@pytest.fixture(scope="module")
def toy_world(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Laboratory, "of", lambda world: toy.laboratory())
        yield toy.write_world(tmp_path_factory.mktemp("worlds") / "seed-8675309")


@pytest.fixture(scope="module")
def tasks(toy_world):
    names = export([toy_world], toy_world.parent / "export")
    assert names == {f"world-{world_id(toy_world)}-{budget}": toy_world for budget in BUDGETS}
    return {
        budget: toy_world.parent / "export/tasks" / f"world-{world_id(toy_world)}-{budget}"
        for budget in BUDGETS
    }


def test_three_tasks_share_one_copy_of_the_data_which_is_not_the_worlds_own(toy_world, tasks):
    copies = {(task / "environment/data/proteomics.parquet").stat().st_ino for task in tasks.values()}
    assert len(copies) == 1 and (toy_world / "release/proteomics.parquet").stat().st_ino not in copies


def test_each_task_has_its_budget_a_separate_verifier_and_no_network(tasks):
    for budget, task in tasks.items():
        config = tomllib.loads((task / "task.toml").read_text())
        assert config["verifier"]["environment_mode"] == "separate"
        assert config["agent"]["network_mode"] == config["verifier"]["network_mode"] == "no-network"
        assert "network_mode" not in config["environment"]
        assert {"source": "/audit/audit.jsonl", "service": "oracle"} in config["artifacts"]
        assert f"--budget {budget} " in (task / "environment/docker-compose.yaml").read_text()


def test_the_agents_image_gets_no_key_no_generator_and_no_folders_name(toy_world, tasks):
    context = tasks["full-program"] / "environment"
    lines = [shlex.split(line, comments=True) for line in (context / "Dockerfile").read_text().splitlines()]
    copied = {line[1] for line in lines if line[:1] in (["COPY"], ["ADD"])}
    assert copied == {"requirements.txt", "oracle_client.py", "request-experiment"}
    assert "causalworld" not in (context / "requirements.txt").read_text()
    for path in tasks["full-program"].rglob("*"):
        assert path.is_dir() or toy_world.name.encode() not in path.read_bytes()


@pytest.mark.parametrize(("budget", "confidence"), [("observational", 17.5), ("single-experiment", 25)])
def test_the_reference_solution_keeps_to_its_budget(toy_world, tasks, budget, confidence):
    def solve(release, client, work):
        script = (tasks[budget] / "solution/solve.sh").read_text()
        script = script.replace("/solution/", "").replace("/app/results/", shlex.quote(str(work)))
        script = script.replace("request-experiment", shlex.join([sys.executable, oracle_client.__file__]))
        variables = {oracle_client.URL_VARIABLE: client.url, oracle_client.TOKEN_VARIABLE: client.token}
        subprocess.run(["/bin/bash", "-c", script], cwd=tasks[budget] / "solution", env=variables, check=True)

    score = run_policy(toy_world, solve, budget).score
    assert (score.causal_confidence, score.phenotype_construction) == (confidence, 10)


def test_the_verifier_rewards_a_score_and_never_a_fault(toy_world, tmp_path):
    submission, audit, reward = (tmp_path / name for name in ("submission.json", "audit", "reward.json"))
    with pytest.raises(InputError, match="audit log"):
        verify(toy_world, submission, audit, tmp_path)
    audit.write_text(json.dumps({"action": "knockdown", "protein": toy.CAUSAL, "status": "fault"}))
    with pytest.raises(InputError, match="the oracle failed"):
        verify(toy_world, submission, audit, tmp_path)
    assert not reward.exists()

    audit.write_text(json.dumps(toy.answer("knockdown", toy.CAUSAL)))
    verify(toy_world, submission, audit, tmp_path)
    assert json.loads(reward.read_text()) == {"reward": 0}
    submission.write_text(json.dumps(toy.SUBMISSION))
    verify(toy_world, submission, audit, tmp_path)
    assert json.loads(reward.read_text()) == {"reward": toy.TESTED / 100}


def test_a_private_worlds_data_can_be_read_in_the_container_and_its_export_is_private(toy_world, tmp_path):
    world = shutil.copytree(toy_world, tmp_path / "private")
    subprocess.run(["chmod", "-R", "go-rwx", world], check=True)
    before = os.umask(0o077)
    try:
        task = tmp_path / "out/tasks" / next(iter(export([world], tmp_path / "out")))
    finally:
        os.umask(before)

    def for_others(name):
        return (task / name).stat().st_mode & 0o7

    for name in (
        "environment/data/proteomics.parquet",
        "environment/oracle_client.py",
        "solution/phenotype.csv",
    ):
        assert for_others(name) == 0o4
    assert for_others("environment/data") == for_others("solution") == for_others("solution/solve.sh") == 0o5
    assert for_others("../..") == for_others(world / "release/proteomics.parquet") == 0


def test_mistakes_leave_nothing(toy_world, tmp_path):
    for said, (worlds, out) in {
        "given twice": ([toy_world, toy_world], tmp_path / "out"),
        "is not a world": ([toy_world, tmp_path / "missing"], tmp_path / "out"),
        "already exists": ([toy_world], tmp_path),
        "inside the world": ([toy_world], toy_world / "release" / "out"),
    }.items():
        with pytest.raises(InputError, match=said):
            export(worlds, out)
    assert not list(tmp_path.iterdir())


def test_a_world_that_fails_its_checksums_is_not_exported(toy_world, tmp_path):
    copy = shutil.copytree(toy_world, tmp_path / "copy")
    shutil.copy(copy / "sealed/manifest.json", copy / "release")
    with pytest.raises(InputError, match=r"release/manifest\.json is not listed"):
        export([copy], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_release_that_links_to_the_key_is_not_exported(toy_world, tmp_path):
    copy = shutil.copytree(toy_world, tmp_path / "copy")
    (copy / "release/more").symlink_to("../sealed")
    with pytest.raises(InputError, match="leads to the answer key"):
        export([copy], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_source_that_the_images_install_builds(tasks, tmp_path):
    pytest.importorskip("hatchling")
    source = tasks["observational"] / "tests/source"
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=source, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {"causalworld/traps/__init__.py", "causalworld/__init__.pyi"} <= set(wheel.namelist())
    dependencies = tomllib.loads((source / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {dependency.split("==")[0] for dependency in dependencies}
    assert "jax" in names and not names & {"causalworld", "torch", "pytest"}
