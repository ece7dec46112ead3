"""`check_trap`: one test for built-in traps and anyone else's."""

import atexit
import gc
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from itertools import product

from threadpoolctl import threadpool_limits

from causalworld.base.collector import collector_paused
from causalworld.base.errors import InputError
from causalworld.core.engine.capture import tracing_once
from causalworld.core.enrolment import first_enrolled
from causalworld.core.noise.streams import compile_tiles
from causalworld.core.plan.model import Disease, compose
from causalworld.core.plan.questions import Question
from causalworld.core.plan.roles import NotApplicable
from causalworld.core.plan.trap import VANISHING, Trap
from causalworld.core.world import World, dependence_of, plan_of, simulator_of
from causalworld.identification import Certificate, certify, twin_world
from causalworld.identification.graphs.libraries import without_slow_imports
from causalworld.identification.graphs.walks import closure
from causalworld.testing import laws
from causalworld.testing.bait import REGRESSIONS, Bait, best_bait
from causalworld.testing.claims import check_mechanisms, check_truth
from causalworld.testing.failure import TrapError
from causalworld.testing.trial_worlds import build, built_ins, on_sites, small_disease

_PARTICIPANTS = range(1_000, 500_001)
_WORLDS_FOR_BAIT = 5
_MOST_LISTED = 60


def check_trap(
    trap: Trap,
    *,
    disease: Disease | None = None,
    seed: int = 0,
    participants: int = 54_000,
    all_libraries: bool = False,
) -> dict[str, str]:
    """Raise `TrapError` at the first check that a trap fails, or return what each measured.

    Args:
        trap: Yours or a built-in one. If it needs something that the disease lacks, `NotApplicable` is raised.
        disease: The model to plant it in, with no traps. By default a small cardiac one.
        seed: The seed of the world that is checked. The bait is also tried on up to four that follow it.
        participants: The size of cohort in which the trap must mislead its naive analysis, from 1,000 to 500,000.
        all_libraries: Whether DoWhy and pgmpy take part in the verdict, as in `certify`. They take seconds to
            import. Without them, networkx and y0 confirm it.

    >>> import causalworld as cw, numpyro, numpyro.distributions as dist
    >>> def program():
    ...     numpyro.sample("severity", dist.Normal())
    >>> disease = cw.models.custom(function=program, roles={"liability": "severity"}, observed=["severity"])
    >>> list(cw.testing.check_trap(cw.traps.ReverseCausation(), disease=disease, participants=2_000))
    ['verdict', 'bait', 'composition']
    """
    disease = small_disease() if disease is None else disease
    if not isinstance(disease, Disease):
        raise InputError(
            f"expected a disease model with no traps, such as models.cardiac(), not {disease!r:.60}"
        )
    compose(disease, trap)
    if not trap.strength:
        raise InputError("at strength 0 a trap is left out, so there is nothing to check")
    if not isinstance(participants, int) or participants not in _PARTICIPANTS:
        raise InputError(f"participants must be from {_PARTICIPANTS[0]:,} to {_PARTICIPANTS[-1]:,}")
    laws.check_settings(trap)
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)  # The collector would walk all that tracing made as the process ends.
    libraries = nullcontext() if all_libraries else without_slow_imports()
    # The regressions are narrow, and more threads would only spin.
    one_thread = threadpool_limits(1)
    with one_thread, tracing_once(), libraries, collector_paused(), ThreadPoolExecutor(1) as aside:
        aside.submit(compile_tiles)
        clean = build(disease, (), seed)
        simulator_of(clean).start_compiling()
        world = _running(disease, [trap], seed)
        laws.check_seeded(world, trap)
        laws.check_only_downstream(world, clean, trap)
        laws.check_cast_is_hidden(world, trap)
        check_truth(world)
        # The world of all traps mostly waits for XLA, which leaves the interpreter to the other two checks.
        composition = aside.submit(copy_context().run, _check_composition, disease, trap, seed)
        check_mechanisms(world, trap)
        return {
            "verdict": _check_verdicts(world, trap),
            "bait": _check_bait(disease, trap, seed, participants),
            "composition": composition.result(),
        }


def _running(disease: Disease, traps: Sequence[Trap], seed: int) -> World:
    try:
        world = build(disease, traps, seed)
        simulator_of(world).start_compiling()
        dependence_of(world)  # The checks will need it, and XLA is busy meanwhile.
        world.draw(1)
        first_enrolled(world, _PARTICIPANTS[0])
    except NotApplicable:
        raise
    except InputError as error:
        raise _with_its_remedy("program", error, "change that call in `plant`") from error
    return world


def _with_its_remedy(check: str, error: InputError, otherwise: str) -> TrapError:
    """A refusal that has a remedy of its own gives it after a semicolon."""
    found, _, remedy = str(error).partition("; ")
    return TrapError(check, found, f"in `plant`, {remedy}" if remedy else otherwise)


def _check_questions(world: World, trap: Trap) -> None:
    sites = [site for question in world.questions if question.trap == trap.label for site in question.sites]
    if not sites:
        raise TrapError("question", "it asks no question", "end `plant` with `stage.ask(exposure, outcome)`")
    readings = {recovery.through for recovery in world.recoverable.values()}
    known = [*world.recoverable, *world.released]
    if hidden := [site for site in sites if site not in known]:
        askable = [site for site in dict.fromkeys(known) if site not in readings][:_MOST_LISTED]
        release = "call `stage.release` for it, or " if hidden[0] in plan_of(world).private else ""
        raise TrapError(
            "question",
            f"it asks about {hidden[0]!r}, which an analyst is neither given nor can recover",
            f"{release}ask about one of these: {', '.join(askable)}",
        )


