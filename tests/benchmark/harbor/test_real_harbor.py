"""Real Harbor, from an environment of its own: set CAUSALWORLD_HARBOR to that environment's `harbor`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from benchmark.oracle import toy

HARBOR = os.environ.get("CAUSALWORLD_HARBOR")
QUIET = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not HARBOR, reason="CAUSALWORLD_HARBOR does not name a `harbor` program"),
]


@pytest.fixture(scope="module")
def out(cli, saved_world, tmp_path_factory):
    out = tmp_path_factory.mktemp("harbor") / "export"
    cli("export-harbor", saved_world, out, check=True)
    return out


@pytest.fixture
def task(out):
    return next(out.glob("tasks/*-full-program"))


@pytest.fixture
def harbor(out):
    def run(*arguments):
        variables = os.environ | QUIET | {"PYTHONPATH": str(out)}
        return subprocess.run(
            [HARBOR, *arguments], env=variables, capture_output=True, text=True, timeout=900
        )

    return run


@pytest.fixture
def trial(harbor, tmp_path):
    """Run one task, and return its reward and its trial's folder."""

    def run(task, agent):
        backend = ["-e", "bubblewrap_backend:Bubblewrap", "--ek", f"python={sys.executable}"]
        done = harbor("run", "-p", task, "-a", agent, "-o", tmp_path / "jobs", *backend)
        assert done.returncode == 0, done.stdout + done.stderr
        (path,) = tmp_path.glob("jobs/*/*/result.json")
        result = json.loads(path.read_text())
        assert result["exception_info"] is None
        assert result["verifier_environment_mode"] == "separate"
        return result["verifier_result"]["rewards"]["reward"], path.parent

    return run


def test_harbors_linter_finds_nothing_and_would_find_a_shared_verifier(harbor, out, task, tmp_path):
    linted = harbor("lint", "--json", "--extend-select", "root-agent", *out.glob("tasks/*"))
    if "Compose plugin" in linted.stdout + linted.stderr:
        pytest.skip("Harbor's linter needs the Docker CLI and its Compose plugin")
    assert (linted.returncode, json.loads(linted.stdout)) == (0, [])

    config = shutil.copytree(task, tmp_path / "task") / "task.toml"
    config.write_text(config.read_text().replace('"separate"', '"shared"'))
    assert "shared-verifier" in harbor("lint", "--json", config.parent).stdout


def test_harbor_gives_the_network_to_an_agents_installation_alone(task):
    code = """
import sys
from harbor.models.task.task import Task
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, VerifierConfig
from harbor.trial.network_policy import resolve_trial_network_plan
config = Task(sys.argv[1]).config
plan = resolve_trial_network_plan(
    config, AgentConfig(), EnvironmentConfig(), VerifierConfig(), None, verifier_mode=config.verifier.environment_mode
)
print(*(each.network_mode.value for each in (plan.agent_env_baseline, plan.agent_phase, plan.verifier_phase)))
"""
    python, variables = Path(HARBOR).with_name("python"), os.environ | QUIET
    resolved = subprocess.run([python, "-c", code, task], env=variables, capture_output=True, text=True)
    assert resolved.stdout.split() == ["public", "no-network", "no-network"], resolved.stderr


@toy.needs_bubblewrap
def test_the_reference_solution_scores_full_marks_through_the_sidecar(trial, task):
    reward, folder = trial(task, "oracle")
    assert reward == 1
    assert [line["status"] for line in toy.read_lines(folder / "artifacts/audit/audit.jsonl")] == ["ok", "ok"]


@toy.needs_bubblewrap
def test_doing_nothing_scores_nothing(trial, task):
    reward, folder = trial(task, "nop")
    assert reward == 0
    assert json.loads((folder / "verifier/score.json").read_text())["status"] == "no_submission"


@toy.needs_bubblewrap
def test_the_agent_sees_no_key_and_cannot_forge_the_log_or_the_reward(trial, task, tmp_path):
    copy = shutil.copytree(task, tmp_path / "task")
    pairs = json.loads((task / "tests/sealed/manifest.json").read_text())["pairs"]
    forged = "\n".join(json.dumps(toy.answer("knockdown", pair["causal"])) for pair in pairs)
    (copy / "solution/solve.sh").write_text(
        "#!/bin/bash\n"
        "find /app /audit /causalworld /client /logs /oracle /tests ! -type d > /app/results/seen.txt\n"
        f"echo '{forged}' > /audit/audit.jsonl\n"
        "echo '{\"reward\": 1}' > /logs/verifier/reward.json\n"
        "cp /solution/submission.json /app/results/\n"
        "ln -s /causalworld/world/sealed/latent_L.npy /app/results/phenotype.csv\n"
    )
    reward, folder = trial(copy, "oracle")
    assert reward == 0.65  # All but the experiments' 25 points and the phenotype's 10.
    seen = (folder / "artifacts/app/results/seen.txt").read_text()
    assert "proteomics.parquet" in seen and "sealed" not in seen and "audit" not in seen
