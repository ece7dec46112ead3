"""What a driver does to the disease, measured by `do`, and from that a world's truth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.interventions import checked
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.claims import Driver, DriverDirection, Truth
from causalworld.core.plan.draft import PlantedDriver
from causalworld.core.plan.plan import Plan
from causalworld.core.plan.questions import Question, pose
from causalworld.core.truth.arms import Intervenable, Weights
from causalworld.core.truth.effects import FIRST_RESERVED_PERSON, Effect, effects

# What `check_trap` allows: room for a driver that saturates, whose mean effect is less than its coefficient.
_WEIGHT_TOLERANCE = 0.35
_ERRORS_ALLOWED = 4.5
_ROUNDING = 1e-5
# A driver has no one direction if more than this share of all that it does to people goes the other way.
_MOST_AGAINST = 0.1
_PEOPLE = 4 * BLOCK
# Weights are shown to three decimals.
_WEIGHT_ERROR = 0.001


class Planted(Intervenable, Protocol):
    """What is needed here of a `World` that is left alone."""

    _plan: Plan

    def _sd(self, site: str) -> float: ...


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
        return self.stated is None or self._agrees(self.stated, _WEIGHT_TOLERANCE * abs(self.stated))

    @property
    def value(self) -> float:
        """The stated figure is the exact one only if `do` cannot tell the two apart."""
        return self.stated if self.stated is not None and self._agrees(self.stated) else self.measured

    def _agrees(self, stated: float, room: float = 0.0) -> bool:
        return abs(self.measured - stated) <= room + _ERRORS_ALLOWED * self.mcse + _ROUNDING


def truth_of(world: Planted, *, as_stated: bool = False) -> Truth:
    """`as_stated` takes every author's word, as the manifests of the first release did."""
    plan = world._plan
    if not as_stated and _foreign(plan):
        _require_the_others_inert(world)
    drivers = [
        _as_stated(world, driver)
        if _has_one_stated_direction(driver) and (as_stated or _is_built_in(world, driver))
        else _as_measured(world, driver)
        for driver in plan.drivers
    ]
    return Truth(drivers=tuple(drivers), decoys=plan.decoys, pairs=plan.pairs, surrogates=plan.surrogates)


def responses(world: Planted, protein: str, sites: Sequence[str], people: int = _PEOPLE) -> dict[str, Array]:
    """Each person's rise in each site: from one unit less of the protein to their own, and on to one unit more."""
    levels = _levels(world._plan, protein)
    draw = world._arms(FIRST_RESERVED_PERSON, people, list(dict.fromkeys([*sites, *levels])))
    lowered, raised = (
        draw({level: checked(level, move) for level in levels})
        for move in (lambda natural: natural - 1, lambda natural: natural + 1)
    )
    alone = draw({})
    return {
        site: np.diff(np.array([lowered[site], alone[site], raised[site]], float), axis=0) for site in sites
    }


def weights_of(world: Planted, driver: PlantedDriver) -> list[Weight]:
    """At each visit, the total effect on what drives the disease of one unit more of the protein throughout."""
    plan = world._plan
    drives = [visit["drive"] for visit in plan.layout.visits]
    sd = world._sd(plan.layout.visits[0]["liability"])
    outcomes: list[Weights] = [{site: 1.0 if site in plan.standardised else 1 / sd} for site in drives]
    last_liability = plan.layout.visits[-1]["liability"]
    if plan.layout.late_drive and last_liability in {*plan.standardised, *(term.site for term in plan.terms)}:
        outcomes[-1] = plan.layout.late_drive
    found = _measured(world, pose(None, _levels(plan, driver.protein), drives[0]), outcomes)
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


def _has_one_stated_direction(driver: PlantedDriver) -> bool:
    if driver.weight is None or driver.late_weight is None:
        return False
    return driver.weight * driver.late_weight >= 0 and bool(driver.weight or driver.late_weight)


