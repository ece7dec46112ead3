"""The adaptive policy: all the free evidence first, and then experiments where that leaves doubt."""

from functools import cache
from pathlib import Path

from causalworld.benchmark.policies.answer import Answer, Claim, direction_of
from causalworld.benchmark.policies.evidence import Suspect, gather
from causalworld.benchmark.policies.experiments import CELLS, KNOCKDOWN, acts, affordable
from causalworld.formats.oracle_client import Client

# Of the hundred or so innocent pairs in a world, one passes this in about one world in fifty.
_SURE_OF_A_PAIR_Z = 3.7
_SURE_OF_A_PROTEIN_Z = 7.0


class Adaptive:
    """Keeps a release's evidence, so that trying it with another budget is quick."""

    def __init__(self) -> None:
        self._evidence = cache(gather)

    def __call__(self, release: Path, client: Client) -> Answer:
        evidence = self._evidence(release)
        answer = Answer(rejections=dict(evidence.rejections), phenotype=evidence.phenotype)
        pairs = [suspect for suspect in evidence.suspects if len(suspect.members) == 2]
        singles = [suspect for suspect in evidence.suspects if len(suspect.members) == 1]

        sure = [pair for pair in pairs if abs(pair.z) > _SURE_OF_A_PAIR_Z]
        for place, pair in enumerate(sure):
            # Cells are cheap and noisy, and show only what acts at baseline.
            short_of_money = affordable(client, KNOCKDOWN) < 2 * (len(sure) - place)
            if not _settle(pair, CELLS if short_of_money and pair.early else KNOCKDOWN, client, answer):
                answer.abstentions.append(pair.members)

        refuted = [
            single
            for single in reversed(singles)
            if abs(single.z) < _SURE_OF_A_PROTEIN_Z
            and affordable(client, KNOCKDOWN)
            and not acts(client, KNOCKDOWN, single.members[0])
        ]
        for pair in pairs[len(sure) :]:
            _settle(pair, KNOCKDOWN, client, answer)
        answer.claims |= {single.members[0]: _claim(single) for single in singles if single not in refuted}
        return answer


def _settle(pair: Suspect, kind: str, client: Client, answer: Answer) -> bool:
    """Try each in turn. Only one that was seen to act is claimed."""
    for protein in pair.members:
        if affordable(client, kind) and acts(client, kind, protein):
            answer.claims[protein] = _claim(pair)
            return True
    return False


def _claim(suspect: Suspect) -> Claim:
    return Claim(direction_of(suspect.z), "aligned" if suspect.aligned else "unknown")
