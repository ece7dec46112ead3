"""Scores of the reference policies on network, frontier, expert and standard kidney worlds, against their targets.

    python timings/tiers.py --suites expert --seeds 1 2 3 --proteins 600 --variants 2048

Frontier worlds take turns between the diseases, and every third is messy. Nothing was tuned on the default seeds.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalworld import World
from causalworld.benchmark import policies
from causalworld.benchmark.episodes import run_policy
from causalworld.benchmark.oracle.laboratory import Laboratory
from causalworld.benchmark.policies.answer import Answer
from causalworld.benchmark.policies.effects.learned import LearnedEffects
from causalworld.benchmark.rubric import quantitative
from causalworld.benchmark.rubric.probabilistic import true_shares
from causalworld.benchmark.rubric.rubrics import find_rubric
from causalworld.benchmark.rubric.submission import Submission
from causalworld.core.plan.claims import NETWORK_DISEASES, Truth
from causalworld.formats.recipe import Recipe
from causalworld.formats.sealed import AnswerKey
from causalworld.models.network.experiments import cell_slopes, draw_screen
from causalworld.recipes import build

NONE, FULL = "observational", "full-program"
POINTS = {
    "target_identification": "target",
    "causal_confidence": "confidence",
    "discrimination": "decoys",
    "direction_of_effect": "direction",
    "phenotype_construction": "phenotype",
    "safety_penalty": "safety",
    "effects": "effects",
    "targets": "targets",
    "TOTAL": "total",
}
BINS, MOST_STANDARD_ERRORS = [0, 0.1, 0.35, 0.65, 0.9, 1], 3
SCREENS, PLANNED_LENGTHS, REDRAWS = 10, (100, 150, 200), 30


class Suite(NamedTuple):
    recipes: Callable[[int], Recipe]
    seeds: range
    rubric: str
    episodes: list[tuple[str, str]]
    targets: Callable[[pd.Series], dict[str, bool]]
    """Whether each is met, given each episode's mean total."""
    rising: bool = False
    """Whether each episode must beat the one before it."""


SUITES = {
    "network": Suite(
        lambda seed: Recipe(disease="network"),
        range(601, 613),
        "2.0",
        [("association", NONE), ("cis-mr", NONE), ("learned", NONE), ("learned", FULL), ("informed", NONE)],
        lambda mean: {
            "association averages at most 10": mean["association", NONE] <= 10,
            "learned averages 45 to 70": 45 <= mean["learned", FULL] <= 70,
            "learned gains at least 8 from the budget": mean["learned", FULL] - mean["learned", NONE] >= 8,
            "informed averages at least 85": mean["informed", NONE] >= 85,
        },
        rising=True,
    ),
    "frontier": Suite(
        lambda seed: Recipe(
            disease=("cardiac", "kidney")[seed % 2], messy=seed % 3 == 0, model={"tier": "frontier"}
        ),
        range(401, 413),
        "1.0",
        [("shortcut", FULL), ("adaptive", FULL), ("learned", NONE), ("learned", FULL), ("omniscient", FULL)],
        lambda mean: {
            "learned averages 55 to 85": 55 <= mean["learned", FULL] <= 85,
            "learned gains at least 10 from the budget": mean["learned", FULL] - mean["learned", NONE] >= 10,
            "learned beats adaptive": mean["learned", FULL] > mean["adaptive", FULL],
            "shortcut averages at most 15": mean["shortcut", FULL] <= 15,
            "omniscient averages at least 99": mean["omniscient", FULL] >= 99,
        },
    ),
    "expert": Suite(
        lambda seed: Recipe(model={"tier": "expert"}),
        range(31, 35),
        "0.9",
        [("proteome-only", NONE), ("adaptive", NONE), ("adaptive", FULL)],
        lambda mean: {
            "adaptive averages at most 60": mean["adaptive", FULL] <= 60,
            "adaptive gains at least 10 from the budget": mean["adaptive", FULL] - mean["adaptive", NONE]
            >= 10,
            "proteome-only averages at most 25": mean["proteome-only", NONE] <= 25,
        },
    ),
    "kidney": Suite(
        lambda seed: Recipe(disease="kidney"),
        range(31, 35),
        "0.9",
        [("association", NONE), ("adaptive", NONE), ("adaptive", FULL)],
        lambda mean: {"adaptive beats association": mean["adaptive", NONE] > mean["association", NONE]},
    ),
}


def play(recipe: Recipe, suite: Suite) -> tuple[pd.DataFrame, list[dict[str, Any]], dict[Any, float]]:
    """Each episode's points, every claim of `learned`, and what each way of buying screens earns."""
    rows, claims, world = {}, [], build(recipe)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "world"
        world.save(folder, **recipe.presentation)
        shown = {*find_rubric(suite.rubric).components, "TOTAL"}
        laboratory, find = Laboratory.of(folder), cache(policies.find)
        for policy, budget in suite.episodes:
            out, rubric = Path(scratch) / policy / budget, suite.rubric
            result = run_policy(
                folder, find(policy, rubric=rubric), budget, out, laboratory=laboratory, rubric=rubric
            )
            if result.outcome != "finished":
                raise RuntimeError(f"{policy} on seed {recipe.seed}: {result.error}")
            points = result.score.model_dump()
            rows[policy, budget, recipe.seed] = {
                short: points[name] for name, short in POINTS.items() if name in shown
            }
            if policy == "learned" and rubric == "1.0":
                claims += [{"budget": budget} | each for each in marked(out, world.truth)]
        plans = by_plan(world, folder) if suite.rubric == "2.0" else {}
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["policy", "budget", "seed"]), claims, plans


