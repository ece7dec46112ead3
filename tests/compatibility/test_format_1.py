"""What users stored in format 1 opens in every later release. Never write the files in format-1/ again.

`cardiac` is the world of recipe.toml. `kidney` has the five further traps, siblings and haplotypes from msprime.
"""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import causalworld as cw
from causalworld.benchmark.episodes.record import read_result
from causalworld.benchmark.oracle import Laboratory
from causalworld.benchmark.oracle.ledger import Ledger
from causalworld.benchmark.rubric import score
from causalworld.formats.sums import differences
from causalworld.recipes import build, read_recipe

STORED = Path(__file__).with_name("format-1")
EPISODE = STORED / "episode"
# A payload has four decimals, and another processor may round the last the other way.
LAST_DIGIT = 1.01e-4


@pytest.fixture(scope="module", params=["cardiac", "kidney"])
def folder(request):
    return STORED / request.param


def test_a_world_is_whole_and_answers_as_it_did(folder):
    assert differences(folder) == []
    world = cw.load(folder)
    payloads = json.loads((STORED / "experiments.json").read_text())[folder.name]
    assert len(payloads) == 2 * len(world.cast)
    for then in payloads:
        now = world.experiment(then["action"], then["protein"])
        assert now.keys() == then.keys()
        for part, value in then.items():
            assert now[part] == (pytest.approx(value, abs=LAST_DIGIT) if isinstance(value, dict) else value)


def test_a_world_writes_its_release_again(folder, tmp_path):
    recipe = json.loads((folder / "sealed" / "recipe.json").read_text())
    cw.load(folder).save(tmp_path / "again", recipe["participants"], messy=recipe["messy"])
    then, now = cw.Release(folder), cw.Release(tmp_path / "again")
    pd.testing.assert_frame_equal(now.genotypes(), then.genotypes())
    assert now.tables == then.tables
    for name in then.tables:
        pd.testing.assert_frame_equal(now.table(name), then.table(name), rtol=1e-4, atol=1e-4, obj=name)


def test_a_recipe_gives_the_same_world():
    now, then = build(read_recipe(STORED / "recipe.toml")), cw.load(STORED / "cardiac")
    assert now.disease.model_dump() == then.disease.model_dump()
    assert (now.traps, now.truth) == (then.traps, then.truth)


def test_a_submission_earns_the_same_score():
    then = json.loads((EPISODE / "score.json").read_text())
    now = score(STORED / "cardiac", EPISODE / "work" / "submission.json", EPISODE / "oracle" / "audit.jsonl")
    assert list(now.warnings) == then.pop("warnings")
    assert now.model_dump(exclude={"warnings"}) == pytest.approx(then)
    assert 0 < now.phenotype_construction < now.TOTAL < 100
    assert then["TOTAL"] == read_result(EPISODE).score.TOTAL


def test_an_oracle_resumes_from_its_logs(tmp_path):
    logs = shutil.copytree(EPISODE / "oracle", tmp_path / "logs")
    with closing(Ledger(Laboratory.of(STORED / "cardiac"), "full-program", logs)) as ledger:
        assert len(ledger.purchases()) == 3
        assert ledger.balance()["remaining"] == 2_000_000 - 400_000 - 2 * 150_000
