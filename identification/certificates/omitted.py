"""A certificate's regression, and the confounders that it omits, measured in the world."""

from collections.abc import Set

import networkx as nx
import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.base.least_squares import LeastSquares
from causalworld.core.plan.observations import reading_of
from causalworld.identification.certificates.analyst import AnalystView
from causalworld.identification.certificates.effects import controls
from causalworld.identification.certificates.sensitivity import Sensitivity
from causalworld.identification.graphs.graph import dag_of
from causalworld.identification.graphs.walks import closure
from causalworld.identification.verdict import Verdict

_PEOPLE = 8_192
_COLLINEAR = 1e-6


def sensitivity_of(view: AnalystView, verdict: Verdict) -> Sensitivity | None:
    """None unless the question is the average effect of a continuous exposure, and regression has an error."""
    program, question = view.program, view.question
    exposure, outcome = question.exposure, question.outcome
    if question.kind != "average" or question.contrast or not question.is_plain:
        return None
    covariates = (
        set(verdict.adjustment_set or ()) if verdict.strategy == "adjustment" else _covariates(view, verdict)
    )
    misread = (site for site in (exposure, outcome, *covariates) if site in program.noisy)
    if program.censoring or any(program.readings[site] == reading_of(site) for site in misread):
        return None  # The analyst's regression is then another than this, which is on true values.
    confounders = _common_causes(view, covariates)
    values = program.sample(
        [exposure, outcome, *covariates, *(confounders or ()), *program.enrolment], _PEOPLE
    )
    rows = program.enrolled(values) & np.isfinite(values[exposure] + values[outcome])
    values = {node: each[rows].astype(float) for node, each in values.items()}
    held = controls(values, sorted(covariates), curved=False, rows=program.rows)
    if (df := int(rows.sum()) - held.columns.shape[1] - 1) < 1 or not held.complete.all():
        return None
    cause, effect = held.residuals(values[exposure]), held.residuals(values[outcome])
    line = LeastSquares(cause[:, None])
    left = line.residuals(effect)
    if cause.var() <= _COLLINEAR * values[exposure].var() or not left.any():
        return None
    try:
        true_effect = program.effect(question).value
    except InputError:  # The exposure cannot be set, or not so far.
        return None
    omitted = controls(values, sorted(confounders or ()), curved=False, rows=program.rows).columns[:, 1:]
    return Sensitivity(
        covariates=tuple(sorted(covariates)),
        estimate=line.coefficients(effect).item(),
        se=np.sqrt(left @ left / df * line.unit_variances.item()),
        degrees_of_freedom=df,
        true_effect=true_effect,
        true_confounding=None if confounders is None else _strength(cause, effect, held.residuals(omitted)),
    )


def _covariates(view: AnalystView, verdict: Verdict) -> set[str]:
    """The observed causes of either end that cannot follow the exposure. An instrument would swell the bias."""
    union, question = nx.compose_all([dag_of(graph) for graph in view.graphs]), view.question
    causes = closure(union.pred, question.sites) - closure(union.succ, question.sites)
    return causes - view.graphs[0].hidden - view.barred - {verdict.instrument and verdict.instrument.node}


def _common_causes(view: AnalystView, held: Set[str]) -> set[str] | None:
    """The nodes that truly reach both ends past those `held`. None if the outcome causes the exposure."""
    program, exposure, outcome = view.program, view.question.exposure, view.question.outcome
    graph, free = program.graph, set(program.graph) - held - {exposure}
    to_exposure, to_outcome = (closure(graph.pred, [end], free) for end in (exposure, outcome))
    if outcome in to_exposure:
        return None
    common = to_exposure & to_outcome
    # Shared noise and the row of a table are no quantities, but the nodes that come from them are.
    quantities = set(program.places) - {program.row}
    takers = {node for source in common - quantities for node in graph.succ[source]}
    return (common | takers & to_outcome) & quantities - {outcome}


def _strength(cause: Array, effect: Array, omitted: Array) -> tuple[float, float] | None:
    """Several confounders act as one: their sum, weighted as in the regression that has them all."""
    if not omitted.size:
        return 0.0, 0.0
    if LeastSquares(omitted).residuals(cause).var() <= _COLLINEAR * cause.var():
        return None
    together = omitted @ LeastSquares(np.c_[cause, omitted]).coefficients(effect)[1:]
    line = LeastSquares(cause[:, None])
    pairs = (cause, together), (line.residuals(effect), line.residuals(together))
    with_exposure, with_outcome = (float((a @ b) ** 2 / ((a @ a) * (b @ b) or 1)) for a, b in pairs)
    return with_exposure, with_outcome
