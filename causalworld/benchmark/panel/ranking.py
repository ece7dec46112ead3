"""The leaderboard. The world is the unit, so intervals are over worlds, and differences are paired."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from causalworld.base.errors import InputError, unknown
from causalworld.base.output import is_litter
from causalworld.benchmark.oracle.laboratory import BUDGETS
from causalworld.benchmark.panel.entrants import Entrant, Mean, mean_of
from causalworld.benchmark.panel.layout import Panel, rubric_for
from causalworld.benchmark.rubric.rubrics import RUBRICS, RubricChoice
from causalworld.formats.sealed import read_manifest


@dataclass(frozen=True)
class Standing:
    """One entrant with one budget. A crash counts as 0; a fault is not the entrant's, and is left out.

    Attributes:
        entrant: Its name.
        budget: The budget's name.
        total: Its mean score, if it has any.
        against: The entrant that it is paired with.
        lead: Its lead over that one, in the worlds that both have played.
        components: The mean of each component of the score.
        pairs_found: By trap, the pairs whose driver was claimed, with a probability of at least a half, or that an
            abstention of two held; and the pairs planted.
        crashes, faults: How many episodes ended so.
        rank: Its place within the budget. It is None until it has a score in every world.
        episodes: How many have a score.
        repeat_sd: The SD of the score between repeats in one world, pooled over worlds.
        gains: The entrant's paired lead over itself with each smaller budget.
        usage: The means for an episode of the fields of `Usage`.
        points_per_doubling: The slope of the score on log2 of the tokens written, between repeats in one world.
        verdicts: By a protein's role: how often it was claimed, rejected and so on. Rubric 2.0 has none.
        spending: By a protein's role and the kind of experiment: the dollars spent in all.
    """

    entrant: str
    budget: str
    total: Mean | None
    against: str | None
    lead: Mean | None
    components: dict[str, float]
    pairs_found: dict[str, tuple[int, int]]
    crashes: int
    faults: int
    rank: int | None = None
    episodes: int = 0
    repeat_sd: float | None = None
    gains: dict[str, Mean] = field(default_factory=dict)
    usage: dict[str, float] = field(default_factory=dict)
    points_per_doubling: Mean | None = None
    verdicts: dict[str, dict[str, int]] = field(default_factory=dict)
    spending: dict[str, dict[str, int]] = field(default_factory=dict)


def leaderboard(
    path: str | Path,
    *,
    split: str | None = None,
    null: bool = True,
    against: str | None = None,
    rubric: RubricChoice = None,
) -> list[Standing]:
    """Every entrant, best first within each budget. Those that have not played every world come last.

    Args:
        path: The panel's folder.
        split: `development` or `held-out`. By default both.
        null: Whether null worlds count.
        against: The entrant with which each is paired. By default the next.
        rubric: Only the episodes played under this version count. By default the worlds choose.
    """
    panel = Panel(path)
    rubric = rubric_for(panel, split, rubric)
    runs = panel.path / rubric.runs
    truths = {world: read_manifest(world) for world in panel.worlds(split)}
    truths = {world: truth for world, truth in truths.items() if null or truth.drivers or truth.effects}
    entrants = sorted(folder.name for folder in runs.glob("*") if folder.is_dir())
    if against is not None and against not in entrants:
        raise unknown("entrant", against, entrants)
    for folder in runs.glob("*/*"):
        if folder.is_dir() and folder.name not in BUDGETS and not is_litter(folder):
            raise InputError(f"{folder} is misplaced: {unknown('budget', folder.name, BUDGETS)}")
    entries = [Entrant(panel, entrant, budget, rubric, truths) for budget in BUDGETS for entrant in entrants]
    entries = [entry for entry in entries if entry.outcomes]
    if not entries:
        used = [each for each in RUBRICS.values() if (panel.path / each.runs).is_dir() and each is not rubric]
        advice = (
            f"`--rubric {used[0].version}` ranks others" if used else "`causalworld panel run` plays some"
        )
        raise InputError(f"{path} has no episodes in these worlds under rubric {rubric.version}; {advice}")

    def order(entry: Entrant) -> tuple[bool, float]:
        return len(entry.totals) < len(truths), -fmean(entry.totals.values()) if entry.totals else 1

    standings = []
    for budget in reversed(BUDGETS):
        ranked = sorted((entry for entry in entries if entry.budget == budget), key=order)
        for place, entry in enumerate(ranked):
            others = [each for each in ranked if each.entrant == against] if against else ranked[place + 1 :]
            paired = others[0] if others and others[0] is not entry else None
            # Equal scores share a rank.
            rank = 1 + sum(order(each) < order(entry) for each in ranked)
            is_complete = len(entry.totals) == len(truths)
            own = [each for each in entries if each.entrant == entry.entrant]
            smaller_budgets = [each for each in own if BUDGETS[each.budget] < BUDGETS[budget]]
            standings.append(_standing(entry, rank if is_complete else None, paired, smaller_budgets))
    return standings


def _standing(
    entry: Entrant, rank: int | None, paired: Entrant | None, smaller_budgets: list[Entrant]
) -> Standing:
    lead = entry.lead_over(paired) if paired else None
    faults = entry.outcomes.count("fault")
    return Standing(
        entry.entrant,
        entry.budget,
        total=mean_of(list(entry.totals.values())),
        against=paired.entrant if paired and lead else None,
        lead=lead,
        components=entry.components(),
        pairs_found=entry.pairs_found(),
        crashes=entry.outcomes.count("crashed"),
        faults=faults,
        rank=rank,
        episodes=len(entry.outcomes) - faults,
        repeat_sd=entry.repeat_sd(),
        gains={each.budget: gain for each in smaller_budgets if (gain := entry.lead_over(each))},
        usage=entry.usage(),
        points_per_doubling=entry.points_per_doubling(),
        verdicts=entry.verdicts(),
        spending=entry.spending(),
    )
