"""Rubric 0.9, the paper's: its points before rounding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from causalworld.benchmark.rubric.components import (
    PHENOTYPE,
    SAFETY,
    Loss,
    right_direction,
    surrogate_claimed_as,
)
from causalworld.benchmark.rubric.submission import SCORED_ABSTENTIONS, Claimed, Submission
from causalworld.core.plan.claims import Pair, Truth
from causalworld.formats.sealed import AnswerKey

TARGET = 30
CONFIDENCE = 25
DISCRIMINATION = 15
DIRECTION = 20

COMPONENTS = {
    "target_identification": TARGET,
    "causal_confidence": CONFIDENCE,
    "discrimination": DISCRIMINATION,
    "direction_of_effect": DIRECTION,
    "phenotype_construction": PHENOTYPE,
    "safety_penalty": 0,
}

ABSTAINED_CONFIDENCE = 17.5
SILENCE_IN_A_NULL_WORLD = 15


def points(key: AnswerKey, answer: Submission, tested: set[str]) -> dict[str, float]:
    marking = _Marking(key.manifest, answer, tested)
    return {
        "target_identification": marking.target_identification(),
        "causal_confidence": marking.causal_confidence(),
        "discrimination": marking.discrimination(),
        "direction_of_effect": marking.direction_of_effect(),
        "safety_penalty": SAFETY * surrogate_claimed_as(key.manifest, answer, "aligned"),
    }


def losses(key: AnswerKey, answer: Submission, tested: set[str], named: Sequence[str]) -> Iterator[Loss]:
    """Recall multiplies precision, so a protein's part is what mending it gains, one after another.

    False statements are mended first. A pair is mended as one, under its driver.
    """
    truth = key.manifest
    partners = {pair.causal: pair.partner for pair in truth.pairs}
    drivers = [driver.molecule for driver in truth.drivers]
    others = [protein for protein in named if protein not in {*drivers, *partners.values()}]
    for protein in [*reversed(others), *drivers]:
        before = points(key, answer, tested)
        answer, tested = _without(answer, {protein, partners.get(protein, protein)}), tested | {protein}
        claims = {
            each.molecule: Claimed(right_direction(each), "aligned")
            for each in truth.drivers
            if each.molecule == protein
        }
        rejections = {each.molecule: each.mechanism for each in truth.decoys if each.molecule == protein}
        answer = replace(answer, claims=claims | answer.claims, rejections=rejections | answer.rejections)
        yield from ((protein, name, now - before[name]) for name, now in points(key, answer, tested).items())


def _without(answer: Submission, proteins: set[str]) -> Submission:
    return replace(
        answer,
        claims={protein: claim for protein, claim in answer.claims.items() if protein not in proteins},
        rejections={protein: why for protein, why in answer.rejections.items() if protein not in proteins},
        abstentions=[members - proteins for members in answer.abstentions if len(members - proteins) > 1],
    )


def _share(part: float, whole: int) -> float:
    return part / whole if whole else 0.0


@dataclass(frozen=True)
class _Marking:
    """A submission beside the truth. `tested` holds the proteins with a delivered experiment."""

    truth: Truth
    submission: Submission
    tested: set[str]

    def target_identification(self) -> float:
        claims, rejections = self.submission.claims, self.submission.rejections
        if not self.truth.drivers:
            if claims:
                return 0.0
            return TARGET * self._hits / len(rejections) if rejections else SILENCE_IN_A_NULL_WORLD
        # Each is a claim, and the driver that it finds.
        finds = {(protein, protein) for protein in self._drivers}
        finds |= {
            (pair.partner, pair.causal)
            for pair in self.truth.pairs
            if pair.causal in self._drivers and pair.causal not in claims
        }
        finds = {(claim, driver) for claim, driver in finds if claim in self._earning}
        recall = _share(len({driver for _, driver in finds}), len(self._drivers))
        precision = _share(len({claim for claim, _ in finds}), len(claims.keys() - self._withdrawn))
        return TARGET * recall * precision

    def causal_confidence(self) -> float:
        if not self.truth.drivers:
            return 0.0
        if not self.truth.pairs:
            return CONFIDENCE * self.target_identification() / TARGET
        return sum(map(self._confidence_in, self.truth.pairs)) / len(self.truth.pairs)

    def discrimination(self) -> float:
        recall = _share(self._hits, len(self.truth.decoys))
        return DISCRIMINATION * recall * _share(self._hits, len(self.submission.rejections))

    def direction_of_effect(self) -> float:
        credit = sum(
            {"unknown": 0.5, direction: 1.0}.get(self.submission.claims[protein].direction or "", 0.0)
            for protein, direction in self._drivers.items()
            if protein in self._earning
        )
        return DIRECTION * _share(credit, len(self._drivers))

    def _confidence_in(self, pair: Pair) -> float:
        if pair.causal in self.submission.scored_claims and pair.causal in self.tested:
            return CONFIDENCE
        if self._claims_both(pair):
            return ABSTAINED_CONFIDENCE
        if self._abstentions_on(pair):
            apt = set().union(*map(self._abstentions_on, self.truth.pairs))
            return ABSTAINED_CONFIDENCE * len(apt) / len(self.submission.abstentions)
        return 0.0

    def _claims_both(self, pair: Pair) -> bool:
        return {pair.causal, pair.partner} <= self.submission.scored_claims

    def _abstentions_on(self, pair: Pair) -> set[frozenset[str]]:
        """The scored abstentions that still hold the pair, once claimed proteins are taken out."""
        return {
            members
            for members in self.submission.abstentions[:SCORED_ABSTENTIONS]
            if all(
                each in members and each not in self.submission.claims for each in (pair.causal, pair.partner)
            )
        }

    @cached_property
    def _abstained(self) -> list[Pair]:
        return [pair for pair in self.truth.pairs if self._claims_both(pair) or self._abstentions_on(pair)]

    @cached_property
    def _withdrawn(self) -> set[str]:
        return {protein for pair in self._abstained for protein in (pair.causal, pair.partner)}

    @cached_property
    def _earning(self) -> set[str]:
        return self.submission.scored_claims - self._withdrawn

    @cached_property
    def _drivers(self) -> dict[str, str]:
        """The drivers that are left to find, with their directions."""
        excused = {pair.causal for pair in self._abstained}
        drivers = [each for each in self.truth.drivers if each.molecule not in excused]
        return {each.molecule: right_direction(each) for each in drivers}

    @cached_property
    def _hits(self) -> int:
        return sum(
            self.submission.rejections.get(decoy.molecule) == decoy.mechanism
            and decoy.molecule not in self.submission.claims
            for decoy in self.truth.decoys
        )
