"""The reference policies by name."""

from collections.abc import Callable
from functools import partial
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
from causalworld.benchmark.rubric.components import components_of
from causalworld.formats.oracle_client import Client


def _analysts(rubric: str = "0.9") -> dict[str, Callable[[Path, Client], Answer]]:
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


POLICIES = tuple(_analysts())


def find(name: str, *, rubric: str = "0.9") -> Policy:
    """A reference policy, for `run_policy`.

    Args:
        name: One of `POLICIES`.
        rubric: The version that it will be scored by: "0.9" or "1.0".
    """
    components_of(rubric)
    if name not in POLICIES:
        raise unknown("policy", name, POLICIES)
    analyse = _analysts(rubric)[name]
    return lambda release, client, work: analyse(release, client).write(work)
