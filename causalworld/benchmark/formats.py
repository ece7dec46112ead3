"""The version of all that the benchmark stores: logs, episodes' records and panels."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, PositiveInt

from causalworld.formats.sealed import read_json, refuse_newer

FORMAT_VERSION = 1


class Stored(BaseModel, frozen=True):
    """A file, or a line of a log."""

    format_version: PositiveInt = FORMAT_VERSION


Schema = TypeVar("Schema", bound=BaseModel)


def read_stored(path: Path, schema: type[Schema]) -> Schema:
    refuse_newer(path, read_json(path, Stored).format_version, FORMAT_VERSION)
    return read_json(path, schema)


def parse_line(path: Path, line: str | bytes, schema: type[Schema]) -> Schema:
    """A damaged line raises pydantic's error, for the caller to say where it was."""
    refuse_newer(path, Stored.model_validate_json(line).format_version, FORMAT_VERSION)
    return schema.model_validate_json(line)
