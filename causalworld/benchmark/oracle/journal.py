"""A log of JSON lines that survives being killed at any moment."""

import json
import os
import threading
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from causalworld.benchmark.formats import FORMAT_VERSION

# Refusals are free, so without a cap a caller could fill the disk with them.
MOST_NOTES = 1_000


class Journal:
    """Append-only. Whoever opens it must hold its folder. Every line gets the fields `common`."""

    def __init__(self, path: Path, **common: str) -> None:
        self._path, self._common = path, common
        self._lock = threading.RLock()
        self._notes = 0
        path.touch(mode=0o600)
        self._file = path.open("a+b", buffering=0)
        self._mend_last_line()
        sync(path.parent)

    def write(self, **entry: object) -> None:
        """Put a line on disk, whole or not at all."""
        entry["time"] = datetime.now(UTC).isoformat(timespec="milliseconds")
        entry["format_version"] = FORMAT_VERSION
        line = json.dumps(entry | self._common, allow_nan=False).encode() + b"\n"
        with self._lock:
            length = self._file.seek(0, os.SEEK_END)
            try:
                while line:
                    line = line[self._file.write(line) :]
                os.fsync(self._file.fileno())
            except OSError:
                self._file.truncate(length)
                raise

    def note(self, **entry: object) -> None:
        """Write a line that nothing depends on, unless there have been too many or the disk is full."""
        with self._lock, suppress(OSError):
            self._notes += 1
            if self._notes <= MOST_NOTES:
                self.write(**entry)

    def close(self) -> None:
        self._file.close()

    def _mend_last_line(self) -> None:
        """A line cut short by a crash was never answered, so it goes. One that lacks only its end stays."""
        whole, newline, rest = self._path.read_bytes().rpartition(b"\n")
        try:
            json.loads(rest)
        except ValueError:
            self._file.truncate(len(whole + newline))
        else:
            self._file.write(b"\n")


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of files, to the disk."""
    if path.is_dir() and os.name == "nt":  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
