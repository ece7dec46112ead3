import json
import socket
import tempfile

import pytest
from benchmark.oracle import toy

from causalworld.base.errors import InputError
from causalworld.benchmark import rubric
from causalworld.benchmark.episodes import Episode, run_policy


def careful(release, client, work):
    assert (release / "proteomics.parquet").is_file()
    (work / "submission.json").write_text(json.dumps(toy.SUBMISSION))
    client.knockdown(toy.CAUSAL)


def test_a_policy_is_scored_with_its_experiments_and_leaves_a_record(toy_world, tmp_path):
    out = tmp_path / "out"
    result = run_policy(toy_world, careful, "single-experiment", out, laboratory=toy.laboratory())
    assert (result.outcome, result.score.TOTAL, result.spent) == ("finished", toy.TESTED, 400_000)
    assert rubric.Score.model_validate_json((out / "score.json").read_text()) == result.score
    assert rubric.score(toy_world, out / "work/submission.json", out / "oracle/audit.jsonl") == result.score
    assert json.loads((out / "episode.json").read_text())["budget"] == "single-experiment"


def test_without_unix_a_policy_is_scored_and_an_agents_episode_is_refused(toy_world, tmp_path, monkeypatch):
    monkeypatch.delattr(socket, "AF_UNIX")
    monkeypatch.setenv("PATH", "")
    result = run_policy(toy_world, careful, out=tmp_path / "out", laboratory=toy.laboratory())
    assert result.score.TOTAL == toy.TESTED and (tmp_path / "out/work/submission.json").exists()
    with pytest.raises(InputError, match="needs Linux"):
        Episode(toy_world, laboratory=toy.laboratory())


def test_a_policy_that_crashes_scores_nothing_and_stays_in_the_results(toy_world, tmp_path):
    result = run_policy(toy_world, careful, "observational", tmp_path / "out", laboratory=toy.laboratory())
    assert (result.outcome, result.score.TOTAL) == ("crashed", 0)
    assert "$0 is left" in result.error
    assert (tmp_path / "out/score.json").exists()


def test_a_fault_of_the_oracle_is_not_the_policys(toy_world, tmp_path):
    broken = toy.laboratory(lambda kind, protein: 1 / 0)
    result = run_policy(toy_world, careful, out=tmp_path / "out", laboratory=broken)
    assert (result.outcome, result.score) == ("fault", None)
    assert "ZeroDivisionError" in json.loads((tmp_path / "out/episode.json").read_text())["error"]
    assert not (tmp_path / "out/score.json").exists()


def test_an_interrupted_policy_leaves_nothing(toy_world, tmp_path, monkeypatch):
    def interrupted(release, client, work):
        raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        run_policy(toy_world, interrupted, out=tmp_path / "out", laboratory=toy.laboratory())
    assert not list(tmp_path.iterdir())


def test_bad_arguments_are_refused_before_the_policy_runs(toy_world, tmp_path):
    for said, arguments in {
        "already exists": (toy_world, careful, "full-program", tmp_path),
        "inside the world": (toy_world, careful, "full-program", toy_world / "release" / "out"),
        "unknown budget": (toy_world, careful, "full"),
        "is not a world": (tmp_path, careful),
    }.items():
        with pytest.raises(InputError, match=said):
            run_policy(*arguments, laboratory=toy.laboratory())


def test_a_crash_that_names_an_undecodable_file_is_still_recorded(toy_world, tmp_path):
    def confused(release, client, work):
        raise ValueError("caf\udce9")

    run_policy(toy_world, confused, out=tmp_path / "out", laboratory=toy.laboratory())
    assert "ValueError: caf" in json.loads((tmp_path / "out/episode.json").read_text())["error"]
