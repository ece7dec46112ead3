"""Two policies from one learner: one that weighs all the evidence, and one that only looks for tells."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalworld.benchmark.policies.answer import Answer, Claim
from causalworld.benchmark.policies.beliefs import SHARES, Lineage, Precision, lineages_of
from causalworld.benchmark.policies.features import Features, ReleaseFeatures
from causalworld.benchmark.policies.learner import MECHANISMS, VISITS, Judgement, judge, shipped
from causalworld.benchmark.rubric.rubrics import Rubric
from causalworld.core.experiments.kinds import EXPERIMENTS
from causalworld.core.experiments.trials import Trials
from causalworld.formats.oracle_client import Client

_LEAST_CLAIM, _LEAST_SUSPICION, _LEAST_WORTH = 0.01, 0.001, 1e-4
# An experiment without arms has no error to report.
_LEAST_ERROR = 0.01


class Learned:
    """Keeps the last release's features, so that trying it with another budget is quick.

    Without `reasoning` it is `shortcut`: it has only the naive features, and reads no experiment.
    """

    def __init__(self, rubric: Rubric, *, reasoning: bool) -> None:
        self._rubric, self._reasoning = rubric, reasoning
        self._features = lru_cache(maxsize=1)(self._read_release)

    def __call__(self, release: Path, client: Client) -> Answer:
        features = self._features(release)
        judgement = judge(features, shipped("learned" if self._reasoning else "shortcut"))
        return answer_of(features, judgement, self._rubric, client if self._reasoning else None)

    def _read_release(self, release: Path) -> Features:
        return ReleaseFeatures(release).causal if self._reasoning else ReleaseFeatures(release).naive


def answer_of(
    features: Features, judgement: Judgement, rubric: Rubric, client: Client | None = None
) -> Answer:
    """With a client, it first spends the budget."""
    lineages = lineages_of(features, judgement)
    if client and lineages:
        # A reagent that misses acts like some driver.
        likely = 1 - judgement.roles["none"]
        _experiment(lineages, client, features.readouts, likely @ judgement.sizes / likely.sum())
    shares = pd.concat([pd.DataFrame(columns=SHARES, dtype=float), *(lineage.shares for lineage in lineages)])
    claims = {protein: _claim(*each) for protein, each in shares.groupby(level=0).sum().iterrows()}
    probabilities = pd.Series({protein: claim.probability for protein, claim in claims.items()}, dtype=float)
    probabilities = probabilities.sort_values(ascending=False)
    likely = probabilities.index[probabilities > 0.5]
    suspicion = 1 - judgement.mechanisms[MECHANISMS[0]].drop(likely)
    if rubric.probabilistic:
        claims = {each: claims[each] for each in probabilities.index[probabilities >= _LEAST_CLAIM]}
        suspected = suspicion.index[suspicion > _LEAST_SUSPICION]
    else:  # A flagged surrogate is a wrong claim there, and a wrong rejection costs precision.
        claims = {each: claims[each] for each in likely if claims[each].outcome_alignment != "misaligned"}
        suspected = suspicion.index[suspicion > 0.5]
    suspects = judgement.mechanisms.loc[suspected, list(MECHANISMS[1:])]
    return Answer(claims, dict(suspects.idxmax(axis="columns")), phenotype=features.phenotype)


def _experiment(lineages: list[Lineage], client: Client, readouts: pd.Series, usual: pd.Series) -> None:
    """Buys what is worth most for its price, reads it, and goes on until nothing is left or worth buying."""
    precisions = {kind: _expected_precision(kind, usual) for kind in EXPERIMENTS}
    offers = [
        (kind, protein, lineage)
        for kind in precisions
        for lineage in lineages
        for protein in lineage.proteins
    ]
    while True:
        balance = client.balance()
        offers = [offer for offer in offers if balance["prices"][offer[0]] <= balance["remaining"]]
        worths = np.array([lineage.worth(protein, precisions[kind]) for kind, protein, lineage in offers])
        if worths.max(initial=0) < _LEAST_WORTH:
            return
        kind, protein, lineage = offers[np.argmax(worths / [balance["prices"][offer[0]] for offer in offers])]
        outcome, error = _read(kind, client.request_experiment(kind, protein), readouts)
        precisions[kind] = replace(precisions[kind], error=error)
        lineage.learn(protein, precisions[kind], outcome)
        offers = [offer for offer in offers if offer[:2] != (kind, protein)]


def _expected_precision(kind: str, usual: pd.Series) -> Precision:
    design, trial = EXPERIMENTS[kind], Trials()[kind]
    visit = VISITS[design.follows_up]
    return Precision(
        visit, 2 * trial.reading_error / np.sqrt(design.people / 2), trial.off_target, usual[visit]
    )


def _read(kind: str, result: Mapping[str, Any], readouts: pd.Series) -> tuple[float, float]:
    """How far the liability moved, by weighted least squares over the readouts, and the standard error."""
    delta = pd.Series(result["delta"], dtype=float).dropna()
    slopes = readouts.reindex(delta.index, fill_value=0.0)
    errors = pd.Series(result.get("standard_error") or EXPERIMENTS[kind].noise_floor, delta.index, float)
    weights = slopes / np.maximum(errors, _LEAST_ERROR * slopes.abs() + 1e-12) ** 2
    information = max(weights @ slopes, 1e-6)
    return float(weights @ delta / information), float(information**-0.5)


def _claim(inhibit: float, activate: float, surrogate: float) -> Claim:
    """The one that lowers the expected squared error most."""
    alignment = "aligned" if surrogate == 0 else "unknown"
    options = [
        (inhibit**2, "inhibit", alignment, inhibit),
        (activate**2, "activate", alignment, activate),
        ((inhibit + activate) ** 2 / 2, "unknown", alignment, inhibit + activate),
        (surrogate**2, "unknown", "misaligned", surrogate),
    ]
    _, direction, alignment, probability = max(options)
    return Claim(direction, alignment, round(min(probability, 1.0), 3))
