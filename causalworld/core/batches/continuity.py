"""Tells where JAX's derivative gives a question's slope, which it does not across a jump."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpyro.distributions as dist
from jax.extend.core import Literal

from causalworld.core.engine.faults import CALLS
from causalworld.core.engine.program import Program, natural, value
from causalworld.core.engine.summaries import mean
from causalworld.core.engine.trace import Key
from causalworld.core.noise.people_first import unwrapped

_MOST_EVENTS = 3
_EVENTS = dist.BernoulliProbs, dist.BernoulliLogits, dist.Poisson
_JUMPS = {"floor", "ceil", "round", "sign", "rem", "nextafter"}
_JUMPS |= {"in_double", "pure_callback", "while", "stop_gradient"}  # JAX cannot see through these.


def events_between(
    program: Program, exposure: int, outcomes: Sequence[Key]
) -> tuple[tuple[int, bool], ...] | None:
    """The Bernoulli and Poisson sites on the way, and whether each is a count. None if anything else jumps."""
    moved, events = {value(exposure)}, []
    for key in program.ancestors(outcomes):
        if key in moved or moved.isdisjoint(program.reads(key)):
            continue
        if (
            key == natural(key.of)
            and isinstance(kind := unwrapped(program.sites[key.of].template), _EVENTS)
            and not program.sites[key.of].shape
        ):
            events.append((key.of, isinstance(kind, dist.Poisson)))
            key = Key(mean, key.of)
        if program.makes(key):
            piece = program.piece(key)
            if piece.tree.num_leaves < 1 or not _is_continuous(
                piece.computation, [each in moved for each in piece.reads]
            ):
                return None
        moved.add(key)
    return tuple(events) if len(events) <= _MOST_EVENTS else None


def _is_continuous(computation: Any, are_moved: Iterable[bool]) -> bool:
    """Whether its results are continuous in the inputs that move, and JAX's derivative is the true one."""
    program = getattr(computation, "jaxpr", computation)
    moved, largest = (
        {var for var, is_moved in zip(program.invars, are_moved, strict=True) if is_moved},
        set[Any](),
    )
    for equation in program.eqns:
        name, reads = (
            equation.primitive.name,
            [not isinstance(each, Literal) and each in moved for each in equation.invars],
        )
        if not any(reads):
            continue
        inner = equation.params.get("jaxpr") or equation.params.get("call_jaxpr")
        if name == "reduce_max" or (
            name in ("max", "broadcast_in_dim", "stop_gradient")
            and any(each in largest for each in equation.invars if not isinstance(each, Literal))
        ):
            largest.update(equation.outvars)  # as softmax subtracts, to no effect
        elif name.startswith("custom_"):
            if (
                "jax" not in str(getattr(inner, "jaxpr", inner).debug_info.func_src_info)
                or name != "custom_jvp_call"
            ):
                return False
        elif name in CALLS:
            if not _is_continuous(inner, reads):
                return False
        elif name in ("scan", "cond"):
            # Anything that a loop carries may come to move.
            for body in equation.params.get("branches") or [inner]:
                if not _is_continuous(body, [each.dtype.kind == "f" for each in body.in_avals]):
                    return False
        elif name in _JUMPS or any(each.aval.dtype.kind != "f" for each in equation.outvars):
            return False
        moved.update(equation.outvars)
    return True
