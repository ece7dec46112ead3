"""Every claim of a world's truth, against `do`."""

import numpy as np

from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.draft import PlantedDriver
from causalworld.core.plan.trap import Trap
from causalworld.core.truth.drivers import (
    direction_of,
    disease_sites,
    false_surrogate,
    out_of_reach,
    responses,
    weights_of,
)
from causalworld.core.truth.explaining import PEOPLE_EXPLAINED, explain
from causalworld.core.world import World, plan_of, simulator_of
from causalworld.testing.failure import TrapError


def check_truth(world: World) -> None:
    plan = plan_of(world)
    drivers = {driver.protein: driver for driver in plan.drivers}
    if idle := [pair.causal for pair in plan.pairs if pair.causal not in drivers]:
        raise TrapError("truth", f"{idle[0]} heads a pair, and is no driver", "call `stage.driver` for it")
    if len(drivers) < len(plan.drivers):
        raise TrapError("truth", "a protein is a driver twice over", "call `stage.driver` once for each")
    for protein in world.cast:
        _check_inert(world, protein)
        if protein in plan.surrogates and (fault := false_surrogate(simulator_of(world), protein)):
            raise TrapError("truth", *fault)
        if protein in drivers:
            _check_driver(world, drivers[protein])


def check_mechanisms(world: World, trap: Trap) -> None:
    """Only paths to the baseline's liability are explained, so a decoy for another outcome is taken at its word."""
    questions = [question for question in world.questions if question.trap == trap.label]
    liability = world.visits[0].roles.get("liability")
    explained = {question.exposure for question in questions if question.outcome == liability}
    others = {question.exposure for question in questions} - explained
    decoys = [
        each for each in plan_of(world).decoys if each.trap == trap.label and each.molecule not in others
    ]
    if not decoys:
        return
    proteins = [decoy.molecule for decoy in decoys]
    explanations = explain(simulator_of(world), proteins, PEOPLE_EXPLAINED, proteins)
    for decoy, explanation in zip(decoys, explanations, strict=True):
        found = [path.mechanism for path in explanation.paths if path.trap == trap.label and path.mechanism]
        # A path into the assay alone may as well be named for where it starts.
        if found and not {decoy.mechanism, "measurement_artifact"} & {*found}:
            raise TrapError(
                "truth",
                f"{decoy.molecule} is said to mislead by {decoy.mechanism}, "
                f"yet the trap's paths are of {' and '.join(dict.fromkeys(found))}",
                f"give `stage.decoy` the mechanism {found[0]!r}; `world.explain` shows the paths",
            )


def _check_inert(world: World, protein: str) -> None:
    ways_out = out_of_reach(plan_of(world), protein)
    rises = responses(simulator_of(world), protein, list(ways_out), BLOCK) if ways_out else {}
    if moved := [site for site, rise in rises.items() if rise.any()]:
        raise TrapError(
            "truth",
            f"{protein} is said not to cause {moved[0]}, yet one unit of it moves that by up to "
            f"{np.abs(rises[moved[0]]).max():.3g}",
            f"remove the path from its level to that site, or {ways_out[moved[0]]}",
        )


def _check_driver(world: World, driver: PlantedDriver) -> None:
    if not direction_of(responses(simulator_of(world), driver.protein, disease_sites(plan_of(world)))):
        raise TrapError(
            "truth",
            f"{driver.protein} is said to be a driver, yet do() on it moves no liability",
            'add its level to a visit\'s "drive", or call `stage.decoy` for it instead',
        )
    if driver.weight is None and driver.late_weight is None:
        return
    if wrong := [weight for weight in weights_of(simulator_of(world), driver) if not weight.holds]:
        raise TrapError(
            "truth",
            f"{driver.protein} is said to drive {wrong[0].site} with weight {wrong[0].stated:.3g}, "
            f"and do() gives {wrong[0].measured:.3g}",
            "call `stage.driver` with no weights, so that they are measured, or give its total effects"
            if driver.trap
            else "it is one of the model's own drivers, so remove the trap's path from its level to the disease",
        )
