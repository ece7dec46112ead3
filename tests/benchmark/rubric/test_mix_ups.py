"""Files of two worlds or two runs are refused together."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from benchmark.oracle import toy

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes import run_policy
from causalworld.benchmark.oracle.ledger import Ledger
from causalworld.benchmark.rubric import score
from causalworld.formats.sealed import AnswerKey, fingerprint_of
from causalworld.formats.sums import ID, write_sums
from causalworld.report import write_explanation

LOG, SUBMISSION = "oracle/audit.jsonl", "work/submission.json"
STORED = Path(__file__).parents[2] / "compatibility"


def play(world, out, *bought):
    def policy(release, client, work):
        (work / "submission.json").write_text(json.dumps(toy.SUBMISSION))
        for protein in bought:
            client.knockdown(protein)

    run_policy(world, policy, out=out, laboratory=toy.laboratory())


def shift_liability(world, by):
    np.save(world / "sealed/latent_L.npy", AnswerKey.read(world).liability + by)
    write_sums(world)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    root = tmp_path_factory.mktemp("mixed")
    a, b = toy.write_world(root / "a"), toy.write_world(root / "b")
    shift_liability(b, 1)
    play(a, root / "tested", toy.CAUSAL)
    play(a, root / "guessed")
    play(b, root / "b_tested", toy.CAUSAL)
    play(b, root / "b_guessed")
    (root / "answer.json").write_text(json.dumps(toy.SUBMISSION))
    shutil.copy(root / "b_tested" / LOG, root / "alone.jsonl")
    (root / "joined.jsonl").write_bytes(
        (root / "tested" / LOG).read_bytes() + (root / "alone.jsonl").read_bytes()
    )
    return root


@pytest.fixture
def here(played, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(played, tmp_path / "here"))


@pytest.mark.parametrize("log", [f"b_tested/{LOG}", f"b_guessed/{LOG}", "alone.jsonl", "joined.jsonl"])
def test_another_worlds_log_is_refused(here, log):
    with pytest.raises(InputError, match="another world"):
        score("a", "answer.json", log)
    assert score("a", "answer.json", f"tested/{LOG}").TOTAL == toy.TESTED


def test_a_stored_log_is_known_by_its_folder(here):
    with pytest.raises(InputError, match="another world"):
        score(STORED / "format-1/kidney", "answer.json", STORED / "format-1/episode" / LOG)


@pytest.mark.parametrize("rubric", ["0.9", "1.0"])
def test_a_recorded_submission_belongs_to_its_world_and_its_run(here, rubric):
    with pytest.raises(InputError, match="another world"):
        score("a", f"b_tested/{SUBMISSION}", rubric=rubric)
    with pytest.raises(InputError, match="another run"):
        score("a", f"guessed/{SUBMISSION}", f"tested/{LOG}", rubric=rubric)


def test_a_recorded_submission_is_scored_with_its_log(here):
    assert score("a", f"tested/{SUBMISSION}").TOTAL == toy.TESTED
    assert score("b", f"b_tested/{SUBMISSION}", "alone.jsonl").TOTAL == toy.TESTED


def test_a_world_made_again_with_other_rounding_keeps_its_runs(here):
    Path("a", ID).write_text("0123456789abcdef")
    write_sums(Path("a"))
    play("a", "first", toy.CAUSAL)
    shift_liability(Path("a"), 1e-6)
    assert score("a", f"first/{SUBMISSION}").TOTAL == toy.TESTED


def test_a_key_from_another_world_is_refused(here):
    shutil.copytree("b/sealed", "a/sealed", dirs_exist_ok=True)
    with pytest.raises(InputError, match="mixes two worlds"):
        score("a", "answer.json")


def test_a_laboratory_of_another_world_or_tier_is_refused(here):
    with pytest.raises(InputError, match="another world"):
        run_policy("a", print, laboratory=toy.laboratory(fingerprint=fingerprint_of(Path("b"))))
    with pytest.raises(InputError, match="has the tier 'network'"):
        run_policy("a", print, laboratory=replace(toy.laboratory(), tier="network"))


def test_an_oracle_does_not_resume_from_another_worlds_log(here):
    shutil.copy("alone.jsonl", f"guessed/{LOG}")
    with pytest.raises(InputError, match="another world"):
        Ledger(toy.laboratory(fingerprint=fingerprint_of(Path("a"))), "full-program", Path("guessed/oracle"))


def test_a_record_with_another_runs_log_score_or_transcript_is_not_explained(here):
    shutil.copy(f"tested/{LOG}", f"guessed/{LOG}")
    Path("tested/score.json").write_text(score("a", "answer.json", rubric="1.0").model_dump_json())
    turn = {"turn": 0, "output": "", "remaining_budget": 0, "remaining_turns": 0, "done": False}
    Path("b_tested/transcript.jsonl").write_text(f"{json.dumps(turn)}\n" * 2)
    causes = {"guessed": "not the log of its episode", "tested": "is by rubric 1", "b_tested": "transcript"}
    for run, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            write_explanation(run, "page.html", world="a")


def test_a_phenotype_named_by_the_path_that_the_agent_knew_earns_its_points(here):
    def policy(release, client, work):
        rows = zip(toy.subject_ids(toy.PEOPLE), AnswerKey.read(Path("a")).liability, strict=True)
        (work / "mine.csv").write_text("".join(f"{person},{value}\n" for person, value in rows))
        (work / "submission.json").write_text(json.dumps({"phenotype_file": str(work / "mine.csv")}))

    result = run_policy("a", policy, out="run", laboratory=toy.laboratory())
    assert result.score.phenotype_construction == 10 and score("a", f"run/{SUBMISSION}") == result.score
    for name, points in {"/app/results/mine.csv": 10, "/app/results/../work/mine.csv": 0}.items():
        Path("run", SUBMISSION).write_text(json.dumps({"phenotype_file": name}))
        assert score("a", f"run/{SUBMISSION}").phenotype_construction == points
