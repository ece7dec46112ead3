"""The work that a study sends to each process."""

import threading
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import lru_cache
from math import nan
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from causalworld.core.model import Model, compose
from causalworld.core.streams import BLOCK
from causalworld.core.trap import Trap
from causalworld.core.world import World
from causalworld.estimators.estimate import Estimate
from causalworld.estimators.interface import OPTIONAL_ROLES, Data, Estimator, roles_read
from causalworld.estimators.studies.biobank_scenario import BiobankScenario
from causalworld.estimators.studies.own_scenario import OwnScenario
from causalworld.estimators.studies.scenario import Among, Scenario
from causalworld.estimators.studies.truth import Estimand
from causalworld.models.own.custom import Custom

NO_TRAP = "none"

# At 0 a trap would be left out, and its question with it. At this it changes no value.
_VANISHING = 1e-20
# With this many people in a cell, a kernel that is slow to compile pays.
_WORTH_OPTIMISING = 2_000_000
_NO_ESTIMAND = Estimand("none", nan, nan)
# A Dask worker may have several threads, and NumPyro and Pyro have one stack of handlers for them all.
_one_batch_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Cell:
    """One trap at one strength and one sample size. Its replicates are different people of one world."""

    model: Model
    seed: int
    among: Among | None
    trap: Trap | None
    participants: int
    replicates: int
    occasion: str | None
    """New at each call if the world runs a user's code, whose globals may have changed since the last."""

    @property
    def keys(self) -> dict[str, Any]:
        label, strength = (self.trap.label, self.trap.strength) if self.trap else (NO_TRAP, 0.0)
        return {"trap": label, "strength": strength, "participants": self.participants}

    @property
    def scenario(self) -> Scenario:
        is_long = self.participants * self.replicates >= _WORTH_OPTIMISING
        return _scenario(self.model, self.trap, self.seed, self.among, is_long, self.occasion)

    def labels(self, replicate: int, oracle: bool) -> dict[str, Any]:
        return self.keys | {"replicate": replicate, "oracle": oracle}

    def data(self, replicate: int, *, oracle: bool, reads: Set[str] = OPTIONAL_ROLES) -> Data:
        return self.scenario.data(
            self.participants, replicate * stride(self.participants), oracle=oracle, reads=reads
        )


@lru_cache(maxsize=8)
def _scenario(
    model: Model, trap: Trap | None, seed: int, among: Among | None, is_long: bool, occasion: str | None
) -> Scenario:
    """Kept between batches, since a world takes seconds to compile."""
    traps = [trap.replace(strength=trap.strength or _VANISHING)] if trap else []
    kind = OwnScenario if isinstance(model.disease, Custom) else BiobankScenario
    return kind(World(compose(model, *traps), seed), trap.label if trap else None, among, is_long)


def stride(participants: int) -> int:
    """People are drawn in whole blocks, so each replicate starts a new one."""
    return -(-participants // BLOCK) * BLOCK


@dataclass(frozen=True)
class Batch:
    name: str
    cell: Cell
    replicates: range


def fit_batch(estimators: Mapping[str, Estimator], batch: Batch) -> pd.DataFrame:
    """A row for each replicate and estimator."""
    rows = []
    # On one thread, so that no last digit depends on where the batch ran.
    with _one_batch_at_a_time, threadpool_limits(1):
        scenario = batch.cell.scenario
        for replicate in batch.replicates:
            views = {}
            for oracle in {estimator.oracle for estimator in estimators.values()}:
                reads = roles_read(*(each for each in estimators.values() if each.oracle == oracle))
                views[oracle] = batch.cell.data(replicate, oracle=oracle, reads=reads)
            for name, estimator in estimators.items():
                if estimator.scale in scenario.scales:
                    estimand = scenario.estimand(estimator.scale, estimator.oracle)
                    fit = estimator(views[estimator.oracle])
                else:
                    estimand, fit = _NO_ESTIMAND, Estimate.not_applicable("the model has no follow-up")
                labels = batch.cell.labels(replicate, estimator.oracle)
                rows.append(fit_row(name, labels | vars(estimand), fit))
    return pd.DataFrame(rows)


def fit_row(estimator: str, question: Mapping[str, Any], fit: Estimate) -> dict[str, Any]:
    figures = {name: value for name, value in vars(fit).items() if name != "details"}
    return {"estimator": estimator, **question, **figures}
