"""The traps that a tier plants when none are named."""

from collections.abc import Iterable, Iterator
from itertools import cycle

import numpy as np

from causalworld import InputError, Trap, traps
from causalworld.traps.frontier import HARDEST, draw_stack
from causalworld.traps.registry import PAPER

_TIERS = ("standard", "hard", "expert", "frontier", "network")
# The expert tier's drivers are weak, and each member of a pair shows only half of its driver's weight.
_PAIR_STRENGTH = 4


def stack(tier: str, *, seed: int | None = None, difficulty: int = HARDEST) -> tuple[Trap, ...]:
    """The traps that `--traps all` stands for on a tier, before those that do not apply are left out.

    Args:
        tier: "standard", "hard", "expert", "frontier" or "network".
        seed: The world's seed, from which the frontier tier draws its traps. Without one they are drawn at random.
        difficulty: From 1 to 5. Only the frontier tier reads it.

    >>> from causalworld.traps import stack
    >>> [trap.label for trap in stack("standard")][:3]
    ['T1', 'T2', 'T3']
    """
    if tier == "frontier":
        return draw_stack(difficulty, seed)
    if tier == "network":  # Its other biases are in its equations.
        return (traps.BatchEffect(),)
    if tier not in _TIERS:
        raise InputError(f"unknown tier {tier!r:.40}; known: {', '.join(_TIERS)}")
    return tuple(_expert()) if tier == "expert" else tuple(trap() for trap in PAPER)


def _expert() -> Iterator[Trap]:
    """Every kind but X5, with which dozens of proteins that have no role would outshine the drivers."""
    # Half of each of the first two kinds go down with the disease, so that a sign gives nothing away.
    signs = cycle([1, -1])
    # Together they read the disease better than the clinic does, and well enough to show every driver.
    yield from _named(traps.ReverseCausation(on_decoy=next(signs) * size) for size in _steps(0.60, 0.40, 16))
    # Adjusted for everything measured, they look like ordinary drivers, and their instruments seldom tell.
    yield from _named(
        traps.HiddenConfounder(on_decoy=next(signs) * 0.45, on_liability=size)
        for size in _steps(0.10, 0.06, 18)
    )
    # Only an experiment tells a pair's members apart, and a slow pair needs the expensive kind.
    yield from _named([traps.SharedCisVariant(strength=_PAIR_STRENGTH)] * 3)
    yield from _named([traps.SlowEffect(strength=_PAIR_STRENGTH)] * 5)
    # So many drivers give every protein a chance association, which must not cancel a decoy's.
    yield from (
        traps.Selection(strength=2),
        traps.UnitMixing(strength=2),
        *_named([traps.Confounding(strength=2)] * 2),
    )
    for trap in traps.Pleiotropy(), traps.Linkage(), traps.Epitope(), traps.HarmfulSurrogate():
        yield from _named([trap] * 2)
    yield from (traps.Stratification(), traps.BatchEffect(), traps.BenignRemodeling())


def _named(several: Iterable[Trap]) -> Iterator[Trap]:
    return (trap.replace(name=f"{trap.id}-{number:02d}") for number, trap in enumerate(several, 1))


def _steps(first: float, last: float, count: int) -> list[float]:
    return [round(float(step), 3) for step in np.linspace(first, last, count)]
