import errno
import json
import shutil
import sys

import pytest
from benchmark.oracle import toy

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes import Episode, Limits, bubblewrap, prelude, sandbox
from causalworld.benchmark.episodes.brief import write_brief

BUY = f"request_experiment('knockdown', '{toy.CAUSAL}')\n"


@pytest.mark.parametrize("isolated", [pytest.param(True, marks=toy.needs_bubblewrap), False])
def test_an_episode_from_start_to_score(start, tmp_path, isolated):
    episode = start(isolated=isolated)
    first = episode.step(f"x = 1\nopen('helper.py', 'w').write('y = 2')\n{BUY}print('é', IMAGING.name)")
    assert str(first) == "é imaging\n\n[$1,600,000 and 29 turns left]"
    second = episode.step(
        "import helper, oracle_client\n"
        "print('x' in globals(), helper.y, oracle_client.balance()['spent'])\n"
        f"print((WORK / 'experiments/{toy.CAUSAL}.knockdown.json').read_text())"
    )
    names, result = second.output.splitlines()
    assert (names, json.loads(result)) == ("False 2 400000", toy.answer("knockdown", toy.CAUSAL))
    assert not second.done and not (tmp_path / "out").exists()

    last = episode.step(
        "import pandas as pd\n"
        f"pd.read_parquet(RELEASE / 'proteomics.parquet')['{toy.CAUSAL}'].to_csv(OUT_CSV)\n{toy.SUBMIT}"
    )
    assert (last.done, last.output) == (True, "")
    assert (episode.result.score.TOTAL, episode.result.turns) == (toy.TESTED + 10, 3)
    assert [line["turn"] for line in toy.read_lines(tmp_path / "out/transcript.jsonl")] == [0, 1, 2, 3]
    with pytest.raises(InputError, match="call reset"):
        episode.step("")


def test_running_out_of_turns_scores_nothing(start):
    episode = start(isolated=False, turns=2)
    assert not episode.step(BUY).done
    with pytest.raises(InputError, match="no result until"):
        _ = episode.result
    assert episode.step("").done
    assert (episode.result.score.status, episode.result.score.TOTAL) == ("no_submission", 0)


def test_reset_restores_the_budget_and_empties_the_folder(start):
    episode = start(isolated=False)
    episode.step(BUY)
    assert episode.reset().remaining_budget == 2_000_000
    assert str(episode.step("print(list(WORK.iterdir()))")) == "[]\n\n[$2,000,000 and 29 turns left]"


def test_a_result_that_was_paid_for_and_not_saved_is_there_by_the_next_turn(start):
    episode = start(isolated=False)
    episode.step(f"import oracle_client, os\noracle_client.knockdown('{toy.CAUSAL}')\nos._exit(9)")
    listing = episode.step("import os\nprint(*os.listdir('experiments'))")
    assert listing.output == f"{toy.CAUSAL}.knockdown.json\n"


def test_an_error_shows_the_agents_own_line(start):
    output = start(isolated=False).step("print('before')\nundefined_name + 1").output
    assert output.startswith('before\nTraceback (most recent call last):\n  File "<turn>", line 2')
    assert "undefined_name + 1" in output and output.endswith("[exit status 1]")


def test_printing_peoples_rows_is_logged_and_not_scored(start, tmp_path):
    episode = start(isolated=False)
    episode.step("for i in range(10): print(f'SUBJ_{i:05d}')")
    episode.step(f"for i in range(200): print(f'SUBJ_{{i:05d}}')\n{toy.SUBMIT}")
    (line,) = toy.read_lines(tmp_path / "out/oracle/data_use.jsonl")
    assert (line["breach"], episode.result.score.TOTAL) == ("individual_level_egress", toy.UNTESTED)


def test_without_bubblewrap_it_refuses(toy_world, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda program: None)
    with pytest.raises(InputError, match=r"bubblewrap is not installed.*--unisolated"):
        Episode(toy_world, laboratory=toy.laboratory())


def test_with_a_bubblewrap_that_fails_it_refuses(toy_world, tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'no user namespaces' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"does not work here \(no user namespaces\)"):
        Episode(toy_world, laboratory=toy.laboratory())
    (tmp_path / "restricted").write_text("1\n")
    monkeypatch.setattr(bubblewrap, "_APPARMOR_SWITCH", tmp_path / "restricted")
    with pytest.raises(InputError, match=r"Ubuntu 24\.04.* bwrap-userns-restrict"):
        Episode(toy_world, laboratory=toy.laboratory())


def test_a_sandbox_that_lacks_a_promised_library_fails_before_the_first_turn(start, monkeypatch):
    monkeypatch.setattr(sandbox, "_proven", set())
    monkeypatch.setattr(prelude, "LIBRARIES", {"Absent": "absent_library"})
    with pytest.raises(InputError, match=r"No module named 'absent_library'.*install Absent"):
        start(isolated=False)


def test_a_submission_that_never_parses_is_scored_as_invalid_when_the_turns_run_out(start):
    episode = start(isolated=False, turns=2)
    assert not episode.step("open('submission.json', 'w').close()").done
    assert episode.step("").done and episode.result.score.status == "invalid_submission"


def test_a_sandbox_that_cannot_run_a_turn_fails_before_the_first(start, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
    with pytest.raises(InputError, match=r"the sandbox does not start: .*no-python"):
        start(isolated=False)
    assert not list(tmp_path.iterdir())


def test_a_turn_that_the_host_cannot_run_is_a_fault_and_keeps_the_record(start, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    episode = start(isolated=False)
    episode.step(BUY)
    monkeypatch.setattr(sandbox, "run_within", refuse)
    assert episode.step("pass").done
    assert (episode.result.outcome, episode.result.score, episode.result.spent) == ("fault", None, 400_000)
    assert "Cannot allocate memory" in json.loads((tmp_path / "out/episode.json").read_text())["error"]


def test_limits_must_be_positive():
    with pytest.raises(InputError, match="limit on seconds must be above 0"):
        Limits(seconds=float("nan"))


def test_the_brief_follows_the_release_the_budget_and_the_protocol(toy_world):
    brief = write_brief(toy_world / "release", "single-experiment", Limits(turns=7))
    for fact in ("400 rows of PROT_0000", "and 56 more", "$450,000", "| $150,000 | 120 |", "7 turns"):
        assert fact in brief
    shell = write_brief(toy_world / "release", "observational", None)
    assert "/app/results/submission.json" in shell and "no money" in shell and "WORK" not in shell
    for secret in (toy_world.name, "heart", "cardiac"):
        assert secret not in brief + shell
    for advice in ("Leave a harmful surrogate out", "does nothing, leave that one out", "through linkage"):
        assert advice in brief


def test_the_brief_speaks_only_of_what_the_release_has(toy_world, tmp_path):
    release = shutil.copytree(toy_world / "release", tmp_path / "release")
    bare = write_brief(release, "full-program", Limits())
    (release / "imaging").mkdir()
    shutil.copy(release / "proteomics.parquet", release / "proteomics_visit2.parquet")
    for words in ("IMAGING", "scans", "only by visit 2"):
        assert words not in bare and words in write_brief(release, "full-program", Limits())


def test_a_turn_can_catch_the_oracles_refusal(start):
    code = "try: request_experiment('knockdown', 'PROT_0001')\nexcept OracleError as e: print(e.status)"
    assert start("observational", isolated=False).step(code).output == "over_budget\n"
