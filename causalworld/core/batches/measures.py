"""What one group of people says of a question, as a function that JAX can map over worlds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from causalworld.core.batches.continuity import events_between
from causalworld.core.batches.lattice import Lattice
from causalworld.core.batches.stack import faults_of, given_in
from causalworld.core.engine.program import Program, Run, natural, value
from causalworld.core.engine.summaries import mean, mean_of, probabilities_of
from causalworld.core.engine.trace import Key
from causalworld.core.noise.generators import of_people
from causalworld.core.noise.people_first import unwrapped
from causalworld.core.plan.questions import Condition, Question, meets
from causalworld.core.truth.arms import Sites
from causalworld.core.truth.effects import settings_of

_Arm = Callable[[dict[int, Any]], Run]


class Sums(NamedTuple):
    """The first four have an entry for each dose, or a single one. On another scale, the outcome's comes first."""

    mean: Any
    squares: Any
    products: Any
    """With the first entry."""
    largest: Any
    members: Any
    scale: Any
    """An estimator's least error, times the root of its number of people."""
    size: Any
    rarest: Any
    """The least probability among the discrete causes of the outcome."""
    is_sound: Any


@dataclass(frozen=True)
class _Survival:
    """The chance that a time is later than this, which is smooth and has less noise than whether it is."""

    at: float

    def __call__(self, distribution: dist.Distribution, value: Any, key: Any) -> Any:
        if type(plain := unwrapped(distribution)) is dist.LogNormal:  # Its own `cdf` has branches.
            score = (np.log(self.at) - plain.loc) / plain.scale
            return jnp.broadcast_to(jax.lax.erfc(score / 2**0.5) / 2, value.shape)
        if type(plain) in (dist.Exponential, dist.Gompertz, dist.Weibull):
            return jnp.broadcast_to(1 - plain.cdf(self.at), value.shape)
        return None


