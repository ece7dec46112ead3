"""Puts a cell's question to the estimators, in a range of its cohorts."""

from collections.abc import Mapping, Set
from functools import lru_cache
from itertools import chain, pairwise
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from causalworld.estimators.data import Data, columns_of
from causalworld.estimators.estimate import Estimate
from causalworld.estimators.interface import Estimator, is_aimed, roles_read
from causalworld.estimators.studies.biobank_scenario import BiobankScenario
from causalworld.estimators.studies.grid import Variation, in_words, world_of
from causalworld.estimators.studies.running import Cell
from causalworld.estimators.studies.scenario import Among, Estimand, Scenario
from causalworld.models.biobank import Biobank

# At strength 0 a trap would be left out, and its question with it. At this strength it changes no value.
_VANISHING = 1e-20
# With this many people in a cell, code that is slow to compile pays.
_WORTH_OPTIMISING = 2_000_000
_NO_ESTIMAND = Estimand("none", nan, nan)
_NOT_ON_ITS_SCALE = Estimate.not_applicable("the model has no follow-up, or the question is about a mean")


def scenario_of(cell: Cell, world: int, among: Among | None) -> Scenario:
    is_long = cell.participants * len(cell.cohorts) >= _WORTH_OPTIMISING
    return _scenario(cell.variation, cell.seed_of(world), among, is_long, cell.worlds == 1)


@lru_cache(maxsize=8)
def _scenario(
    variation: Variation, seed: int, among: Among | None, is_long: bool, is_only_world: bool
) -> Scenario:
    """Kept between batches, since a world is calibrated and its truth measured."""
    model, trap = variation.model, variation.trap
    world = world_of(model, seed, trap.replace(strength=_VANISHING) if trap and not trap.strength else trap)
    kind = BiobankScenario if isinstance(model.disease, Biobank) else Scenario
    return kind(world, trap.label if trap else None, among, is_long=is_long, is_only_world=is_only_world)


def labels_of(cell: Cell, cohort: int, dose: float | None, oracle: bool) -> dict[str, Any]:
    world, replicate = divmod(cohort, cell.replicates)
    labels = cell.keys | {"world": world, "replicate": replicate, "oracle": oracle}
    if dose is None:
        return labels
    return labels | {"settings": in_words({**cell.variation.settings, "dose": dose}), "dose": dose}


def fit_cohorts(
    estimators: Mapping[str, Estimator], among: Among | None, cell: Cell, cohorts: range
) -> pd.DataFrame:
    """A row for each cohort and estimator, and on a curve for each dose."""
    reads: dict[bool, Set[str]] = {
        oracle: roles_read(*(each for each in estimators.values() if each.oracle == oracle))
        for oracle in sorted({estimator.oracle for estimator in estimators.values()})
    }

    def begin(cohort: int) -> Any:
        world, replicate = divmod(cohort, cell.replicates)
        scenario = scenario_of(cell, world, among)
        # The truths first, or they would wait their turn behind the cohort.
        asked = [
            (dose, name, estimator, _estimand(estimator, scenario, dose))
            for dose in scenario.doses
            for name, estimator in estimators.items()
        ]
        begun = {
            oracle: scenario.begin(cell.participants, replicate, oracle, reads[oracle]) for oracle in reads
        }
        return cohort, scenario, asked, begun

    rows = []
    # By looking one ahead, each cohort is fitted while the next is being drawn.
    for (cohort, scenario, asked, begun), _ in pairwise(chain[Any](map(begin, cohorts), [None])):
        views = {oracle: wait() for oracle, wait in begun.items()}
        if cohort == cohorts.start:
            checksum = [_checksum(data) for data in views.values()]
        for dose, name, estimator, estimand in asked:
            data = scenario.at(dose, views[estimator.oracle])
            fit = _NOT_ON_ITS_SCALE if estimand is _NO_ESTIMAND else estimator(data)
            labels = labels_of(cell, cohort, dose, estimator.oracle) | estimand._asdict()
            rows.append(fit_row(name, labels | {"on_target": _is_on_target(estimator, scenario, data)}, fit))
    fits = pd.DataFrame(rows)
    fits.attrs["checksum"] = checksum
    return fits


def _checksum(data: Data) -> Any:
    return np.nansum(np.abs(columns_of(data).numbers([data.exposure, data.outcome])), axis=0).tolist()


def _is_on_target(estimator: Estimator, scenario: Scenario, data: Data) -> bool:
    """An estimator for subgroups takes membership as fixed before the exposure."""
    return is_aimed(estimator, data) and not (
        "subgroup" in estimator.answers and scenario.subgroup_follows_exposure
    )


def _estimand(estimator: Estimator, scenario: Scenario, dose: float | None) -> Estimand:
    if estimator.scale not in scenario.scales or (estimator.scale != "mean" and dose is not None):
        return _NO_ESTIMAND
    return scenario.estimand(estimator.scale, estimator.oracle, dose)


def fit_row(estimator: str, question: Mapping[str, Any], fit: Estimate) -> dict[str, Any]:
    figures = {name: value for name, value in vars(fit).items() if name != "details"}
    return {"estimator": estimator, **question, **figures}
