"""The work that a study sends to each process."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import lru_cache
from math import nan
from typing import Any

import pandas as pd

from causalworld.core.engine.structures import Memo, unedited
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.model import compose
from causalworld.core.world import World
from causalworld.estimators.data import OPTIONAL_ROLES, Data
from causalworld.estimators.estimate import Estimate
from causalworld.estimators.interface import Estimator, is_aimed, roles_read
from causalworld.estimators.studies.biobank_scenario import BiobankScenario
from causalworld.estimators.studies.grid import Variation, in_words
from causalworld.estimators.studies.own_scenario import OwnScenario
from causalworld.estimators.studies.scenario import Among, Estimand, Scenario
from causalworld.models.biobank import Biobank

# At strength 0 a trap would be left out, and its question with it. At this strength it changes no value.
_VANISHING = 1e-20
# With this many people in a cell, code that is slow to compile pays.
_WORTH_OPTIMISING = 2_000_000
_PEOPLE_IN_A_BATCH, _MOST_DATASETS_IN_A_BATCH = 250_000, 25
_NO_ESTIMAND = Estimand("none", nan, nan)
_NOT_ON_ITS_SCALE = Estimate.not_applicable("the model has no follow-up, or the question is about a mean")


def seed_of(seed: int, world: int) -> int:
    """Far apart, so that studies with the seeds 0 and 1 have no world in common."""
    return seed + world * 2**64


@dataclass(frozen=True)
class Cell:
    """One variation at one sample size. The replicates of each world are different people of it."""

    variation: Variation
    participants: int
    seed: int
    among: Among | None
    worlds: int
    replicates: int

    @property
    def keys(self) -> dict[str, Any]:
        return self.variation.keys | {"participants": self.participants}

    def scenario(self, world: int) -> Scenario:
        is_long = self.participants * self.replicates * self.worlds >= _WORTH_OPTIMISING
        return _scenario(self.variation, seed_of(self.seed, world), self.among, is_long, self.worlds == 1)

    def labels(self, world: int, replicate: int, dose: float | None, oracle: bool) -> dict[str, Any]:
        labels = self.keys | {"world": world, "replicate": replicate, "oracle": oracle}
        if dose is None:
            return labels
        return labels | {"settings": in_words({**self.variation.settings, "dose": dose}), "dose": dose}

    def data(self, world: int, replicate: int, *, oracle: bool, reads: Set[str] = OPTIONAL_ROLES) -> Data:
        return self.begin(world, replicate, oracle, reads)()

    def begin(self, world: int, replicate: int, oracle: bool, reads: Set[str]) -> Callable[[], Data]:
        start = replicate * stride(self.participants)
        return self.scenario(world).begin(self.participants, start, oracle=oracle, reads=reads)

    def batches(self) -> Iterator["Batch"]:
        size = min(_MOST_DATASETS_IN_A_BATCH, max(1, _PEOPLE_IN_A_BATCH // self.participants))
        if size > self.replicates:  # A world is built once if its replicates stay together.
            size -= size % self.replicates
        datasets = range(self.worlds * self.replicates)
        for first in datasets[::size]:
            yield Batch(self, datasets[first:][:size])


@lru_cache(maxsize=8)
def _scenario(
    variation: Variation, seed: int, among: Among | None, is_long: bool, is_only_world: bool
) -> Scenario:
    """Kept between batches, since a world is calibrated and its truth measured."""
    model, trap = variation.model, variation.trap
    traps = [trap if trap.strength else trap.replace(strength=_VANISHING)] if trap else []
    kind = BiobankScenario if isinstance(model.disease, Biobank) else OwnScenario
    world = World(compose(model, *traps), seed)
    return kind(world, trap.label if trap else None, among, is_long=is_long, is_only_world=is_only_world)


def stride(participants: int) -> int:
    """People are drawn in whole blocks, so each replicate starts a new one."""
    return -(-participants // BLOCK) * BLOCK


@dataclass(frozen=True)
class Batch:
    cell: Cell
    datasets: range
    """Numbered through the replicates of each world in turn."""


def fit_batch(estimators: Mapping[str, Estimator], batch: Batch) -> pd.DataFrame:
    """A row for each dataset and estimator, and on a curve for each dose."""
    variation, traces = _traced(batch.cell.variation)
    cell = replace(batch.cell, variation=variation)
    reads = {
        oracle: roles_read(*(each for each in estimators.values() if each.oracle == oracle))
        for oracle in {estimator.oracle for estimator in estimators.values()}
    }

    def begin(dataset: int) -> Callable[[], list[dict[str, Any]]]:
        world, replicate = divmod(dataset, cell.replicates)
        scenario = cell.scenario(world)
        # The truths first, or they would wait their turn behind the cohort.
        asked = [
            (dose, name, estimator, _estimand(estimator, scenario, dose))
            for dose in scenario.doses
            for name, estimator in estimators.items()
        ]
        begun = {oracle: cell.begin(world, replicate, oracle, reads[oracle]) for oracle in reads}

        def finish() -> list[dict[str, Any]]:
            rows, views = [], {oracle: wait() for oracle, wait in begun.items()}
            for dose, name, estimator, estimand in asked:
                data = scenario.at(dose, views[estimator.oracle])
                fit = _NOT_ON_ITS_SCALE if estimand is _NO_ESTIMAND else estimator(data)
                labels = cell.labels(world, replicate, dose, estimator.oracle) | estimand._asdict()
                rows.append(
                    fit_row(name, labels | {"on_target": _is_on_target(estimator, scenario, data)}, fit)
                )
            return rows

        return finish

    # Each dataset is fitted while the next is being drawn.
    with unedited(traces):
        rows: list[dict[str, Any]] = []
        finish = begin(batch.datasets[0])
        for finish_next in map(begin, batch.datasets[1:]):
            rows, finish = rows + finish(), finish_next
        return pd.DataFrame(rows + finish())


@lru_cache(maxsize=4)
def _traced(variation: Variation) -> tuple[Variation, Memo[Any]]:
    """A worker gets a new copy with each batch. It keeps to the first, whose code it has traced."""
    return variation, Memo()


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
