"""How every kind of study runs: cut into batches, fitted by workers, and kept in a journal."""

import sys
import threading
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import model_validator
from threadpoolctl import ThreadpoolController

from causalworld.base.errors import InputError
from causalworld.base.progress import Progress, unreported
from causalworld.base.settings import Settings
from causalworld.core.compiling import Memo, has_accelerator
from causalworld.core.engine.capture import tracing_once
from causalworld.estimators.pool import run_tasks
from causalworld.estimators.studies.choices import MOST_DATASETS, refuse_repeats
from causalworld.estimators.studies.grid import Variation
from causalworld.estimators.studies.stored import Journal, design_of
from causalworld.estimators.studies.summary import summarise

# A Dask worker may have several threads, and NumPyro and Pyro have one stack of handlers for them all.
_one_batch_at_a_time = threading.Lock()
# Once glibc has freed a block this large, it keeps smaller ones for reuse. Fresh pages can cost more than a fit.
np.empty(31 * 2**20, np.uint8)


@dataclass(frozen=True)
class Cell:
    """One variation at one sample size. The replicates of each world are different people of it."""

    variation: Variation
    participants: int
    seed: int
    worlds: int
    replicates: int = 1

    @property
    def keys(self) -> dict[str, Any]:
        return self.variation.keys | {"participants": self.participants}

    @property
    def cohorts(self) -> range:
        """Numbered through the replicates of each world in turn."""
        return range(self.worlds * self.replicates)

    def seed_of(self, world: int) -> int:
        """Far apart, so that studies with the seeds 0 and 1 have no world in common."""
        return self.seed + world * 2**64


Fit = Callable[[Cell, range], pd.DataFrame]
"""Gives the fits of some cohorts of a cell. Its `attrs` may hold numbers that tell the first one's data from others."""


class _Batch(NamedTuple):
    number: int
    cell: Cell
    cohorts: range


class BaseStudy(Settings):
    """A kind of study says what its cells are, and how a range of their cohorts is fitted."""

    @abstractmethod
    def _cells(self) -> list[Cell]: ...

    @abstractmethod
    def _fit(self) -> Fit: ...

    def _batch_size(self, cell: Cell) -> int:
        return 1

    def _is_quick(self) -> bool:
        """Whether it is known to end before new processes could help."""
        return False

    @model_validator(mode="after")
    def _has_no_cell_twice(self) -> Self:
        refuse_repeats(
            "cell", [tuple(key for key in cell.keys.values() if key != "") for cell in self._cells()]
        )
        return self

    def run(
        self,
        journal: str | Path | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: Progress = unreported,
    ) -> pd.DataFrame:
        """Run the study, and give `summarise` of its fits: a row for each method in each cell.

        Args:
            journal, workers, scheduler, progress: As for `fits`.
        """
        return self._run(summarise, journal, workers, scheduler, progress)

    def fits(
        self,
        journal: str | Path | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: Progress = unreported,
    ) -> pd.DataFrame:
        """Run the study, and give a row for each fit or, in a discovery study, for each discovery and each cause.

        Args:
            journal: A folder for finished batches, so that a study that was stopped goes on from where it was.
            workers: Local processes, by default one a core, or 1 for a quick study or on a GPU. With 1 it runs in
                this process.
            scheduler: The address of a Dask cluster to run on.
            progress: Called with the batches done and their total.
        """
        return self._run(lambda fits: fits, journal, workers, scheduler, progress)

    def _run(
        self,
        keep: Callable[[pd.DataFrame], pd.DataFrame],
        folder: str | Path | None,
        workers: int | None,
        scheduler: str | None,
        progress: Progress,
    ) -> pd.DataFrame:
        """What `keep` makes of each cell's fits. A batch is made only when a worker is ready for it."""
        # On a GPU, each process would claim most of the memory.
        if workers is None and scheduler is None and (has_accelerator() or self._is_quick()):
            workers = 1
        where: dict[str, Any] = {"workers": workers, "scheduler": scheduler}
        cells, fit = self._cells(), partial(_fit_alone, self._fit())
        starts = [cell.cohorts[:: self._batch_size(cell)] for cell in cells]
        designs = [
            (each.variation.model, each.variation.trap, each.keys, firsts.step)
            for each, firsts in zip(cells, starts, strict=True)
        ]
        journal = None if folder is None else Journal(Path(folder), design_of(self), designs)
        with journal.opened() if journal else nullcontext():
            kept = journal.finished if journal else {}
            if journal and kept:
                _check_unchanged(journal, cells, fit, **where)
            batches = (
                _Batch(number, cell, cell.cohorts[first : first + starts[number].step])
                for number, cell in enumerate(cells)
                for first in starts[number]
                if (number, first) not in kept
            )
            fitted = (((b.number, b.cohorts.start), fits) for b, fits in run_tasks(fit, batches, **where))
            stored = ((place, journal.read(*place)) for place in kept) if journal else ()
            parts: dict[int, dict[int, pd.DataFrame]] = defaultdict(dict)
            results = {}
            progress(done := len(kept), total := sum(map(len, starts)))
            for (number, first), fits in chain(stored, fitted):
                if (number, first) not in kept:
                    if journal:
                        journal.write(number, first, fits)
                    progress(done := done + 1, total)
                parts[number][first], fits.attrs = fits, {}
                if len(parts[number]) == len(starts[number]):
                    results[number] = keep(_in_order(parts.pop(number)))
        return _in_order(results)


