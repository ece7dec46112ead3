"""The rubrics, and which of them scores a world."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from causalworld.base.errors import unknown
from causalworld.benchmark.rubric import paper, probabilistic
from causalworld.benchmark.rubric.components import Loss
from causalworld.benchmark.rubric.submission import Submission
from causalworld.formats.sealed import AnswerKey, read_tier


@dataclass(frozen=True, eq=False)
class Rubric:
    """All that depends on the rubric. Other code asks this, and never looks at the version.

    Attributes:
        version: Its name in commands and in stored scores.
        components: The fields of a score that add up to its total, and the most that each gives.
        points: Those fields, apart from the phenotype's, given the proteins with a delivered experiment.
        losses: The points that each protein lost, given also the proteins that were spoken of or have a role.
        runs: The folder of a panel that holds its episodes, so that none are mixed.
        probabilistic: Whether claims have probabilities, and are judged with surrogates and suspects as targets.
        pays_for_experiments: Whether the oracle's log counts.
        fills_phenotype: Whether those whom a phenotype leaves out get its mean.
        keeps_unfloored: Whether a score also has its total before the floor at 0.
        note_on_losses: What a reader of `losses` must know.
    """

    version: str
    components: Mapping[str, int]
    points: Callable[[AnswerKey, Submission, set[str]], dict[str, float]]
    losses: Callable[[AnswerKey, Submission, set[str], Sequence[str]], Iterator[Loss]]
    runs: str
    probabilistic: bool = False
    pays_for_experiments: bool = False
    fills_phenotype: bool = False
    keeps_unfloored: bool = False
    note_on_losses: str = ""

    @property
    def brief(self) -> str:
        """What an agent is told of it."""
        return (Path(__file__).with_name("briefs") / f"{self.version}.md").read_text(encoding="utf-8")


PAPER = Rubric(
    "0.9",
    paper.COMPONENTS,
    paper.points,
    paper.losses,
    runs="runs",
    pays_for_experiments=True,
    note_on_losses="This rubric multiplies recall by precision, so a protein's loss is what mending it would gain, "
    "one protein after another. A pair's loss stands under its driver, and includes not testing it.",
)
PROBABILISTIC = Rubric(
    "1.0",
    probabilistic.COMPONENTS,
    probabilistic.points,
    probabilistic.losses,
    runs="runs-1.0",
    probabilistic=True,
    fills_phenotype=True,
    keeps_unfloored=True,
)
RUBRICS = {rubric.version: rubric for rubric in (PAPER, PROBABILISTIC)}
BY_TIER = {"frontier": PROBABILISTIC}

RubricChoice = Rubric | str | None
"""A rubric, or its version. With None the world chooses."""


def find_rubric(chosen: Rubric | str) -> Rubric:
    if isinstance(chosen, Rubric):
        return chosen
    if chosen not in RUBRICS:
        raise unknown("rubric", chosen, RUBRICS)
    return RUBRICS[chosen]


def rubric_of(world: str | Path, chosen: RubricChoice = None) -> Rubric:
    return BY_TIER.get(read_tier(Path(world)), PAPER) if chosen is None else find_rubric(chosen)
