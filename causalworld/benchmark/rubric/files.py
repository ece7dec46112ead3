"""Reads an analyst's files, which may not lead the scorer anywhere else, nor pass its limits."""

import json
import os
import stat
from contextlib import ExitStack
from pathlib import Path

from causalworld.base.errors import InputError
from causalworld.benchmark.rubric.notes import Notes, quoted

MOST_BYTES = 4_000_000
MOST_LEVELS = 32

Fields = dict[str, object]


class MissingFileError(InputError):
    """There is no file of that name."""


def relative_path(name: str) -> Path:
    relative = Path(name)
    if relative.anchor or ".." in relative.parts:
        raise InputError(
            f"{quoted(name)} must be a path inside the submission's folder, with no '..' or root; "
            "give the file's name alone"
        )
    if not relative.parts or not name.isprintable():
        raise InputError(f"{quoted(name)} is not a file name")
    return relative


def read_inside(folder: Path, name: str, most_bytes: int) -> bytes:
    """The bytes of a regular file below `folder`, reached through no link."""
    relative = relative_path(name)
    try:
        read_start = _read_by_descriptor if os.open in os.supports_dir_fd else _read_by_name
        content = read_start(folder, relative, most_bytes + 1)
    except (FileNotFoundError, NotADirectoryError):
        raise MissingFileError(f"there is no file {quoted(name)}") from None
    except OSError as error:
        raise InputError(f"{quoted(name)} cannot be read: {error.strerror}") from None
    if len(content) > most_bytes:
        raise InputError(f"{quoted(name)} is larger than the limit of {most_bytes:,} bytes")
    return content


def _read_by_name(folder: Path, relative: Path, size: int) -> bytes:
    """For Windows, where no agent runs beside the scorer, and so nothing is swapped after a check."""
    path = folder.resolve()
    for part in relative.parts:
        path /= part
        if path.is_symlink() or path.resolve() != path:  # the second finds a junction
            raise _link(part)
    if not stat.S_ISREG(path.stat().st_mode):
        raise _irregular(relative)
    with path.open("rb") as file:
        return file.read(size)


def _read_by_descriptor(folder: Path, relative: Path, size: int) -> bytes:
    # Each step opens relative to the last, so a link or pipe swapped in after a check is still refused.
    with ExitStack() as stack:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, descriptor)
        for part in relative.parts:
            if stat.S_ISLNK(os.lstat(part, dir_fd=descriptor).st_mode):
                raise _link(part)
            descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
            stack.callback(os.close, descriptor)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise _irregular(relative)
        return stack.enter_context(os.fdopen(descriptor, "rb", closefd=False)).read(size)


def _link(name: str) -> InputError:
    return InputError(f"{quoted(name)} is a link, and links are not followed")


def _irregular(path: Path) -> InputError:
    return InputError(f"{quoted(str(path))} is not a regular file")


def read_document(path: Path, notes: Notes, expected: str) -> Fields:
    """Keys come back trimmed and in lower case. Of a repeated key, the first wins."""

    def fields(pairs: list[tuple[str, object]]) -> Fields:
        kept: Fields = {}
        for written, value in pairs:
            if (key := written.strip().lower()) in kept:
                notes.add("repeated key, the first kept", written)
            kept.setdefault(key, value)
        return kept

    content = read_inside(path.parent, path.name, MOST_BYTES)
    too_deep = InputError(f"{quoted(path.name)} is nested deeper than the limit of {MOST_LEVELS} levels")
    try:
        # As floats, integers of any length parse.
        document = json.loads(content, object_pairs_hook=fields, parse_int=float)
    except RecursionError:
        raise too_deep from None
    except UnicodeDecodeError as error:
        raise InputError(f"{quoted(path.name)} is not UTF-8 text, at byte {error.start}") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{quoted(path.name)} is not valid JSON: {error}") from None
    if _levels(document) > MOST_LEVELS:
        raise too_deep
    if not isinstance(document, dict):
        raise InputError(f"{quoted(path.name)} must hold one JSON object, with {expected}")
    return document


def _levels(document: object) -> int:
    levels, values = 0, [document]
    while containers := [value for value in values if isinstance(value, dict | list)]:
        levels += 1
        values = [
            child for each in containers for child in (each.values() if isinstance(each, dict) else each)
        ]
    return levels
