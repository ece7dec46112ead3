"""Where an episode's points went. The rubric's own functions say so, and the parts add up to what was lost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from causalworld.benchmark.episodes.review import Review
from causalworld.benchmark.rubric import Score
from causalworld.benchmark.rubric.components import SAFETY, PaperMarking, components_of, right_direction
from causalworld.benchmark.rubric.mechanisms import credits, suspects_of
from causalworld.benchmark.rubric.submission import Claimed, Submission
from causalworld.benchmark.rubric.targets import losses
from causalworld.formats.sealed import AnswerKey

Loss = tuple[str, str, float]
"""A protein, a component of the score, and the points."""


def points_lost(review: Review, key: AnswerKey, score: Score) -> dict[str | None, dict[str, float]]:
    """By protein and component. What no protein accounts for, such as the phenotype, is under None."""
    lost: dict[str | None, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    left = {name: most - getattr(score, name) for name, most in components_of(score.rubric_version).items()}
    if score.status == "ok":
        parts = _by_mending(review) if score.rubric_version == "0.9" else _by_error(review, key)
        for protein, component, points in parts:
            lost[protein][component] += points
            left[component] -= points
    # A score is rounded to hundredths.
    lost[None] = {component: points for component, points in left.items() if abs(points) > 0.006}
    return {
        protein: kept
        for protein, parts in lost.items()
        if (kept := {component: points for component, points in parts.items() if abs(points) > 1e-9})
    }


def _by_error(review: Review, key: AnswerKey) -> Iterator[Loss]:
    """Rubric 1.0 is a sum over proteins."""
    most, answer, suspects = components_of("1.0"), review.answer, suspects_of(key)
    errors, earned = losses(review.truth, answer), credits(suspects, answer.rejections)
    best = credits(suspects, {protein: mechanisms[0] for protein, mechanisms in suspects.items()})
    unexplained = errors if earned is None or best is None else {p: best[p] - earned.get(p, 0) for p in best}
    for component, shares in (("target_identification", errors), ("discrimination", unexplained)):
        yield from ((protein, component, most[component] * share) for protein, share in shares.items())
    aligned = {
        protein: claim.probability
        for protein, claim in answer.claims.items()
        if protein in review.truth.surrogates and claim.alignment == "aligned"
    }
    if aligned:
        yield max(aligned, key=aligned.__getitem__), "safety_penalty", -SAFETY * max(aligned.values())


def _by_mending(review: Review) -> Iterator[Loss]:
    """Rubric 0.9 multiplies recall by precision, so a protein's part is what mending it gains, one after another.

    False statements are mended first. A pair is mended as one, under its driver.
    """
    truth = review.truth
    partners = {pair.causal: pair.partner for pair in truth.pairs}
    drivers = [driver.molecule for driver in truth.drivers]
    others = [protein for protein in review.named() if protein not in {*drivers, *partners.values()}]
    marking = PaperMarking(truth, review.answer, {sale.protein for sale in review.sales})
    for protein in [*reversed(others), *drivers]:
        answer = _without(marking.submission, {protein, partners.get(protein, protein)})
        claims = {
            each.molecule: Claimed(right_direction(each), "aligned")
            for each in truth.drivers
            if each.molecule == protein
        }
        rejections = {each.molecule: each.mechanism for each in truth.decoys if each.molecule == protein}
        answer = replace(answer, claims=claims | answer.claims, rejections=rejections | answer.rejections)
        before, marking = marking.points(), PaperMarking(truth, answer, marking.tested | {protein})
        yield from ((protein, name, points - before[name]) for name, points in marking.points().items())


def _without(answer: Submission, proteins: set[str]) -> Submission:
    return replace(
        answer,
        claims={protein: claim for protein, claim in answer.claims.items() if protein not in proteins},
        rejections={protein: why for protein, why in answer.rejections.items() if protein not in proteins},
        abstentions=[members - proteins for members in answer.abstentions if len(members - proteins) > 1],
    )
