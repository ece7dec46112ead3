"""Buying an experiment, and reading it."""

from causalworld.core.experiments import EXPERIMENTS
from causalworld.formats.oracle_client import Client

KNOCKDOWN, CELLS = "knockdown", "cell_perturbation"
_NOISE_SDS = 3.5


def affordable(client: Client, kind: str) -> int:
    """How many more of this kind the budget buys."""
    balance = client.balance()
    return int(balance["remaining"] // balance["prices"][kind])


def acts(client: Client, kind: str, protein: str) -> bool:
    """Whether any readout moves by more than this kind's noise."""
    delta = client.request_experiment(kind, protein)["delta"]
    return any(abs(change or 0) > _NOISE_SDS * EXPERIMENTS[kind].noise_floor for change in delta.values())
