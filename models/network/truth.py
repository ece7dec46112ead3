"""Every protein's effects, measured on the program."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, cast

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.simulator import Simulator
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.claims import NETWORK_DISEASES, Truth
from causalworld.core.plan.terms import Term
from causalworld.core.truth.gradients import mean_jacobian
from causalworld.core.world import World, simulator_of
from causalworld.models.network.equations import Proteins, layer_site, nodes_site

OUTCOMES = {**{disease: f"{disease}.log_hazard" for disease in NETWORK_DISEASES}, "survival": "survival"}
"""The site that each of `Truth.effects` is on."""
CELLS = tuple(f"{disease}.cells" for disease in NETWORK_DISEASES)
_SITES = (*OUTCOMES.values(), *CELLS)
_HAZARDS = (*(OUTCOMES[disease] for disease in NETWORK_DISEASES), "log_hazard_of_other_death")
_EVENTS = (*(f"{disease}.event" for disease in NETWORK_DISEASES), "died")
# With no trap, a level's SD is within about 0.1 of 1.
_MOST_SD_ERROR = 0.15
# An effect then has a standard error of about 1% of its size.
_PEOPLE = 32 * BLOCK


def slopes_of(world: Simulator) -> Mapping[str, Array]:
    """For each outcome's site and each disease's cells, the slope on every protein in order of id."""
    proteins = cast(Proteins, world.plan.layout.proteome)
    if not proteins.slopes:
        layers = [layer_site(number) for number in range(len(proteins.network.ends))]
        _require_no_other_path(world, layers)
        columns = proteins.network.node_of.copy()
        upstream = {term.site for term in _changes_to(world, ["acting"]) if term.verb != "define"}
        # Who goes to which centre, which the tier's own trap changes, can neither spread a level nor bend a link.
        if upstream - {"centre_preference"}:
            _require_levels_in_sds(world, proteins)
            # `do` sets a protein after a trap has changed it.
            changed = [site for site in world.plan.standardised if site in proteins.row]
            slopes = mean_jacobian(world, _SITES, [*layers, *changed], _PEOPLE)
            columns[[proteins.row[each] for each in changed]] = range(-len(changed), 0)
        else:
            # The network is linear, so one person shows how it passes a change on.
            passed_on = mean_jacobian(world, ["acting"], layers, 1)
            slopes = mean_jacobian(world, _SITES, ["acting"], _PEOPLE) @ passed_on
        proteins.slopes = dict(zip(_SITES, slopes[:, columns], strict=True))
    return proteins.slopes


def network_truth(world: World) -> dict[str, Any]:
    slopes, ids = slopes_of(simulator_of(world)), world.proteins
    return {
        "effects": {
            outcome: {ids[row]: float(f"{slopes[site][row]:.5g}") for row in np.flatnonzero(slopes[site])}
            for outcome, site in OUTCOMES.items()
        }
    }


def check_stored_effects(world: World, stored: Truth) -> None:
    for outcome, effects in world.truth.effects.items():
        said, largest = stored.effects.get(outcome, {}), max(map(abs, effects.values()))
        for protein in effects.keys() | said.keys():
            # Processors round differently, by far less than this.
            if abs(gap := said.get(protein, 0) - effects.get(protein, 0)) > 1e-3 * largest:
                raise InputError(f"its effect of {protein} on {outcome} is {gap:.3g} from what do() gives")


def _changes_to(world: Simulator, sites: Iterable[str]) -> list[Term]:
    """What traps do to these sites and to their causes."""
    causes = set(world.runner.program.ancestors(map(world.key, sites)))
    return [term for term in world.plan.terms if term.owner and world.key(term.site) in causes]


def _require_no_other_path(world: Simulator, layers: list[str]) -> None:
    """What a trap adds after the proteins may jump, and what it adds after the hazards escapes them."""
    program = world.runner.program
    moved = program.reached([world.key(layer) for layer in layers])
    before_hazards = set(program.ancestors(map(world.key, (*_HAZARDS, *CELLS))))
    for term in _changes_to(world, (*_SITES, *_EVENTS)):
        if any(world.key(read.site) in moved for read in term.inputs.values()):
            _refuse(f"{term.owner} opens a path from the proteins to the diseases, at {term.site!r}")
        if term.verb != "define" and world.key(term.site) not in before_hazards:
            _refuse(f"{term.owner} changes {term.site!r}, which the hazards then no longer describe")


def _require_levels_in_sds(world: Simulator, proteins: Proteins) -> None:
    """A trap on a protein's causes, such as BMI, spreads it too."""
    site = nodes_site(len(proteins.network.ends) - 1)
    levels = world.left_alone().draw(_PEOPLE, sites=[site])[site]
    sds = levels.std(axis=0)[proteins.network.node_of]
    if abs(sds[row := np.argmax(np.abs(sds - 1))] - 1) > _MOST_SD_ERROR:
        _refuse(f"the traps give {proteins.ids[row]} an SD of {sds[row]:.2f}, and effects are per SD")


def _refuse(cause: str) -> NoReturn:
    raise InputError(f"{cause}, so this world has no answer key; measure each effect with `world.effect`")
