"""What users stored with the second release opens in every later one. Never write the files in format-2/ again.

`panel` has the world of panel.toml, with the traps of epidemiology, and a scripted model's runs under rubric 1.0.
`twin` is a twin that was found for a user's trap, and `frontier` is the world of frontier.toml. `study` and `curve`
are in the studies' format 2. The other files keep their format 1, since the first release either reads them rightly
or refuses them.
"""

import json
import runpy
import shutil
from contextlib import closing
from dataclasses import asdict
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalworld as cw
from causalworld.benchmark import panel
from causalworld.benchmark.episodes.record import read_result, read_turns
from causalworld.benchmark.oracle import Laboratory
from causalworld.benchmark.oracle.ledger import Ledger
from causalworld.benchmark.rubric import score
from causalworld.core.plan.difficulty import DIFFICULTIES
from causalworld.estimators import Data, read_fits, score_estimates, summarise
from causalworld.formats.sums import differences, world_id
from causalworld.identification import CausalGraph, Verdict, certify
from causalworld.recipes import build, read_recipe
from causalworld.report import write_explanation
from causalworld.testing import check_formula, discrete_models

STORED = Path(__file__).with_name("format-2")
OWN = runpy.run_path(str(STORED / "own_code.py"))
(PANEL_WORLD,) = (STORED / "panel" / "worlds").glob("world-*")
WORLDS = {"panel": PANEL_WORLD} | {sealed.parent.name: sealed.parent for sealed in STORED.glob("*/sealed")}
RECORDS = sorted(STORED.glob("panel/runs-1.0/scripted/full-program/world-*"))


def stored(path):
    return json.loads((STORED / path).read_text(encoding="utf-8"))


@cache
def loaded(name):
    return cw.load(WORLDS[name], [OWN["Hopeless"]])


def drawn_at(difficulty):
    stacks = [cw.traps.stack("frontier", seed=seed, difficulty=difficulty) for seed in (1, 2)]
    traps = [{"id": trap.id, **trap.model_dump()} for stack in stacks for trap in stack]
    return json.loads(json.dumps({"preset": asdict(DIFFICULTIES[difficulty]), "traps": traps}))


