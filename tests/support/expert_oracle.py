"""Reads the oracle's payloads as their buyer would."""

from scipy import stats

CELL_NOISE = 0.0225


def shows(payload):
    """Whether any readout moved. In cells, it must pass what noise alone does one time in twenty."""
    sizes = [abs(delta) for delta in payload["delta"].values() if delta is not None]
    noise = CELL_NOISE * stats.norm.isf(0.025 / len(sizes)) if payload["action"] == "cell_perturbation" else 0
    return bool(max(sizes) > noise)