def _foreign(plan: Plan) -> set[str]:
    """The traps from outside this package. Tests hold the others' claims to `do`, so no world need."""
    return {trap.label for trap in plan.model.traps if not type(trap).__module__.startswith("causalworld.")}


def _has_a_separate_drive(plan: Plan) -> bool:
    """Whether a user's program stands between the site that drivers shift and the baseline's liability."""
    baseline = plan.layout.visits[0]
    return baseline["drive"] != baseline["liability"]


def _is_built_in(world: Planted, driver: PlantedDriver) -> bool:
    """Whether it reaches the disease by this package's code alone."""
    plan, foreign = world._plan, _foreign(world._plan)
    if _has_a_separate_drive(plan):
        return False
    reads = [
        (term.site, at.site) for term in plan.terms if term.owner in foreign for at in term.inputs.values()
    ]
    if driver.trap in foreign or any(site.partition(".")[0] == driver.protein for _, site in reads):
        return False
    causes = _disease_and_drivers(plan)
    fed = list(dict.fromkeys(site for target, site in reads if target in causes))
    return not (fed and any(rise.any() for rise in responses(world, driver.protein, fed, BLOCK).values()))


def _require_the_others_inert(world: Planted) -> None:
    """A trap may open a path from any protein of the cast, even another trap's decoy."""
    plan = world._plan
    for protein in plan.cast:
        ways_out = out_of_reach(plan, protein)
        rises = responses(world, protein, list(ways_out), BLOCK) if ways_out else {}
        if moved := [site for site, rise in rises.items() if rise.any()]:
            raise InputError(
                f"{protein} is no driver, yet with {' and '.join(sorted(_foreign(plan)))} do() on it moves "
                f"{moved[0]}; remove that path, or {ways_out[moved[0]]}"
            )


def _as_stated(world: Planted, driver: PlantedDriver) -> Driver:
    sd = world._sd(world._plan.layout.visits[0]["liability"])
    weight, late_weight = (driver.weight or 0.0) / sd, (driver.late_weight or 0.0) / sd
    return Driver(
        molecule=driver.protein,
        direction="inhibit" if (weight or late_weight) > 0 else "activate",
        weight=weight,
        late_weight=late_weight,
        direct_weight=weight,
    )


def _as_measured(world: Planted, driver: PlantedDriver) -> Driver:
    plan = world._plan
    others = [each.protein for each in plan.drivers if each.protein != driver.protein]
    rises = responses(world, driver.protein, _disease_and_drivers(plan))
    baseline, *later_visits = plan.layout.visits
    liability = baseline["liability"]
    harms = [liability, *(visit[role] for visit in later_visits for role in ("liability", "drive"))]
    direction = direction_of({site: rises[site] for site in harms})
    if direction is None:
        raise InputError(
            f"{driver.trap or 'the model'} calls {driver.protein} a driver, yet do() on it moves no liability; "
            'add its level to a visit\'s "drive", or call `stage.decoy` for it'
        )
    first, *later = weights_of(world, driver)
    weight = first.value
    if _has_a_separate_drive(plan):
        weight = _measured(world, pose(None, _levels(plan, driver.protein), liability))[0].value
    direct, through = weight, tuple(other for other in others if rises[other].any())
    if through:
        question = pose(None, driver.protein, liability, mediators=through, effect="direct")
        direct = _measured(world, question)[0].value
    return Driver(
        molecule=driver.protein,
        direction=direction,
        weight=weight,
        late_weight=later[0].value if later else weight,
        direct_weight=direct,
        through=through,
    )


def _measured(world: Planted, question: Question, outcomes: Sequence[Weights] | None = None) -> list[Effect]:
    return effects(world, question, outcomes, fewest=2 * _PEOPLE, good_enough=_WEIGHT_ERROR)


def _disease_and_drivers(plan: Plan) -> list[str]:
    return [*disease_sites(plan), *(level for each in plan.drivers for level in _levels(plan, each.protein))]


def _levels(plan: Plan, protein: str) -> list[str]:
    return [plan.cast[protein].level(visit) for visit in plan.layout.visits]
