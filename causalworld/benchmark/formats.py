"""The version of all that the benchmark stores: logs, episodes' records and panels."""

from pathlib import Path

from pydantic import BaseModel, PositiveInt, ValidationError

from causalworld.base.errors import InputError, invalid
from causalworld.formats.sealed import Schema, read_json, refuse_newer

FORMAT_VERSION = 1


class Stored(BaseModel, frozen=True):
    """A file, or a line of a log."""

    format_version: PositiveInt = FORMAT_VERSION


def read_stored(path: Path, schema: type[Schema]) -> Schema:
    refuse_newer(path, read_json(path, Stored).format_version, FORMAT_VERSION)
    return read_json(path, schema)


def read_log(path: Path, schema: type[Schema]) -> list[Schema]:
    """An audit log, which has one JSON object a line."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"the audit log {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"the audit log {path} is damaged: it is not UTF-8 text") from None
    entries = []
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                refuse_newer(path, Stored.model_validate_json(line).format_version, FORMAT_VERSION)
                entries.append(schema.model_validate_json(line))
        except ValidationError as error:
            raise invalid(f"the audit log {path} is damaged at line {number}", error) from None
    return entries
