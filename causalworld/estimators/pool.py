"""Independent tasks, on local processes or on a Dask cluster."""

import logging
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import joblib
import psutil
from joblib.externals.loky.process_executor import TerminatedWorkerError

from causalworld.base.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_WATCH_SECONDS = 0.5
_MOST_SUBMITTED = 4096
_DEAD_WORKER = "a worker died, perhaps for lack of memory; run the command again to go on"


def run_tasks(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Iterator[tuple[Task, Result]]:
    """Yield `(task, function(task))` as each finishes, in any order. A task's exception is raised here.

    Tasks run on the Dask cluster at `scheduler`, or else on `workers` fresh processes (by default one a
    core; with 1, in this process). Functions travel by cloudpickle, so a notebook's own will do.
    Bad arguments are refused by this call. A worker or scheduler that dies later gives an OSError.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    if scheduler is not None:
        return _on_cluster(function, tasks, _connect(scheduler))
    return _on_processes(function, tasks, workers)


def _paired(function: Callable[[Task], Result], task: Task) -> tuple[Task, Result]:
    return task, function(task)


def _on_processes(
    function: Callable[[Task], Result], tasks: Iterable[Task], workers: int | None
) -> Iterator[tuple[Task, Result]]:
    # joblib replaces a worker that has grown by 300 MB, as compiled worlds make it. No task is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning, "joblib")
    parallel = joblib.Parallel(
        n_jobs=workers or -1,
        batch_size=1,
        return_as="generator_unordered",
        initializer=_end_with,
        initargs=(os.getpid(),),
    )
    try:
        yield from parallel(joblib.delayed(_paired)(function, task) for task in tasks)
    except TerminatedWorkerError:
        raise ChildProcessError(_DEAD_WORKER) from None


def _end_with(parent: int) -> None:
    """A parent that is killed outright can tell nobody, so each worker watches it."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask; in its clone: pip install '.[dask]'") from None
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler!r}: {error}") from None


def _on_cluster(
    function: Callable[[Task], Result], tasks: Iterable[Task], client: Any
) -> Iterator[tuple[Task, Result]]:
    from distributed import KilledWorker, as_completed
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    with _quiet("distributed.client", "distributed.batched"), client:
        try:
            # A task is bound into its call, or Dask would read a tuple or a string as a graph of its own.
            futures = (client.submit(partial(_paired, function, task), pure=False) for task in tasks)
            pending = as_completed(islice(futures, _MOST_SUBMITTED), loop=client.loop)
            for future in pending:
                pending.update(islice(futures, 1))
                yield future.result()
        except KilledWorker:
            raise ChildProcessError(_DEAD_WORKER) from None
        except (CancelledError, ClosedClientError, CommClosedError):
            raise ConnectionError(
                "the Dask scheduler was lost; start it, and run the command again to go on"
            ) from None


@contextmanager
def _quiet(*loggers: str) -> Iterator[None]:
    """Dask logs a traceback at each try to reach a scheduler that has died."""
    levels = {logger: logger.level for logger in map(logging.getLogger, loggers)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
