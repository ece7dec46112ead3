"""Twins: two worlds that yield the same data, and in which `do` disagrees."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from causalworld.base.errors import InputError, unknown
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.ask import Ask, question_of
from causalworld.core.plan.model import compose
from causalworld.core.plan.questions import Question
from causalworld.core.plan.trap import Trap
from causalworld.core.plan.twin import FoundTwin
from causalworld.core.truth.effects import effects
from causalworld.core.world import World, naming, plan_of, simulator_of
from causalworld.identification.certificates.analyst import telling_columns, under_suspicion, with_contrast
from causalworld.identification.certificates.certificate import Witness
from causalworld.identification.certificates.program import TrueGraph
from causalworld.identification.graphs.graph import CausalGraph, dag_of
from causalworld.identification.graphs.walks import closure, first_beyond

_PEOPLE = 8_192
_MOST_PEOPLE_FOR_EFFECTS = 32_768
_ERRORS_APART = 5
# SDs of the site, for one SD of the exposure: about what an ordinary driver does.
_ADDED_EFFECT = 0.3
# In SDs. Both worlds run the same people, so only rounding stays below this.
_ROUNDING = 1e-5


class FalseTwin(InputError):
    """A trap's twin proves nothing."""


def twin_world(world: World, trap: str | Trap) -> World:
    """A world that yields the same data as this one, and answers a trap's question differently.

    The twin is the one that the trap offers, or else one that is built within the analyst's graph. Both programs
    are run to show that it is a twin. If there is none, `InputError` is raised.

    Args:
        world: A world that is not under `do`.
        trap: One of its traps or that trap's label, or any `Ask`.
    """
    program, asked = program_for(world, trap), questions_of(world, trap)
    questions = [with_contrast(program, question) for question in asked]
    label = trap.label if isinstance(trap, Trap) else trap
    reason = f"{label} offers no twin"
    try:
        if asked and (twin := offered_twin(world, asked[0])):
            witnesses(world, twin, questions)
            return twin
    except FalseTwin as error:
        reason = f"the twin of {label} does not hold: {error}"
    for question in questions:
        if found := found_twin(program, question):
            return found[0]
    raise FalseTwin(
        f"{reason}, and none was found within the analyst's graph; `certify` says what that allows"
    )


def found_twin(program: TrueGraph, question: Question) -> tuple[World, Witness] | None:
    """A twin that no author supplied, with the evidence."""
    world, graph = program.world, program.marked(under_suspicion(program, question)[0])
    if telling_columns(program, question, graph):
        return None
    earlier = sum(isinstance(trap, FoundTwin) for trap in world.traps)
    name = f"twin-{earlier + 1}" if earlier else None
    for exposure in question.exposures:
        for site in _targets(program, graph, exposure, question.outcome):
            with suppress(InputError):
                trap = _override(program, exposure, site).replace(name=name)
                twin = naming(World(compose(world.disease, *world.traps, trap), world.seed), question.sites)
                return twin, witnesses(world, twin, [question])[question]
    return None


def _targets(program: TrueGraph, graph: CausalGraph, exposure: str, outcome: str) -> list[str]:
    """The exposure's effects that could read its natural value, and so all its causes, with no new edge."""
    dag, hidden = dag_of(graph), graph.hidden

    def parents(node: str) -> set[str]:
        return first_beyond(dag.pred, node, hidden)

    def siblings(node: str) -> set[str]:
        """Itself, and the nodes with which it shares a hidden cause."""
        causes = closure(dag.pred, [node], hidden) - {node}
        return {node}.union(*(first_beyond(dag.succ, cause, hidden) for cause in causes))

    # An exposure that is a function of its observed parents has nothing hidden to share.
    has_no_noise = program.noise_of([exposure]) <= program.noise_of(parents(exposure))
    is_fixed = has_no_noise and hidden.isdisjoint(dag.pred[exposure])
    shared = set() if is_fixed else siblings(exposure)
    on_the_way = first_beyond(dag.succ, exposure, hidden) & closure(dag.pred, [outcome])
    sites = sorted(on_the_way.intersection(program.world.sites), key=lambda site: (site != outcome, site))
    return [site for site in sites if parents(exposure) <= parents(site) and shared <= siblings(site)]


