"""A few small networks that turn a protein's features into probabilities. `scripts/train_policies.py` fits them."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy.special import softmax

from causalworld.benchmark.policies.features import Features
from causalworld.core.plan.claims import Mechanism

ROLES = ("none", "inhibit", "activate", "pair to inhibit", "pair to activate", "mixed", "surrogate")
"""A regulator is `none`: it is a driver if its child is."""
MECHANISMS = ("no suspect", *get_args(Mechanism))
VISITS = ("first", "last")
OUTPUTS = (*ROLES, *MECHANISMS, *VISITS)
# Turning a protein upside down swaps the directions, and changes nothing else.
_MIRRORED = np.array([0, 2, 1, 4, 3, *range(5, len(OUTPUTS))])

Weights = Mapping[str, Any]


class Judgement(NamedTuple):
    """Tables have a row for each protein."""

    roles: pd.DataFrame
    mechanisms: pd.DataFrame
    sizes: pd.DataFrame
    """If it is a cause, how far an experiment would move the liability at each visit."""


def inputs_of(features: Features) -> tuple[Any, Any]:
    """Both kinds of feature, with their long tails drawn in."""
    signed, plain = (np.arcsinh(np.nan_to_num(each.to_numpy(np.float32)) / 2) for each in features[:2])
    return signed, plain


def outputs(weights: Weights, signed: Any, plain: Any) -> tuple[Any, Any, Any]:
    """One network's logits of roles and of mechanisms, and its logs of sizes, in NumPy or in JAX."""
    odd = signed / weights["signed_scale"] @ weights["signed"]
    even = (plain - weights["plain_mean"]) / weights["plain_scale"] @ weights["plain"] + weights["bias"]
    tanh = odd.__array_namespace__().tanh

    def above(first: Any) -> Any:
        second = tanh(first.clip(0) @ weights["hidden"] + weights["hidden_bias"])
        return second @ weights["out"] + weights["out_bias"]

    values = above(even + odd) + above(even - odd)[:, _MIRRORED]
    first, second = len(ROLES), len(ROLES) + len(MECHANISMS)
    return values[:, :first], values[:, first:second], values[:, second:]


def judge(features: Features, networks: list[Weights]) -> Judgement:
    inputs = inputs_of(features)
    parts = zip(*(outputs(network, *inputs) for network in networks), strict=True)
    roles, mechanisms, log_sizes = (np.mean(part, axis=0, dtype=float) for part in parts)
    proteins = features.signed.index
    return Judgement(
        pd.DataFrame(softmax(roles, axis=1), proteins, ROLES),
        pd.DataFrame(softmax(mechanisms, axis=1), proteins, MECHANISMS),
        pd.DataFrame(np.exp(log_sizes), proteins, VISITS),
    )


def weights_file(policy: str) -> Path:
    return Path(__file__).with_name(f"{policy}.npz")


@cache
def shipped(policy: str) -> list[Weights]:
    """Each array of the file has the networks along its first axis."""
    with np.load(weights_file(policy), allow_pickle=False) as file:
        stacked = {name: file[name].astype(np.float32) for name in file}
    return [dict(zip(stacked, each, strict=True)) for each in zip(*stacked.values(), strict=True)]
