"""What a driver does to the disease, measured by `do`, and from that a world's truth."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.interventions import shifted
from causalworld.core.engine.simulator import Simulator
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.claims import Driver, DriverDirection, Truth
from causalworld.core.plan.draft import PlantedDriver
from causalworld.core.plan.model import users_traps
from causalworld.core.plan.plan import Plan
from causalworld.core.plan.questions import Question, pose
from causalworld.core.truth.arms import Weights
from causalworld.core.truth.effects import FIRST_RESERVED_PERSON, Effect, effects

# What `check_trap` allows: room for a driver that saturates, whose mean effect is less than its coefficient.
_WEIGHT_TOLERANCE = 0.35
_ERRORS_ALLOWED = 4.5
_ROUNDING = 1e-5
# A driver has no one direction if more than this share of all that it does to people goes the other way.
_MOST_AGAINST = 0.1
_PEOPLE = 4 * BLOCK
# Weights are shown to three decimals. Small ones are measured to a hundredth of their size.
_WEIGHT_ERROR = 0.001
# A stored weight was measured on another processor, and perhaps with one wide step.
_STORED_SHARE, _STORED_ROOM = 0.1, 0.01


@dataclass(frozen=True)
class Weight:
    """A driver's weight at one visit, on the scale of the standardised liability."""

    site: str
    stated: float | None
    measured: float
    mcse: float

    @property
    def holds(self) -> bool:
        """Whether the stated weight, if there is one, is near what `do` gives."""
        if self.stated is None:
            return True
        room = _WEIGHT_TOLERANCE * abs(self.stated) + _ERRORS_ALLOWED * self.mcse + _ROUNDING
        return abs(self.measured - self.stated) <= room

    @property
    def value(self) -> float:
        """What `do` gives, without its rounding if that is all that parts it from the stated weight."""
        is_exact = self.stated is not None and abs(self.measured - self.stated) <= _ROUNDING
        return self.stated if self.stated is not None and is_exact else self.measured


def truth_of(world: Simulator) -> Truth:
    plan, world = world.plan, world.keeping_people()
    _require_the_others_roles(world)
    drivers = tuple(_measured_driver(world, driver, rises) for driver, rises in _drivers_responses(world))
    return Truth(drivers=drivers, decoys=plan.decoys, pairs=plan.pairs, surrogates=plan.surrogates)


def check_stored(world: Simulator, stored: Truth) -> None:
    """A stored truth may have a driver's stated weights for its measured ones, but never the wrong direction."""
    plan = world.plan
    roles = [each.molecule for each in stored.drivers], stored.decoys, stored.pairs, stored.surrogates
    if roles != ([each.protein for each in plan.drivers], plan.decoys, plan.pairs, plan.surrogates):
        raise InputError("it gives other proteins a role")
    sd, world = world.sd(plan.layout.visits[0]["liability"]), world.keeping_people()
    for (planted, rises), driver in zip(_drivers_responses(world), stored.drivers, strict=True):
        weights = driver.weight, driver.late_weight
        stated = np.array([planted.weight, planted.late_weight], float) / sd
        direction = _direction(plan, rises)
        allowed = {direction}
        if not np.allclose(weights, stated, rtol=1e-3, atol=1e-3):
            now = _measured_driver(world, planted, rises)
            if not np.allclose(weights, (now.weight, now.late_weight), _STORED_SHARE, _STORED_ROOM):
                raise InputError(
                    f"it has a weight of {driver.weight:.3g} for {driver.molecule}, and do() gives {now.weight:.3g}"
                )
        elif direction in ("mixed", None):
            allowed.add("inhibit" if stated.sum() > 0 else "activate")
        if driver.direction not in allowed:
            raise InputError(
                f"its direction for {driver.molecule} is {driver.direction!r}, and do() gives {direction!r}"
            )


def responses(
    world: Simulator, protein: str, sites: Sequence[str], people: int = _PEOPLE
) -> dict[str, Array]:
    """Each person's rise in each site: from one unit less of the protein to their own, and on to one unit more."""
    return _responding(world, [protein], sites, people)(protein)


def _responding(
    world: Simulator, proteins: Sequence[str], sites: Sequence[str], people: int = _PEOPLE
) -> Callable[[str], dict[str, Array]]:
    """Gives the `responses` to any of some proteins, from one draw of the people."""
    levels = {protein: world.plan.sites_set_by(protein) for protein in proteins}
    draw = world.arms(FIRST_RESERVED_PERSON, people, list(dict.fromkeys(chain(sites, *levels.values()))))
    alone = draw({})

    def to(protein: str) -> dict[str, Array]:
        lowered, raised = (draw({level: shifted(level, by) for level in levels[protein]}) for by in (-1, 1))
        return {
            site: np.diff(np.array([lowered[site], alone[site], raised[site]], float), axis=0)
            for site in sites
        }

    return to


def weights_of(world: Simulator, driver: PlantedDriver) -> list[Weight]:
    """At each visit, the total effect on what drives the disease of one unit more of the protein throughout."""
    plan = world.plan
    drives = [visit["drive"] for visit in plan.layout.visits]
    sd = world.sd(plan.layout.visits[0]["liability"])
    outcomes: list[Weights] = [{site: 1.0 if site in plan.standardised else 1 / sd} for site in drives]
    last_liability = plan.layout.visits[-1]["liability"]
    if plan.layout.late_drive and last_liability in {*plan.standardised, *(term.site for term in plan.terms)}:
        outcomes[-1] = plan.layout.late_drive
    found = _measured(world, pose(None, driver.protein, drives[0]), outcomes)
    stated = [driver.weight, *[driver.late_weight] * (len(drives) - 1)]
    return [
        Weight(site, said and said / sd, effect.value, effect.mcse)
        for site, said, effect in zip(drives, stated, found, strict=True)
    ]


