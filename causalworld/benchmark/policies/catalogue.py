"""The reference policies by name."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from causalworld.base.errors import unknown
from causalworld.benchmark.episodes import Policy
from causalworld.benchmark.policies.adaptive import Adaptive
from causalworld.benchmark.policies.answer import Answer
from causalworld.benchmark.policies.ladder import ladder
from causalworld.benchmark.policies.learned import Learned
from causalworld.benchmark.policies.omniscient import omniscient
from causalworld.benchmark.policies.proteome_only import proteome_only
from causalworld.benchmark.policies.shortcuts import association, exploit, random
from causalworld.benchmark.rubric.rubrics import PAPER, Rubric, RubricChoice, find_rubric, rubric_of
from causalworld.formats.oracle_client import Client


def _analysts(rubric: Rubric) -> dict[str, Callable[[Path, Client], Answer]]:
    return {
        "random": random,
        "exploit": exploit,
        "association": association,
        "proteome-only": proteome_only,
        "ladder": ladder,
        "adaptive": Adaptive(),
        "omniscient": partial(omniscient, rubric=rubric),
        "learned": Learned(rubric, reasoning=True),
        "shortcut": Learned(rubric, reasoning=False),
    }


POLICIES = tuple(_analysts(PAPER))


def find(name: str, *, rubric: RubricChoice = None) -> Policy:
    """A reference policy, for `run_policy`.

    Args:
        name: One of `POLICIES`.
        rubric: The version that it will be scored by: "0.9" or "1.0". By default that of the world it plays.
    """
    if name not in POLICIES:
        raise unknown("policy", name, POLICIES)
    chosen, analysts = None if rubric is None else find_rubric(rubric), cache(_analysts)
    return lambda release, client, work: analysts(rubric_of(release.parent, chosen))[name](
        release, client
    ).write(work)
