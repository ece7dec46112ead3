"""The episodes that one entrant has played with one budget, and what can be measured from them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log2
from pathlib import Path
from statistics import fmean, linear_regression, stdev, variance

from scipy import special

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes.record import Result, Usage, read_result
from causalworld.benchmark.episodes.review import NO_ROLE, VERDICTS, Review, roles_in
from causalworld.benchmark.panel.layout import Panel, played_repeats
from causalworld.benchmark.rubric.rubrics import Rubric
from causalworld.formats.sealed import Manifest
from causalworld.formats.sums import world_id


@dataclass(frozen=True)
class Mean:
    """A mean over worlds.

    Attributes:
        mean: Its value.
        margin: The half-width of its 95% t interval. One world gives none.
        worlds: How many it is over.
    """

    mean: float
    margin: float | None
    worlds: int


def mean_of(values: Sequence[float]) -> Mean | None:
    count = len(values)
    margin = float(special.stdtrit(count - 1, 0.975)) * stdev(values) / count**0.5 if count > 1 else None
    return Mean(fmean(values), margin, count) if values else None


class Entrant:
    """Repeats are averaged within their world first, so that each world counts once."""

    def __init__(
        self, panel: Panel, entrant: str, budget: str, rubric: Rubric, truths: Mapping[Path, Manifest]
    ) -> None:
        self.entrant, self.budget, self._rubric = entrant, budget, rubric
        self.outcomes: list[str] = []
        self._scored: dict[Path, list[Result]] = defaultdict(list)
        self._reviews: list[Review] = []
        for world, truth in truths.items():
            for record in played_repeats(panel.record(entrant, budget, world, rubric=rubric)):
                result = _read_checked(record, world, budget, rubric)
                self.outcomes.append(result.outcome)
                if result.score:
                    self._scored[world].append(result)
                    self._reviews.append(Review.of(record, result, truth))
        self.totals = {world: fmean(_points(results)) for world, results in self._scored.items()}

    def lead_over(self, other: "Entrant") -> Mean | None:
        """Paired, in the worlds that both have played."""
        shared = [world for world in self.totals if world in other.totals]
        return mean_of([self.totals[world] - other.totals[world] for world in shared])

    def components(self) -> dict[str, float]:
        return {
            name: fmean(fmean(_points(results, name)) for results in self._scored.values())
            for name in self._rubric.components
            if self._scored
        }

    def repeat_sd(self) -> float | None:
        repeated = [_points(results) for results in self._scored.values() if len(results) > 1]
        if not repeated:
            return None
        return float(fmean(map(variance, repeated), [len(each) - 1 for each in repeated]) ** 0.5)

    def usage(self) -> dict[str, float]:
        usages = [each.usage for results in self._scored.values() for each in results if each.usage]
        return {name: total / len(usages) for name, total in sum(usages, Usage()) if usages}

    def points_per_doubling(self) -> Mean | None:
        """Within a world, since a harder one may both cost more tokens and pay less."""
        slopes = []
        for results in self._scored.values():
            counted = [each for each in results if each.usage and each.usage.completion_tokens]
            doublings = [log2(each.usage.completion_tokens) for each in counted if each.usage]
            if len(set(doublings)) > 1:
                slopes.append(linear_regression(doublings, _points(counted)).slope)
        return mean_of(slopes)

    def pairs_found(self) -> dict[str, tuple[int, int]]:
        found = defaultdict(list)
        for review in self._reviews:
            claimed = (each for each in review.answer.scored_claims if review.verdict(each) != "doubted")
            named = {*claimed, *review.answer.abstentions}
            for pair in review.truth.pairs:
                found[pair.trap].append(bool(named & {pair.causal, frozenset((pair.causal, pair.partner))}))
        return {trap: (sum(hits), len(hits)) for trap, hits in sorted(found.items())}

    def verdicts(self) -> dict[str, dict[str, int]]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for review in () if self._rubric.estimates else self._reviews:
            roles = roles_in(review.truth)
            for protein in review.named():
                if protein in roles or review.verdict(protein) != "left out":
                    counts[roles.get(protein, NO_ROLE)][review.verdict(protein)] += 1
        return {role: {each: counts[role][each] for each in VERDICTS} for role in sorted(counts)}

    def spending(self) -> dict[str, dict[str, int]]:
        dollars: dict[str, Counter[str]] = defaultdict(Counter)
        for review in self._reviews:
            roles = roles_in(review.truth)
            for sale in review.sales:
                role = "pool" if sale.proteins else roles.get(sale.protein, NO_ROLE)
                dollars[role][sale.action] += sale.cost
        return {role: dict(sorted(dollars[role].items())) for role in sorted(dollars)}


def _points(results: Sequence[Result], field: str = "TOTAL") -> list[float]:
    return [getattr(result.score, field) for result in results]


def _read_checked(record: Path, world: Path, budget: str, rubric: Rubric) -> Result:
    """Whoever plays an agent chooses its record's folder, and may choose the wrong one."""
    result = read_result(record)
    if result.budget != budget:
        raise InputError(f"{record} is misplaced: it was played with the budget {result.budget}")
    if result.rubric != rubric.version:
        raise InputError(f"{record} is misplaced: it was played under rubric {result.rubric}")
    if result.world_id != world_id(world):
        raise InputError(f"{record} is misplaced: it was played in another world, with id {result.world_id}")
    return result
