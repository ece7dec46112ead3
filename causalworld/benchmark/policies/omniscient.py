"""The ceiling: a policy that is handed the answer key, and buys its experiments as any other must."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from causalworld.benchmark.policies.answer import Answer, Claim
from causalworld.formats.ids import subject_ids
from causalworld.formats.oracle_client import Client
from causalworld.formats.sealed import AnswerKey


def omniscient(release: Path, client: Client) -> Answer:
    balance = client.balance()
    answer, experiments = from_key(AnswerKey.read(release.parent), balance["prices"], balance["remaining"])
    for kind, protein in experiments:
        client.request_experiment(kind, protein)
    return answer


def from_key(key: AnswerKey, prices: Mapping[str, int], dollars: int) -> tuple[Answer, list[tuple[str, str]]]:
    """The best answer, and the experiments that it needs: (kind, protein)."""
    truth = key.manifest
    cheapest = min(prices, key=prices.__getitem__)
    affordable = dollars // prices[cheapest]
    tested, untested = truth.pairs[:affordable], truth.pairs[affordable:]
    withheld = {pair.causal for pair in untested}
    answer = Answer(
        {
            each.molecule: Claim(each.direction, "aligned")
            for each in truth.drivers
            if each.molecule not in withheld
        },
        {decoy.molecule: decoy.mechanism for decoy in truth.decoys},
        [(pair.causal, pair.partner) for pair in untested],
        pd.Series(key.liability, subject_ids(truth.participants)),
    )
    return answer, [(cheapest, pair.causal) for pair in tested]