def assert_holds(now, then, where=""):
    """All that was stored is still there. Fields may be added, and another processor may round a last digit."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{where}/{key}")
    elif isinstance(then, list):
        for place, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}/{place}")
    else:
        assert now == (pytest.approx(then, rel=1.01e-3, abs=1.01e-4) if isinstance(then, float) else then), (
            where
        )


@pytest.mark.parametrize("name", WORLDS)
def test_a_world_is_whole_and_answers_as_it_did(name):
    assert differences(WORLDS[name]) == []
    then = stored(f"{name}-experiments.json")
    assert any(any(payload["delta"].values()) for payload in then)
    assert_holds([loaded(name).experiment(each["action"], each["protein"]) for each in then], then)


@pytest.mark.parametrize("name", WORLDS)
def test_a_world_writes_its_release_and_its_key_again(name, tmp_path):
    folder, again = WORLDS[name], tmp_path / "again"
    recipe = stored(folder / "sealed/recipe.json")
    loaded(name).save(again, recipe["participants"], imaging=recipe["imaging"], messy=recipe["messy"])
    then, now = cw.Release(folder), cw.Release(again)
    pd.testing.assert_frame_equal(now.genotypes(), then.genotypes())
    assert now.tables == then.tables
    for table in then.tables:
        pd.testing.assert_frame_equal(now.table(table), then.table(table), rtol=1e-4, atol=1e-4, obj=table)
    assert_holds(stored(again / "sealed/suspects.json"), stored(folder / "sealed/suspects.json"))
    now, then = (stored(each / "sealed/manifest.json") for each in (again, folder))
    # Some stored weights were stated, or measured with one wide step. The new ones are what `do` gives.
    for new, old in zip(now["drivers"], then["drivers"], strict=True):
        for name in old.keys() & {"weight", "late_weight", "direct_weight"}:
            assert new[name] == pytest.approx(old.pop(name), rel=0.05, abs=0.002)
    assert_holds(now, then)
    assert world_id(again) == world_id(folder)


def test_the_stored_worlds_have_what_is_new():
    world = loaded("panel")
    assert world.enrolment == ("X6.survived",)
    assert "waiting_list.therapy" in cw.Release(PANEL_WORLD).columns("other_fields")
    assert "mixed" in [driver.direction for driver in world.truth.drivers]
    assert stored(PANEL_WORLD / "sealed/suspects.json")
    assert [trap.id for trap in loaded("twin").traps] == ["hopeless", "twin"]


@pytest.mark.parametrize("path", sorted(STORED.glob("*.toml")), ids=lambda path: path.stem)
def test_a_recipe_gives_the_same_world(path):
    recipe, then = read_recipe(path), loaded(path.stem)
    now = build(recipe.replace(seed=then.seed))
    assert now.disease.model_dump() == then.disease.model_dump()
    assert now.traps == then.traps


@pytest.mark.parametrize("difficulty", [1, 2, 3, 4, 5])
def test_a_difficulty_has_the_same_sizes_and_draws_the_same_traps(difficulty):
    assert_holds(drawn_at(difficulty), stored("difficulties.json")[difficulty - 1])


def test_a_users_model_draws_the_same_world():
    world = cw.World(OWN["MODEL"], seed=3)
    now = {"parameters": world.parameters, "people": world.sample(4).to_dict("list")}
    assert_holds(now, stored("dose-world.json"))


def test_a_panels_runs_give_the_same_leaderboard():
    assert panel.verify(STORED / "panel") == []
    assert_holds(
        list(map(asdict, panel.leaderboard(STORED / "panel", rubric="1.0"))), stored("leaderboard.json")
    )


@pytest.mark.parametrize("repeat", [0, 1])
def test_a_record_opens_whole_and_earns_the_same_score(repeat):
    record = RECORDS[repeat]
    assert_holds(read_result(record).model_dump(mode="json"), stored(record / "episode.json"))
    lines = (record / "transcript.jsonl").read_text(encoding="utf-8").splitlines()
    assert_holds([turn.model_dump() for turn in read_turns(record)], list(map(json.loads, lines)))
    now = score(PANEL_WORLD, record / "work/submission.json", rubric="1.0")
    assert_holds(now.model_dump(mode="json"), stored(record / "score.json"))
    assert 0 < now.discrimination < now.TOTAL < 100


def test_a_record_is_explained_where_its_world_has_moved(tmp_path):
    write_explanation(RECORDS[1], tmp_path / "page.html")
    assert "A cheap test first." in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_an_oracle_resumes_from_its_logs(tmp_path):
    logs = shutil.copytree(RECORDS[0] / "oracle", tmp_path / "logs")
    with closing(Ledger(Laboratory.of(PANEL_WORLD), "full-program", logs)) as ledger:
        assert ledger.balance()["remaining"] == 2_000_000 - 150_000


def test_a_certificate_keeps_its_fields_and_its_proof():
    (then,), (now,) = stored("certificates.json"), certify(loaded("twin"), "hopeless")
    assert then["proof"] == "twin"
    assert Verdict.model_validate(then["verdict"]).status == "unidentified"
    # Sentences may be reworded, and a witness is sought afresh.
    facts = ("trap", "exposure", "outcome", "contrast", "naive", "asked", "status", "proof")
    fields = now.model_dump(mode="json")
    assert then.keys() <= fields.keys()
    assert_holds(fields, {name: then[name] for name in facts})


@settings(max_examples=3)
@given(st.data())
def test_a_stored_formula_is_still_a_proof(data):
    then = stored("napkin.json")
    verdict, graph = (
        Verdict.model_validate(then["verdict"]),
        CausalGraph(then["edges"], hidden=then["hidden"]),
    )
    assert_holds(verdict.model_dump(mode="json"), then["verdict"])
    check_formula(verdict.formula, data.draw(discrete_models(graph)), "X", "Y")


def test_a_counterexample_is_printed_as_it_was(cli, tmp_path):
    (tmp_path / "bow.txt").write_text("dag { X -> Y; X <-> Y }")
    now = json.loads(
        cli("identify", tmp_path / "bow.txt", "--treatment", "X", "--outcome", "Y", "--json").stdout
    )
    then = stored("bow.json")
    del then["verdict"]["findings"]
    assert_holds(now, then)


@pytest.mark.parametrize(
    ("fits", "summary"),
    [
        ("study/results", "study/results"),
        ("study/discoveries", "study/discoveries"),
        ("curve/journal", "curve"),
    ],
)
def test_stored_fits_give_the_summary_that_they_gave(fits, summary):
    then = pd.read_csv(STORED / summary / "summary.csv").fillna(-1).replace({"settings": {-1: ""}})
    now = summarise(read_fits(STORED / fits))[list(then)]
    assert stored(f"{fits}/study.json")["format_version"] == 2
    assert (then["worlds"] == 2).all()
    assert_holds(now.fillna(-1).to_dict("list"), then.to_dict("list"))


def test_exported_datasets_open_and_are_scored_against_their_own_truths(tmp_path):
    datasets, rows = STORED / "curve/datasets", ["dataset,estimate,se"]
    for number in range(1, 5):
        data = Data(pd.read_csv(datasets / f"data/{number}.csv"), **stored(datasets / f"data/{number}.json"))
        assert data.question.kind == "dose_response"
        rows.append(f"{number},0,1")
    (tmp_path / "zero.csv").write_text("\n".join(rows))
    summary = summarise(score_estimates(datasets, tmp_path / "zero.csv"))
    truths = pd.read_csv(STORED / "curve/summary.csv")["truth"]
    assert summary["bias"].tolist() == pytest.approx((-truths).tolist())
