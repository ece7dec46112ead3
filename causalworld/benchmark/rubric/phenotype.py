"""A phenotype's file, as people and spreadsheets write it, and how closely it follows the liability."""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from causalworld.base.errors import InputError
from causalworld.benchmark.rubric.files import read_inside
from causalworld.benchmark.rubric.notes import Notes, quoted
from causalworld.formats.delimited import decode_lines, find_delimiter, split_rows
from causalworld.formats.ids import subject_ids
from causalworld.formats.sealed import AnswerKey

# The limits on a file's size grow with a cohort larger than this.
SMALLEST_ALLOWANCE = 600_000
BYTES_A_PERSON = 100
LINES_A_PERSON = 2
LONGEST_LINE = 1_000

_SUBJECT = re.compile(r"SUBJ_\d+", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_BOOLEANS = {"true": 1.0, "false": 0.0}

TOO_FEW_VALUES = 50


def read_phenotype(
    folder: Path, name: object, default: str, participants: int, notes: Notes
) -> NDArray[np.float64]:
    """Subject ids, then one column of values. They come back in cohort order, NaN where the file gives none."""
    if not isinstance(name, str | None):
        raise InputError(f"'phenotype_file' must be a file name, and is {quoted(name)}")
    # A Harbor task's brief gives the submission's folder this name.
    name = (name or "").strip().removeprefix("/app/results/") or default
    lines = _lines(folder, name, max(participants, SMALLEST_ALLOWANCE))
    delimiter = find_delimiter(lines, _SUBJECT.fullmatch)
    rows = split_rows(lines, delimiter, _SUBJECT.search, quoted(name))
    places = {subject: place for place, subject in enumerate(subject_ids(participants))}
    cells: dict[str, str] = {}
    for number, written, cell in _records(lines, rows, notes):
        if (subject := written.upper()) in cells:
            raise InputError(f"line {number} repeats the id {subject}")
        if subject in places:
            cells[subject] = cell
        else:
            notes.add("phenotype: row dropped, as it names no subject of this world", written)
    if not cells:
        raise InputError(f"no row holds a subject id of this world, such as {next(iter(places))}")
    _check_decimal_mark(cells, usual="," if delimiter == ";" else ".")
    values = np.full(participants, np.nan)
    values[[places[subject] for subject in cells]] = [_number(*item, notes) for item in cells.items()]
    return values


def _lines(folder: Path, name: str, allowance: int) -> list[str]:
    content = read_inside(folder, name, BYTES_A_PERSON * allowance)
    # Ids and numbers are ASCII, so a header in another encoding does no harm.
    lines = decode_lines(io.BytesIO(content), quoted(name), LINES_A_PERSON * allowance, errors="replace")
    if any(len(line.rstrip("\n")) > LONGEST_LINE for line in lines):
        raise InputError(f"{quoted(name)} has a line longer than the limit of {LONGEST_LINE:,} characters")
    return lines


def _records(
    lines: list[str], rows: Iterator[tuple[int, list[str]]], notes: Notes
) -> Iterator[tuple[int, str, str]]:
    """The line number, id and value of each row, from the first that holds a subject id."""
    id_column = value_column = None
    above = 0
    for number, cells in rows:
        row = [cell.strip("'") for cell in cells]
        if not (filled := [column for column, cell in enumerate(row) if cell]):
            continue
        if id_column is None:
            id_column = max((column for column in filled if _SUBJECT.fullmatch(row[column])), default=None)
        if id_column is None:
            above += 1
            if above > 1:
                notes.add("phenotype: read as part of the header", lines[number - 1].strip())
            continue
        subject = row[id_column] if id_column < len(row) else ""
        if not _SUBJECT.fullmatch(subject):
            yield number, lines[number - 1].strip(), ""
            continue
        for cell in row[:id_column]:
            if cell not in ("", subject) and not cell.isdigit():
                raise InputError(
                    f"line {number} has {quoted(cell)} before the id; put ids first, then values"
                )
        after = [column for column in filled if column > id_column]
        if after and value_column is None:
            value_column = after[0]
        if after and after != [value_column]:
            raise InputError(
                f"line {number} has a second column of values: {quoted(lines[number - 1].strip())}; "
                "keep one, and quote any decimal commas"
            )
        yield number, subject, row[after[0]] if after else ""


def _check_decimal_mark(cells: dict[str, str], usual: str) -> None:
    """Refuse values in which a comma or a point might separate thousands."""
    numerals = [cell for cell in cells.values() if cell[-1:].isdigit()]
    marked = {mark: [cell for cell in numerals if mark in cell] for mark in ".,"}
    if marked["."] and marked[","]:
        raise InputError(
            f"the values mix points and commas, as in {quoted(marked['.'][0])} and {quoted(marked[','][0])}; "
            "use one decimal mark, and no thousands separator"
        )
    unusual = marked["," if usual == "." else "."]
    # If every value has the mark, the two readings differ by a factor alone, which r does not see.
    if 0 < len(unusual) < len(numerals) and all(map(_THOUSANDS.fullmatch, unusual)):
        raise InputError(
            f"{quoted(unusual[0])} could be a decimal or thousands; "
            f"use {usual!r} as the decimal mark, and no thousands separator"
        )


def _number(subject: str, cell: str, notes: Notes) -> float:
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        # Words and spreadsheet errors (NA, #DIV/0!) mean no value. Dropping '1 200' or '<5' would bias r.
        if any(map(str.isdigit, cell)) and not cell.startswith("#"):
            raise InputError(f"the value of {subject}, {quoted(cell)}, is not a plain number") from None
        value = _BOOLEANS.get(cell.lower(), math.nan)
    if not math.isfinite(value):
        notes.add("phenotype: no finite value", {subject: cell})
    return value


@dataclass(frozen=True)
class Correlation:
    """How a phenotype follows its liability, in the evaluation set.

    Attributes:
        correlation: Pearson's r.
        coverage: The share of the set with a value.
        cause: Why there is no r.
    """

    correlation: float | None = None
    coverage: float = 0.0
    cause: str | None = None


def correlate(
    phenotype: NDArray[np.float64], key: AnswerKey, *, disease: int = 0, everyone: bool = False
) -> Correlation:
    """With `everyone`, those of the evaluation set who have no value get the mean of those who have."""
    used = key.eval_mask & np.isfinite(phenotype)
    count = int(used.sum())
    coverage = count / max(int(key.eval_mask.sum()), 1)
    if count <= TOO_FEW_VALUES:
        cause = f"the evaluation set has {count} finite values, and needs more than {TOO_FEW_VALUES}"
        return Correlation(None, coverage, cause)
    values, liability = phenotype[used], key.liabilities[disease][used]
    for name, column in (("phenotype", values), ("liability", liability)):
        if column.min() == column.max():
            return Correlation(None, coverage, f"the {name} has no variance in the evaluation set")
    # Scaling by a power of two is exact, and keeps the squares of 1e300 and 1e-300 in range.
    values = np.ldexp(values, -np.frexp(np.abs(values).max())[1])
    values = values - values[0]
    if everyone:
        filled = np.full(len(phenotype), values.mean())
        filled[used] = values
        values, liability = filled[key.eval_mask], key.liabilities[disease][key.eval_mask]
    return Correlation(float(np.corrcoef(values, liability)[0, 1]), coverage)
