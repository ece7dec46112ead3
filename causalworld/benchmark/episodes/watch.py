"""Runs one turn's processes, and holds them to the limits."""

import selectors
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event

import psutil

from causalworld.benchmark.episodes.folders import disk_use
from causalworld.benchmark.episodes.limits import GIB, Limits
from causalworld.benchmark.episodes.worker import Worker

_POLL_SECONDS = 0.1
_DISK_POLL_SECONDS = 1.0
_ROOM_TO_START_BYTES = 2**19  # a sandbox makes its mount points among the temporary files
_FLOOD_BYTES = 2**24


class _Breach(Exception):
    """A limit was passed."""


def run_within(limits: Limits, worker: Worker, folders: Sequence[Path], cancelled: Event) -> tuple[str, bool]:
    """What a turn printed, with why it stopped if it did not end well; and whether it left the worker as it was.

    If not, the caller must stop the worker. The turn can write to `folders`.
    """
    printed = bytearray()
    # A turn that starts over the limit may still run, and clear files away.
    most_bytes = max(limits.disk_bytes, disk_use(*folders) + _ROOM_TO_START_BYTES)
    worker.control.sendall(b"\n")
    try:
        reported = _watch(limits, worker, printed, lambda: disk_use(*folders) > most_bytes, cancelled)
    except _Breach as breach:
        ending, clean = f"\n[stopped: {breach}]", False
    else:
        status = worker.process.returncode if reported is None else reported
        ending = f"\n[exit status {status}]" if status else ""
        clean = reported is not None and set(worker.descendants()) == set(worker.own_processes)
    return abridge(printed.decode(errors="replace"), limits.output_characters) + ending, clean


def _watch(
    limits: Limits, worker: Worker, printed: bytearray, disk_is_full: Callable[[], bool], cancelled: Event
) -> int | None:
    """The turn's exit status, or None if the worker has ended with it."""
    start = checked = weighed = time.monotonic()
    with selectors.DefaultSelector() as selector:
        selector.register(worker.output, selectors.EVENT_READ)
        selector.register(worker.control, selectors.EVENT_READ)
        while True:
            ended = not worker.alive
            ready = [key.fileobj for key, _ in selector.select(0 if ended else _POLL_SECONDS)]
            printed += worker.read()
            if ended:
                return None
            if worker.control in ready:
                with suppress(ConnectionError):
                    if status := worker.control.recv(1):
                        return status[0]
                time.sleep(_POLL_SECONDS / 10)  # The worker is on its way out.
            if cancelled.is_set():
                raise _Breach("it was cancelled")
            if len(printed) > _FLOOD_BYTES:
                raise _Breach(f"it printed more than {_FLOOD_BYTES // 2**20} MiB")
            now = time.monotonic()
            if now - start > limits.seconds:
                raise _Breach(f"it ran for more than {limits.seconds:g} s")
            if now - checked > _POLL_SECONDS:
                checked = now
                _check_use(limits, worker.descendants())
            if now - weighed > _DISK_POLL_SECONDS:
                if disk_is_full():
                    raise _Breach(f"its files took more than {limits.disk_bytes / GIB:.3g} GiB of disk")
                weighed = time.monotonic()


def _check_use(limits: Limits, processes: list[psutil.Process]) -> None:
    if len(processes) - 1 > limits.processes:  # The worker is not the agent's.
        raise _Breach(f"it ran more than {limits.processes} processes")
    resident = 0
    for process in processes:
        with suppress(psutil.Error):
            resident += process.memory_info().rss
    if resident > limits.memory_bytes:
        raise _Breach(f"it used more than {limits.memory_bytes / GIB:.3g} GiB of memory")


def abridge(text: str, characters: int) -> str:
    """The start and the end, where a traceback would be."""
    if len(text) <= characters:
        return text
    head, cut = characters // 2, len(text) - characters
    return f"{text[:head]}\n[{cut:,} characters cut]\n{text[head + cut :]}"
