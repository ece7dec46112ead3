"""Each check passes on a sound panel, and fails on one that was spoilt in its way."""

import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from benchmark.panel import small

import causalworld as cw
from causalworld.base.errors import InputError
from causalworld.benchmark import panel
from causalworld.benchmark.audit import audit, cast, leaks, worlds
from causalworld.benchmark.oracle import Laboratory
from causalworld.formats.sealed import AnswerKey

QUICK = ["key", "score", "service", "variety", "decoys", "trivial", "proteome", "shortcut"]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    shared = small.SHARED | {"model": small.SHARED["model"] | {"proteins": 600}}
    built = small.build(tmp_path_factory.mktemp("audited") / "panel", recipe=shared)
    return built, audit(built.path, QUICK)


@pytest.fixture
def copied(audited, tmp_path):
    return small.copy(audited[0], tmp_path / "panel")


def finding(built, check):
    return audit(built.path, [check])[check]


def test_a_sound_panel_passes(audited):
    _, findings = audited
    assert {name: each.passed for name, each in findings.items()} == dict.fromkeys(QUICK, True) | {
        "proteome": None,
        "shortcut": None,
    }


def rewrite(world, name, change):
    file = world / "release" / f"{name}.parquet"
    small.replace(file, change(pd.read_parquet(file)).to_parquet())


def with_attribute(table, text):
    table.attrs["note"] = text
    return table


def blank_the_ill(table, liability):
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.05 * np.exp(liability / 2)[:, None])


LEAKS = {
    "copy of a sealed file": lambda w, key: shutil.copy(w / "sealed/eval_mask.npy", w / "release/extra.dat"),
    "is a link": lambda w, key: (w / "release/more").symlink_to("../sealed"),
    "holds the seed": lambda w, key: rewrite(
        w, "mortality", lambda t: with_attribute(t, str(cw.load(w).seed))
    ),
    "says 'hcm'": lambda w, key: rewrite(w, "covariates", lambda t: t.assign(cohort="hcm")),
    "singles out": lambda w, key: (w / "release/notes.txt").write_text(key.manifest.drivers[0].molecule),
    "is the liability": lambda w, key: rewrite(
        w, "ecg_features", lambda t: t.assign(axis=3 - 2 * key.liability)
    ),
    "count of nulls": lambda w, key: rewrite(w, "proteomics", lambda t: blank_the_ill(t, key.liability)),
}


@pytest.mark.parametrize("said", LEAKS)
def test_a_leak_is_found(copied, said):
    world = copied.worlds()[0]
    LEAKS[said](world, AnswerKey.read(world))
    (leak,) = leaks.leaks(world)
    assert said in leak


def test_the_clients_example_is_no_leak_if_it_happens_to_have_a_role(audited, monkeypatch):
    world = audited[0].worlds()[0]
    assert "PROT_0123" in (world / "release/oracle_client.py").read_text()
    monkeypatch.setattr(leaks, "roles_in", lambda truth: {"PROT_0123": "driver"})
    assert not list(leaks.leaks(world))


def rescore(built, policy, total):
    for file in built.path.glob(f"runs/{policy}/*/*/score.json"):
        small.replace(file, json.dumps(json.loads(file.read_text()) | {"TOTAL": total}).encode())


def test_a_score_that_does_not_come_out_again_fails(copied):
    rescore(copied, "random", 1.23)
    found = finding(copied, "score")
    assert found.passed is False
    assert "scored 1.23, and now" in found.summary


def test_under_rubric_1_the_scores_are_that_rubrics(copied):
    rescore(copied, "random", 50)
    found = audit(copied.path, ["score", "trivial"], rubric="1.0")
    assert [each.passed for each in found.values()] == [True, True]
    assert found["trivial"].figures == {"random": 0, "exploit": 0}


@pytest.mark.parametrize(("check", "policy"), [("proteome", "proteome-only"), ("shortcut", "shortcut")])
def test_what_tells_earn_is_reported_and_not_judged(copied, check, policy):
    rescore(copied, policy, 90)
    found = finding(copied, check)
    assert (found.passed, found.figures) == (None, {"mean": 90})


def test_a_trivial_policy_that_earns_fails_and_the_command_says_so(copied, cli):
    rescore(copied, "random", 6)
    done = cli("audit", copied.path, "--checks", "trivial, variety", "--json")
    assert done.returncode == 1
    trivial, variety = json.loads(done.stdout)
    assert (trivial["passed"], trivial["figures"]["random"], variety["passed"]) == (False, 6, True)


@pytest.mark.parametrize("distort", [lambda delta: 1.2 * delta, lambda delta: delta or 1e-4])
def test_an_oracle_that_answers_from_other_equations_fails(copied, distort):
    world = copied.worlds()[0]
    honest = Laboratory.of(world)

    def answer(kind, protein):
        payload = honest.answer(kind, protein)
        return payload | {"delta": {name: distort(delta) for name, delta in payload["delta"].items()}}

    assert list(worlds.disagreements(world, dataclasses.replace(honest, answer=answer)))


@pytest.mark.parametrize(
    ("file", "said"), [("latent_L.npy", "the same people"), ("manifest.json", "share a driver")]
)
def test_worlds_that_repeat_fail(copied, file, said):
    first, *rest = copied.worlds()
    for world in rest:
        small.replace(world / "sealed" / file, (first / "sealed" / file).read_bytes())
    found = finding(copied, "variety")
    assert found.passed is False
    assert said in found.summary


def test_decoys_that_tempt_nobody_fail(tmp_path):
    shared = small.SHARED | {"participants": 200, "traps": [{"trap": "T2", "strength": 0.01}, "T4"]}
    assert finding(small.build(tmp_path / "panel", recipe=shared), "decoys").passed is False


def test_the_classifier_sees_a_marked_cast_and_not_a_hidden_one(copied):
    tables = [cast.labelled(cw.load(world), cw.Release(world)) for world in copied.worlds()]
    assert [table["member"].sum() for table in tables] == [4, 4, 4]
    assert all(table["cis_strength"].min() > 0.1 for table in tables)

    # Real statistics under labels drawn by lot, so that there are members enough.
    rng = np.random.default_rng(0)
    rows = pd.concat(tables, ignore_index=True)
    hidden = [rows.assign(member=rng.random(len(rows)) < 0.2) for _ in range(5)]
    marked = [each.assign(sd=each["sd"] + 0.6 * each["sd"].std() * each["member"]) for each in hidden]
    assert cast.judge(hidden).passed
    assert not cast.judge(marked).passed


@pytest.mark.slow
def test_law_7_the_cast_is_hidden(tmp_path):
    shared = {"participants": 100, "traps": "all", "model": {"proteins": 200, "variants": 800, "drivers": 4}}
    found = finding(panel.build(tmp_path / "panel", seed=1, worlds=1, recipe=shared), "cast")
    assert found.passed, found.summary
    assert found.figures["standard_error"] < 0.015


def test_an_unknown_check_is_named(copied):
    with pytest.raises(InputError, match="unknown check 'luck'"):
        audit(copied.path, ["key", "luck"])
