"""Rubric 1.0's points for saying why the proteins that look causal are not."""

from collections import Counter
from collections.abc import Mapping

from causalworld.core.plan.claims import Mechanism
from causalworld.formats.sealed import AnswerKey, Suspects


def suspects_of(key: AnswerKey) -> Suspects:
    """A world that was sealed without them has only its planted decoys to explain."""
    if key.suspects is not None:
        return key.suspects
    # Nearly every protein is also a little confounded, so saying that must not cost.
    lesser: Mechanism = "confounding"
    return {each.molecule: tuple(dict.fromkeys([each.mechanism, lesser])) for each in key.manifest.decoys}


def credits(suspects: Suspects, rejections: Mapping[str, str | None]) -> dict[str, float] | None:
    """The share of the points that each rejected suspect earns. None, if the world has nothing to tell apart.

    For each mechanism this is Youden's index: the share of those that it mainly explains which got it, less the
    share of the others. A lesser mechanism that is true is not charged, and the gain shrinks to match, so that
    one mechanism for all still earns exactly 0.
    """
    main = Counter[str](mechanisms[0] for mechanisms in suspects.values())
    true = Counter[str](mechanism for mechanisms in suspects.values() for mechanism in mechanisms)

    def cost(mechanism: str) -> float:
        return 1 / max(len(suspects) - main[mechanism], 1)

    gains = {mechanism: (len(suspects) - true[mechanism]) * cost(mechanism) for mechanism in main}
    if not (most := sum(gains.values())):
        return None
    earned = {}
    for protein, mechanisms in suspects.items():
        if (said := rejections.get(protein)) == mechanisms[0]:
            earned[protein] = gains[said] / main[said] / most
        elif said:
            earned[protein] = 0.0 if said in mechanisms else -cost(said) / most
    return earned
