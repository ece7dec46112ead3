"""Experiments as only a simulation can run them: the same people in both arms."""

from collections.abc import Sequence
from typing import Any

from causalworld.base.arrays import Array
from causalworld.core.experiments.kinds import EXPERIMENTS, SURVIVAL
from causalworld.core.noise.streams import Streams


def run_paired(
    kind: str, protein: str, readouts: Sequence[str], untreated: Array, treated: Array, streams: Streams
) -> dict[str, Any]:
    """The results. `Trials.run` is the other design, and takes the same arguments."""

    def named(values: Array) -> dict[str, float | None]:
        return {name: round(float(value), 4) + 0.0 for name, value in zip(readouts, values, strict=True)}

    design = EXPERIMENTS[kind]
    control, dosed = (arm[:, : design.people].mean(axis=1) for arm in (untreated, treated))
    delta = dosed - control
    if design.follows_up:
        return {"delta": named(delta), "control": named(control), kind: named(dosed)}
    noise = streams.rng(f"{kind}/{protein}").standard_normal(len(delta))
    delta += noise * (design.relative_noise * abs(delta) + design.noise_floor)
    return {"delta": named(delta) | {SURVIVAL: None}}
