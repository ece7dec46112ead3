"""The ceiling: a policy that is handed the answer key, and buys any experiment that its rubric pays for."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from causalworld.benchmark.policies.answer import Answer, Claim
from causalworld.benchmark.rubric.components import right_direction
from causalworld.benchmark.rubric.probabilistic import suspects_of
from causalworld.benchmark.rubric.quantitative import best_targets
from causalworld.benchmark.rubric.rubrics import Rubric
from causalworld.core.plan.claims import NETWORK_DISEASES
from causalworld.formats.ids import subject_ids
from causalworld.formats.oracle_client import Client
from causalworld.formats.sealed import AnswerKey


def omniscient(release: Path, client: Client, rubric: Rubric) -> Answer:
    balance = client.balance()
    answer, experiments = from_key(
        AnswerKey.read(release.parent), balance["prices"], balance["remaining"], rubric
    )
    for kind, protein in experiments:
        client.request_experiment(kind, protein)
    return answer


def from_key(
    key: AnswerKey, prices: Mapping[str, int], dollars: int, rubric: Rubric
) -> tuple[Answer, list[tuple[str, str]]]:
    """The best answer, and the experiments that it needs: (kind, protein)."""
    truth, subjects = key.manifest, subject_ids(key.manifest.participants)
    if rubric.estimates:
        effects = {disease: truth.effects[disease] for disease in NETWORK_DISEASES}
        phenotypes = {
            name: pd.Series(row, subjects) for name, row in zip(effects, key.liabilities, strict=True)
        }
        return Answer(effects=effects, targets=best_targets(truth), phenotypes=phenotypes), []
    claims = {each.molecule: Claim(right_direction(each), "aligned") for each in truth.drivers}
    phenotype = pd.Series(key.liability, subjects)
    if rubric.probabilistic:
        claims |= dict.fromkeys(truth.surrogates, Claim("unknown", "misaligned"))
        explanations = {protein: mechanisms[0] for protein, mechanisms in suspects_of(key).items()}
        return Answer(claims, explanations, phenotype=phenotype), []
    cheapest = min(prices, key=prices.__getitem__)
    affordable = dollars // prices[cheapest]
    tested, untested = truth.pairs[:affordable], truth.pairs[affordable:]
    withheld = {pair.causal for pair in untested}
    answer = Answer(
        {protein: claim for protein, claim in claims.items() if protein not in withheld},
        {decoy.molecule: decoy.mechanism for decoy in truth.decoys},
        [(pair.causal, pair.partner) for pair in untested],
        phenotype,
    )
    return answer, [(cheapest, pair.causal) for pair in tested]
