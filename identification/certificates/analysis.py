"""A verdict's strategy, carried out on columns of numbers.

Every estimate is made on all the people, and again without each of a few groups, for the jackknife. So a value here
has a last axis of replicates, of which the first has everyone.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial
from itertools import combinations, pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy import special
from threadpoolctl import threadpool_limits

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.base.links import LINKS
from causalworld.core.plan.questions import Question, members_at_any_exposure
from causalworld.identification.certificates.effects import MOST_LEVELS, complete_rows, has_levels, terms_of
from causalworld.identification.formulas.formula import Formula
from causalworld.identification.formulas.steps import Probability, Quotient
from causalworld.identification.statement import changed
from causalworld.identification.verdict import BY_FORMULA, Verdict

_GROUPS = 16
_STEP_IN_SDS = 0.01
_COLLINEAR = 1e-11
_MOST_MULTIPLIED, _BINS = 12, 16
WINDOW_IN_SDS, _LEAST_HEAP = 0.25, 5
_KNOTS = special.ndtr(np.linspace(-1.5, 1.5, 7)), special.ndtr(np.linspace(-3, 3, 19))


class Flexibility(IntEnum):
    LINEAR = 0
    CURVED = 1
    """Splines, and an effect that varies with each covariate."""
    LEARNED = 2
    """Also products of covariates, and what boosted trees make of them."""


def jackknife_error(replicates: Array) -> Array:
    return np.asarray(np.sqrt(_GROUPS - 1) * replicates[..., 1:].std(axis=-1))


@dataclass(frozen=True)
class Analysis:
    """Regressions see only the complete rows of the `cohort`, and are averaged over all who are asked about.

    `histories` has, for each exposure in turn, what is held fixed. A census gives the first's for everyone, but
    only those in `known` have an exposure to take a slope at.
    """

    question: Question
    verdict: Verdict
    histories: Mapping[str, Sequence[str]]
    columns: Mapping[str, Array]
    cohort: Array
    known: Array
    flexibility: Flexibility
    table_rows: int | None
    compared: Mapping[str, Array]
    """Values of continuous exposures, at each of which a regression must follow the people who are near it."""

    def with_columns(self, columns: Mapping[str, Array]) -> Self:
        return replace(self, columns={**self.columns, **columns})

    def means(self) -> Array:
        """A row for the mean outcome in each arm."""
        if self.verdict.instrument:
            return self._by_instrument(self.verdict.instrument.node, self.verdict.instrument.given)
        if self.verdict.strategy in BY_FORMULA:
            assert self.verdict.formula
            return self._by_formula(self.verdict.formula)
        regressions = [_Regression(self, site, history) for site, history in self.histories.items()]
        outcomes = self._outcomes(regressions)
        known = (self.known & self._complete([self.question.exposure]))[self._rows]
        if self._step and not known.all():
            fit = _Fit(regressions[0].held, self, known & ~self.training)
            outcomes = [fit.design @ fit.coefficients(each) for each in outcomes]
        return np.array([self._mean(each, self._members) for each in outcomes])

    def answers(self, means: Array) -> Array:
        """A row for the effect, or for the mean under a rule or at each dose."""
        if self.question.asks_for_means:
            return means
        return np.asarray(np.diff(LINKS[self.question.scale].of(means), axis=0) / (2 * self._step or 1))

    def _outcomes(self, regressions: Sequence["_Regression"]) -> list[Array]:
        """Each person's predicted outcome in each arm, by regressions from the outcome backward."""
        question, outcome = self.question, self.values[self.question.outcome][:, None]
        first, arms = regressions[0], self._arms(question.exposure)
        if not self.verdict.mediators:
            outcomes = [outcome] * len(arms)
            for regression in reversed(regressions):
                settings = zip(outcomes, self._arms(regression.exposure), strict=True)
                outcomes = [regression.predict(each, setting) for each, setting in settings]
            return outcomes
        held = _Regression(self, first.exposure, [*self.histories[first.exposure], *self.verdict.mediators])
        if self.verdict.strategy == "mediation_formula":

            def nested(direct: int, indirect: int) -> Array:
                """The outcome in one arm, with the mediators as another leaves them."""
                setting = first.seen + 2 * self._step * (direct - indirect) if self._step else arms[direct]
                return first.predict(held.predict(outcome, setting), arms[indirect])

            if question.effect == "direct":
                return [nested(0, 0), nested(1, 0)]
            return [nested(1, 0), nested(1, 1)]
        # A front door: the mediators follow the arm, and the outcome each person's own exposure, on a grid.
        grid = np.unique(
            first.seen if first.levels else np.quantile(first.seen, special.ndtr([-4, -2, -1, 0, 1, 2, 4]))
        )
        shares = [np.interp(first.seen, grid, each)[:, None] for each in np.eye(len(grid))]
        at_grid = [held.predict(outcome, np.full(len(outcome), value)) for value in grid]
        return [
            np.sum([share * first.predict(each, arm) for share, each in zip(shares, at_grid, strict=True)], 0)
            for arm in arms
        ]

    def _by_instrument(self, instrument: str, given: Sequence[str]) -> Array:
        """Two-stage least squares. Its one slope gives the mean in each arm."""
        values, exposure = self.values, self.question.exposure
        held = _Regression(self, exposure, given).held
        cause, effect = values[exposure][:, None], values[self.question.outcome][:, None]
        alone, first_stage = (_Fit(each, self, self.used) for each in (held, np.c_[held, values[instrument]]))
        expected = held @ alone.coefficients(cause)
        moved = first_stage.design @ first_stage.coefficients(cause) - expected
        slope = self._mean(moved * effect, self.used) / self._mean(moved * cause, self.used)
        return np.array(
            [self._mean(effect + slope * (arm[:, None] - cause), self.used) for arm in self._arms(exposure)]
        )

    def _by_formula(self, formula: Formula) -> Array:
        """On frequencies. If it reads continuous nodes, first as if all were jointly normal."""
        # One table has everyone, and each step reads the rows in which what it holds is 1.
        steps = [changed(each, source=0) if each.kind == "probability" else each for each in formula.steps]
        formula = changed(formula, data=(), missing=(), steps=tuple(steps))
        table = pd.DataFrame({node: each for node, each in self.values.items() if each.ndim == 1})
        continuous = {node for node in table if not has_levels(table[node].to_numpy())}
        settings = np.array([self._arms(site) for site in formula.treatments]).mean(axis=-1).T
        arms = [dict(zip(formula.treatments, each, strict=True)) for each in settings]
        weights = (self.replicates * self.used[:, None]).T
        unbinned = set(formula.treatments) if self.flexibility else set(table) - {formula.outcome}
        with suppress(InputError):  # A stratum is empty, or there are too many.
            if self._step or continuous & unbinned or len(table.columns) < len(self.values):
                return np.array([_as_if_normal(formula, self.values, each, arms) for each in weights]).T
            for node in continuous:
                bins = pd.qcut(table[node], _BINS, duplicates="drop")
                table[node] = table[node].groupby(bins, observed=True).transform("mean")
            return np.array([[formula.mean(table, arm, each) for each in weights] for arm in arms])
        return np.full((len(arms), len(weights)), np.nan)

    def _arms(self, exposure: str) -> list[Array]:
        if self.question.rules:
            return [self.question.assigned(exposure, self.columns)[self._rows].astype(float)]
        seen = self.values[exposure]
        levels = self.question.doses or self.question.contrasts[self.question.exposures.index(exposure)]
        if levels:
            return [np.full(len(seen), level, float) for level in levels]
        return [seen - self._step, seen + self._step]

    @cached_property
    def _step(self) -> float:
        if self.question.sets_values:
            return 0.0
        return _STEP_IN_SDS * min(float(self.values[site].std()) for site in self.question.exposures)

    @cached_property
    def _rows(self) -> Array:
        """The subgroup, less those who lack something that is averaged over."""
        question, unneeded = self.question, {self.question.outcome}
        if self.verdict.strategy == "adjustment" and not question.rules:
            unneeded |= set(question.exposures) - set(dict(question.among))
        complete = self._complete(self.columns.keys() - unneeded)
        return np.flatnonzero(complete & members_at_any_exposure(question, self.columns))

    def _complete(self, nodes: Iterable[str]) -> Array:
        return complete_rows([self.cohort, *(self.columns[node] for node in nodes)])

    @cached_property
    def values(self) -> dict[str, Array]:
        return {
            node: np.nan_to_num(each[self._rows].astype(float), posinf=0, neginf=0)
            for node, each in self.columns.items()
        }

    @cached_property
    def _members(self) -> Array:
        return self.question.members(self.columns)[self._rows]

    @cached_property
    def _seen(self) -> Array:
        return np.asarray((self.cohort & self._complete(self.columns))[self._rows])

    @cached_property
    def training(self) -> Array:
        """Trees learn on people whom no regression sees."""
        return np.asarray(self._seen & (self._rows % 3 == 0) & (self.flexibility == Flexibility.LEARNED))

    @cached_property
    def used(self) -> Array:
        return np.asarray(self._seen & ~self.training)

    @cached_property
    def groups(self) -> list[slice]:
        """By people's numbers, so that two analyses of the same people leave the same ones out."""
        ends = np.searchsorted(self._rows, np.linspace(0, len(self.cohort), _GROUPS + 1))
        return [slice(*each) for each in pairwise(ends)]

    @cached_property
    def replicates(self) -> Array:
        """Whether each person is in each."""
        inside = np.ones((len(self._rows), 1 + _GROUPS))
        for place, group in enumerate(self.groups, 1):
            inside[group, place] = 0
        return inside

    def _mean(self, values: Array, people: Array) -> Array:
        return np.asarray(people @ (values * self.replicates) / (people @ self.replicates))


