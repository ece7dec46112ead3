"""The oracle's audit log: one JSON object a line."""

from pathlib import Path

from pydantic import BaseModel, JsonValue

from causalworld.benchmark.formats import read_log
from causalworld.benchmark.rubric.notes import Notes
from causalworld.core.experiments.kinds import EXPERIMENTS


class _Entry(BaseModel):
    # A refused request is logged as it was made, so these two may hold anything.
    action: JsonValue
    protein: JsonValue
    status: str


def read_tested_proteins(path: Path, proteins: frozenset[str], notes: Notes) -> set[str]:
    """The proteins on which an experiment was delivered."""
    tested = set()
    for entry in read_log(path, _Entry):
        if entry.status.strip().lower() != "ok" or not entry.protein:
            continue
        if str(entry.action).strip().lower() not in EXPERIMENTS:
            notes.add("audit log: action ignored, as it is no experiment", entry.action)
        elif (protein := str(entry.protein).strip().upper()) not in proteins:
            notes.add("audit log: experiment ignored, as it is on no protein of this world", entry.protein)
        else:
            tested.add(protein)
    return tested
