"""The network tier's policies. `timings/tiers.py` measures their scores on full-size worlds."""

import json
import os
import runpy
import shutil
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from causalworld.base.errors import InputError
from causalworld.benchmark import panel, policies
from causalworld.benchmark.episodes import run_policy
from causalworld.benchmark.formats import AUDIT_LOG, LOGS, RESULT
from causalworld.benchmark.oracle import Laboratory
from causalworld.benchmark.policies.catalogue import playable
from causalworld.benchmark.policies.effects.baselines import shrunk
from causalworld.benchmark.policies.effects.features import Evidence
from causalworld.benchmark.policies.effects.instruments import EFFECTS, log_likelihoods, own_shares
from causalworld.benchmark.policies.effects.learned import WEIGHTS, beliefs_of
from causalworld.benchmark.policies.effects.outcomes import other_deaths
from causalworld.benchmark.policies.effects.screens import Screens
from causalworld.benchmark.policies.effects.summary import Loci, Study
from causalworld.benchmark.policies.learner import shipped
from causalworld.benchmark.rubric.rubrics import QUANTITATIVE
from causalworld.formats.release import Release
from causalworld.recipes import build, network

NONE, FULL = "observational", "full-program"


def saved(recipe, folder):
    build(recipe).save(folder / "world", **recipe.presentation)
    return folder / "world"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(network(2).replace(seed=5), tmp_path_factory.mktemp("network"))


@pytest.fixture(scope="module")
def laboratory(folder):
    return Laboratory.of(folder)


@pytest.fixture(scope="module")
def play(folder, laboratory):
    @cache
    def once(name, budget):
        out = folder.parent / name / budget
        result = run_policy(folder, policies.find(name), budget, out, laboratory=laboratory)
        assert result.outcome == "finished", result.error
        assert not result.score.warnings
        return result

    return lambda name, budget=FULL: once(name, budget)


def test_the_policies_rank_by_how_much_science_they_do(play, tmp_path):
    """On the mean of three worlds, since in a small one a lucky target is worth a step."""
    ladder = [
        ("association", NONE),
        ("cis-mr", NONE),
        ("learned", NONE),
        ("learned", FULL),
        ("informed", NONE),
    ]
    scores = [[play(*each).score.unfloored for each in ladder]]
    for seed in (6, 7):
        other = saved(network(2).replace(seed=seed), tmp_path / str(seed))
        run = partial(run_policy, other, laboratory=Laboratory.of(other))
        scores.append([run(policies.find(name), budget).score.unfloored for name, budget in ladder])
    totals = np.mean(scores, axis=0).tolist()
    assert totals == sorted(set(totals))
    assert play("association").score.effects < 0
    assert 85 < totals[-1] < 100


@pytest.mark.parametrize("name", ["random", "exploit"])
def test_guesses_lose_points_for_effects(play, name):
    assert play(name).score.effects < 0


def test_only_learned_spends_and_each_screen_is_another_list(play, folder):
    assert (play("learned").spent, play("cis-mr").spent, play("informed").spent) == (2_000_000, 0, 0)
    sales = (folder.parent / "learned" / FULL / LOGS / AUDIT_LOG).read_text().splitlines()
    assert len({tuple(json.loads(each)["proteins"]) for each in sales}) == 10


@pytest.mark.parametrize("name", ["association", "cis-mr", "learned"])
def test_a_policy_answers_the_same_with_no_key_in_reach(play, folder, laboratory, tmp_path, name):
    release = shutil.copytree(folder / "release", tmp_path / "release", copy_function=os.link)

    def blind(_, client, work):
        policies.find(name)(release, client, work)

    assert run_policy(folder, blind, laboratory=laboratory).score == play(name).score


def test_informed_fits_hazards_to_the_tables_of_the_release(play, folder, laboratory, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "world")
    file = copy / "release/kidney_failure_events.parquet"
    events = pd.read_parquet(file)
    events.sample(frac=1, random_state=0).set_axis(events.index).to_parquet(file)

    def misled(_, client, work):
        policies.find("informed")(copy / "release", client, work)

    score = run_policy(folder, misled, laboratory=laboratory).score
    assert score.heart_effects == play("informed").score.heart_effects
    assert score.kidney_effects < 5 < 25 < play("informed").score.kidney_effects


def test_other_deaths_are_those_that_the_register_gives_another_cause(folder):
    release = Release(folder)
    causes = release.table("mortality")["cause_icd10"]
    assert other_deaths(release)["event"].tolist() == causes.str.match("[CJG]", na=False).tolist()


def test_turning_every_protein_upside_down_turns_the_beliefs(folder):
    summary = Study(folder / "release").summary()
    loci = summary.loci._replace(proteins=-summary.loci.proteins)
    turned = summary._replace(marginal=-summary.marginal, joint=-summary.joint, loci=loci)
    one, other = (beliefs_of(Evidence(each).features, shipped(WEIGHTS)) for each in (summary, turned))
    assert np.abs(one @ EFFECTS).max() > 1
    assert np.allclose(one, other[:, ::-1], atol=1e-4)