def direction_of(rises: Mapping[str, Array]) -> DriverDirection | None:
    """From the `responses` of the disease. None if nothing moves it."""
    found: set[DriverDirection] = set()
    for rise in rises.values():
        if (size := np.abs(rise).sum()) > _ROUNDING * rise.size:
            harm = np.maximum(rise, 0).sum() / size
            found.add(
                "inhibit" if harm > 1 - _MOST_AGAINST else "activate" if harm < _MOST_AGAINST else "mixed"
            )
    return "mixed" if len(found) > 1 else next(iter(found), None)


def disease_sites(plan: Plan) -> list[str]:
    return list(dict.fromkeys(visit[role] for visit in plan.layout.visits for role in ("liability", "drive")))


def out_of_reach(plan: Plan, protein: str) -> dict[str, str]:
    """The sites that a protein's role says it does not move, and what its author can do if it does move one."""
    innocent = protein in {*(decoy.molecule for decoy in plan.decoys), *(pair.partner for pair in plan.pairs)}
    if not innocent and protein in (driver.protein for driver in plan.drivers):
        return {}
    sites = dict.fromkeys(disease_sites(plan), "call `stage.driver` for it, and nothing else")
    if not innocent and protein in plan.surrogates:
        return sites
    signs = [site for visit in plan.layout.visits for site in visit.readouts.values()]
    signs += [site for role, site in plan.layout.visits[0].roles.items() if role in ("hazard", "survival")]
    way_out = "if it improves the traits and harms survival, call only `stage.surrogate` for it"
    return sites | {site: way_out for site in signs if site not in sites}


def _require_the_others_roles(world: Simulator) -> None:
    """A user's trap may open a path from any protein of the cast. Tests hold the built-in ones to their claims."""
    plan = world.plan
    users = users_traps(plan.model.traps)
    for protein in plan.cast if users else ():
        ways_out = out_of_reach(plan, protein)
        rises = responses(world, protein, list(ways_out), BLOCK) if ways_out else {}
        if moved := [site for site, rise in rises.items() if rise.any()]:
            raise InputError(
                f"{protein} is no driver, yet with {' and '.join(users)} do() on it moves "
                f"{moved[0]}; remove that path, or {ways_out[moved[0]]}"
            )
        if (
            protein in plan.surrogates
            and not plan.is_of_format_2
            and (fault := false_surrogate(world, protein))
        ):
            raise InputError("; ".join(fault))


def false_surrogate(world: Simulator, protein: str) -> tuple[str, str] | None:
    """What it does instead, and the remedy."""
    baseline = world.plan.layout.visits[0]
    question = pose(None, protein, baseline["hazard"])
    outcomes = [{baseline["hazard"]: 1.0}, *([baseline.traits] if baseline.traits else [])]
    hazard, *sicker = (effect.value for effect in effects(world, question, outcomes, most=BLOCK))
    if sum(sicker) < 0 < hazard:
        return None
    return (
        f"{protein} is said to improve the traits and harm survival, yet it moves the traits by "
        f"{sum(sicker):.3g} along their loadings, and the log hazard by {hazard:.3g}",
        "add it to each trait against the sign of its loading, and to the hazard with a positive weight",
    )


def _direction(plan: Plan, rises: Mapping[str, Array]) -> DriverDirection | None:
    """A user's program may turn the baseline's drive round on its way to the liability."""
    baseline = plan.layout.visits[0]
    harms = {*disease_sites(plan)} - {baseline["drive"]} | {baseline["liability"]}
    return direction_of({site: rises[site] for site in harms})


def _drivers_responses(world: Simulator) -> list[tuple[PlantedDriver, dict[str, Array]]]:
    """Each driver, with the responses of the disease and of every driver to it."""
    plan = world.plan
    proteins = [driver.protein for driver in plan.drivers]
    if not proteins:
        return []
    to = _responding(world, proteins, [*disease_sites(plan), *proteins])
    return [(driver, to(driver.protein)) for driver in plan.drivers]


def _measured_driver(world: Simulator, driver: PlantedDriver, rises: Mapping[str, Array]) -> Driver:
    plan, protein = world.plan, driver.protein
    others = [each.protein for each in plan.drivers if each.protein != protein]
    first, *later = weights = weights_of(world, driver)
    direction = _direction(plan, rises)
    is_faint = all(each.stated is not None and abs(each.stated) < 2 * _ROUNDING for each in weights)
    if direction is None and is_faint and protein in world.causes(disease_sites(plan)):
        # It has a path, and is said to do less than `do` can show.
        direction = "inhibit" if sum(each.value for each in weights) > 0 else "activate"
    if direction is None:
        raise InputError(
            f"{driver.trap or 'the model'} calls {protein} a driver, yet do() on it moves no liability; "
            'add its level to a visit\'s "drive", or call `stage.decoy` for it'
        )
    weight, liability = first.value, plan.layout.visits[0]["liability"]
    if first.site != liability:
        weight = _measured(world, pose(None, protein, liability))[0].value
    direct, through = weight, tuple(other for other in others if rises[other].any())
    if through:
        direct = _measured(world, pose(None, protein, liability, mediators=through, effect="direct"))[0].value
    return Driver(
        molecule=protein,
        direction=direction,
        weight=weight,
        late_weight=later[0].value if later else weight,
        direct_weight=direct,
        through=through,
    )


def _measured(
    world: Simulator, question: Question, outcomes: Sequence[Weights] | None = None
) -> list[Effect]:
    least_weight = world.plan.layout.weight_range[0]
    return effects(
        world, question, outcomes, most=64 * BLOCK, good_enough=min(_WEIGHT_ERROR, least_weight / 100)
    )
