"""Which proteins may be targets, and what an experiment would change about that."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from causalworld.benchmark.policies.features import Features
from causalworld.benchmark.policies.learner import VISITS, Judgement
from causalworld.estimators.estimate import Floats

SHARES = ("inhibit", "activate", "surrogate")
_LEAST_CHANCE, _MOST_CHANCE = 0.002, 0.998
# Each role's shares, the sign of what clamping it does to the liability, and the chance that it is the one that acts.
_ROLES = {
    "inhibit": ((1, 0, 0), -1, 1),
    "activate": ((0, 1, 0), 1, 1),
    "pair to inhibit": ((1, 0, 0), -1, 0.5),
    "pair to activate": ((0, 1, 0), 1, 0.5),
    "mixed": ((0.5, 0.5, 0), 1, 1),
    "surrogate": ((0, 0, 1), 0, 1),
}
_SIZE_DOUBT = 0.4  # the SD of an effect, as a share of its expected size
_OUTCOMES = np.linspace(-1.5, 1.5, 601)


@dataclass(frozen=True)
class Precision:
    """How well an experiment reads what its protein does, in SDs of the liability."""

    visit: str
    error: float
    off_target: float
    off_target_size: float


@dataclass
class _Story:
    """One protein has a role, and its parent with it."""

    chance: float
    shares: dict[str, Floats] = field(default_factory=dict)
    effects: dict[str, Floats] = field(default_factory=dict)


class Lineage:
    """Proteins below one ancestor, or that share its variant. At most one story about them is true."""

    def __init__(self, stories: list[_Story]) -> None:
        total = sum(story.chance for story in stories)
        stories = [*stories, _Story(max(1 - total, total * (1 - _MOST_CHANCE)))]
        self.proteins = sorted({protein for story in stories for protein in story.shares})
        self._chances = np.array([story.chance for story in stories]) / sum(each.chance for each in stories)
        self._shares = np.array(
            [[story.shares.get(each, np.zeros(len(SHARES))) for each in self.proteins] for story in stories]
        )
        self._effects = {
            each: pd.DataFrame(
                [story.effects.get(each, np.zeros(len(VISITS))) for story in stories], columns=VISITS
            )
            for each in self.proteins
        }

    @property
    def shares(self) -> pd.DataFrame:
        """How far each protein is expected to be one to inhibit, one to activate, and a surrogate."""
        return pd.DataFrame(np.tensordot(self._chances, self._shares, 1), self.proteins, SHARES)

    def worth(self, protein: str, precision: Precision) -> float:
        """By how much the experiment is expected to lower the squared error of the shares."""
        likelihood = self._likelihood(protein, precision, _OUTCOMES)
        joint = self._chances * likelihood / likelihood.sum(axis=0)
        after = np.square(np.tensordot(joint, self._shares, 1)).sum(axis=(1, 2)) / joint.sum(axis=1)
        return float(after.sum() - np.square(self.shares.to_numpy()).sum())

    def learn(self, protein: str, precision: Precision, outcome: float) -> None:
        joint = self._chances * self._likelihood(protein, precision, np.array([outcome]))[0]
        self._chances = joint / joint.sum()

    def _likelihood(self, protein: str, precision: Precision, outcomes: Floats) -> Floats:
        """Shaped (outcomes, stories)."""
        mean = self._effects[protein][precision.visit].to_numpy()
        sd = np.hypot(precision.error, _SIZE_DOUBT * mean)
        apart, wider = outcomes[:, None] - mean, np.hypot(sd, precision.off_target_size)
        on, off = (np.exp(-((apart / each) ** 2) / 2) / each for each in (sd, wider))
        return np.asarray((1 - precision.off_target) * on + precision.off_target * off + 1e-12)


def lineages_of(features: Features, judgement: Judgement) -> list[Lineage]:
    stories = defaultdict(list)
    chances = judgement.roles[list(_ROLES)].stack()
    for (protein, role), chance in chances[chances > _LEAST_CHANCE].items():
        shares, sign, acting = _ROLES[role]
        effect = sign * judgement.sizes.loc[protein].to_numpy()
        story = _Story(chance * acting, {protein: np.array(shares, float)}, {protein: effect})
        if role in ("inhibit", "activate") and protein in features.parent:
            parent, link = features.parent[protein], features.link[protein]
            story.shares[parent] = np.array(shares if link > 0 else (shares[1], shares[0], 0), float)
            story.effects[parent] = link * effect
        stories[_lineage_name(protein, features)].append(story)
    return [Lineage(each) for each in stories.values()]


def _lineage_name(protein: str, features: Features) -> str:
    line = [protein]
    while features.parent.get(line[-1], protein) not in line:
        line.append(features.parent[line[-1]])
    return str(min(line[-1], features.sharer.get(line[-1], line[-1])))