def test_a_signal_counts_for_less_if_a_neighbour_shares_it_or_if_it_is_another_variants():
    def support(genes, slopes):
        loci = Loci(
            np.zeros(len(genes), int), np.array(genes), np.zeros((3, 1, 2)), np.tile(np.eye(2), (3, 1, 1))
        )
        return log_likelihoods(loci, np.array([slopes, [0, 0], [0, 0]]), 0.1)[0, EFFECTS == 3].item()

    alone = support([[0.2, 0.1]], [0.6, 0.3])
    assert alone > support([[0.2, 0.1], [0.4, 0.2]], [0.6, 0.3]) + 1
    assert alone > support([[0.2, 0.1]], [0.75, 0]) + 2


def test_genes_split_the_credit_for_a_signal_that_they_share_and_a_weak_one_gets_little():
    genes = np.array([[0.4, 0], [-0.4, 0], [0, 0.4], [0.4, 0], [0.05, 0], [0, 0]])
    shares = own_shares(Loci(np.array([0, 0, 0, 1, 2, 2]), genes, np.zeros((3, 1, 2)), None))
    assert shares[0] == shares[1] < 0.5 < shares[2] == pytest.approx(shares[3])
    assert shares[5] < shares[4] < 0.1


def test_shrinkage_does_about_as_well_as_the_true_prior():
    rng = np.random.default_rng(0)
    prior = 0.95 * (EFFECTS == 0) + 0.05 * np.isin(EFFECTS, (-2.3, -0.8, 0.8, 2.3)) / 4
    true, errors = rng.choice(EFFECTS, 4_000, p=prior), rng.uniform(0.2, 1.5, (4_000, 1))
    logs = -(((rng.normal(true[:, None], errors) - EFFECTS) / errors) ** 2) / 2
    best = softmax(logs, axis=1) * prior
    least = np.square(best @ EFFECTS / best.sum(axis=1) - true).sum()
    assert np.square(shrunk(logs) - true).sum() < 1.15 * least < 0.75 * np.square(true).sum()


def test_screens_go_where_there_is_doubt_and_move_on_once_it_is_settled():
    prior = np.tile(np.where(EFFECTS == 0, 1.0, 0.0), (400, 1))
    prior[:60] = softmax(np.where(np.isin(EFFECTS, (0, 3)), 0, -np.inf))
    screens = Screens(prior, 0.03, np.array([-0.6, -0.8]))
    first = screens.choose(1)
    assert set(first[:40]) <= set(range(60))
    screens.add(np.arange(10), np.array([[-0.065] * 5 + [0] * 5, [0] * 10]))
    means = screens.means()[0] / 0.03
    assert (means[:5] > 2.8).all() and (means[5:10] < 0.2).all() and np.allclose(means[10:60], 1.5)
    assert set(screens.choose(1)[:40]) <= set(range(10, 60))


def test_a_policy_is_refused_in_a_tier_where_it_has_no_meaning(
    cli, folder, laboratory, saved_world, tmp_path
):
    for world, name, where in ((folder, "adaptive", "in"), (saved_world, "informed", "outside")):
        refused = cli("episode", world, tmp_path / "out", "--policy", name)
        assert (refused.returncode, list(tmp_path.iterdir())) == (1, [])
        assert f"has no meaning {where} the network tier" in " ".join(refused.stderr.split())
    assert "has no meaning" in run_policy(folder, policies.find("ladder"), laboratory=laboratory).error


def test_a_panel_plays_the_policies_of_its_tier_however_few_its_people(cli, tmp_path):
    sizes = ("--proteins", 60, "--variants", 256, "--participants", 400, "--imaging", "none")
    cli(
        "panel",
        "build",
        tmp_path / "panel",
        "--tier",
        "network",
        "--worlds",
        1,
        "--seed",
        1,
        *sizes,
        check=True,
    )
    with pytest.raises(InputError, match="'shortcut' has no meaning in the network tier"):
        panel.run(tmp_path / "panel", ["random", "shortcut"])
    assert panel.run(tmp_path / "panel", budgets=[FULL]) == len(playable(QUANTITATIVE))
    results = [json.loads(file.read_text()) for file in (tmp_path / "panel").glob(f"runs-2.0/*/*/*/{RESULT}")]
    assert [each["error"] for each in results] == [None] * len(playable(QUANTITATIVE))


@pytest.mark.slow
def test_the_training_script_fits_a_network_that_finds_the_effects_of_its_world(tmp_path):
    script = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "train_policies.py"))
    example = script["network_example_of"](script["NETWORK_ROUND"].index(network(2)), tmp_path)
    features = example.evidence.features
    fitted = script["fit_effects"]([example], 0)
    assert all(each.shape == shipped(WEIGHTS)[0][name].shape for name, each in fitted.items())
    errors = beliefs_of(features, [fitted]) @ EFFECTS - example.labels
    assert np.square(errors).sum() < np.square(example.labels).sum() / 2
