"""The laws that a trap's own code can break. The engine keeps the others for it."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from causalworld.core.noise.streams import Streams
from causalworld.core.plan.casting import Candidate, Casting
from causalworld.core.plan.model import Disease, compose
from causalworld.core.plan.observations import reading_of
from causalworld.core.plan.plan import Plan
from causalworld.core.plan.planting import plant_in_order, reserved_places
from causalworld.core.plan.terms import Term
from causalworld.core.plan.trap import Trap
from causalworld.core.world import World, dependence_of, plan_of
from causalworld.identification.graphs.walks import closure
from causalworld.testing.failure import TrapError
from causalworld.traps.registry import BUILT_IN, ON_SITES

_PEOPLE = 4_096
# Two programs may round differently, and that now and then flips a yes or no.
_ROUNDING, _FLIPPED_SHARE = 1e-4, 0.002
_MOST_TELLING = 0.1


def check_settings(trap: Trap) -> None:
    """A saved world names its traps by id, and keeps their settings as JSON."""
    for kind in *BUILT_IN, *ON_SITES:
        if kind.id.casefold() == trap.id.casefold() and kind is not type(trap):
            raise TrapError(
                "settings", f"the id {trap.id!r} is that of {kind.__name__}", "give it its own `id`"
            )
    try:
        kept = type(trap)(**trap.model_dump(mode="json")) == trap
    except ValueError:
        kept = False
    if not kept:
        raise TrapError(
            "settings",
            "the settings do not come back from JSON as they were",
            "use numbers, strings, booleans and tuples of them",
        )


def check_seeded(world: World, trap: Trap) -> None:
    if found := difference(plan_of(world), plan_of(World(plan_of(world).model, world.seed))):
        raise TrapError(
            "laws",
            f"two worlds of one seed differ in {found}",
            "draw parameters from `stage.rng` alone, and keep no state between calls of `plant`",
        )
    weaker = compose(world.disease, trap.replace(strength=trap.strength / 2))
    if not difference(plan_of(world), plan_of(World(weaker, world.seed))):
        raise TrapError(
            "laws", "`strength` changes nothing", "multiply the trap's weights by `self.strength`"
        )


def check_only_downstream(world: World, clean: World, trap: Trap) -> None:
    touched = {term.site for term in plan_of(world).terms if term.owner == trap.label}
    touched |= set(plan_of(world).standardised) - set(plan_of(clean).standardised)
    # Traps that observe one site share its reading, whose sites bear only the first one's label.
    observed = {each.site for each in plan_of(world).observations if each.owner == trap.label}
    for site, recovery in world.recoverable.items():
        if site in observed or recovery.through in {*map(reading_of, observed)}:
            touched.update(filter(None, [recovery.through, recovery.complete]))
    downstream = closure(dependence_of(world).graph.succ, touched)
    planted, before = world.draw(_PEOPLE), clean.draw(_PEOPLE)
    gapped = {each.through for each in plan_of(world).gapped.values()}
    for site, values in planted.items():
        if site not in gapped and not np.isfinite(values).all() and np.isfinite(before.get(site, 0)).all():
            raise TrapError(
                "laws", f"{site} is not finite for some people", "keep the trap's functions finite"
            )
        if site in before and site not in downstream:
            moved = ~np.isclose(values, before[site], _ROUNDING, _ROUNDING, equal_nan=True)
            if moved.mean() > _FLIPPED_SHARE:
                raise TrapError(
                    "laws",
                    f"{site} changes, though it is downstream of nothing that the trap touches",
                    "change sites through the stage's verbs, and copy an array from `stage.fact` before editing it",
                )


def check_cast_is_hidden(world: World, trap: Trap) -> None:
    proteins = [driver.protein for driver in plan_of(world).drivers if driver.trap == trap.label]
    proteins += [pair.partner for pair in plan_of(world).pairs if pair.trap == trap.label]
    for protein in map(world.cast.__getitem__, proteins):
        usual, shown = world.draw(_PEOPLE, sites=[protein.basal(), protein.level()]).values()
        moved = max(abs(shown.mean() - usual.mean()), abs(shown.std() - usual.std()))
        if moved > _MOST_TELLING * usual.std():
            raise TrapError(
                "laws",
                f"{protein.id} has mean {shown.mean():.2f} and SD {shown.std():.2f}, which give its role away",
                "call `stage.standardise` on its level at each visit",
            )


def check_any_order(disease: Disease, trap: Trap, others: Sequence[Trap], seed: int) -> None:
    picks: dict[Hashable, Any] = {}
    last, first = (
        planted_in_order(disease, order, seed, picks) for order in ([*others, trap], [trap, *others])
    )
    if found := difference(first, last):
        raise TrapError(
            "composition",
            f"planting it first and planting it last differ in {found}",
            "do not look at what other traps have planted, and do not edit what the stage hands out",
        )


class _Recast(Casting):
    """Gives each trap what it got before, for a collision over a protein is settled by order."""

    def __init__(self, streams: Streams, traps: Sequence[Trap], picks: dict[Hashable, Any]) -> None:
        super().__init__(streams, reserved_places(traps))
        self._picks, self._turns = picks, Counter[str | None]()

    def pick(self, candidates: Sequence[Candidate], label: str | None, *spares: Any, **options: Any) -> Any:
        self._turns[label] += 1
        turn = label, self._turns[label]
        if turn not in self._picks or self._picks[turn] not in candidates:
            self._picks[turn] = super().pick(candidates, label, *spares, **options)
        return self._picks[turn]


def planted_in_order(disease: Disease, order: Sequence[Trap], seed: int, picks: dict[Hashable, Any]) -> Plan:
    """A plan with the traps in an order of ours. A world would sort them."""
    streams = Streams(seed)
    casting = _Recast(streams, order, picks)
    return plant_in_order(compose(disease, *order), streams, disease.lay_out(streams), order, casting)


def difference(one: Plan, other: Plan) -> str | None:
    """Something that only one of two plans holds, whatever their order."""
    ours, theirs = _contents(one), _contents(other)
    return min((label for label, _ in (ours - theirs) + (theirs - ours)), default=None)


def _contents(plan: Plan) -> Counter[tuple[str, Hashable]]:
    def content(term: Term) -> Hashable:
        numbers = tuple(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(term.numbers))
        return term.verb, term.function.__code__, frozenset(term.inputs.items()), numbers

    # A rule that `plant` makes is a new object each time.
    questions = [(replace(each, rules=()), str(each)) for each in plan.questions]
    claims = [*plan.drivers, *plan.decoys, *plan.pairs, *plan.surrogates, *questions]
    given = [*plan.tabulated.items(), *plan.enrolment]
    return Counter(
        [(f"what {term.owner or 'the model'} does to {term.site}", content(term)) for term in plan.terms]
        + [(f"whether {site} is standardised", None) for site in plan.standardised]
        + [("what is said to be true", claim) for claim in claims]
        + [("what an analyst is given", each) for each in given]
    )
