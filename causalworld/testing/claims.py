"""Every claim of a world's truth, against `do`."""

from collections.abc import Mapping

import numpy as np

from causalworld.core.draft import PlantedDriver
from causalworld.core.streams import Array
from causalworld.core.world import World, plan_of
from causalworld.testing.failure import TrapError

_PEOPLE = 1_024
# Room for a driver that saturates, whose mean effect is less than its weight.
_WEIGHT_TOLERANCE = 0.35


def check_truth(world: World) -> None:
    plan = plan_of(world)
    drivers = {driver.protein: driver for driver in plan.drivers}
    innocent = {decoy.molecule for decoy in plan.decoys} | {pair.partner for pair in plan.pairs}
    for pair in plan.pairs:
        if pair.causal not in drivers:
            raise TrapError(
                "truth", f"{pair.causal} heads a pair, and is no driver", "call `stage.driver` for it"
            )
    for protein in world.cast:
        changes = _changes(world, protein)
        if protein in innocent or protein not in drivers:
            is_surrogate = protein in plan.surrogates and protein not in innocent
            _check_inert(world, protein, changes, is_surrogate)
        if protein in plan.surrogates:
            _check_surrogate(world, protein, changes)
        if protein in drivers:
            _check_weights(world, drivers[protein], changes)


def _changes(world: World, protein: str) -> dict[str, Array]:
    """What one unit more of a protein, at every visit, does to each site of each person."""
    low, high = (
        world.do({protein: arm}).draw(_PEOPLE)
        for arm in (lambda level: level - 0.5, lambda level: level + 0.5)
    )
    return {site: high[site].astype(float) - low[site] for site in low}


def _check_inert(world: World, protein: str, changes: Mapping[str, Array], is_surrogate: bool) -> None:
    sites = [visit["liability"] for visit in world.visits]
    if not is_surrogate:
        sites += [site for visit in world.visits for site in visit.readouts.values()]
        sites += [site for role, site in world.visits[0].roles.items() if role in ("hazard", "survival")]
    for site in sites:
        if changes[site].any():
            raise TrapError(
                "truth",
                f"{protein} is said not to cause {site}, yet one unit of it moves that by up to "
                f"{np.abs(changes[site]).max():.3g}",
                "remove the path from its level to that site, or declare it with `stage.driver` or "
                "`stage.surrogate` and nothing else",
            )


def _check_surrogate(world: World, protein: str, changes: Mapping[str, Array]) -> None:
    baseline = world.visits[0]
    sicker = sum(loading * changes[trait].mean() for trait, loading in baseline.traits.items())
    hazard = changes[baseline["hazard"]].mean()
    if not sicker < 0 < hazard:
        raise TrapError(
            "truth",
            f"{protein} is said to improve the traits and harm survival, yet it moves the traits by "
            f"{sicker:.3g} along their loadings, and the log hazard by {hazard:.3g}",
            "add it to each trait against the sign of its loading, and to the hazard with a positive weight",
        )


def _check_weights(world: World, driver: PlantedDriver, changes: Mapping[str, Array]) -> None:
    listed = next(each for each in world.truth.drivers if each.molecule == driver.protein)
    for place, visit in enumerate(world.visits):
        # The truth's weights are on the scale of a standardised site, and the planted ones on a raw one's.
        weights = listed if visit["drive"] in plan_of(world).standardised else driver
        weight, effect = weights.late_weight if place else weights.weight, changes[visit["drive"]].mean()
        if abs(effect - weight) > _WEIGHT_TOLERANCE * abs(weight) or not (
            weights.weight or weights.late_weight
        ):
            raise TrapError(
                "truth",
                f"{driver.protein} is said to drive {visit['drive']} with weight {weight:.3g}, "
                f"and do() gives {effect:.3g}",
                'give `stage.driver` the weights that you add to each visit\'s "drive", not both 0',
            )
