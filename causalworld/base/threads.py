"""Work that is shared among threads, for jobs that spend their time in NumPy, XLA or the system."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# One more than a small machine has cores, since a thread often waits for the interpreter.
_THREADS = 3


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], then: Callable[[Result], object] = lambda _: None
) -> None:
    """Do the `work` of several items at once, and hand each result to `then`, in turn and on this thread.

    Only a few results are ever held. After an error or Ctrl-C no more work starts, and none is left running.
    """
    pending = deque[Future[Result]]()
    with spare_threads(_THREADS) as workers:
        for place, item in enumerate(items):
            pending.append(workers.submit(work, item))
            # The first goes alone, or each thread would compile what they all need.
            if place == 0 or len(pending) > _THREADS:
                then(pending.popleft().result())
        while pending:
            then(pending.popleft().result())


@contextmanager
def spare_threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """At the end it waits for the work that has started, and drops the rest."""
    workers = ThreadPoolExecutor(count)
    try:
        yield workers
    finally:
        workers.shutdown(cancel_futures=True)