class ReplicatedStudy(BaseStudy):
    """One that draws several datasets from a world."""

    if TYPE_CHECKING:  # Each kind declares these in its own order.
        worlds: int
        replicates: int

    @model_validator(mode="before")
    @classmethod
    def _one_replicate_a_world(cls, given: dict[str, Any]) -> dict[str, Any]:
        return given if given.get("worlds", 1) in (1, "1") else {"replicates": 1} | given

    @model_validator(mode="after")
    def _has_enough_datasets(self) -> Self:
        if not 2 <= self.worlds * self.replicates <= MOST_DATASETS:
            raise InputError(f"worlds times replicates must be at least 2 and at most {MOST_DATASETS:,}")
        return self


def _in_order(parts: dict[int, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([parts[number] for number in sorted(parts)], ignore_index=True)


def _fit_alone(fit: Fit, batch: _Batch) -> pd.DataFrame:
    """On one thread, so that no last digit depends on where the batch ran."""
    variation, traces = _traced(batch.cell.variation)
    with _one_batch_at_a_time, _thread_pools(len(sys.modules)).limit(limits=1), tracing_once(traces):
        return fit(replace(batch.cell, variation=variation), batch.cohorts)


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes as long as fifty worlds do, and only an import brings a new one."""
    return ThreadpoolController()


@lru_cache(maxsize=4)
def _traced(variation: Variation) -> tuple[Variation, Memo[Any]]:
    """A worker gets a new copy with each batch. It keeps to the first, whose code it has traced."""
    return variation, Memo()


def _check_unchanged(
    journal: Journal, cells: list[Cell], fit: Callable[[_Batch], pd.DataFrame], **where: Any
) -> None:
    """Code may read a file or a database, which no digest sees. So a finished cohort of each cell is fitted again."""

    def is_unchanged(task: tuple[_Batch, pd.DataFrame]) -> bool:
        batch, stored = task
        now, again = fit(batch), lru_cache(lambda: fit(batch))
        cohort = stored.filter(["world", "replicate"])
        before = stored[(cohort == cohort.iloc[0]).all(axis=1)]
        # A method that draws random numbers of its own never agrees with itself, and so proves nothing.
        return np.allclose(list(stored.attrs.values()), list(now.attrs.values()), 1e-5, 0) and all(
            _agree(name, before, now) or not _agree(name, now, again()) for name in now["estimator"].unique()
        )

    tasks = (
        (_Batch(number, cells[number], range(first, first + 1)), journal.read(number, first))
        for number, first in dict(journal.finished.keys()).items()
    )
    if not all(result for _, result in run_tasks(is_unchanged, tasks, **where)):
        raise journal.refusal(
            "fits that now come out otherwise, so something that your code reads has changed"
        )


def _agree(method: str, *fits: pd.DataFrame) -> bool:
    one, other = (each[each["estimator"] == method].select_dtypes("number").to_numpy(float) for each in fits)
    return one.shape == other.shape and np.allclose(one, other, 1e-4, 1e-6, equal_nan=True)
