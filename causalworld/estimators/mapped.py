"""A user's JAX function of one cohort's arrays, compiled once and mapped over a batch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from uuid import UUID, uuid4

import numpy as np

from causalworld.base.arrays import Array
from causalworld.estimators.batch import Batch
from causalworld.estimators.data import GROUPS
from causalworld.estimators.estimate import Estimates, read_answer
from causalworld.estimators.matrices import design

_SINGLE_COLUMNS = ("exposure", "outcome", "selected", "time", "event", "subgroup", "treated")


@dataclass(frozen=True)
class Mapped:
    """Its copies share what is compiled. A new one traces again, since what the function reads may have changed."""

    function: Callable[[Any], Any] = field(compare=False)
    identity: UUID = field(default_factory=uuid4)

    def __call__(self, batch: Batch) -> Estimates:
        from causalworld.core.compiling import has_accelerator  # Estimators on a table start without JAX.

        arrays = _arrays(batch)
        # A CPU gains nothing from several at once, and one at a time no last digit depends on the batch.
        step = len(batch) if has_accelerator() else 1
        answers = [
            _compiled(self)({role: values[first : first + step] for role, values in arrays.items()})
            for first in range(0, len(batch), step)
        ]
        figures = np.concatenate(answers).astype(float)
        if figures.shape[1:] == (2,):
            return Estimates(figures[:, 0], figures[:, 1])
        return Estimates.of(list(map(read_answer, figures)))


@lru_cache(maxsize=32)
def _compiled(mapped: Mapped) -> Any:
    import jax

    from causalworld.core.compiling import jit

    return jit(jax.vmap(lambda arrays: jax.numpy.asarray(mapped.function(arrays))), "often")


def _arrays(batch: Batch) -> dict[str, Array]:
    roles = vars(batch.roles)
    arrays = {role: batch.numbers([roles[role]])[..., 0] for role in _SINGLE_COLUMNS if roles[role]}
    arrays |= {role: design(batch, roles[role])[..., 1:] for role in (*GROUPS, "mediators")}
    return arrays | {"enrolled": np.ones(batch.shape, bool) if batch.enrolled is None else batch.enrolled}
