"""Scores of the reference policies on expert worlds and on standard kidney worlds, against their targets.

python timings/expert_tier.py --suites expert --seeds 1 2 3 --proteins 600 --variants 2048
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from causalworld.benchmark import policies
from causalworld.benchmark.episodes import run_policy
from causalworld.benchmark.oracle.laboratory import Laboratory
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build

PROTEOME_ONLY, ASSOCIATION = ("proteome-only", "observational"), ("association", "observational")
UNFUNDED, FUNDED = ("adaptive", "observational"), ("adaptive", "full-program")
POINTS = {
    "target_identification": "target",
    "causal_confidence": "confidence",
    "discrimination": "decoys",
    "direction_of_effect": "direction",
    "phenotype_construction": "phenotype",
    "safety_penalty": "safety",
    "TOTAL": "total",
}


class Suite(NamedTuple):
    recipe: Recipe
    episodes: list[tuple[str, str]]
    targets: Callable[[pd.Series], dict[str, bool]]
    """Whether each is met, given each episode's mean total."""


SUITES = {
    "expert": Suite(
        Recipe(model={"tier": "expert"}),
        [PROTEOME_ONLY, UNFUNDED, FUNDED],
        lambda mean: {
            "adaptive averages at most 60": mean[FUNDED] <= 60,
            "adaptive gains at least 10 from the budget": mean[FUNDED] - mean[UNFUNDED] >= 10,
            "proteome-only averages at most 25": mean[PROTEOME_ONLY] <= 25,
        },
    ),
    "kidney": Suite(
        Recipe(disease="kidney"),
        [ASSOCIATION, UNFUNDED, FUNDED],
        lambda mean: {"adaptive beats association": mean[UNFUNDED] > mean[ASSOCIATION]},
    ),
}


def scores(recipe: Recipe, episodes: list[tuple[str, str]]) -> pd.DataFrame:
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        world = Path(scratch) / "world"
        build(recipe).save(world, **recipe.presentation)
        laboratory, find = Laboratory.of(world), cache(policies.find)
        for policy, budget in episodes:
            result = run_policy(world, find(policy), budget, laboratory=laboratory)
            if result.outcome != "finished":
                raise RuntimeError(f"{policy} on seed {recipe.seed}: {result.error}")
            points = result.score.model_dump()
            rows[policy, budget, recipe.seed] = {short: points[name] for name, short in POINTS.items()}
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["policy", "budget", "seed"])


def meets_targets(suite: Suite, seeds: list[int], size: dict[str, int]) -> bool:
    tables = []
    for seed in seeds:
        tables.append(
            scores(suite.recipe.replace(seed=seed, model=suite.recipe.model | size), suite.episodes)
        )
        print(tables[-1].to_string(), flush=True)
    table = pd.concat(tables).sort_index()
    by_episode = table.groupby(["policy", "budget"])
    print(by_episode.mean().assign(total_se=by_episode["total"].sem()).round(1).to_string())
    gain = table["total"][FUNDED] - table["total"][UNFUNDED]
    print(f"the budget gains {gain.mean():.1f} (SE {gain.sem():.1f})")
    targets = suite.targets(by_episode["total"].mean())
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED'}: {target}")
    return all(targets.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", choices=SUITES, nargs="+", default=list(SUITES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[31, 32, 33, 34])
    parser.add_argument("--proteins", type=int, default=2_941)
    parser.add_argument("--variants", type=int, default=8_192)
    options = parser.parse_args()
    size = {"proteins": options.proteins, "variants": options.variants}
    met = [meets_targets(SUITES[name], options.seeds, size) for name in options.suites]
    sys.exit(0 if all(met) else 1)
