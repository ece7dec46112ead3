"""The oracle's audit log: one JSON object a line."""

from pathlib import Path

from pydantic import BaseModel, JsonValue, ValidationError

from causalworld.base.errors import InputError, invalid
from causalworld.benchmark.formats import parse_line
from causalworld.benchmark.rubric.notes import Notes
from causalworld.core.experiments.kinds import EXPERIMENTS


class _Entry(BaseModel):
    # A refused request is logged as it was made, so these two may hold anything.
    action: JsonValue
    protein: JsonValue
    status: str


def read_tested_proteins(path: Path, proteins: frozenset[str], notes: Notes) -> set[str]:
    """The proteins on which an experiment was delivered."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"the audit log {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"the audit log {path} is damaged: it is not UTF-8 text") from None
    tested = set()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            entry = parse_line(path, line, _Entry)
        except ValidationError as error:
            raise invalid(f"the audit log {path} is damaged at line {number}", error) from None
        if entry.status.strip().lower() != "ok" or not entry.protein:
            continue
        if str(entry.action).strip().lower() not in EXPERIMENTS:
            notes.add("audit log: action ignored, as it is no experiment", entry.action)
        elif (protein := str(entry.protein).strip().upper()) not in proteins:
            notes.add("audit log: experiment ignored, as it is on no protein of this world", entry.protein)
        else:
            tested.add(protein)
    return tested