class _Fit:
    """Least squares in every replicate, from the cross-products of each group."""

    def __init__(self, design: Array, analysis: Analysis, people: Array) -> None:
        self.design, self._replicates = design, analysis.replicates
        self._used = design if people.all() else design * people[:, None]
        parts = np.array([self._used[group].T @ self._used[group] for group in analysis.groups])
        whole = parts.sum(axis=0)
        lengths = np.sqrt(np.diag(whole)) + (np.diag(whole) == 0)
        scale = np.outer(lengths, lengths)
        self._inverses = np.linalg.pinv([whole, *(whole - parts)] / scale, _COLLINEAR, hermitian=True) / scale

    def coefficients(self, target: Array) -> Array:
        return np.asarray(np.einsum("rij,jr->ir", self._inverses, self._used.T @ (target * self._replicates)))


class _Regression:
    """On an exposure and its history. Its predictions are with the exposure set."""

    def __init__(self, analysis: Analysis, exposure: str, history: Sequence[str]) -> None:
        self._analysis, self.exposure, self.seen = analysis, exposure, analysis.values[exposure]
        question, flexibility = analysis.question, analysis.flexibility
        levels = np.unique(self.seen) if question.sets_values else np.empty(0)
        self.levels = list(levels) if len(levels) <= MOST_LEVELS else []
        self._fitted = self.seen[analysis.used] if analysis.used.any() else self.seen
        self._knots = np.quantile(self._fitted, _KNOTS[flexibility - 1]) if flexibility else np.empty(0)
        compared, window = analysis.compared.get(exposure, np.empty(0)), WINDOW_IN_SDS * self.seen.std()
        self._knots = np.r_[self._knots, np.unique([compared - window, compared, compared + window])]
        self._heaps = [each for each in compared if np.isclose(self._fitted, each, 1e-7).sum() >= _LEAST_HEAP]
        terms = partial(terms_of, people=len(self.seen), rows=analysis.table_rows)
        columns = {node: analysis.values[node] for node in history}
        plain = terms(columns, curved=False)
        self.held = terms(columns) if flexibility else plain
        # The effect varies with the modifiers, and its curvature with the scores.
        self._modifiers, self._scores = plain if flexibility else plain[:, :1], plain[:, :1]
        if flexibility == Flexibility.LEARNED and plain.shape[1] > 1:
            scores = self._learn(plain[:, 1:])
            curves = terms(scores, rows=0)[:, 1:]
            products = [one * other for one, other in combinations(plain.T[1 : 1 + _MOST_MULTIPLIED], 2)]
            self.held = np.column_stack([self.held, curves, *products])
            self._modifiers, self._scores = np.c_[plain, curves], terms(scores, rows=0, curved=False)

    def predict(self, target: Array, setting: Array) -> Array:
        coefficients, width = self._fit.coefficients(target), self.held.shape[1]
        return np.asarray(self.held @ coefficients[:width] + self._terms(setting) @ coefficients[width:])

    @cached_property
    def _fit(self) -> _Fit:
        return _Fit(np.c_[self.held, self._terms(self.seen)], self._analysis, self._analysis.used)

    def _terms(self, exposure: Array) -> Array:
        if self.levels:
            return np.hstack(
                [self._modifiers * np.isclose(exposure, level)[:, None] for level in self.levels[1:] or [0]]
            )
        line = exposure[:, None] - self.seen.mean()
        bends = [np.maximum(exposure - knot, 0)[:, None] for knot in self._knots]
        curves = [line**2, *bends[3::4]] if bends else []
        heaps = [np.isclose(exposure, each, 1e-7)[:, None] for each in self._heaps]
        return np.hstack([self._modifiers * line, *bends, *heaps, *(self._scores * each for each in curves)])

    def _learn(self, history: Array) -> dict[str, Array]:
        """What the history says of the exposure, and of the outcome at a low exposure and a high one."""
        from sklearn.ensemble import HistGradientBoostingRegressor

        def learned(columns: Array, target: Array) -> HistGradientBoostingRegressor:
            trees = HistGradientBoostingRegressor(learning_rate=0.2, max_iter=60, random_state=0)
            return trees.fit(columns[self._analysis.training], target[self._analysis.training])

        ends = (self.levels[0], self.levels[-1]) if self.levels else np.quantile(self._fitted, [0.2, 0.8])
        with threadpool_limits(1):  # The trees' library may have been loaded only now.
            analysis = self._analysis
            outcome = learned(np.c_[history, self.seen], analysis.values[analysis.question.outcome])
            low, high = (outcome.predict(np.c_[history, np.full(len(history), end)]) for end in ends)
            return {"exposure": learned(history, self.seen).predict(history), "low": low, "high": high}


