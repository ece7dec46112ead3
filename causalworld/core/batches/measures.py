"""What one group of people says of a question, as a function that JAX can map over worlds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from causalworld.core.batches.continuity import events_between
from causalworld.core.batches.stack import faults_of
from causalworld.core.engine.program import Run, natural, value
from causalworld.core.engine.summaries import mean, mean_of, probabilities_of
from causalworld.core.engine.trace import Key
from causalworld.core.plan.questions import Condition, Question, meets
from causalworld.core.truth.arms import Sites
from causalworld.core.truth.effects import settings_of


class Sums(NamedTuple):
    """The first three have an entry for each dose, or a single one."""

    mean: Any
    squares: Any
    largest: Any
    members: Any
    scale: Any
    """An estimator's least error, times the root of its number of people."""
    size: Any
    rarest: Any
    """The least probability among the discrete causes of the outcome."""
    is_sound: Any


@dataclass(frozen=True)
class Measure:
    """A question by the rows of its sites."""

    outcome: tuple[tuple[Key, float], ...]
    exposures: tuple[int, ...]
    mediators: tuple[int, ...]
    among: tuple[tuple[int, Condition], ...]
    effect: str
    width: float | None
    probabilities: tuple[Key, ...]
    later_noise: tuple[Key, ...]
    arms: tuple[tuple[tuple[int, float], ...], ...] = ()
    """What each sets. A slope has none."""
    events: tuple[tuple[int, bool], ...] = ()

    @classmethod
    def of(cls, sites: Sites) -> Self | None:
        """None for a question that must be left to `truth.effects`."""
        simulator, question, (weights,) = sites.world, sites.question, sites.outcomes
        if not question.is_plain or not sites.exposures:
            return None
        rows, program = simulator.runner.rows, simulator.runner.program
        outcome = {simulator.key(sites.read[site]): float(weight) for site, weight in weights.items()}
        exposures, mediators = (
            tuple(rows[site] for site in each) for each in (sites.exposures, sites.mediators)
        )
        is_total = len(exposures) == 1 and not mediators
        causes = [
            key.of for key in program.ancestors(outcome) if key.kind == "value" and key.of not in exposures
        ]
        discrete = (simulator.sites[row] for row in causes if program.sites[row].dtype.kind != "f")
        known = (
            next(filter(simulator.has, (probabilities_of(site), mean_of(site))), None) for site in discrete
        )
        after = program.reached([value(exposures[0])]) if is_total else ()
        measure = cls(
            tuple(outcome.items()),
            exposures,
            mediators,
            tuple((rows[site], condition) for site, condition in question.among),
            question.effect,
            width_of(question),
            tuple(map(simulator.key, filter(None, known))),
            tuple(
                key for key in program.noise(outcome) if natural(key.of) in after and key.of not in exposures
            ),
        )
        if question.contrast or question.doses:
            arms = (
                tuple((rows[site], to) for name, to in each.items() for site in sites.set_by[name])
                for each in settings_of(question)
            )
            return replace(measure, arms=tuple(arms))
        events = events_between(program, exposures[0], list(outcome)) if is_total else None
        return None if events is None else replace(measure, events=events)

    @property
    def wanted(self) -> list[Key]:
        rows = [*(key.of for key, _ in self.outcome), *self.exposures, *dict(self.among), *self.mediators]
        return list(map(value, rows))

    def __call__(self, run: Run, people: int) -> Sums:
        runs, sites = [run], run.program.sites

        def arm(setting: dict[int, Any]) -> Run:
            values = {
                value(row): jnp.full(people, to).astype(sites[row].dtype) for row, to in setting.items()
            }
            runs.append(run.under(values))
            return runs[-1]

        answers = self._compared(arm) if self.arms else self._derivative(run, arm)[None]
        members = jnp.ones(people, bool)
        for row, condition in self.among:
            members &= meets(run[value(row)], condition)
        answers = jax.lax.optimization_barrier(jnp.where(members, answers, 0))
        found = answers.sum(1) / jnp.maximum(members.sum(), 1)
        gaps = jnp.where(members, answers - found[:, None], 0)

        expected, seen = self._outcome(run), sum(weight * run[value(key.of)] for key, weight in self.outcome)
        # No estimator of a total effect can adjust for the noise that comes in after the exposure either.
        swapped = self._outcome(run.under({key: jnp.roll(run[key], 1, axis=1) for key in self.later_noise}))
        noise = seen - expected + (swapped - expected) / 2**0.5
        scale = least_scale(jnp, seen, noise, run[value(self.exposures[0])].astype(float), self.width)
        size = jnp.abs(expected).mean() if self.arms else jnp.zeros(())
        means = jnp.hstack([0.5, *(run[key].astype(float).mean(0).ravel() for key in self.probabilities)])
        rarest = jnp.where((means >= 0) & (means <= 1), jnp.minimum(means, 1 - means), 0.5).min()
        is_sound = jnp.isfinite(answers).all() & ~faults_of(*runs).any()
        return Sums(
            found, (gaps**2).sum(1), jnp.abs(gaps).max(1), members.sum(), scale, size, rarest, is_sound
        )

    def _outcome(self, run: Run) -> Any:
        return sum(weight * run[key].astype(float) for key, weight in self.outcome)

    def _compared(self, arm: Callable[[dict[int, Any]], Run]) -> Any:
        arms = [arm(dict(each)) for each in self.arms]
        if self.mediators:
            crossed = arm(dict(self.arms[1]) | {row: arms[0][value(row)] for row in self.mediators})
            arms = [arms[0], crossed] if self.effect == "direct" else [crossed, arms[1]]
        outcomes = jnp.stack([self._outcome(each) for each in arms])
        return outcomes if self.width is None else jnp.diff(outcomes, axis=0)

    def _derivative(self, run: Run, arm: Callable[[dict[int, Any]], Run]) -> Any:
        """Along the smooth paths, and through each event by the change in its mean times what one more does."""
        held = {value(row): run[value(row)] for row in dict(self.events)}
        # Computed first, so that the run keeps nothing that was traced for the derivative.
        exposure, _ = run[key := value(self.exposures[0])], self._outcome(run)

        def smooth(exposure: Any) -> list[Any]:
            moved = run.under(held | {key: exposure})
            return [self._outcome(moved), *(moved[Key(mean, row)] for row, _ in self.events)]

        slope, *rates = jax.jvp(smooth, (exposure,), (jnp.ones_like(exposure),))[1]
        for (row, is_count), rate in zip(self.events, rates, strict=True):
            fewer = run[value(row)] if is_count else 0
            slope += rate * (self._outcome(arm({row: fewer + 1})) - self._outcome(arm({row: fewer})))
        return slope


def width_of(question: Question) -> float | None:
    first, second = question.contrast or (0, 1)
    return None if question.doses else abs(second - first) or 1.0


def least_scale(library: Any, outcome: Any, noise: Any, exposure: Any, width: float | None) -> Any:
    """No estimator gets past the outcome's noise, nor has more to go on than the exposure's whole spread."""
    spread = library.where(noise.std() > 0, noise.std(), outcome.std())
    return spread if width is None else spread * width / exposure.std()
