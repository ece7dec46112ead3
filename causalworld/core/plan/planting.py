"""From a model and a seed to a plan, in four phases.

1. The disease plants its ordinary drivers.
2. The built-in traps that have a reserved protein take it.
3. The other traps cast from the proteins that are left. The cast is then complete.
4. The traps that say `after_casting` act on it.

Within a phase, traps go in order of label. What stored worlds draw depends on all of this.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from causalworld.base.errors import InputError
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.casting import Casting
from causalworld.core.plan.draft import Draft
from causalworld.core.plan.model import Disease, Model, compose
from causalworld.core.plan.observations import exact, plant_observations
from causalworld.core.plan.plan import Plan
from causalworld.core.plan.roles import Layout, NotApplicable
from causalworld.core.plan.stage import DiseaseStage, Stage
from causalworld.core.plan.trap import VANISHING, Trap


def make_plan(model: Model, streams: Streams) -> Plan:
    """Draw a world's parameters, and plant its drivers and traps."""
    return _planted(model, streams, model.disease.lay_out(streams))


def unplanted(disease: Disease) -> Plan:
    """The disease's own program, with no driver and no trap."""
    layout = disease.lay_out(streams := Streams(0))
    draft = Draft(streams, layout, list(layout.released), dict(layout.recoverable))
    return Plan(Model(disease), **vars(draft))


def applicable(disease: Disease, traps: Iterable[Trap], seed: int = 0) -> tuple[Trap, ...]:
    """Those of the traps that find in the disease all that they need."""
    streams = Streams(seed)
    layout, found = disease.lay_out(streams), []
    for trap in traps:
        with suppress(NotApplicable):
            _planted(compose(disease, trap), streams, layout)
            found.append(trap)
    return tuple(found)


def reserved_places(traps: Iterable[Trap]) -> dict[str, int]:
    """By label. A place is neither inherited by a subclass nor shared with a second, named trap of the kind."""
    places = {trap.label: vars(type(trap)).get("reserved_place") for trap in traps if trap.label == trap.id}
    return {label: place for label, place in places.items() if place is not None}


def plant_in_order(
    model: Model, streams: Streams, layout: Layout, traps: Sequence[Trap], casting: Casting
) -> Plan:
    """The traps go in the order given, except that those which wait for the cast go last."""
    draft = Draft(streams, layout, list(layout.released), dict(layout.recoverable))
    draft.genotypes.extend(layout.genotypes)
    model.disease.plant(Stage(draft, casting, None))
    for trap in sorted(traps, key=lambda trap: trap.after_casting):
        enrolled, cast = len(draft.enrolment), len(draft.cast)
        try:
            trap.plant(Stage(draft, None if trap.after_casting else casting, trap.label))
        except InputError as error:
            raise type(error)(f"cannot plant {trap.label}: {error}") from None
        if trap.strength <= VANISHING:
            _turn_off(draft, trap.label, enrolled, has_proteins=len(draft.cast) > cast)
    if layout.casts_on_demand:
        named = [
            site
            for term in draft.terms
            for site in (term.site, *(read.site for read in term.inputs.values()))
        ]
        named += [site for question in draft.questions for site in question.sites]
        named += [each.site for each in draft.observations]
        stage = DiseaseStage(draft, None, None)
        stage.cast_named(named)
        for term in draft.terms:
            # Effects and knockdowns are in SDs of a protein.
            if term.verb in ("shift", "scale", "link") and term.site in layout.proteome.ids:
                stage.standardise(term.site)
    plant_observations(draft)
    return Plan(model, **{name: _frozen(value) for name, value in vars(draft).items()})


def _turn_off(draft: Draft, label: str, enrolled: int, *, has_proteins: bool) -> None:
    """Undo what the last trap does at any strength, unless its question needs it. `enrolled` sites came first."""
    asked = {site for question in draft.questions if question.trap == label for site in question.sites}
    draft.enrolment[enrolled:] = [site for site in draft.enrolment[enrolled:] if site in asked]
    hidden = asked.difference(draft.released, draft.recoverable)
    read = hidden.intersection(each.site for each in draft.observations if each.owner == label)
    draft.observations[:] = [each for each in draft.observations if each.owner != label]
    draft.observations += [exact(site, label) for site in sorted(read)]
    own = {term.site for term in draft.terms if term.verb == "define" and term.owner == label}
    if not has_proteins and own.isdisjoint([*asked, *draft.released]):
        draft.terms[:] = [term for term in draft.terms if term.owner != label or term.site in own]


def with_sites_for(plan: Plan, names: Iterable[str]) -> Plan:
    """The same world, in which any proteins among these names have sites. It is `plan` itself if nothing is new."""
    if not plan.layout.casts_on_demand:
        return plan
    draft = Draft(plan.streams, plan.layout, list(plan.released), dict(plan.recoverable), list(plan.terms))
    DiseaseStage(draft, None, None).cast_named(name for name in names if isinstance(name, str))
    grown = {name: _frozen(getattr(draft, name)) for name in ("released", "recoverable", "terms")}
    return replace(plan, **grown) if len(draft.terms) > len(plan.terms) else plan


def _planted(model: Model, streams: Streams, layout: Layout) -> Plan:
    traps = [trap for trap in model.traps if trap.strength > 0]
    reserved = reserved_places(traps)
    traps.sort(key=lambda trap: trap.label not in reserved)
    return plant_in_order(model, streams, layout, traps, Casting(streams, reserved))


def _frozen(value: Any) -> Any:
    """A copy, so that a trap which kept its stage cannot change the plan."""
    if isinstance(value, dict):
        return MappingProxyType(dict(value))
    return tuple(value) if isinstance(value, list) else value
