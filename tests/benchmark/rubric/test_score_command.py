import json
import os
import re

import pytest
from benchmark.rubric.desk import (
    D1,
    D2,
    RIGHT_REJECTIONS,
    C,
    P,
    claims,
)


def test_json_is_the_whole_score(cli, desk):
    expected = desk.hand_in(drivers=claims(D1, D2, C), rejected_decoys=RIGHT_REJECTIONS, tested=[C])
    run = cli("score", desk.world, desk.submission, "--audit", desk.audit, "--json")
    document = json.loads(run.stdout)
    assert (run.returncode, document) == (0, expected.model_dump(mode="json"))
    assert (document["TOTAL"], document["rubric_version"], document["status"]) == (90, "0.9", "ok")


def test_the_table_shows_points_and_keeps_the_analysts_text_as_text(cli, desk):
    desk.hand_in_phenotype(desk.table(desk.correlated(0.625)))
    desk.hand_in(drivers=claims(D1, D2, P, "[/bold]"))
    run = cli("score", "../world", "submission.json", cwd=desk.folder)
    assert re.search(r"Direction of effect +13\.33 +20", run.stdout)
    assert re.search(r"TOTAL +48\.33 +100", run.stdout)
    assert "r = 0.625, coverage 100.0%" in run.stdout
    assert "'[/bold]'" in run.stdout


def test_no_submission_is_a_score_and_not_an_error(cli, desk):
    run = cli("score", desk.world, desk.submission)
    assert run.returncode == 0
    assert "no_submission: there is no file" in run.stdout


def test_the_organisers_mistake_is_one_line_on_stderr(cli, desk):
    run = cli("score", desk.world, desk.submission, "--audit", desk.audit, "--json")
    assert (run.returncode, run.stdout) == (1, "")
    assert re.fullmatch(r"error: the audit log .*\n", run.stderr)


@pytest.mark.parametrize("scoring", [True, False], ids=["score", "help"])
def test_it_starts_without_jax_or_a_model(cli, desk, scoring):
    desk.hand_in_phenotype(desk.table(desk.liability))
    arguments = ["score", desk.world, desk.submission] if scoring else ["--help"]
    run = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = [line.split("|")[-1].strip() for line in run.stderr.splitlines()]
    assert run.returncode == 0
    assert "typer" in imported
    assert not [name for name in imported if re.match(r"jax|numpyro|causalworld\.(models|traps)", name)]
