"""Output that appears whole or not at all, and never over something that exists."""

import os
import platform
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from causalworld.base.errors import InputError

SUMS = "sha256sums.txt"
HELD = ".lock"

_PARTIAL, _TEMPORARY = ".partial-", "causalworld-"
_LOCK, _LOCKED = ".partial.lock", ".partial.locked"
_LITTER = re.compile(
    r"\.DS_Store|\._.*|\.localized|Icon\r|(eh)?thumbs\.db|desktop\.ini|.*:Zone\.Identifier|\.directory"
    r"|\.~lock\..*#|~\$.*",
    re.IGNORECASE,
)
_LITTER_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir")

Remove = Callable[[Path], None]
_remove: Remove = partial(shutil.rmtree, ignore_errors=True)


@contextmanager
def new_path(destination: str | Path, *, public: bool = False) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `destination` if the block succeeds.

    Most output holds a key, a seed or an answer. So unless it is `public`, no other user can ever read it.
    """
    destination = Path(destination)
    _clear_abandoned(destination.parent, _PARTIAL, _remove)
    _refuse_existing(destination)
    _refuse_inside_a_world(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with _scratch(destination.parent, _PARTIAL, _remove) as scratch:
        draft = scratch / destination.name
        yield draft
        if not public:
            draft.chmod(draft.stat().st_mode & ~0o077)
        _refuse_existing(destination)
        draft.rename(destination)


def scratch_folder(remove: Remove = _remove) -> AbstractContextManager[Path]:
    """A private temporary folder. If this process is killed, the next one to ask clears it with `remove`."""
    _clear_abandoned_once(temporary := Path(tempfile.gettempdir()), _TEMPORARY, remove)
    return _scratch(temporary, _TEMPORARY, remove)


def holding(folder: Path, refusal: str) -> AbstractContextManager[object]:
    """Keep other commands out of a folder, for the length of a `with` block."""
    try:
        return _locking(folder, HELD)
    except TimeoutError:
        raise InputError(refusal) from None


def is_litter(path: Path) -> bool:
    """Whether a file browser, a spreadsheet or Python leaves this in any folder that it opens."""
    return bool(_LITTER.fullmatch(path.name)) or any(name in _LITTER_FOLDERS for name in path.parts[-2:])


@contextmanager
def _scratch(parent: Path, prefix: str, remove: Remove) -> Iterator[Path]:
    with ExitStack() as held:
        held.callback(remove, folder := Path(tempfile.mkdtemp(prefix=prefix, dir=parent)))
        # On a disk that has no locks the folder stays unmarked, and so nobody else clears it.
        with suppress(OSError, NotImplementedError):
            held.enter_context(_locking(folder))
            (folder / _LOCKED).write_bytes(_machine())
        yield folder


def _locking(folder: Path, name: str = _LOCK) -> AbstractContextManager[object]:
    """The system lets go of a lock when its process dies, however it dies."""
    import filelock  # here, so that --help does not wait for it

    return filelock.FileLock(folder / name, thread_local=False).acquire(blocking=False)


def _clear_abandoned(parent: Path, prefix: str, remove: Remove) -> None:
    """Remove the scratch folders of commands that were killed: those that were locked, and no longer are."""
    for mark in parent.glob(f"{prefix}*/{_LOCKED}"):
        with suppress(OSError, NotImplementedError):
            # A shared disk may not show this machine the locks of another.
            if mark.read_bytes() == _machine() and not mark.parent.is_symlink():
                with _locking(mark.parent):
                    pass
                remove(mark.parent)


_clear_abandoned_once = cache(_clear_abandoned)


def _machine() -> bytes:
    return os.fsencode(platform.node())


def _refuse_inside_a_world(path: Path) -> None:
    for folder in path.resolve().parents:
        if folder.name in ("release", "sealed") and (folder.parent / SUMS).is_file():
            raise InputError(f"{path} would become part of the world; write it outside release/ and sealed/")


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} already exists; choose another name, or remove it first")
