"""A finished episode beside its world's truth."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes.record import SUBMISSION, Result
from causalworld.benchmark.formats import AUDIT_LOG, LOGS, WORK
from causalworld.benchmark.oracle.ledger import Sale, read_sales
from causalworld.benchmark.rubric import Score
from causalworld.benchmark.rubric.notes import Notes
from causalworld.benchmark.rubric.quantitative import best_targets
from causalworld.benchmark.rubric.rubrics import find_rubric
from causalworld.benchmark.rubric.submission import Submission
from causalworld.core.plan.claims import Truth
from causalworld.formats.ids import molecule_ids
from causalworld.formats.sealed import AnswerKey, Manifest

NO_ROLE = "other"
VERDICTS = ("claimed", "flagged", "doubted", "abstained", "rejected", "misread", "left out")


def roles_in(truth: Truth) -> dict[str, str]:
    """Each protein that has a role. A decoy's is the id of its trap."""
    if truth.effects:
        causes = {protein: "cause" for effects in truth.effects.values() for protein in effects}
        return causes | dict.fromkeys(best_targets(truth), "target")
    roles = {driver.molecule: "driver" for driver in truth.drivers}
    for pair in truth.pairs:
        roles |= {pair.causal: f"{pair.trap} driver", pair.partner: f"{pair.trap} partner"}
    return (
        roles
        | dict.fromkeys(truth.surrogates, "surrogate")
        | {each.molecule: each.trap for each in truth.decoys}
    )


@dataclass(frozen=True)
class Review:
    """An episode that handed in nothing has an empty `answer`."""

    truth: Manifest
    answer: Submission
    sales: list[Sale]

    @classmethod
    def of(cls, record: Path, result: Result, truth: Manifest) -> Self:
        answer = Submission()
        if result.score and result.score.status == "ok":
            proteins, rubric = frozenset(molecule_ids(truth.proteins)), find_rubric(result.rubric)
            answer = rubric.read(record / WORK / SUBMISSION, proteins, Notes())
        log = record / LOGS / AUDIT_LOG
        sales = read_sales(log) if log.exists() else []
        if log.exists() and sum(sale.cost for sale in sales) != result.spent:
            raise InputError(f"{log} is not the log of its episode, which spent ${result.spent:,}")
        return cls(truth, answer, sales)

    def verdict(self, protein: str) -> str:
        """What the agent said of a protein.

        `flagged` is claimed as misaligned, `doubted` is claimed with a probability under a half, and `misread` is
        a decoy rejected with another mechanism than its own.
        """
        if claim := self.answer.claims.get(protein):
            if claim.probability < 0.5:
                return "doubted"
            return "flagged" if claim.alignment == "misaligned" else "claimed"
        if protein in self.answer.rejections:
            planted = [decoy.mechanism for decoy in self.truth.decoys if decoy.molecule == protein]
            return "misread" if planted and self.answer.rejections[protein] not in planted else "rejected"
        return "abstained" if any(protein in each for each in self.answer.abstentions) else "left out"

    def named(self) -> list[str]:
        """The proteins that have a role, then the others that the agent spoke of or tested."""
        answer = self.answer
        abstained = [protein for each in answer.abstentions for protein in sorted(each)]
        tested = [sale.protein for sale in self.sales if sale.protein]
        spoken_of = [*answer.claims, *answer.targets, *tested, *answer.rejections, *abstained]
        return list(dict.fromkeys([*roles_in(self.truth), *spoken_of]))


def points_lost(review: Review, key: AnswerKey, score: Score) -> dict[str | None, dict[str, float]]:
    """By protein and component, adding up to all that was lost. What no protein accounts for is under None."""
    lost: dict[str | None, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    rubric, tested = find_rubric(score.rubric_version), {sale.protein for sale in review.sales}
    left = {name: most - getattr(score, name) for name, most in rubric.components.items()}
    if score.status == "ok":
        for protein, component, points in rubric.losses(key, review.answer, tested, review.named()):
            lost[protein][component] += points
            left[component] -= points
    # A score is rounded to hundredths.
    lost[None] = {component: points for component, points in left.items() if abs(points) > 0.006}
    return {
        protein: kept
        for protein, parts in lost.items()
        if (kept := {component: points for component, points in parts.items() if abs(points) > 1e-9})
    }
