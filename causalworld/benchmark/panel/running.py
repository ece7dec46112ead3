"""Runs reference policies on a panel. Run again, it plays the episodes that have no score yet."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path

from causalworld.base.progress import Progress, unreported
from causalworld.benchmark import policies as reference
from causalworld.benchmark.episodes import run_policy
from causalworld.benchmark.oracle.laboratory import BUDGETS, dollars, open_world
from causalworld.benchmark.panel.layout import Panel, clear_fault, has_score, rubric_for, working_on
from causalworld.benchmark.policies.catalogue import playable
from causalworld.benchmark.rubric.rubrics import Rubric, RubricChoice
from causalworld.estimators.pool import run_tasks


def run(
    path: str | Path,
    policies: Sequence[str] | None = None,
    budgets: Sequence[str] = tuple(BUDGETS),
    *,
    split: str | None = None,
    workers: int = 1,
    scheduler: str | None = None,
    progress: Progress = unreported,
    rubric: RubricChoice = None,
) -> int:
    """Play the reference policies' episodes that have no score yet, and count them. A wrong checksum stops it.

    Args:
        path: The panel's folder.
        policies: Names from `POLICIES`. By default all that suit the tier.
        budgets: Each world is played with each of these. By default all three.
        split: "development" or "held-out". By default both.
        workers: How many local processes to use. With 1 it runs in this process.
        scheduler: The address of a Dask cluster to run on instead.
        progress: Called with the worlds done and their total.
        rubric: The version to score by. By default the worlds choose.
    """
    for policy in policies or ():
        reference.find(policy)
    for budget in budgets:
        dollars(budget)
    panel = Panel(Path(path).absolute())
    worlds, played, rubric = panel.worlds(split), 0, rubric_for(panel, split, rubric)
    play = partial(_play, panel, rubric, list(product(playable(rubric, policies), dict.fromkeys(budgets))))
    with working_on(panel):
        progress(0, len(worlds))
        finished = run_tasks(play, worlds, workers=workers, scheduler=scheduler)
        for done, (_, count) in enumerate(finished, start=1):
            played += count
            progress(done, len(worlds))
    return played


def _play(panel: Panel, rubric: Rubric, episodes: list[tuple[str, str]], world: Path) -> int:
    left = [each for each in episodes if not has_score(panel.record(*each, world, rubric=rubric))]
    if not left:
        return 0
    laboratory, find = open_world(world), cache(reference.find)
    for policy, budget in left:
        record = panel.record(policy, budget, world, rubric=rubric)
        clear_fault(record)
        run_policy(world, find(policy, rubric=rubric), budget, record, laboratory=laboratory, rubric=rubric)
    return len(left)