def _override(program: TrueGraph, exposure: str, site: str) -> FoundTwin:
    """It adds to whatever effect there is, so that no direction that the truth claims is turned round."""
    cause, values = program.sample([exposure, site]).values()
    if values.ndim > 1 or not cause.std():
        raise FalseTwin(f"{exposure} cannot move {site}")
    question = with_contrast(program, Question(None, exposure, site))
    rises = program.world.effect(question, people=BLOCK).value >= 0
    if values.dtype.kind != "f" or program.is_binary(site):
        low, high = int(values.min()), int(values.max())
        return FoundTwin(exposure=exposure, site=site, categories=(low, high) if rises else (high, low))
    weight = float(f"{_ADDED_EFFECT * values.std() / cause.std():.1g}")
    return FoundTwin(exposure=exposure, site=site, weight=weight if rises else -weight)


def program_for(world: World, trap: str | Trap | None) -> TrueGraph:
    """With sites for any proteins that an `Ask` names."""
    if isinstance(world, World) and isinstance(trap, Ask):
        world = naming(world, question_of(trap).sites)
    return TrueGraph.of(world)


def questions_of(world: World, trap: str | Trap) -> list[Question]:
    """Those of an `Ask`, or of one of the world's traps. Its label may be in any letter case."""
    if isinstance(trap, Ask):
        return [question_of(trap)]
    if isinstance(trap, Trap) and trap not in world.traps:
        raise InputError(
            f"this world does not hold {trap!r:.80}; compose it into the model, and build another"
        )
    name = trap.label if isinstance(trap, Trap) else str(trap)
    labels = [each.label for each in world.traps if each.strength]
    label = name if name in labels else {each.casefold(): each for each in labels}.get(name.casefold())
    if label is None:
        raise unknown("trap of this world", name, labels or ["none"])
    return [question for question in world.questions if question.trap == label]


def offered_twin(world: World, question: Question) -> World | None:
    """The world that the trap which poses a question says is its twin. Nothing has been checked."""
    traps = {trap.label: trap for trap in world.traps}
    if not question.trap or question not in world.questions or not (twin := traps.pop(question.trap).twin()):
        return None
    return World(compose(world.disease, *traps.values(), twin), world.seed)


def _compare_data(world: World, twin: World) -> int:
    """Count the sites that a release may read, which must be equal to the last bit in both worlds."""
    sites, twin_sites = (
        [site for site in each.sites if site not in plan_of(each).private] for each in (world, twin)
    )
    if odd := set(sites) ^ set(twin_sites) | set(world.released) ^ set(twin.released):
        raise FalseTwin(f"only one of the two has {min(odd)}")
    if set(plan_of(world).surrogates) != set(plan_of(twin).surrogates):
        raise FalseTwin("their surrogates differ, which the table of targetability shows")
    ours, theirs = world.draw(_PEOPLE, sites=sites), twin.draw(_PEOPLE, sites=sites)
    for site in sites:
        if not np.array_equal(ours[site], theirs[site], equal_nan=True):
            gap = np.abs(ours[site].astype(float) - theirs[site]).max()
            cause = (
                ", which is rounding: compute both in one form" if gap < _ROUNDING * ours[site].std() else ""
            )
            raise FalseTwin(f"{site} differs by up to {gap:.2g}{cause}")
    return len(sites)


def witnesses(world: World, twin: World, questions: Iterable[Question]) -> dict[Question, Witness]:
    """Those of the questions that `do` answers differently. There must be one, and the data must be equal."""
    sites, found = _compare_data(world, twin), {}
    for question in questions:
        ours, theirs = (
            # Effects given covariates differ if their means do.
            effects(simulator_of(each), replace(question, given=()), most=_MOST_PEOPLE_FOR_EFFECTS)[0]
            for each in (world, twin)
        )
        spread = question.measured(world.draw(BLOCK, sites=[question.outcome])[question.outcome]).std()
        # A curve has a value for each dose, and one that differs is enough.
        beyond = np.abs(ours.value - theirs.value) - _ERRORS_APART * np.hypot(ours.mcse, theirs.mcse)
        if np.max(beyond) > _ROUNDING * spread:
            effect, twin_effect = (np.ravel(each.value)[np.argmax(beyond)] for each in (ours, theirs))
            found[question] = Witness(effect=effect, twin_effect=twin_effect, sites=sites, people=_PEOPLE)
    if not found:
        raise FalseTwin("do() gives the same effect in both")
    return found
