"""Which proteins may be targets, and what an experiment would change about that."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from causalworld.benchmark.policies.features import Features
from causalworld.benchmark.policies.learner import VISITS, Judgement
from causalworld.estimators.estimate import Floats

SHARES = ("inhibit", "activate", "surrogate")
_LEAST_PROBABILITY, _MOST_PROBABILITY = 0.002, 0.998
# Each role's shares, the sign of its clamp's effect on the liability, and the probability that it is what acts.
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
class _Hypothesis:
    """One protein has a role, and its parent with it."""

    probability: float
    shares: dict[str, Floats] = field(default_factory=dict)
    effects: dict[str, Floats] = field(default_factory=dict)


class Lineage:
    """Proteins below one ancestor, or that share its variant. At most one hypothesis about them is true."""

    def __init__(self, hypotheses: list[_Hypothesis]) -> None:
        total = sum(each.probability for each in hypotheses)
        hypotheses = [*hypotheses, _Hypothesis(max(1 - total, total * (1 - _MOST_PROBABILITY)))]
        self.proteins = sorted({protein for each in hypotheses for protein in each.shares})
        weights = [each.probability for each in hypotheses]
        self._probabilities = np.array(weights) / sum(weights)
        no_share, no_effect = np.zeros(len(SHARES)), np.zeros(len(VISITS))
        self._shares = np.array(
            [[h.shares.get(each, no_share) for each in self.proteins] for h in hypotheses]
        )
        self._effects = {
            each: pd.DataFrame([h.effects.get(each, no_effect) for h in hypotheses], columns=VISITS)
            for each in self.proteins
        }

    @property
    def shares(self) -> pd.DataFrame:
        """How far each protein is expected to be one to inhibit, one to activate, and a surrogate."""
        return pd.DataFrame(np.tensordot(self._probabilities, self._shares, 1), self.proteins, SHARES)

    def worth(self, protein: str, precision: Precision) -> float:
        """By how much the experiment is expected to lower the squared error of the shares."""
        likelihood = self._likelihood(protein, precision, _OUTCOMES)
        joint = self._probabilities * likelihood / likelihood.sum(axis=0)
        after = np.square(np.tensordot(joint, self._shares, 1)).sum(axis=(1, 2)) / joint.sum(axis=1)
        return float(after.sum() - np.square(self.shares.to_numpy()).sum())

    def learn(self, protein: str, precision: Precision, outcome: float) -> None:
        joint = self._probabilities * self._likelihood(protein, precision, np.array([outcome]))[0]
        self._probabilities = joint / joint.sum()

    def _likelihood(self, protein: str, precision: Precision, outcomes: Floats) -> Floats:
        """Shaped (outcomes, hypotheses)."""
        mean = self._effects[protein][precision.visit].to_numpy()
        sd = np.hypot(precision.error, _SIZE_DOUBT * mean)
        apart, wider = outcomes[:, None] - mean, np.hypot(sd, precision.off_target_size)
        on, off = (np.exp(-((apart / each) ** 2) / 2) / each for each in (sd, wider))
        return np.asarray((1 - precision.off_target) * on + precision.off_target * off + 1e-12)


def lineages_of(features: Features, judgement: Judgement) -> list[Lineage]:
    hypotheses = defaultdict(list)
    probabilities = judgement.roles[list(_ROLES)].stack()
    for (protein, role), probability in probabilities[probabilities > _LEAST_PROBABILITY].items():
        shares, sign, acting = _ROLES[role]
        effect = sign * judgement.sizes.loc[protein].to_numpy()
        hypothesis = _Hypothesis(probability * acting, {protein: np.array(shares, float)}, {protein: effect})
        if role in ("inhibit", "activate") and protein in features.parent:
            parent, link = features.parent[protein], features.link[protein]
            hypothesis.shares[parent] = np.array(shares if link > 0 else (shares[1], shares[0], 0), float)
            hypothesis.effects[parent] = link * effect
        hypotheses[_lineage_name(protein, features)].append(hypothesis)
    return [Lineage(each) for each in hypotheses.values()]


def _lineage_name(protein: str, features: Features) -> str:
    line = [protein]
    while features.parent.get(line[-1], protein) not in line:
        line.append(features.parent[line[-1]])
    return str(min(line[-1], features.sharer.get(line[-1], line[-1])))
