"""The version of all that the benchmark stores: logs, episodes' records and panels."""

from pathlib import Path

from pydantic import BaseModel, PositiveInt, ValidationError

from causalworld.base.errors import InputError, invalid
from causalworld.base.output import SUMS
from causalworld.formats.sealed import Schema, read_json, refuse_newer, require_fingerprint
from causalworld.formats.sums import world_id

FORMAT_VERSION = 1

RESULT, LOGS, WORK = "episode.json", "oracle", "work"
AUDIT_LOG, TERMS = "audit.jsonl", "terms.json"


class Stored(BaseModel, frozen=True):
    """A file, or a line of a log."""

    format_version: PositiveInt = FORMAT_VERSION


class Terms(Stored, frozen=True):
    """What a folder of logs was opened for."""

    world: str
    budget: str
    token: str


class _Line(BaseModel):
    world: str | None = None


class _Played(BaseModel):
    world_id: str


def require_log_of(world: Path, log: Path) -> None:
    fingerprints, record = worlds_of_log(log), log.resolve().parent.parent
    is_recorded = all(path.is_file() for path in (record / RESULT, record / LOGS / TERMS, world / SUMS))
    # A world that another processor made again has the same id, but may have another fingerprint.
    if is_recorded and read_json(record / RESULT, _Played).world_id == world_id(world):
        fingerprints.discard(read_stored(record / LOGS / TERMS, Terms).world)
    for fingerprint in fingerprints:
        require_fingerprint(world, fingerprint, f"the run that wrote {log}")


def worlds_of_log(log: Path) -> set[str]:
    """The fingerprints that its lines bear or, if they bear none, that of its folder."""
    terms = log.with_name(TERMS)
    named = {line.world for line in read_log(log, _Line) if line.world is not None}
    return named or ({read_stored(terms, Terms).world} if log.name == AUDIT_LOG and terms.exists() else set())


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
