"""Each part of the benchmark, on one panel of two tiny network worlds."""

import json
import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from causalworld import recipes
from causalworld.base.errors import InputError
from causalworld.benchmark.audit import audit
from causalworld.benchmark.audit.leaks import leaks
from causalworld.benchmark.audit.worlds import disagreements
from causalworld.benchmark.episodes import BiobankEnv, Episode, WorldStream, run_policy
from causalworld.benchmark.harbor import export
from causalworld.benchmark.harbor.verifier import verify
from causalworld.benchmark.oracle.laboratory import open_shared
from causalworld.benchmark.panel import Panel, leaderboard
from causalworld.benchmark.rubric.quantitative import best_targets
from causalworld.cli.commands.worlds import generate
from causalworld.formats.ids import molecule_ids, subject_ids
from causalworld.formats.sealed import AnswerKey, read_manifest

PROTEINS = molecule_ids(60)
SIZES = ("--proteins", 60, "--variants", 256, "--participants", 1_000)


@pytest.fixture(scope="module")
def panel(cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / "panel"
    cli("panel", "build", path, "--tier", "network", "--worlds", 2, "--seed", 1, *SIZES, check=True)
    return Panel(path)


@pytest.fixture(scope="module")
def folder(panel):
    return panel.worlds()[0]


@pytest.fixture(scope="module")
def record(panel, folder):
    """An episode that believes a screen, and names the best target with the wrong direction."""
    best, direction = next(iter(best_targets(read_manifest(folder)).items()))

    def policy(release, client, work):
        changes = client.screen(PROTEINS)["heart"]
        client.knockdown(best)
        effects = {"heart": {protein: -change / 2 for protein, change in changes.items()}}
        targets = {best: "inhibit" if direction == "activate" else "activate"}
        (work / "submission.json").write_text(json.dumps({"effects": effects, "targets": targets}))

    out = panel.record("screener", "full-program", folder)
    assert run_policy(folder, policy, out=out).score.targets < 0
    return out


def test_the_organiser_verifies_experiments_and_scores(cli, folder, record):
    assert "is whole" in cli("verify", folder, check=True).stdout
    screened = json.loads(
        cli("experiment", folder, "--kind", "screen", "--protein", "all", check=True).stdout
    )
    assert screened == json.loads((record / "oracle/audit.jsonl").read_text().splitlines()[0])["result"]
    pair = cli("experiment", folder, "--kind", "screen", "--protein", "prot_0002, PROT_0001", check=True)
    assert json.loads(pair.stdout)["proteins"] == PROTEINS[1:3]
    submission = record / "work/submission.json"
    scored = json.loads(cli("score", folder, submission, "--json", check=True).stdout)
    assert scored == json.loads((record / "score.json").read_text())
    assert "Kidney phenotype: not scored" in cli("score", folder, submission, check=True).stdout
    assert "use 2.0" in cli("score", folder, submission, "--rubric", "1.0").stderr
    with pytest.raises(InputError, match=r"use 2\.0"):
        Episode(folder, isolated=False, rubric="0.9")


def test_an_explanation_shows_each_loss_and_experiment(cli, folder, record, tmp_path):
    cli("explain", record, "--out", tmp_path / "page.html", check=True)
    page, score = (tmp_path / "page.html").read_text(), json.loads((record / "score.json").read_text())
    best = next(iter(best_targets(read_manifest(folder))))
    first = page.split("<article")[1]
    assert all(words in first for words in (best, "survival", "a target to", "among 60", "deaths"))
    lost = [float(points) for points in re.findall(r"(-?[\d.]+) of (?:effects|targets)", page)]
    assert sum(lost) == pytest.approx(90 - score["unfloored"], abs=0.05 * len(lost))
    assert "there is no file &#39;kidney.csv&#39;" in page


def test_the_report_shows_both_diseases_and_keeps_the_key_to_itself(cli, folder, tmp_path):
    cli("report", folder, "--out", tmp_path / "key.html", check=True)
    cli("report", folder, "--out", tmp_path / "open.html", "--release-only", check=True)
    keyed, public = ((tmp_path / name).read_text() for name in ("key.html", "open.html"))
    for page in (keyed, public):
        assert "Proteome-wide: cardiac" in page and "Proteome-wide: kidney" in page
        assert all(f'id="{link}"' in page for link in re.findall(r'href="#(\w+)"', page))
    for protein, direction in best_targets(read_manifest(folder)).items():
        assert direction in keyed.partition(f"<th>{protein}</th>")[2].partition("</tr>")[0]
    assert "PROT_" not in public and "true effects" not in public


def test_a_panel_ranks_by_rubric_2(cli, panel, record):
    cli("panel", "run", panel.path, "--policies", "omniscient", "--budgets", "full-program", check=True)
    standings = {each.entrant: each for each in leaderboard(panel.path, null=False)}
    assert standings["omniscient"].components == {"effects": 60, "targets": 30, "phenotype_construction": 10}
    assert standings["screener"].spending == {"pool": {"screen": 200_000}, "target": {"knockdown": 400_000}}
    printed = cli("panel", "leaderboard", panel.path, "--details", check=True).stdout
    assert "Effects" in printed and "$200,000" in printed


def test_the_audit_runs_the_checks_that_have_a_meaning(panel, folder, tmp_path):
    found = audit(panel.path, ["key", "service", "variety", "decoys", "cast"])
    assert [each.passed for each in found.values()] == [True, True, True, None, None], found
    leaky = shutil.copytree(folder, tmp_path / "leaky")
    kidney = {"subject_id": subject_ids(1_000), "score": AnswerKey.read(folder).liability[:, 1]}
    pd.DataFrame(kidney).to_parquet(leaky / "release/extra.parquet")
    assert list(leaks(leaky)) == ["score of extra.parquet is the liability"]
    honest = open_shared(folder)

    def shifted(kind, protein):
        result = honest.answer(kind, protein)
        return result | {"delta": result["delta"] | {"ef": 0.05}}

    assert "moves ef by 0.05" in next(disagreements(folder, replace(honest, answer=shifted)))


def test_harbors_solution_earns_the_whole_reward(folder, tmp_path):
    task = tmp_path / "out/tasks" / list(export([folder], tmp_path / "out"))[-1]
    assert "/app/results/kidney.csv" in (task / "instruction.md").read_text()
    (tmp_path / "audit.jsonl").touch()
    rubric = (task / "tests/test.sh").read_text().split()[-1]
    verify(task / "tests", task / "solution/submission.json", tmp_path / "audit.jsonl", tmp_path, rubric)
    assert json.loads((tmp_path / "reward.json").read_text()) == {"reward": 1}


def test_a_stream_plays_in_gymnasium():
    with WorldStream(tier="network", seed=1, recipe={"participants": 1_000}, isolated=False) as stream:
        environment = BiobankEnv(stream)
        brief, _ = environment.reset(seed=0)
        assert "screen(proteins)" in brief and brief in environment.observation_space
        told, *_, info = environment.step("print(screen(['PROT_0001'])['proteins'])")
        assert (told.split()[0], info["remaining_budget"]) == ("['PROT_0001']", 1_800_000)
        wrong = {"effects": {"heart": dict.fromkeys(PROTEINS, 1)}}
        _, reward, ended, *_ = environment.step(
            f"(WORK / 'submission.json').write_text({json.dumps(wrong)!r})"
        )
        assert ended and reward < 0


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"tier": "network", "rubric": "1.0"}, r"use 2\.0"),
        ({"recipe": {"disease": "network"}, "difficulty": 5}, "known: 1, 2, 3, 4"),
        ({"rubric": "2.0"}, r"use 1\.0"),
        ({"tier": "hard"}, "known: frontier, network"),
    ],
)
def test_a_stream_refuses_terms_of_another_tier(options, said):
    with pytest.raises(InputError, match=said):
        WorldStream(isolated=False, **options)


@pytest.mark.parametrize("tier", ["network", "frontier"])
def test_a_difficulty_sets_the_number_of_people(tier, monkeypatch, tmp_path):
    def build(recipe):
        people.append(recipe.participants)
        raise InputError("seen")

    people = []
    monkeypatch.setattr(recipes, "build", build)
    with pytest.raises(InputError, match="seen"):
        generate(tmp_path / "w", tier=tier, difficulty=1)
    with WorldStream(1, tier=tier, isolated=False) as stream, pytest.raises(InputError, match="seen"):
        stream.save(0, tmp_path / "w")
    assert people == [getattr(recipes, tier)(1).participants] * 2 and people[0] < 10_000