def _check_verdicts(world: World, trap: Trap) -> str:
    _check_questions(world, trap)
    try:
        certificates = certify(world, trap.label)
    except InputError as error:
        raise _with_its_remedy("question", error, "change the call of `stage.ask`") from error
    said = "; ".join(_check_verdict(world, certificate) for certificate in certificates)
    if len(world.traps) == 1 and any(certificate.witness for certificate in certificates):
        _check_twins_truth(twin_world(world, trap.label))
    return said


def _check_verdict(world: World, certificate: Certificate) -> str:
    """`certify` has run the analysis. A trap may defeat it, but not merely by changing everyone's units."""
    if certificate.twin_rejected:
        raise TrapError(
            "twin",
            f"the twin is false: {certificate.twin_rejected}",
            "make `twin` return a trap with the same data and another effect, or return None",
        )
    constant = {
        term.site for term in plan_of(world).terms if term.owner == certificate.trap and not term.inputs
    }
    for failed, reading in product(certificate.failed_assumptions, constant):
        if failed.startswith(f"{reading} "):
            raise TrapError(
                "verdict",
                f"the analysis misses the effect of {certificate.question}: it is false that {failed}",
                f"keep {reading} in the units of what it reads",
            )
    return certificate.check or f"unidentified: {certificate.witness or certificate.how}"


def _check_twins_truth(twin: World) -> None:
    """`causalworld twin` writes the twin's claims out as an answer key."""
    try:
        check_truth(twin)
    except TrapError as failure:
        raise TrapError("twin", f"in the twin, {failure.found}", failure.remedy) from failure


def _check_bait(disease: Disease, trap: Trap, seed: int, participants: int) -> str:
    """A chance association can still cancel the trap's in one world, so it must work in most of a few."""
    hits: list[Bait] = []
    misses: list[Bait] = []
    for each in range(seed, seed + _WORLDS_FOR_BAIT):
        world, without = _running(disease, [trap], each), build(disease, (), each)
        questions = [question for question in world.questions if question.trap == trap.label]
        sites = {site for question in questions for site in question.sites}
        # A protein outside the cast has no site, and all that is known of it is that its effect is 0.
        is_an_effect = not any(question.asks_for_means or question.given for question in questions)
        if sites.difference(without.sites, without.proteins if is_an_effect else ()):
            without = _running(disease, [trap.replace(strength=VANISHING)], each)
        baits = [best_bait(world, without, question, participants) for question in questions]
        weakest = min(baits, key=lambda bait: bait.strength)
        (hits if weakest.works else misses).append(weakest)
        if max(len(hits), len(misses)) > _WORLDS_FOR_BAIT / 2:
            break
    tried = len(hits) + len(misses)
    if len(hits) > len(misses):
        return f"{hits[0]}; it misleads in {len(hits)} of {tried} worlds"
    raise TrapError(
        "bait",
        f"the trap adds no error to the naive analysis of {participants:,} people "
        f"in {len(misses)} of {tried} worlds: {misses[0]}",
        _bad_control(world, questions)
        or "link the exposure to the outcome by a path that is not causal, raise the trap's weights, "
        "scale that path by `self.strength`, "
        "or name in `stage.ask` the analysis that it does mislead",
    )


def _bad_control(world: World, questions: Sequence[Question]) -> str | None:
    """Advice, if the trap counts on an estimator to adjust for a column that follows the question's sites."""
    columns = {term.site for term in plan_of(world).terms if term.verb == "define" and term.owner}
    for question in (each for each in questions if each.naive not in REGRESSIONS):
        later = closure(dependence_of(world).graph.succ, [*question.exposures, question.outcome])
        readings = {site for way in world.recoverable.values() for site in (way.through, way.complete)}
        if found := (later & columns).intersection(world.released) - {*question.sites, *readings}:
            return (
                f"studies never adjust for a consequence of the exposure or the outcome, such as {min(found)}; "
                "for a bad control, release a collider that precedes both, as `MBias` does, or enrol on this one"
            )
    return None


def _check_composition(disease: Disease, trap: Trap, seed: int) -> str:
    """Each new set of traps has to compile, so fewer are tried only to explain a failure."""
    fitting = built_ins(disease, seed) or on_sites(disease, trap, seed)
    others = [other for other in fitting if other.label != trap.label]
    try:
        World(compose(disease, trap, trap.replace(name="SecondOfItsKind")), seed)
    except InputError as error:
        raise TrapError(
            "composition", f"with a second of its kind, {error}", "name sites with `stage.site`"
        ) from error
    if failure := _failure_with(disease, trap, others, seed):
        culprits, failure = _narrowed(disease, trap, others, seed, failure)
        labels = ", ".join(other.label for other in culprits)
        raise TrapError("composition", f"with {labels}, {failure.found}", failure.remedy)
    labels = ", ".join(other.label for other in others)
    return f"holds with {labels}" if others else "not checked: no built-in trap fits this model"


def _narrowed(
    disease: Disease, trap: Trap, others: Sequence[Trap], seed: int, failure: TrapError
) -> tuple[Sequence[Trap], TrapError]:
    """Halves the other traps for as long as one half fails too."""
    middle = len(others) // 2
    for half in (others[:middle], others[middle:]) if middle else ():
        if found := _failure_with(disease, trap, half, seed):
            return _narrowed(disease, trap, half, seed, found)
    return others, failure


def _failure_with(disease: Disease, trap: Trap, others: Sequence[Trap], seed: int) -> TrapError | None:
    try:
        laws.check_any_order(disease, trap, others, seed)
        world = _running(disease, [trap, *others], seed)
        check_truth(world)
        _check_questions(world, trap)
        if trap.twin():
            _check_verdicts(world, trap)
    except TrapError as failure:
        return failure
    except InputError as error:
        return TrapError("composition", str(error), "plant it whatever other traps are present")
    return None
