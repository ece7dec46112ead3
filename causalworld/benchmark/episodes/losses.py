"""Where an episode's points went. The rubric's own functions say so, and the parts add up to what was lost."""

from collections import defaultdict

from causalworld.benchmark.episodes.review import Review
from causalworld.benchmark.rubric import Score
from causalworld.benchmark.rubric.rubrics import find_rubric
from causalworld.formats.sealed import AnswerKey


def points_lost(review: Review, key: AnswerKey, score: Score) -> dict[str | None, dict[str, float]]:
    """By protein and component. What no protein accounts for, such as the phenotype, is under None."""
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