def _as_if_normal(
    formula: Formula, values: Mapping[str, Array], weights: Array, arms: Sequence[Mapping[str, float]]
) -> list[float]:
    """Each step is then the exponential of a quadratic form, and a sum over nodes is a Schur complement."""
    table = np.column_stack([np.ones(len(weights)), *values.values()])
    names = [None, *(node for node, each in values.items() for _ in range(each[0].size))]
    means, scale = np.r_[0, table[:, 1:].mean(axis=0)], table.std(axis=0) + (table.std(axis=0) == 0)
    table = (table - means) / scale

    def inverse(matrix: Array, inside: Array) -> Array:
        return np.linalg.pinv(matrix * np.outer(inside, inside), _COLLINEAR)

    def among(nodes: Collection[str]) -> Array:
        return np.array([name in nodes for name in names])

    def density(nodes: Sequence[str], held: Mapping[str, object]) -> Array:
        """Of the other nodes, in the rows where those that are held are 1. The constant carries the means."""
        rows = weights * np.all([weights, *(values[node] for node in nodes if node in held)], axis=0)
        inside = among(set(nodes) - set(held))
        inside[0] = True
        return inverse(table.T @ (table * rows[:, None]) / rows.sum(), inside)

    forms: list[Array] = []
    for step in formula.steps:
        if isinstance(step, Probability):
            held = dict(step.held)
            forms.append(density(step.of + step.given, held) - density(step.given, held))
        elif isinstance(step, Quotient):
            forms.append(forms[step.numerator] - forms[step.denominator])
        else:
            product = np.sum([forms[each] for each in step.factors], axis=0)
            forms.append(product - product @ inverse(product, among(step.over)) @ product)
    outcome = names.index(str(formula.outcome))
    slopes = -forms[-1][outcome] / forms[-1][outcome, outcome] * scale[outcome] / scale
    treated = [names.index(site) for site in formula.treatments]
    return [
        means[outcome] + slopes[0] + slopes[treated] @ (list(arm.values()) - means[treated]) for arm in arms
    ]
