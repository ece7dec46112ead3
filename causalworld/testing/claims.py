"""Every claim of a world's truth, against `do`."""

from collections.abc import Mapping

import numpy as np

from causalworld.core.draft import PlantedDriver
from causalworld.core.drivers import direction_of, disease_sites, responses, weights_of
from causalworld.core.effects import effects
from causalworld.core.questions import pose
from causalworld.core.streams import BLOCK, Array
from causalworld.core.world import World, plan_of
from causalworld.testing.failure import TrapError


def check_truth(world: World) -> None:
    plan = plan_of(world)
    drivers = {driver.protein: driver for driver in plan.drivers}
    innocent = {decoy.molecule for decoy in plan.decoys} | {pair.partner for pair in plan.pairs}
    if idle := [pair.causal for pair in plan.pairs if pair.causal not in drivers]:
        raise TrapError("truth", f"{idle[0]} heads a pair, and is no driver", "call `stage.driver` for it")
    if len(drivers) < len(plan.drivers):
        raise TrapError("truth", "a protein is a driver twice over", "call `stage.driver` once for each")
    disease = disease_sites(plan)
    signs = [site for visit in world.visits for site in visit.readouts.values()]
    signs += [site for role, site in world.visits[0].roles.items() if role in ("hazard", "survival")]
    for protein in world.cast:
        rises = responses(world, protein, [*disease, *signs], BLOCK)
        if protein in innocent or protein not in drivers:
            _check_inert(protein, rises, disease, "or call `stage.driver` for it, and nothing else")
            if protein in innocent or protein not in plan.surrogates:
                way_out = (
                    "or, if it improves the traits and harms survival, call only `stage.surrogate` for it"
                )
                _check_inert(protein, rises, signs, way_out)
        if protein in plan.surrogates:
            _check_surrogate(world, protein)
        if protein in drivers:
            _check_driver(world, drivers[protein], {site: rises[site] for site in disease})


def _check_inert(protein: str, rises: Mapping[str, Array], sites: list[str], way_out: str) -> None:
    if moved := [site for site in sites if rises[site].any()]:
        raise TrapError(
            "truth",
            f"{protein} is said not to cause {moved[0]}, yet one unit of it moves that by up to "
            f"{np.abs(rises[moved[0]]).max():.3g}",
            f"remove the path from its level to that site, {way_out}",
        )


def _check_surrogate(world: World, protein: str) -> None:
    baseline = world.visits[0]
    question = pose(None, protein, baseline["hazard"])
    outcomes = [{baseline["hazard"]: 1.0}, *([baseline.traits] if baseline.traits else [])]
    hazard, *sicker = (effect.value for effect in effects(world, question, outcomes, most=BLOCK))
    if not sum(sicker) < 0 < hazard:
        raise TrapError(
            "truth",
            f"{protein} is said to improve the traits and harm survival, yet it moves the traits by "
            f"{sum(sicker):.3g} along their loadings, and the log hazard by {hazard:.3g}",
            "add it to each trait against the sign of its loading, and to the hazard with a positive weight",
        )


def _check_driver(world: World, driver: PlantedDriver, rises: Mapping[str, Array]) -> None:
    # It may act in so few people that a second, longer look is needed.
    if not direction_of(rises) and not direction_of(responses(world, driver.protein, list(rises))):
        raise TrapError(
            "truth",
            f"{driver.protein} is said to be a driver, yet do() on it moves no liability",
            'add its level to a visit\'s "drive", or call `stage.decoy` for it instead',
        )
    if driver.weight is None and driver.late_weight is None:
        return
    if wrong := [weight for weight in weights_of(world, driver) if not weight.holds]:
        raise TrapError(
            "truth",
            f"{driver.protein} is said to drive {wrong[0].site} with weight {wrong[0].stated:.3g}, "
            f"and do() gives {wrong[0].measured:.3g}",
            "call `stage.driver` with no weights, so that they are measured, or give its total effects"
            if driver.trap
            else "it is one of the model's own drivers, so remove the trap's path from its level to the disease",
        )
