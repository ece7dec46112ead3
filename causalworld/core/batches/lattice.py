"""Spreads a group's noise evenly, by a lattice with a random shift (Cranley and Patterson 1976).

A group's weighted mean is still unbiased. If the answer hangs on a few numbers, its variance is far less.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from causalworld.core.engine.program import Run
from causalworld.core.engine.trace import Key
from causalworld.core.noise.generators import GROUP
from causalworld.core.truth.tails import Noise

# For 256 points. Each was chosen in turn, for the least worst-case error beside those before it.
_STEPS = np.array([1, 75, 95, 41, 49, 59, 71, 121, 127, 91, 97, 81, 111, 21, 67, 9])
_POINTS = (np.outer(_STEPS, np.arange(GROUP)) % GROUP / GROUP).astype(np.float32)
# A few normal numbers are drawn wider, and weighted back, so that tails and skew cost few people.
_MOST_WIDENED, _WIDER = 4, 1.5


@dataclass(frozen=True)
class Lattice:
    noise: tuple[tuple[Key, Noise], ...]
    width: float

    @classmethod
    def of(cls, noise: Mapping[Key, Noise]) -> "Lattice":
        """Any noise beyond the lattice's dimensions stays independent."""
        ends = np.cumsum([each.size for each in noise.values()])
        taken = tuple(each for each, end in zip(noise.items(), ends, strict=True) if end <= len(_STEPS))
        normals = sum(each.size for key, each in taken if key.kind == "normal")
        return cls(taken, _WIDER if normals <= _MOST_WIDENED else 1.0)

    def spread(self, run: Run) -> tuple[Run, Any]:
        """With people's weights. The first person's own noise gives the shift."""
        noise, first = {}, 0
        for key, (size, *_) in self.noise:
            shift = run[key][:, :1] if key.kind == "uniform" else jax.scipy.special.ndtr(run[key][:, :1])
            points = shift + _POINTS[first : (first := first + size)]
            points -= jnp.floor(points)
            if key.kind == "uniform":  # Folded, since a lattice is best where the two ends meet.
                noise[key] = jnp.abs(2 * points - 1).clip(2**-24, 1 - 2**-24)
            else:
                noise[key] = (
                    self.width * 2**0.5 * jax.lax.erf_inv((2 * points - 1).clip(2**-23 - 1, 1 - 2**-23))
                )
        noise = jax.lax.optimization_barrier(noise)
        kept = {
            key: noise[key].clip(low, high) if key.kind == "normal" else noise[key]
            for key, (_, low, high) in self.noise
        }
        return run.under(kept), self.weights(noise)

    def weights(self, noise: Mapping[Key, Any]) -> Any:
        normals = [row for key, _ in self.noise if key.kind == "normal" for row in noise[key]]
        return self.width ** len(normals) * jnp.exp((self.width**-2 - 1) / 2 * sum(row**2 for row in normals))
