"""What the benchmark asks of the operating system."""

import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import filelock

from causalworld.base.errors import InputError

_SCRATCH = "causalworld-"
_HELD = ".scratch"  # made once the lock is held, so that a new folder is not taken for an abandoned one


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


@contextmanager
def scratch_folder(remove: Callable[[Path], None]) -> Iterator[Path]:
    """A private temporary folder. If this process is killed, the next one to ask clears it with `remove`."""
    _clear_abandoned(Path(tempfile.gettempdir()), remove)
    folder = Path(tempfile.mkdtemp(prefix=_SCRATCH))
    try:
        with holding(folder, f"{folder} is in use"):
            (folder / _HELD).touch()
            yield folder
    finally:
        remove(folder)


@cache
def _clear_abandoned(temporary: Path, remove: Callable[[Path], None]) -> None:
    for folder in temporary.glob(f"{_SCRATCH}*"):
        with suppress(OSError, InputError):
            if (folder / _HELD).exists() and not folder.is_symlink():
                with holding(folder, "in use"):
                    remove(folder)
