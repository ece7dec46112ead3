"""Experiments as real ones are run: separate arms, measured with error, and now and then off target."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from causalworld.base.arrays import Array
from causalworld.base.settings import Settings
from causalworld.core.experiments.kinds import CLAMP, EXPERIMENTS, SURVIVAL
from causalworld.core.noise.streams import Streams

_NOTE = """\
The people of an experiment are split at random into two arms of equal size. Each is measured before and after, with
error. `delta` is the treated arm's mean change less the control arm's, and `standard_error` is its standard error. A
knockdown also gives each arm's mean, which is far noisier. Its `surv5y` is each person's chance of surviving, and not
a count of deaths. Some reagents hit something else as well, and so move the disease whatever the protein does: about
{knockdown:.0%} in knockdowns, and {cells:.0%} in cells.
"""


class Trial(Settings):
    """One kind of experiment."""

    reading_error: PositiveFloat
    """Of one measurement of one person, in SDs of the readout."""
    off_target: Annotated[float, Field(ge=0, le=1)]
    """The share of reagents that also move the liability, as far as clamping some driver would."""

    def standard_errors(self, people: int, untreated: Array, treated: Array) -> Array:
        """What `standard_error` is expected to be. The arrays have a row for each readout."""
        noise = 2 * (self.reading_error * untreated.std(axis=1)) ** 2
        return np.asarray(np.sqrt((2 * noise + (treated - untreated).var(axis=1)) / (people / 2)))


class Trials(Settings):
    knockdown: Trial = Trial(reading_error=0.15, off_target=0.04)
    cell_perturbation: Trial = Trial(reading_error=0.15, off_target=0.15)

    def __getitem__(self, kind: str) -> Trial:
        trial: Trial = getattr(self, kind)
        return trial

    @property
    def note(self) -> str:
        """What analysts are told."""
        return _NOTE.format(knockdown=self.knockdown.off_target, cells=self.cell_perturbation.off_target)

    def off_target(
        self, kind: str, protein: str, weight_range: tuple[float, float], streams: Streams
    ) -> float:
        """What this reagent adds to the liability, apart from all that it does through its protein."""
        rng = streams.rng(f"trial/{kind}/{protein}/reagent")
        misses = rng.random_sample() < self[kind].off_target
        return float(misses * rng.choice([-1, 1]) * rng.uniform(*weight_range) * CLAMP)

    def run(
        self,
        kind: str,
        protein: str,
        readouts: Sequence[str],
        untreated: Array,
        treated: Array,
        streams: Streams,
    ) -> dict[str, Any]:
        """The results, given what each person would show in either arm. The arrays have a row for each readout."""
        design, rng = EXPERIMENTS[kind], streams.rng(f"trial/{kind}/{protein}")
        controls, dosed = np.split(rng.permutation(untreated.shape[1])[: design.people], 2)
        error = self[kind].reading_error * untreated.std(axis=1, keepdims=True)

        def changes(after: Array, arm: Array) -> Array:
            first, second = error * rng.standard_normal((2, len(readouts), len(arm)))
            return np.asarray(after[:, arm] + second - (untreated[:, arm] + first))

        def named(values: Array) -> dict[str, float | None]:
            # Significant digits, since rounding to decimals would give exact zeros.
            shown = {name: float(f"{value:.4g}") for name, value in zip(readouts, values, strict=True)}
            return {**shown, SURVIVAL: shown.get(SURVIVAL)}

        left_alone, moved = changes(untreated, controls), changes(treated, dosed)
        variance = (left_alone.var(axis=1, ddof=1) + moved.var(axis=1, ddof=1)) / len(dosed)
        results = {"delta": moved.mean(axis=1) - left_alone.mean(axis=1), "standard_error": np.sqrt(variance)}
        if design.follows_up:
            results |= {"control": untreated[:, controls].mean(axis=1), kind: treated[:, dosed].mean(axis=1)}
        return {part: named(values) for part, values in results.items()}
