"""The disease and the other traps that a trap is tried with."""

from collections.abc import Iterable
from functools import lru_cache

from causalworld.core.plan.model import Disease, Model, compose
from causalworld.core.plan.planting import applicable
from causalworld.core.plan.trap import Trap
from causalworld.core.world import World
from causalworld.models import cardiac
from causalworld.traps.registry import BUILT_IN


def small_disease() -> Disease:
    """Enough proteins to cast every built-in trap and several more."""
    return cardiac(drivers=2, proteins=200, variants=1024)


@lru_cache(maxsize=8)
def built_ins(disease: Disease, seed: int) -> tuple[Trap, ...]:
    return applicable(disease, (kind() for kind in BUILT_IN), seed)


def build(disease: Disease, traps: Iterable[Trap], seed: int) -> World:
    """A world. Those with built-in traps alone recur from check to check, and are kept."""
    model = compose(disease, *traps)
    return _kept(model, seed) if all(type(trap) in BUILT_IN for trap in model.traps) else World(model, seed)


@lru_cache(maxsize=16)
def _kept(model: Model, seed: int) -> World:
    return World(model, seed)
