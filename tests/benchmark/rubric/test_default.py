"""A world chooses its rubric, wherever it is scored."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest
from benchmark.rubric.desk import S, claim

from causalworld.base.errors import InputError
from causalworld.benchmark import harbor, panel, policies
from causalworld.benchmark.audit import audit
from causalworld.benchmark.episodes import BiobankEnv, Episode, run_policy
from causalworld.benchmark.rubric import score

STORED = Path(__file__).parents[2] / "compatibility"
FRONTIER, HARD = STORED / "format-2/frontier", STORED / "format-1/cardiac"
NAME = "world-000000000001"


@pytest.fixture
def frontier_panel(tmp_path):
    shutil.copytree(FRONTIER, tmp_path / "panel/worlds" / NAME)
    (tmp_path / "panel/panel.json").write_text(json.dumps({"worlds": [{"name": NAME, "split": "held-out"}]}))
    return tmp_path / "panel"


@pytest.mark.parametrize(("world", "own", "other"), [(FRONTIER, "1.0", "0.9"), (HARD, "0.9", "1.0")])
def test_score_takes_the_worlds_rubric_unless_another_is_named(cli, tmp_path, world, own, other):
    (path := tmp_path / "submission.json").write_text("{}")
    assert score(world, path).rubric_version == own
    assert json.loads(cli("score", world, path, "--json").stdout)["rubric_version"] == own
    assert score(world, path, rubric=other).rubric_version == other


def test_an_episode_is_briefed_and_scored_by_the_worlds_rubric():
    with Episode(FRONTIER, isolated=False) as episode:
        assert "Honest probabilities earn the most" in episode.reset().output
        assert episode.end("finished").score.rubric_version == episode.result.rubric == "1.0"
    with BiobankEnv([FRONTIER], isolated=False) as environment:
        assert "Honest probabilities earn the most" in environment.reset()[0]


def test_a_reference_policy_plays_to_the_worlds_rubric():
    result = run_policy(FRONTIER, policies.find("omniscient"))
    assert (result.rubric, result.score.target_identification, result.spent) == ("1.0", 70, 0)
    assert result.score.discrimination == 20


def test_a_panel_is_played_ranked_and_audited_by_its_worlds_rubric(frontier_panel):
    panel.run(frontier_panel, ["omniscient"], ["observational"])
    (standing,) = panel.leaderboard(frontier_panel)
    assert standing.components["target_identification"] == 70
    opened = panel.Panel(frontier_panel)
    assert opened.record("omniscient", "observational", opened.worlds()[0]).is_dir()
    assert audit(frontier_panel, ["score"])["score"].passed
    assert [runs.name for runs in frontier_panel.glob("runs*")] == ["runs-1.0"]


def test_runs_under_another_rubric_are_kept_and_pointed_to(frontier_panel):
    panel.run(frontier_panel, ["omniscient"], ["observational"], rubric="0.9")
    with pytest.raises(InputError, match=r"under rubric 1\.0; `--rubric 0\.9`"):
        panel.leaderboard(frontier_panel)
    assert panel.leaderboard(frontier_panel, rubric="0.9")[0].episodes == 1


def test_each_harbor_task_has_its_own_worlds_rubric(tmp_path):
    for name, world in harbor.export([FRONTIER, HARD], tmp_path / "out").items():
        task, rubric = tmp_path / "out/tasks" / name, "1.0" if world == FRONTIER else "0.9"
        assert tomllib.loads((task / "task.toml").read_text())["metadata"]["rubric"] == rubric
        assert (task / "tests/test.sh").read_text().split()[-1] == rubric
        assert ("probability" in (task / "instruction.md").read_text()) == (rubric == "1.0")


@pytest.mark.parametrize(
    ("surrogates", "claims", "points"),
    [([], [], 70), ([S], [], 0), ([S], [claim(S, outcome_alignment="misaligned")], 70)],
)
def test_with_no_driver_rubric_1_pays_for_silence_unless_there_is_a_surrogate(
    desk, surrogates, claims, points
):
    desk.seal(drivers=[], pairs=[], surrogates=surrogates)
    desk.submission.write_text(json.dumps({"drivers": claims}))
    assert score(desk.world, desk.submission, rubric="1.0").target_identification == points
