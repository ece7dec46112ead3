"""Runs a study's batches, wherever it is told to, and keeps them in a journal."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import pandas as pd
from threadpoolctl import threadpool_limits

from causalworld.base.errors import InputError
from causalworld.base.progress import Progress
from causalworld.estimators.pool import run_tasks
from causalworld.estimators.studies.stored import BatchJournal

Work = TypeVar("Work")

# A Dask worker may have several threads, and NumPyro and Pyro have one stack of handlers for them all.
_one_batch_at_a_time = threading.Lock()


def run_batches(
    fit: Callable[[Work], pd.DataFrame],
    batches: Mapping[str, Work],
    journal: BatchJournal | None,
    progress: Progress,
    **where: Any,
) -> pd.DataFrame:
    """The fits of all the batches, in their order. `where` is the `workers` and `scheduler` of `run_tasks`."""
    done = {name: fits for name in batches if journal and (fits := journal.read(name)) is not None}
    finished = run_tasks(
        partial(_on_one_thread, fit), [each for each in batches.items() if each[0] not in done], **where
    )
    progress(len(done), len(batches))
    try:
        for (name, _), fits in finished:
            if journal:
                journal.write(name, fits)
            done[name] = fits
            progress(len(done), len(batches))
    except InputError:
        if journal:
            journal.mark_refused()
        raise
    return pd.concat([done[name] for name in batches], ignore_index=True)


def _on_one_thread(fit: Callable[[Work], pd.DataFrame], batch: tuple[str, Work]) -> pd.DataFrame:
    """So that no last digit depends on where the batch ran."""
    with _one_batch_at_a_time, threadpool_limits(1):
        return fit(batch[1])
