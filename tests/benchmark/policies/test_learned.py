"""The learner, and what it makes of experiments. `timings/tiers.py` measures its scores."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from causalworld.benchmark import policies
from causalworld.benchmark.episodes import run_policy
from causalworld.benchmark.policies import learner
from causalworld.benchmark.policies.beliefs import Precision, lineages_of
from causalworld.benchmark.policies.features import Features, ReleaseFeatures
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build, frontier

KNOCKDOWN = Precision("last", error=0.02, off_target=0.04, off_target_size=0.3)
SIZE = 0.3


def believed(roles, parent=(), link=(), sharer=()):
    """The lineages of proteins that each have one role with some chance, as in {"a": ("inhibit", 0.5)}."""
    chances = pd.DataFrame(0.0, list(roles), learner.ROLES)
    for protein, (role, chance) in roles.items():
        chances.loc[protein, role] = chance
    ties = (pd.Series(dict(each), dtype=object) for each in (parent, link, sharer))
    sizes = pd.DataFrame(SIZE, list(roles), learner.VISITS)
    return lineages_of(Features(None, None, *ties, None, None), learner.Judgement(chances, None, sizes))


def test_a_null_result_for_one_of_a_pair_is_evidence_for_the_other():
    (pair,) = believed(dict.fromkeys("ab", ("pair to inhibit", 0.9)), sharer={"a": "b", "b": "a"})
    assert pair.shares["inhibit"].tolist() == pytest.approx([0.45, 0.45])
    pair.learn("a", KNOCKDOWN, 0.0)
    assert pair.shares.loc["a", "inhibit"] < 0.01 < 0.8 < pair.shares.loc["b", "inhibit"]


def test_a_regulator_is_as_likely_as_its_driver_and_a_negative_link_turns_its_direction():
    (lineage,) = believed({"driver": ("inhibit", 0.6)}, parent={"driver": "above"}, link={"driver": -0.5})
    assert lineage.shares.loc["above"].tolist() == pytest.approx([0, 0.6, 0])
    lineage.learn("driver", KNOCKDOWN, -SIZE)
    assert lineage.shares.loc["above", "activate"] > 0.95


def test_an_experiment_is_worth_most_where_there_is_doubt_and_when_it_is_precise():
    unlikely, doubtful, sure = believed(
        {"a": ("inhibit", 0.02), "b": ("inhibit", 0.5), "c": ("inhibit", 0.98)}
    )
    worth = doubtful.worth("b", KNOCKDOWN)
    assert 0.2 < worth < 0.25  # Certainty would be worth p(1 - p).
    assert worth > 10 * max(unlikely.worth("a", KNOCKDOWN), sure.worth("c", KNOCKDOWN))
    assert worth > 2 * doubtful.worth("b", Precision("last", 0.3, 0.04, 0.3))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    recipe, folder = frontier(2, Recipe(seed=12)), tmp_path_factory.mktemp("frontier") / "world"
    build(recipe).save(folder, **recipe.presentation)
    return folder


def test_turning_every_protein_upside_down_only_swaps_the_directions(folder):
    features, networks = ReleaseFeatures(folder / "release").causal, learner.shipped("learned")
    upright = learner.judge(features, networks)
    turned = learner.judge(features._replace(signed=-features.signed), networks)
    assert (upright.roles["inhibit"] - upright.roles["activate"]).abs().max() > 0.5
    assert np.allclose(
        turned.roles[["inhibit", "activate"]], upright.roles[["activate", "inhibit"]], atol=1e-5
    )
    assert np.allclose(turned.mechanisms, upright.mechanisms, atol=1e-5)


def test_learned_buys_experiments_and_beats_the_shortcut_which_buys_none(folder, tmp_path):
    learned, shortcut = (
        run_policy(folder, policies.find(name, rubric="1.0"), out=tmp_path / name, rubric="1.0")
        for name in ("learned", "shortcut")
    )
    assert learned.spent > shortcut.spent == 0
    total, by_tells = learned.score.TOTAL, shortcut.score.TOTAL
    assert total > max(by_tells + 20, 55)
    claims = json.loads((tmp_path / "learned/work/submission.json").read_text())["drivers"]
    assert all(0 < claim["probability"] <= 1 for claim in claims)


def test_in_a_null_world_learned_loses_little(tmp_path):
    recipe = frontier(2, Recipe(seed=12, model={"null": True}))
    build(recipe).save(tmp_path / "world", **recipe.presentation)
    result = run_policy(tmp_path / "world", policies.find("learned", rubric="1.0"), rubric="1.0")
    assert result.score.target_identification > 50


@pytest.mark.slow
def test_the_training_script_fits_networks_that_find_the_drivers_of_its_worlds(tmp_path):
    script = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "train_policies.py"))
    examples = [script["example_of"](number, tmp_path) for number in range(2)]
    network = script["fit"](examples, "learned", 0)
    assert {name: each.shape for name, each in network.items()} == {
        name: each.shape for name, each in learner.shipped("learned")[0].items()
    }
    for example in examples:
        likeliest = learner.judge(example.features["learned"], [network]).roles["none"].idxmin()
        truth = example.key.manifest
        partners = [pair.partner for pair in truth.pairs]
        assert likeliest in [*(driver.molecule for driver in truth.drivers), *partners, *truth.surrogates]
