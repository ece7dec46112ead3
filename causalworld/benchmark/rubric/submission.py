"""Both published forms of a submission, read into one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from causalworld.base.errors import InputError
from causalworld.benchmark.rubric.files import Fields, read_document
from causalworld.benchmark.rubric.notes import Notes, quoted
from causalworld.core.plan.claims import Direction, Mechanism

SCORED_CLAIMS = 25
MOST_TARGETS = 5
SCORED_ABSTENTIONS = 1_000
ABSTENTION_SIZES = range(2, 6)

_CHOICES = {
    "direction": (*get_args(Direction), "unknown"),
    "outcome_alignment": ("aligned", "misaligned", "unknown"),
    "mechanism": get_args(Mechanism),
}
_UNSCORED_FIELDS = ("schema_version", "confidence")


@dataclass(frozen=True)
class Claimed:
    """What is said of one protein. A direction of None earns nothing."""

    direction: str | None
    alignment: str | None
    probability: float = 1.0


@dataclass(frozen=True)
class Submission:
    """Claims and rejections are keyed by protein, and claims stand in their ranked order.

    The network tier has `effects`, by disease and protein, and `targets` with their directions, in their place.
    """

    claims: dict[str, Claimed] = field(default_factory=dict)
    rejections: dict[str, str | None] = field(default_factory=dict)
    abstentions: list[frozenset[str]] = field(default_factory=list)
    phenotype_files: dict[str, object] = field(default_factory=dict)
    effects: dict[str, dict[str, float]] = field(default_factory=dict)
    targets: dict[str, str] = field(default_factory=dict)

    @property
    def scored_claims(self) -> set[str]:
        return set(list(self.claims)[:SCORED_CLAIMS])


def read_submission(
    path: Path, proteins: frozenset[str], notes: Notes, probabilistic: bool = False
) -> Submission:
    document = read_document(path, notes, "'drivers' or 'nominated'")
    return _Reader(document, proteins, notes, probabilistic).submission()


def report_unread(unread: Fields, notes: Notes) -> None:
    for name, value in unread.items():
        if value and name not in _UNSCORED_FIELDS:
            notes.add("field ignored", name)


@dataclass(frozen=True)
class _Reader:
    """Takes each field out of `unread` as it goes, so that what is left can be reported.

    If claims are `probabilistic`, every one of them is scored.
    """

    unread: Fields
    proteins: frozenset[str]
    notes: Notes
    probabilistic: bool

    def submission(self) -> Submission:
        files = {"phenotype": self.unread.pop("phenotype_file", None)}
        submission = Submission(self._claims(), self._rejections(), self._abstentions(), files)
        report_unread(self.unread, self.notes)
        return submission

    def _claims(self) -> dict[str, Claimed]:
        field = self._filled("drivers", "nominated")
        listed = self.unread.get(field)
        # Reading this as "no claims" would earn points in a null world.
        if listed and not isinstance(listed, list):
            raise InputError(f"'{field}' must be a list, and is {quoted(listed)}")
        named = self._named("claim", self._list(field))
        entries = self._first_of_each(
            "claim", sorted(named, key=lambda pair: rank_in(pair[0], pair[1], self.notes))
        )
        if field == "nominated":
            self._spread("directions", "direction", entries)
            self._spread("outcome_alignment", "outcome_alignment", entries)
            if self.probabilistic:
                self._spread("probabilities", "probability", entries)
        if not self.probabilistic:
            for protein in list(entries)[SCORED_CLAIMS:]:
                self.notes.add(f"claim past the first {SCORED_CLAIMS}, which earns nothing", protein)
        no_direction = "unknown" if field == "nominated" or self.probabilistic else None
        return {
            protein: Claimed(
                self._choice(protein, entry, "direction", no_direction),
                self._choice(protein, entry, "outcome_alignment", "unknown"),
                self._probability(protein, entry) if self.probabilistic else 1.0,
            )
            for protein, entry in entries.items()
        }

    def _probability(self, protein: str, entry: Fields) -> float:
        if (written := entry.get("probability")) is None:
            if entry.get("confidence") is not None:
                self.notes.add("claim counted as certain, as it has a confidence and no probability", protein)
            return 1.0
        if 0 <= (probability := number_in(written)) <= 1:
            return probability
        self.notes.add("claim dropped, as its probability is not a number from 0 to 1", {protein: written})
        return 0.0

    def _rejections(self) -> dict[str, str | None]:
        named = self._named("rejection", self._list(self._filled("rejected_decoys", "rejected")))
        return {
            protein: self._choice(protein, entry, "mechanism", None)
            for protein, entry in self._first_of_each("rejection", named).items()
        }

    def _abstentions(self) -> list[frozenset[str]]:
        sets: dict[frozenset[str], None] = {}
        for entry in self._list("abstentions"):
            listed = entry.get("molecules") if isinstance(entry, dict) else entry
            named = self._named("id in an abstention", listed) if isinstance(listed, list) else []
            members = frozenset(protein for protein, _ in named)
            if len(members) not in ABSTENTION_SIZES:
                self.notes.add("abstention ignored, as it is not a set of 2 to 5 proteins", entry)
            elif members in sets:
                self.notes.add("repeated abstention ignored", sorted(members))
            else:
                sets[members] = None
                if len(sets) > SCORED_ABSTENTIONS and not self.probabilistic:
                    problem = f"abstention past the first {SCORED_ABSTENTIONS:,}, which earns nothing"
                    self.notes.add(problem, sorted(members))
        return list(sets)

    def _filled(self, first_form: str, second_form: str) -> str:
        return first_form if self.unread.get(first_form) else second_form

    def _list(self, field: str) -> list[object]:
        value = self.unread.pop(field, None) or []
        if isinstance(value, list):
            return value
        self.notes.add("field ignored, as it is not a list", field)
        return []

    def _named(self, kind: str, listed: list[object]) -> list[tuple[str, Fields]]:
        """The entries that name a protein of the world. A bare id is an entry that says no more."""
        named = []
        problem = f"{kind} dropped, as it names no protein of this world"
        for item in listed:
            entry: Fields = item if isinstance(item, dict) else {"molecule": item}
            written = entry.get("molecule", item)
            if isinstance(written, str) and (protein := written.strip().upper()) in self.proteins:
                named.append((protein, entry))
            else:
                self.notes.add(problem, written)
        return named

    def _first_of_each(self, kind: str, named: Iterable[tuple[str, Fields]]) -> dict[str, Fields]:
        entries: dict[str, Fields] = {}
        for protein, entry in named:
            if protein in entries:
                self.notes.add(f"repeated {kind}, the first kept", protein)
            entries.setdefault(protein, entry)
        return entries

    def _spread(self, field: str, key: str, entries: dict[str, Fields]) -> None:
        """Copy one of the second form's tables into the claims that it speaks of."""
        table = self.unread.pop(field, None) or {}
        if not isinstance(table, dict):
            self.notes.add("field ignored, as it does not map proteins to values", field)
            return
        for written, value in table.items():
            if (protein := written.upper()) in entries:
                entries[protein][key] = value
            else:
                self.notes.add(f"{key} ignored, as its protein is not claimed", protein)

    def _choice(self, protein: str, entry: Fields, key: str, default: str | None) -> str | None:
        written = entry.get(key)
        if isinstance(written, str) and (choice := written.strip().lower()) in _CHOICES[key]:
            return choice
        outcome = f"reads as {default}" if default else "earns nothing"
        if written is None:
            self.notes.add(f"missing {key} {outcome}", protein)
        else:
            self.notes.add(f"{key} other than {'/'.join(_CHOICES[key])} {outcome}", {protein: written})
        return default


def rank_in(protein: str, entry: Fields, notes: Notes) -> float:
    if (rank := entry.get("rank")) is None:
        return math.inf
    if math.isfinite(number := number_in(rank)):
        return number
    notes.add("rank ignored, as it is not a finite number", protein)
    return math.inf


def number_in(written: object) -> float:
    """NaN if it is none."""
    try:
        return float(written) if isinstance(written, float | str) else math.nan
    except ValueError:
        return math.nan
