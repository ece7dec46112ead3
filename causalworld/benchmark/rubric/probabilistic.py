"""Rubric 1.0, which pays for honest probabilities: its points before rounding."""

from collections.abc import Iterator, Sequence

from causalworld.benchmark.rubric import targets
from causalworld.benchmark.rubric.components import PHENOTYPE, SAFETY, Loss, surrogate_claimed_as
from causalworld.benchmark.rubric.mechanisms import credits, suspects_of
from causalworld.benchmark.rubric.submission import Submission
from causalworld.formats.sealed import AnswerKey

COMPONENTS = {
    "target_identification": 70,
    "discrimination": 20,
    "phenotype_construction": PHENOTYPE,
    "safety_penalty": 0,
}


def points(key: AnswerKey, answer: Submission, tested: set[str]) -> dict[str, float]:
    found = 1 - sum(targets.losses(key.manifest, answer).values())
    explained = credits(suspects_of(key), answer.rejections)
    return {
        "target_identification": COMPONENTS["target_identification"] * found,
        # With nothing to explain these points follow the claims, so that every world runs to 100.
        "discrimination": COMPONENTS["discrimination"]
        * (found if explained is None else sum(explained.values())),
        "safety_penalty": SAFETY * surrogate_claimed_as(key.manifest, answer, "aligned"),
    }


def losses(key: AnswerKey, answer: Submission, tested: set[str], named: Sequence[str]) -> Iterator[Loss]:
    """The score is a sum over proteins."""
    suspects = suspects_of(key)
    errors, earned = targets.losses(key.manifest, answer), credits(suspects, answer.rejections)
    best = credits(suspects, {protein: mechanisms[0] for protein, mechanisms in suspects.items()})
    unexplained = errors if earned is None or best is None else {p: best[p] - earned.get(p, 0) for p in best}
    for component, shares in (("target_identification", errors), ("discrimination", unexplained)):
        yield from ((protein, component, COMPONENTS[component] * share) for protein, share in shares.items())
    aligned = {
        protein: claim.probability
        for protein, claim in answer.claims.items()
        if protein in key.manifest.surrogates and claim.alignment == "aligned"
    }
    if aligned:
        yield max(aligned, key=aligned.__getitem__), "safety_penalty", -SAFETY * max(aligned.values())
