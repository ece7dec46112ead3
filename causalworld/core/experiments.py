"""The experiments that an analyst can buy. Importing this needs no JAX."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from causalworld.core.streams import Array, Streams

CLAMP = -1.645
"""Both experiments hold a protein at its 5th percentile, at every visit."""

SURVIVAL = "surv5y"

EXPERIMENTS_NOTE = "experiments.md"
"""The file of a release that says how its experiments are run, if they have separate arms."""


@dataclass(frozen=True)
class Experiment:
    price: int
    people: int
    follows_up: bool
    """Whether it reads the last visit and survival, or the baseline alone."""
    relative_noise: float = 0.0
    noise_floor: float = 0.0


EXPERIMENTS = {
    "knockdown": Experiment(price=400_000, people=800, follows_up=True),
    "cell_perturbation": Experiment(
        price=150_000, people=120, follows_up=False, relative_noise=0.45, noise_floor=0.0225
    ),
}


def run_paired(
    kind: str, protein: str, readouts: Sequence[str], untreated: "Array", treated: "Array", streams: "Streams"
) -> dict[str, Any]:
    """The results if both arms are the same people. `Trials.run` is the other design, and takes the same arguments."""

    def named(values: "Array") -> dict[str, float | None]:
        return {name: round(float(value), 4) + 0.0 for name, value in zip(readouts, values, strict=True)}

    design = EXPERIMENTS[kind]
    control, dosed = (arm[:, : design.people].mean(axis=1) for arm in (untreated, treated))
    delta = dosed - control
    if design.follows_up:
        return {"delta": named(delta), "control": named(control), kind: named(dosed)}
    noise = streams.rng(f"{kind}/{protein}").standard_normal(len(delta))
    delta += noise * (design.relative_noise * abs(delta) + design.noise_floor)
    return {"delta": named(delta) | {SURVIVAL: None}}