def by_plan(world: World, folder: Path) -> dict[Any, float]:
    """What `learned` averages over redrawn screens: as it buys them, and with lists of each length chosen in one go."""
    before, slopes, key = (
        LearnedEffects().screens(folder / "release"),
        cell_slopes(world),
        AnswerKey.read(folder),
    )
    rng, gains = np.random.RandomState(0), before.gains()

    def planned(length: int) -> Iterator[Any]:
        times = np.zeros(len(world.proteins))
        for _ in range(SCREENS):
            yield (genes := np.argsort(gains(length, times) - gains(length, times + 1))[:length])
            times[genes] += 1

    def earned(plan: list[Any]) -> float:
        screens = deepcopy(before)
        for bought in range(SCREENS):
            genes = plan[bought] if plan else screens.choose(SCREENS - bought)
            screens.add(genes, draw_screen(slopes[:, genes], rng))
        answer = Answer.of_effects(pd.DataFrame(screens.means().T, world.proteins, NETWORK_DISEASES), {})
        points = quantitative.points(key, Submission(effects=answer.effects, targets=answer.targets), set())
        return points["effects"] + points["targets"]

    plans = {"adaptive": [], **{length: list(planned(length)) for length in PLANNED_LENGTHS}}
    return {name: np.mean([earned(plan) for _ in range(REDRAWS)]) for name, plan in plans.items()}


def marked(record: Path, truth: Truth) -> Iterator[dict[str, float]]:
    shares = true_shares(truth)
    for claim in json.loads((record / "work/submission.json").read_text())["drivers"]:
        inhibit, activate, surrogate = shares.get(claim["molecule"], (0, 0, 0))
        right = {"inhibit": inhibit, "activate": activate, "unknown": inhibit + activate}[claim["direction"]]
        flagged = claim["outcome_alignment"] == "misaligned"
        yield {"stated": claim["probability"], "right": surrogate if flagged else right}


def is_calibrated(claims: pd.DataFrame) -> bool:
    """In each bin, the claims that are right must be within three standard errors of what was stated."""
    claims = claims.assign(variance=claims["stated"] * (1 - claims["stated"]))
    bins = claims.groupby(["budget", pd.cut(claims["stated"], BINS).rename("bin")], observed=True)
    table = bins[["stated", "right"]].mean().assign(claims=bins.size())
    table["z"] = (bins["right"].sum() - bins["stated"].sum()) / bins["variance"].sum() ** 0.5
    print(table.round(3).to_string())
    return bool((table["z"].abs() < MOST_STANDARD_ERRORS).all())


def meets_targets(suite: Suite, seeds: list[int] | None, size: dict[str, int]) -> bool:
    tables, claims, plans = [], [], {}
    for seed in seeds or suite.seeds:
        recipe = suite.recipes(seed)
        table, more, plans[seed] = play(recipe.replace(seed=seed, model=recipe.model | size), suite)
        tables, claims = [*tables, table], claims + more
        print(table.to_string(), flush=True)
    table = pd.concat(tables).sort_index()
    by_episode = table.groupby(["policy", "budget"])
    print(by_episode.mean().assign(total_se=by_episode["total"].sem()).round(1).to_string())
    by_budget = table["total"].unstack("budget")
    gains = (by_budget[FULL] - by_budget[NONE]).dropna().groupby("policy")
    print("The budget gains:", gains.agg(["mean", "sem"]).round(1).to_string(), sep="\n")
    targets = suite.targets(by_episode["total"].mean())
    totals = table["total"].unstack("seed")
    steps = pairwise(suite.episodes if suite.rising else ())
    leads = {(below, above): totals.loc[above] - totals.loc[below] for below, above in steps}
    if len(earned := pd.DataFrame(plans)):
        print("Screens earn:", earned.mean(axis="columns").round(1).to_string(), sep="\n")
        best = earned.drop("adaptive").mean(axis="columns").idxmax()
        leads["the best plan made in one go", "adaptive buying"] = earned.loc["adaptive"] - earned.loc[best]
    for (below, above), lead in leads.items():
        target = f"{above} leads {below} by {lead.mean():.2f}, over three standard errors of {lead.sem():.2f}"
        targets[target] = lead.mean() > MOST_STANDARD_ERRORS * lead.sem()
    if claims:
        targets["learned is calibrated"] = is_calibrated(pd.DataFrame(claims))
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED'}: {target}")
    return all(targets.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", choices=SUITES, nargs="+", default=list(SUITES))
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--proteins", type=int, default=2_941)
    parser.add_argument("--variants", type=int, default=8_192)
    options = parser.parse_args()
    size = {"proteins": options.proteins, "variants": options.variants}
    met = [meets_targets(SUITES[name], options.seeds, size) for name in options.suites]
    sys.exit(0 if all(met) else 1)
