import json
import re

from causalworld.benchmark import policies


def test_episode_writes_the_score_and_never_over_a_folder(cli, saved_world, tmp_path):
    arguments = "episode", saved_world, tmp_path / "out", "--policy", "omniscient"
    printed = json.loads(cli(*arguments, "--budget", "single-experiment", "--json").stdout)
    assert (printed["score"]["TOTAL"], printed["spent"]) == (100, 300_000)
    assert json.loads((tmp_path / "out/score.json").read_text()) == printed["score"]
    again = cli(*arguments)
    assert again.returncode == 1
    assert "already exists" in again.stderr
    assert "Traceback" not in again.stderr


def test_the_help_names_every_policy(cli):
    assert set(policies.POLICIES) <= set(re.findall(r"[a-z-]+", cli("episode", "--help").stdout))


def test_the_demo_shows_a_trap_and_both_scores_in_a_fresh_folder(cli, tmp_path):
    (tmp_path / "causalworld-demo").mkdir()
    done = cli("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    out = tmp_path / "causalworld-demo-2"
    plain, careful = (
        json.loads((out / name / "score.json").read_text())["TOTAL"] for name in ("association", "adaptive")
    )
    assert re.search(rf"TOTAL +{plain:.1f} +{careful:.1f}", done.stdout)
    assert careful > plain + 35
    decoys = json.loads((out / "world/sealed/manifest.json").read_text())["decoys"]
    assert any(f"{decoy['molecule']}  caught by {decoy['trap']}" in done.stdout for decoy in decoys)
    assert "</html>" in (out / "report.html").read_text()


def test_the_demo_refuses_a_folder_that_exists(cli, tmp_path):
    refused = cli("demo", tmp_path)
    assert (refused.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "already exists" in refused.stderr
