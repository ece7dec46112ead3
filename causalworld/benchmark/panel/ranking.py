"""The leaderboard. The world is the unit, so intervals are over worlds, and differences are paired."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from scipy import special

from causalworld.benchmark.episodes.record import SUBMISSION, WORK, Result, read_result
from causalworld.benchmark.oracle.laboratory import BUDGETS
from causalworld.benchmark.panel.layout import Panel
from causalworld.benchmark.rubric.components import COMPONENTS
from causalworld.benchmark.rubric.notes import Notes
from causalworld.benchmark.rubric.submission import read_submission
from causalworld.core.errors import InputError, unknown
from causalworld.formats.ids import molecule_ids
from causalworld.formats.sealed import Manifest, read_manifest
from causalworld.formats.sums import world_id


@dataclass(frozen=True)
class Mean:
    """With the half-width of its 95% t interval, which one world alone does not give."""

    mean: float
    margin: float | None
    worlds: int


@dataclass(frozen=True)
class Standing:
    """One entrant with one budget. A crash counts as 0; a fault is ours, and is left out of the means."""

    entrant: str
    budget: str
    total: Mean | None
    against: str | None
    lead: Mean | None
    """Over `against`, in the worlds that both have played."""
    components: dict[str, float]
    pairs_found: dict[str, tuple[int, int]]
    """By trap: the pairs whose driver was claimed or that an abstention of two held, and the pairs planted."""
    crashes: int
    faults: int


def leaderboard(
    path: str | Path, *, split: str | None = None, null: bool = True, against: str | None = None
) -> list[Standing]:
    """Every entrant under `runs/`, best first within each budget. Each is paired with `against`, or the next."""
    panel = Panel(path)
    truths = {world: read_manifest(world) for world in panel.worlds(split)}
    truths = {world: truth for world, truth in truths.items() if null or truth.drivers}
    entrants = sorted(folder.name for folder in panel.path.glob("runs/*") if folder.is_dir())
    if against is not None and against not in entrants:
        raise unknown("entrant", against, entrants)
    for folder in panel.path.glob("runs/*/*"):
        if folder.is_dir() and folder.name not in BUDGETS:
            raise InputError(f"{folder} is misplaced: {unknown('budget', folder.name, BUDGETS)}")
    standings = []
    for budget in reversed(BUDGETS):
        played = [_Played(panel, entrant, budget, truths) for entrant in entrants]
        ranked = sorted((each for each in played if each.outcomes), key=_Played.rank)
        for place, each in enumerate(ranked):
            rivals = (
                [other for other in ranked if other.entrant == against] if against else ranked[place + 1 :]
            )
            standings.append(each.standing(rivals[0] if rivals and rivals[0] is not each else None))
    if not standings:
        raise InputError(f"{path} has no episodes in these worlds; `causalworld panel run` plays some")
    return standings


def _mean(values: Sequence[float]) -> Mean:
    count = len(values)
    margin = float(special.stdtrit(count - 1, 0.975)) * stdev(values) / count**0.5 if count > 1 else None
    return Mean(fmean(values), margin, count)


def _result(record: Path, world: Path, budget: str) -> Result:
    """Whoever plays an agent chooses its record's folder, and may choose the wrong one."""
    result = read_result(record)
    if result.budget != budget:
        raise InputError(f"{record} is misplaced: it was played with the budget {result.budget}")
    if result.world_id != world_id(world):
        raise InputError(f"{record} is misplaced: it was played in another world, with id {result.world_id}")
    return result


class _Played:
    def __init__(self, panel: Panel, entrant: str, budget: str, truths: Mapping[Path, Manifest]) -> None:
        self.entrant, self._budget, self._truths = entrant, budget, truths
        records = {world: panel.record(entrant, budget, world) for world in truths}
        self._records = {world: record for world, record in records.items() if record.is_dir()}
        results = {world: _result(record, world, budget) for world, record in self._records.items()}
        self.outcomes = [result.outcome for result in results.values()]
        self.scores = {world: result.score for world, result in results.items() if result.score}

    def rank(self) -> float:
        return -fmean(score.TOTAL for score in self.scores.values()) if self.scores else 1

    def standing(self, rival: "_Played | None") -> Standing:
        scores, theirs = self.scores, rival.scores if rival else {}
        leads = [score.TOTAL - theirs[world].TOTAL for world, score in scores.items() if world in theirs]
        return Standing(
            self.entrant,
            self._budget,
            total=_mean([score.TOTAL for score in scores.values()]) if scores else None,
            against=rival.entrant if rival and leads else None,
            lead=_mean(leads) if leads else None,
            components={
                name: fmean(getattr(score, name) for score in scores.values())
                for name in COMPONENTS
                if scores
            },
            pairs_found=self._pairs_found(),
            crashes=self.outcomes.count("crashed"),
            faults=self.outcomes.count("fault"),
        )

    def _pairs_found(self) -> dict[str, tuple[int, int]]:
        found = defaultdict(list)
        for world, score in self.scores.items():
            truth = self._truths[world]
            named: set[object] = set()
            if score.status == "ok":
                proteins = frozenset(molecule_ids(truth.proteins))
                answer = read_submission(self._records[world] / WORK / SUBMISSION, proteins, Notes())
                named = {*answer.scored_claims, *answer.abstentions}
            for pair in truth.pairs:
                found[pair.trap].append(bool(named & {pair.causal, frozenset((pair.causal, pair.partner))}))
        return {trap: (sum(hits), len(hits)) for trap, hits in sorted(found.items())}
