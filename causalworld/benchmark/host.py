"""What the benchmark asks of the operating system."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from causalworld.base.errors import InputError


def is_unix() -> bool:
    return hasattr(socket, "AF_UNIX")


def require_linux(what: str) -> None:
    """Other kinds of unix pass, since all but the sandbox works there."""
    if not is_unix():
        raise InputError(f"{what} needs Linux; on Windows, run it under WSL")


@contextmanager
def holding(folder: Path, refusal: str) -> Iterator[None]:
    """Keep other commands out of a folder. The system lets go of it if this process is killed."""
    try:
        held = filelock.FileLock(folder / ".lock", thread_local=False).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(refusal) from None
    with held:
        yield
