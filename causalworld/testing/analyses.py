"""Two analyses of a question, in numbers: the naive one must fail, and the certified one must not."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from causalworld.core.plan import Question
from causalworld.core.streams import Array
from causalworld.core.world import World
from causalworld.identification.analyst import sites_used
from causalworld.identification.certificate import Certificate
from causalworld.identification.effects import Slope, compared, controls, protein_of, slope
from causalworld.identification.program import TrueGraph
from causalworld.testing.failure import TrapError

_PEOPLE = 65_536
_PEOPLE_FOR_EFFECTS = 4_096
_MISLED_AT_SE = 3
_SE_ALLOWED = 4.5
# What a certificate assumes away: the reading's error, which shrinks a slope, and treatment. The last is in SDs.
_SHARE_ALLOWED, _SLACK = 0.10, 0.01


def check_verdict(world: World, certificate: Certificate) -> str:
    verdict, exposure, outcome = certificate.verdict, certificate.exposure, certificate.outcome
    if certificate.twin_rejected:
        raise TrapError(
            "twin",
            f"the twin is false: {certificate.twin_rejected}",
            "make `twin` return a trap with the same data and another effect, or return None",
        )
    if verdict.strategy is None:
        return f"unidentified: {certificate.witness or 'the graph shows no way, and there is no twin'}"
    if verdict.strategy == "id_algorithm":
        return "identified by the ID algorithm, which gives no formula to check"
    sites = sites_used(verdict)
    program = TrueGraph.of(world)
    read = {site: _reading(world, site) for site in map(program.site_of, sites)}
    drawn = world.draw(_PEOPLE, sites=set(read.values()))
    values = program.values({site: drawn[reading] for site, reading in read.items()}, sites)
    found = _certified(certificate, values)
    effect = world.effect(
        Question(None, exposure, outcome, contrast=certificate.contrast), _PEOPLE_FOR_EFFECTS
    ).value
    slack = _SLACK * values[outcome].std() / compared(values[exposure], certificate.contrast)[0].std()
    said = f"{verdict.how}: {found.estimate:.3f} (SE {found.se:.3f}), where do() gives {effect:.3f}"
    if not abs(found.estimate - effect) <= _SE_ALLOWED * found.se + _SHARE_ALLOWED * abs(effect) + slack:
        raise TrapError(
            "verdict",
            f"the certified strategy misses the effect of {exposure} on {outcome}; {said}",
            "keep readings in the units of what they read, and let causes add up, not multiply; "
            f"the certificate assumes that {'; '.join(certificate.assumptions) or 'its graph is right'}",
        )
    return said


def _certified(certificate: Certificate, values: Mapping[str, Array]) -> Slope:
    verdict, exposure, outcome = certificate.verdict, certificate.exposure, certificate.outcome
    if verdict.strategy == "no_causal_path":
        return Slope(0, 0)
    given = verdict.instrument.given if verdict.instrument else verdict.adjustment_set or ()
    cause, rows = compared(values[exposure], certificate.contrast)
    kept = {site: value[rows] for site, value in values.items()}
    basis = controls(kept, given)
    if not verdict.mediators:
        return slope(
            cause, kept[outcome], basis, kept[verdict.instrument.node] if verdict.instrument else None
        )
    estimate = variance = 0.0
    for mediator in verdict.mediators:
        held = [exposure, *given, *(other for other in verdict.mediators if other != mediator)]
        first = slope(cause, kept[mediator], basis)
        second = slope(values[mediator], values[outcome], controls(values, held))
        estimate += first.estimate * second.estimate
        variance += (first.se * second.estimate) ** 2 + (second.se * first.estimate) ** 2
    return Slope(estimate, variance**0.5)


class Bait(NamedTuple):
    """A naive estimate, what it is taken for, and the error that it would have had without the trap."""

    what: str
    found: Slope
    target: float
    error_without: float

    @property
    def strength(self) -> float:
        """In standard errors, the lesser of the error and the trap's part in it."""
        error = self.found.estimate - self.target
        return min(abs(error), abs(error - self.error_without)) / self.found.se

    @property
    def works(self) -> bool:
        return self.strength > _MISLED_AT_SE

    def __str__(self) -> str:
        return (
            f"{self.what} gives {self.found.estimate:.3f} (SE {self.found.se:.3f}) for a true {self.target:.3f}; "
            f"without the trap it is off by {self.error_without:.3f}"
        )


class _Look(NamedTuple):
    """The exposure's slope on `seen`, taken for `scale` times its effect on `meant`."""

    exposure: str
    seen: str
    meant: str
    scale: float
    among_selected: bool


def best_bait(world: World, clean: World, question: Question, participants: int) -> Bait:
    """Chance associations abound, so the same people are also analysed in the world without the trap."""
    protein = protein_of(world, question.exposure)
    if question.naive == "cis_instrument" and protein is None:
        raise TrapError("bait", f"{question.exposure} has no cis variant", "ask about a protein's level()")
    planted = world.draw(participants)
    table = clean.sample(participants, proteins=[protein.id] if protein else [])
    unplanted = planted | {site: column.to_numpy() for site, column in table.items()}

    def naive(values: Mapping[str, Array], look: _Look) -> Slope:
        selected = world.visits[0].roles.get("selected") if look.among_selected else None
        people = np.flatnonzero(values[selected]) if selected else np.arange(participants)
        cause, rows = compared(values[_reading(world, look.exposure)][people], question.contrast)
        effect = values[_reading(world, look.seen)][people[rows]]
        by_variant = protein and question.naive == "cis_instrument"
        instrument = values[protein.variant][people[rows]] if protein and by_variant else None
        return slope(cause, effect, controls({"effect": effect}, ()), instrument)

    def target(of: World, look: _Look) -> float:
        if not {look.exposure, look.meant} <= set(of.sites):
            return 0.0
        is_continuous = planted[look.exposure].dtype.kind == "f"
        asked = Question(
            None, look.exposure, look.meant, contrast=question.contrast or (None if is_continuous else (0, 1))
        )
        return float(look.scale * of.effect(asked, _PEOPLE_FOR_EFFECTS).value)

    tried = []
    for look in _looks(world, question):
        what = f"the {question.naive.replace('_', ' ')} of {look.exposure} with {look.seen}"
        what += "" if look.seen == look.meant else ", taken as a sign of the disease,"
        error_without = naive(unplanted, look).estimate - target(clean, look)
        tried.append(Bait(what, naive(planted, look), target(world, look), error_without))
        if tried[-1].works:
            break
    return max(tried, key=lambda bait: bait.strength)


def _looks(world: World, question: Question) -> Iterator[_Look]:
    """The question itself, then at later visits or with a trait standing in for the disease."""
    baseline, exposure, outcome = world.visits[0], question.exposure, question.outcome
    # Only those who were examined have traits measured, or come back.
    among_selected = question.naive == "association_among_selected" or outcome in baseline.traits
    yield _Look(exposure, outcome, outcome, 1, among_selected)
    if outcome != baseline["liability"]:
        for trait in [outcome] if outcome in baseline.traits else baseline.traits:
            yield _Look(exposure, trait, baseline["liability"], baseline.traits[trait], True)
    elif protein := protein_of(world, exposure):
        for visit in world.visits[1:]:
            yield _Look(protein.level(visit), visit["liability"], visit["liability"], 1, True)


def _reading(world: World, site: str) -> str:
    recovery = world.recoverable.get(site)
    return recovery.through if recovery and recovery.through else site
