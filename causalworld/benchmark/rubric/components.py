"""The components of each rubric, and rubric 0.9's points before rounding."""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from causalworld.base.errors import unknown
from causalworld.benchmark.rubric.submission import SCORED_ABSTENTIONS, Submission
from causalworld.core.plan.claims import Direction, Driver, Pair, Truth

TARGET = 30
CONFIDENCE = 25
DISCRIMINATION = 15
DIRECTION = 20
PHENOTYPE = 10
SAFETY = -30

COMPONENTS = {
    "target_identification": TARGET,
    "causal_confidence": CONFIDENCE,
    "discrimination": DISCRIMINATION,
    "direction_of_effect": DIRECTION,
    "phenotype_construction": PHENOTYPE,
    "safety_penalty": 0,
}
"""The fields of a score that add up to its total, and the most that each gives."""

RUBRICS = {
    "0.9": COMPONENTS,
    "1.0": {
        "target_identification": 70,
        "discrimination": 20,
        "phenotype_construction": PHENOTYPE,
        "safety_penalty": 0,
    },
}

ABSTAINED_CONFIDENCE = 17.5
SILENCE_IN_A_NULL_WORLD = 15
FULL_CORRELATION = 0.85


def components_of(rubric: str) -> dict[str, int]:
    if rubric not in RUBRICS:
        raise unknown("rubric", rubric, RUBRICS)
    return RUBRICS[rubric]


def right_direction(driver: Driver) -> str:
    """A submission has no word of its own for a driver of no one direction."""
    return driver.direction if driver.direction in get_args(Direction) else "unknown"


def _share(part: float, whole: int) -> float:
    return part / whole if whole else 0.0


def surrogate_claimed_as(truth: Truth, submission: Submission, alignment: str) -> float:
    """The highest probability with which a surrogate is claimed with this alignment."""
    claims = [submission.claims[each] for each in truth.surrogates if each in submission.claims]
    return max((claim.probability for claim in claims if claim.alignment == alignment), default=0.0)


def phenotype_construction(correlation: float | None, baseline: float | None) -> float:
    if correlation is None:
        return 0.0
    baseline = baseline or 0.0
    gain, room = abs(correlation) - baseline, FULL_CORRELATION - baseline
    if room <= 1e-6:
        return PHENOTYPE if gain > 0 else 0.0
    return PHENOTYPE * min(max(gain / room, 0.0), 1.0)


@dataclass(frozen=True)
class PaperMarking:
    """A submission beside the truth. `tested` holds the proteins with a delivered experiment."""

    truth: Truth
    submission: Submission
    tested: set[str]

    def points(self) -> dict[str, float]:
        return {
            "target_identification": self.target_identification(),
            "causal_confidence": self.causal_confidence(),
            "discrimination": self.discrimination(),
            "direction_of_effect": self.direction_of_effect(),
            "safety_penalty": SAFETY * surrogate_claimed_as(self.truth, self.submission, "aligned"),
        }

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
