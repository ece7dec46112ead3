"""The disease and the other traps that a trap is tried with."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from causalworld import InputError, traps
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


def on_sites(disease: Disease, trap: Trap, seed: int) -> Iterator[Trap]:
    """The traps that fit any model, on the model's own sites, and if possible on those that `trap` asks about."""
    clean, world = build(disease, (), seed), build(disease, [trap], seed)
    asked = [site for question in world.questions for site in question.sites]
    sites = [site for site in dict.fromkeys([*asked, *clean.released]) if site in clean.released]
    others: list[Trap] = [traps.MissingValues(site=site) for site in sites[:1]]
    others += [traps.MeasurementError(site=site) for site in sites[1:2] if site in world.released]
    # A twin may rest on the model's equations, which a confounder would change.
    kinds = traps.Selection, *(() if trap.twin() else (traps.Confounding, traps.HiddenConfounder))
    others += [kind(exposure=sites[0], outcome=sites[1]) for kind in kinds if sites[1:]]
    for other in others:
        with suppress(InputError):  # The site cannot take it.
            build(disease, [other], seed).draw(1)
            yield other


def build(disease: Disease, traps: Iterable[Trap], seed: int) -> World:
    """A world. Those with built-in traps alone recur from check to check, and are kept."""
    model = compose(disease, *traps)
    return _kept(model, seed) if all(type(trap) in BUILT_IN for trap in model.traps) else World(model, seed)


@lru_cache(maxsize=16)
def _kept(model: Model, seed: int) -> World:
    return World(model, seed)
