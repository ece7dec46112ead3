"""Many worlds' cohorts and truths as arrays, for training an estimator on simulated data."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.batches.effects import ManyEffects
from causalworld.core.batches.stack import Stack, worlds_in_a_stack
from causalworld.core.compiling import Memo
from causalworld.core.engine.capture import tracing_once
from causalworld.core.engine.simulator import Simulator, whole_number
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.ask import Ask, question_of
from causalworld.core.plan.model import Disease, Model
from causalworld.core.truth.effects import FIRST_RESERVED_PERSON, effects
from causalworld.core.world import World, simulator_of


class Draws(NamedTuple):
    """Each array has the worlds along its first axis.

    Attributes:
        sites: Each site's values, shaped (worlds, people, ...).
        truth: The answer to the question, with a second axis for a curve's doses.
        truth_mcse: Its Monte Carlo error.
    """

    sites: dict[str, Array]
    truth: Array
    truth_mcse: Array


class Worlds:
    """All of a model's worlds, by seed. `worlds[seeds]` draws a cohort and a truth from each of those.

    The people are those of `World(model, seed).draw(people)`, but for rounding. Each truth is measured to
    about a fifth of the least error that an estimator could have with them.

    Args:
        model: A model whose worlds all have the same sites, as those of `from_numpyro` without roles do.
        question: What the truth answers.
        people: The size of each cohort.
        sites: What to draw. By default it is the released sites.

    >>> import causalworld as cw
    >>> worlds = cw.Worlds(cw.models.from_graph("dag { z -> x -> y; z -> y }"), cw.Ask("x", "y"), people=100)
    >>> drawn = worlds[range(8)]
    >>> drawn.sites["y"].shape, drawn.truth.shape
    ((8, 100), (8,))
    """

    def __init__(
        self, model: Model | Disease, question: Ask, *, people: int, sites: Iterable[str] | None = None
    ) -> None:
        self._people = whole_number("people", people, 1, FIRST_RESERVED_PERSON)
        self._model, self._traces, asked = model, Memo[Any](), question_of(question)
        if asked.given:
            raise InputError(
                "effects `given` covariates are no one truth for a world; use a Study, or each World"
            )
        with tracing_once(self._traces):
            first = World(model, 0)
        if (casts := first.cast or not set(first.proteins).isdisjoint(asked.sites)) or first.enrolment:
            cause = "casts other proteins for each seed" if casts else "enrols some of the people only"
            raise InputError(
                f"this model {cause}, so its cohorts are no one array; use a Study, or each World"
            )
        self._first = simulator = simulator_of(first)
        self._sites = list(first.draw(1, sites=first.released if sites is None else sites))
        (careful,) = effects(simulator, asked, fewest=16 * BLOCK)
        self._truths = ManyEffects(simulator, asked, {asked.outcome: 1.0}, careful, self._people)
        self._is_curve, self._arguments = bool(asked.doses), (model, question, self._people, self._sites)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, self._arguments

    def __getitem__(self, seeds: Iterable[int]) -> Draws:
        """Draw a cohort and a truth from the world of each seed.

        Args:
            seeds: A list or a range.
        """
        if not isinstance(seeds, Iterable) or not (
            seeds := [whole_number("a seed", each, 0, 2**256) for each in seeds]
        ):
            raise InputError("give a list or a range of seeds, as in worlds[range(256)]")
        size, cohorts, truths = worlds_in_a_stack(self._first.plan), [], []
        with tracing_once(self._traces):
            for first in range(0, len(seeds), size):
                stack = Stack(self._first, lru_cache(size)(self._simulator), seeds[first : first + size])
                each = np.arange(len(stack))
                wait = stack.begin_cohorts(each, np.zeros_like(each), self._people, self._sites)
                truths.append(self._truths(stack))
                cohorts.append(wait())
        sites = {site: np.concatenate([each[site] for each in cohorts]) for site in self._sites}
        truth, errors = np.concatenate(truths, axis=1)[..., slice(None) if self._is_curve else 0]
        return Draws(sites, truth, errors)

    def _simulator(self, seed: int) -> Simulator:
        simulator = simulator_of(World(self._model, seed))
        if simulator.sites != self._first.sites:
            raise InputError(
                f"the worlds of the seeds 0 and {seed} have different sites; use a Study, or each World"
            )
        return simulator


def _unpickled(model: Model | Disease, question: Ask, people: int, sites: list[str]) -> Worlds:
    return Worlds(model, question, people=people, sites=sites)
