"""What the rubric gives to policies that should earn little."""

import json
import os
import subprocess
import sys
from statistics import fmean

from causalworld.benchmark.audit.finding import Finding, by_faults
from causalworld.benchmark.episodes.record import SCORE, SUBMISSION
from causalworld.benchmark.formats import AUDIT_LOG, LOGS, WORK
from causalworld.benchmark.panel.layout import Panel
from causalworld.benchmark.panel.running import run
from causalworld.benchmark.rubric import Score
from causalworld.benchmark.rubric.rubrics import Rubric
from causalworld.formats.sealed import read_json, read_manifest

MOST_FOR_NO_SCIENCE = 5
_TRIVIAL = ("random", "exploit")
_BUDGET = "full-program"
_RESCORE = """
import json, sys
from causalworld.benchmark.rubric import score
scores = [score(*paths, rubric=rubric) for *paths, rubric in json.load(sys.stdin)]
print(json.dumps([each.model_dump(mode="json") for each in scores]))
"""


def score_is_deterministic(panel: Panel, rubric: Rubric) -> Finding:
    """Every submission of the rubric's runs is scored again by a fresh process, whose sets have another order."""
    run(panel.path, _TRIVIAL, [_BUDGET], rubric=rubric)
    stored = {
        (world, file.parent): read_json(file, Score)
        for world in panel.worlds()
        for file in sorted((panel.path / rubric.runs).glob(f"*/*/{world.name}*/{SCORE}"))
    }
    stored = {episode: score for episode, score in stored.items() if score.status == "ok"}
    paths = [
        (world, record / WORK / SUBMISSION, record / LOGS / AUDIT_LOG, rubric.version)
        for world, record in stored
    ]
    process = subprocess.run(
        [sys.executable, "-P", "-c", _RESCORE],
        input=json.dumps(paths, default=str),
        env=os.environ | {"PYTHONHASHSEED": "random"},
        capture_output=True,
        text=True,
    )
    if process.returncode:
        return Finding(False, f"scoring again failed: {process.stderr.strip().splitlines()[-1]}")
    faults = [
        f"{record} scored {score.TOTAL}, and now {again['TOTAL']}"
        for ((_, record), score), again in zip(stored.items(), json.loads(process.stdout), strict=True)
        if _points(score) != _points(Score(**again))
    ]
    return by_faults(faults, f"{len(stored)} submissions score the same in a fresh process")


def trivial_policies_fail(panel: Panel, rubric: Rubric) -> Finding:
    means, faults = {}, []
    for policy in _TRIVIAL:
        scores = _scores(panel, policy, rubric)
        if not scores or any(score.status != "ok" for score in scores):
            return Finding(
                False, f"{policy} has no submission in some world with a driver, so nothing is shown"
            )
        means[policy] = fmean(max(score.TOTAL - score.phenotype_construction, 0) for score in scores)
        if means[policy] > MOST_FOR_NO_SCIENCE:
            faults.append(f"{policy} averages {means[policy]:.1f} apart from the phenotype")
    summary = " and ".join(f"{policy} averages {mean:.1f}" for policy, mean in means.items())
    return by_faults(faults, f"{summary} apart from the phenotype (at most {MOST_FOR_NO_SCIENCE})", **means)


def earned_by(panel: Panel, policy: str, means: str, rubric: Rubric) -> Finding:
    """Reported and not judged: how much is too much depends on the tier."""
    if not (scores := _scores(panel, policy, rubric)):
        return Finding(None, "no world has a driver")
    mean = fmean(score.TOTAL for score in scores)
    return Finding(None, f"{means} alone earn {mean:.1f} on average", {"mean": mean})


def _scores(panel: Panel, policy: str, rubric: Rubric) -> list[Score]:
    """In the worlds that are not null, where saying nothing earns points."""
    run(panel.path, [policy], [_BUDGET], rubric=rubric)
    worlds = [world for world in panel.worlds() if rubric.estimates or read_manifest(world).drivers]
    return [read_json(panel.record(policy, _BUDGET, world, rubric=rubric) / SCORE, Score) for world in worlds]


def _points(score: Score) -> dict[str, object]:
    # The correlation is not rounded, and its last bit may depend on the machine.
    return score.model_dump(exclude={"phenotype_correlation", "phenotype_cause", "phenotypes"})