@dataclass(frozen=True)
class Measure:
    """A question by the rows of its sites. One with no `arms`, `events` or `sliced` gives no answer, only a scale."""

    question: Question
    outcome: tuple[tuple[Key, float], ...]
    exposures: tuple[int, ...]
    mediators: tuple[int, ...]
    among: tuple[tuple[int, Condition], ...]
    probabilities: tuple[Key, ...]
    later_noise: tuple[Key, ...]
    arms: tuple[tuple[tuple[int, float], ...], ...] = ()
    """What each sets. What rules set is given with the people."""
    events: tuple[tuple[int, bool], ...] | None = None
    """For a slope that has a derivative."""
    sliced: Key | None = None
    """For a slope across jumps, the exposure's normal noise."""
    is_lean: bool = False
    """Whether it leaves out the scale, the size and the rarest cause, which take about half of the time."""
    lattice: Lattice | None = None

    @classmethod
    def of(cls, sites: Sites) -> Self:
        simulator, question, (weights,) = sites.world, sites.question, sites.outcomes
        rows, program = simulator.runner.rows, simulator.runner.program
        outcome = {simulator.key(sites.read[site]): float(weight) for site, weight in weights.items()}
        chosen_by = {rows[site] for site in simulator.causes(dict(question.among))}
        if (question.survival_at or 0) > 0 and list(weights.values()) == [1]:
            survival = Key(_Survival(float(question.horizon or 0)), next(iter(outcome)).of)
            if survival.of not in chosen_by and program.piece(survival).tree.num_leaves:
                outcome = {survival: 1.0}
        exposures, mediators = (
            tuple(rows[site] for site in each) for each in (sites.exposures, sites.mediators)
        )
        is_total = len(exposures) == 1 and not mediators
        read = program.ancestors([*outcome, *map(simulator.key, question.covariates)])
        causes = [key.of for key in read if key.kind == "value" and key.of not in exposures]
        discrete = (simulator.sites[row] for row in causes if program.sites[row].dtype.kind != "f")
        known = (
            next(filter(simulator.has, (probabilities_of(site), mean_of(site))), None) for site in discrete
        )
        after = program.reached([value(exposures[0])]) if is_total else ()
        measure = cls(
            replace(question, trap=None),
            tuple(outcome.items()),
            exposures,
            mediators,
            tuple((rows[site], condition) for site, condition in question.among),
            tuple(map(simulator.key, filter(None, known))),
            tuple(
                key for key in program.noise(outcome) if natural(key.of) in after and key.of not in exposures
            ),
        )
        if question.sets_values:
            arms = (
                tuple((rows[site], to) for name, to in each.items() for site in sites.set_by[name])
                for each in ([{}] if question.rules else settings_of(question))
            )
            return replace(measure, arms=tuple(arms))
        if len(exposures) > 1:
            return measure
        # The mean of an event does not tell how it moves among those whom its noise has picked out.
        picked = chosen_by | {rows[site] for site in simulator.causes(sites.mediators)}.difference(mediators)
        is_step = question.survival_at is not None and not measure.has_survival
        events = None if is_step else events_between(program, exposures[0], list(outcome))
        if events is not None and picked.isdisjoint(dict(events)):
            return replace(measure, events=events)
        if is_total and exposures[0] not in chosen_by:
            return replace(measure, sliced=_normal_noise(program, exposures[0]))
        return measure

    @property
    def has_answers(self) -> bool:
        return bool(self.arms or self.sliced) or self.events is not None

    @property
    def wanted(self) -> list[Key]:
        needed = [*dict(self.outcome), *map(value, [*self.exposures, *dict(self.among), *self.mediators])]
        return (
            needed
            if self.is_lean
            else [*needed, *(value(key.of) for key, _ in self.outcome), *self.probabilities]
        )

    def answers(self, run: Run, people: int) -> tuple[Any, Any, list[Run]]:
        """Everyone's, whether each is in the subgroup, and the runs that it took."""
        runs, sites, question = [run], run.program.sites, self.question

        def arm(setting: dict[int, Any]) -> Run:
            values = {
                value(row): jnp.full(people, to).astype(sites[row].dtype) for row, to in setting.items()
            }
            runs.append(run.under(given_in(run) | values))
            return runs[-1]

        if self.arms:
            start, answers = self._compared(arm)
        else:
            slope = self._across_slice if self.sliced else self._derivative
            start = self._outcome(run) if question.scale != "mean" else None
            answers = (slope(run, arm) if self.has_answers else jnp.full(people, jnp.nan))[None]
        if question.scale != "mean":
            answers = jnp.vstack([start, answers])
        members = jnp.ones(people, bool)
        for row, condition in self.among:
            members &= meets(run[value(row)], condition)
        return answers, members, runs

    def __call__(self, run: Run, people: int) -> Sums:
        run, weights = self.lattice.spread(run) if self.lattice else (run, 1.0)
        answers, members, runs = self.answers(run, people)
        answers, weights = jax.lax.optimization_barrier((jnp.where(members, answers, 0), members * weights))
        found = (answers * weights).sum(1) / jnp.where(members.any(), weights.sum(), 1)
        gaps = (answers - found[:, None]) * weights
        squares, products, largest = (gaps**2).sum(1), (gaps * gaps[0]).sum(1), jnp.abs(gaps).max(1)
        scale, size, rarest = (0.0, 0.0, 0.0) if self.is_lean else self._scales(run)
        is_sound = jnp.isfinite(answers).all() & ~faults_of(*runs).any()
        return Sums(found, squares, products, largest, weights.sum(), scale, size, rarest, is_sound)

    def _scales(self, run: Run) -> tuple[Any, Any, Any]:
        question, expected = self.question, self._outcome(run)
        spread = run[value(self.exposures[0])].astype(float).std()
        # No estimator gets past the outcome's noise, nor has more to go on than the exposure's whole spread.
        # Nor can one of a total effect adjust for the noise that comes in after the exposure.
        seen = question.measured(sum(weight * run[value(key.of)] for key, weight in self.outcome))
        swapped = self._outcome(run.under({key: jnp.roll(run[key], 1, axis=1) for key in self.later_noise}))
        noise = (seen - expected + (swapped - expected) / 2**0.5).std()
        scale, (first, second) = jnp.where(noise > 0, noise, seen.std()), question.contrast or (0, 1)
        if not question.asks_for_means:
            scale *= (abs(second - first) or 1.0) / spread
        size = (jnp.abs(expected).mean() + self.has_survival) * (
            1 / spread if self.sliced else bool(self.arms)
        )
        means = jnp.hstack([0.5, *(run[key].astype(float).mean(0).ravel() for key in self.probabilities)])
        return scale, size, jnp.where((means >= 0) & (means <= 1), jnp.minimum(means, 1 - means), 0.5).min()

    @property
    def has_survival(self) -> bool:
        return isinstance(self.outcome[0][0].kind, _Survival)

    def _outcome(self, run: Run) -> Any:
        outcome = sum(weight * run[key].astype(float) for key, weight in self.outcome)
        return outcome if self.has_survival else self.question.measured(outcome)

    def _compared(self, arm: _Arm) -> tuple[Any, Any]:
        arms = [arm(dict(each)) for each in self.arms]
        if self.mediators:
            crossed = arm(dict(self.arms[1]) | {row: arms[0][value(row)] for row in self.mediators})
            arms = [arms[0], crossed] if self.question.effect == "direct" else [crossed, arms[1]]
        outcomes = jnp.stack([self._outcome(each) for each in arms])
        return outcomes[0], outcomes if self.question.asks_for_means else jnp.diff(outcomes, axis=0)

    def _derivative(self, run: Run, arm: _Arm) -> Any:
        """Along the smooth paths, and through each event by the change in its mean times what one more does."""
        # Computed first, so that the run keeps nothing that was traced for the derivative.
        exposure, _ = run[key := value(self.exposures[0])], self._outcome(run)

        def around(mediators: tuple[int, ...]) -> Any:
            held = {row: run[value(row)] for row in mediators}
            events = {row: is_count for row, is_count in self.events or () if row not in held}
            fixed = {value(row): run[value(row)] for row in (*events, *held)}

            def smooth(exposure: Any) -> list[Any]:
                moved = run.under(fixed | {key: exposure})
                return [self._outcome(moved), *(moved[Key(mean, row)] for row in events)]

            slope, *rates = jax.jvp(smooth, (exposure,), (jnp.ones_like(exposure),))[1]
            for (row, is_count), rate in zip(events.items(), rates, strict=True):
                fewer = run[value(row)] if is_count else 0
                slope += rate * (
                    self._outcome(arm(held | {row: fewer + 1})) - self._outcome(arm(held | {row: fewer}))
                )
            return slope

        slope = around(self.mediators)
        return around(()) - slope if self.question.effect == "indirect" else slope

    def _across_slice(self, run: Run, arm: _Arm) -> Any:
        """The difference quotient across a slice of the exposure's density, as in slice sampling.

        The exposure is uniform within its slice, so that is its mean derivative there, with every jump and no bias.
        """
        assert self.sliced
        row, noise = self.exposures[0], run[self.sliced]
        places = jnp.arange(noise.size, dtype=np.uint32)
        height = of_people("uniform", jnp.stack([noise.view(np.uint32)] * 2, -1), places)
        reach = jnp.sqrt(noise**2 - 2 * jnp.log(height))
        low, high = (run.under({self.sliced: end})[natural(row)] for end in (-reach, reach))
        return (self._outcome(arm({row: high})) - self._outcome(arm({row: low}))) / (high - low)


def _normal_noise(program: Program, row: int) -> Key | None:
    """That of a normal site, perhaps shifted or scaled, if nothing else reads it."""
    plain = unwrapped(program.sites[row].template)
    while type(plain) is dist.TransformedDistribution and all(
        type(each) is dist.transforms.AffineTransform for each in plain.transforms
    ):
        plain = unwrapped(plain.base_dist)
    if type(plain) is not dist.Normal:
        return None
    (noise,) = program.sites[row].noise
    others = program.reached([noise]) - {natural(row), value(row)}
    return None if any({noise, natural(row)}.intersection(program.reads(key)) for key in others) else noise
