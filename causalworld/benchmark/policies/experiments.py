"""Buying an experiment, and reading it."""

from causalworld.core.experiments.kinds import EXPERIMENTS
from causalworld.formats.oracle_client import Client

KNOCKDOWN, CELLS = "knockdown", "cell_perturbation"
_NOISE_SDS = 3.5
_STANDARD_ERRORS = 2.8


def affordable(client: Client, kind: str) -> int:
    """How many more of this kind the budget buys."""
    balance = client.balance()
    return int(balance["remaining"] // balance["prices"][kind])


def acts(client: Client, kind: str, protein: str) -> bool:
    """Whether any readout moves by more than this kind's noise."""
    result = client.request_experiment(kind, protein)
    delta = {name: abs(change) for name, change in result["delta"].items() if change is not None}
    if errors := result.get("standard_error"):
        return any(change > _STANDARD_ERRORS * errors[name] for name, change in delta.items())
    return any(change > _NOISE_SDS * EXPERIMENTS[kind].noise_floor for change in delta.values())
