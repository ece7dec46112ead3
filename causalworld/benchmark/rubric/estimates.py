"""A submission of effects and targets, in the shapes that people and pandas write."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from causalworld.base.errors import InputError
from causalworld.benchmark.rubric.files import Fields, read_document
from causalworld.benchmark.rubric.notes import Notes, quoted
from causalworld.benchmark.rubric.submission import (
    MOST_TARGETS,
    Submission,
    number_in,
    rank_in,
    report_unread,
)
from causalworld.core.plan.claims import NETWORK_DISEASES, Direction

LARGEST_EFFECT = 10
"""Far past any true one. It keeps the squares finite."""

_PROTEIN_FIELDS = ("protein", "molecule", "protein_id", "id", "gene")
_EFFECT_FIELDS = ("effect", "estimate", "beta", "value")

_Entry = tuple[object, str, object, Fields]
"""A disease as it was written, a protein, what is said of it, and any record that holds that."""


def read_estimates(path: Path, proteins: frozenset[str], notes: Notes) -> Submission:
    unread, reader = read_document(path, notes, "'effects' and 'targets'"), _Reader(proteins, notes)
    effects, targets = unread.pop("effects", None) or {}, unread.pop("targets", None) or []
    for field, value in (("effects", effects), ("targets", targets)):
        if not isinstance(value, dict | list):
            raise InputError(f"'{field}' must be an object or a list, and is {quoted(value)}")
    files = unread.pop("phenotype_files", None) or {}
    if not isinstance(files, dict):
        notes.add("field ignored, as it does not map diseases to file names", "phenotype_files")
        files = {}
    named = {disease: files.pop(disease, None) for disease in NETWORK_DISEASES}
    report_unread(unread | files, notes)
    return Submission(phenotype_files=named, effects=reader.effects(effects), targets=reader.targets(targets))


@dataclass(frozen=True)
class _Reader:
    proteins: frozenset[str]
    notes: Notes

    def effects(self, written: object) -> dict[str, dict[str, float]]:
        effects: dict[str, dict[str, float]] = {disease: {} for disease in NETWORK_DISEASES}
        for named, protein, value, _ in self._entries("estimate", written, _EFFECT_FIELDS):
            if (disease := str(named).strip().lower()) not in effects:
                self.notes.add(f"estimate dropped, as it is not for {' or '.join(effects)}", {protein: named})
            elif not math.isfinite(effect := number_in(value)):
                self.notes.add("estimate dropped, as it is not a finite number", {protein: value})
            elif protein in effects[disease]:
                self.notes.add("repeated estimate, the first kept", protein)
            else:
                if abs(effect) > LARGEST_EFFECT:
                    self.notes.add(f"estimate cut to a size of {LARGEST_EFFECT}", {protein: value})
                effects[disease][protein] = min(max(effect, -LARGEST_EFFECT), LARGEST_EFFECT)
        return effects

    def targets(self, written: object) -> dict[str, str]:
        targets: dict[str, str] = {}
        entries = self._entries("target", written, ("direction",))
        for _, protein, value, _ in sorted(entries, key=lambda each: rank_in(each[1], each[3], self.notes)):
            if (direction := str(value).strip().lower()) not in get_args(Direction):
                self.notes.add(
                    "target dropped, as its direction is not inhibit or activate", {protein: value}
                )
            elif protein in targets:
                self.notes.add("repeated target, the first kept", protein)
            elif len(targets) == MOST_TARGETS:
                self.notes.add(f"target past the first {MOST_TARGETS} dropped", protein)
            else:
                targets[protein] = direction
        return targets

    def _entries(
        self, kind: str, node: object, fields: tuple[str, ...], disease: object = None
    ) -> Iterator[_Entry]:
        """Tables may be nested by disease or by protein, or be lists of records or of pairs."""
        if isinstance(node, list) and len(node) == 2 and isinstance(node[0], str) and not self._id(node[1]):
            node = {node[0].strip().lower(): node[1]}
        if isinstance(node, list):
            for item in node:
                yield from self._entries(kind, item, fields, disease)
        elif not isinstance(node, dict):
            yield from self._about(kind, node, None, fields, disease)
        elif field := next((each for each in _PROTEIN_FIELDS if each in node), None):
            yield from self._about(kind, node[field], node, fields, disease)
        else:
            for key, value in node.items():
                if key in NETWORK_DISEASES:
                    yield from self._entries(kind, value or [], fields, key)
                else:
                    yield from self._about(kind, key, value, fields, disease)

    def _about(
        self, kind: str, written: object, said: object, fields: tuple[str, ...], disease: object
    ) -> Iterator[_Entry]:
        """What is said of a protein is a value, or a record with a value or with one for each disease."""
        if not (protein := self._id(written)):
            self.notes.add(f"{kind} dropped, as it names no protein of this world", written)
        elif not isinstance(said, dict):
            yield disease, protein, said, {}
        elif field := next((each for each in fields if each in said), None):
            yield said.get("disease", disease), protein, said[field], said
        elif diseases := [each for each in NETWORK_DISEASES if each in said]:
            for each in diseases:
                yield from self._about(kind, protein, said[each], fields, each)
        else:
            yield disease, protein, said, said

    def _id(self, written: object) -> str | None:
        protein = written.strip().upper() if isinstance(written, str) else None
        return protein if protein in self.proteins else None
