"""A user's table whose header names its columns, and the values in its cells."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from causalworld.base.errors import InputError
from causalworld.formats.delimited import find_delimiter, read_lines, split_rows

_MISSING = {"", "na", "<na>", "n/a", "#n/a", "nan", "null", "none", ".", "-"}
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0"], False
)
# Unlike a spreadsheet's error, such as #DIV/0! or #N/A.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")
_ENDLESS = {"inf", "+inf", "-inf"}
# Row numbers, as R and pandas head them, and remarks.
_SPARE = re.compile(r"|x|v1|\.1|unnamed:\.\d+|index|row(\.?names?)?|(note|comment|remark).*")
_MOST_TITLE_LINES = 100
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)

Key = Callable[[str], str]


def column_key(name: str) -> str:
    """`Beta_Exposure`, `beta.exposure` and `#beta.exposure` are one column."""
    return re.sub(r"[\s_.-]+", ".", name.lstrip("#").strip().lower())


@dataclass(frozen=True)
class Table:
    """Cells as text, labelled by `column_key` and by line number.

    `headings` are the columns' names as written. `commented` has the rows that a # puts out of use, by line.
    """

    source: str
    cells: pd.DataFrame
    headings: dict[str, str]
    delimiter: str = ","
    commented: dict[int, str] = field(default_factory=dict)
    row_name: str = "line"

    @classmethod
    def of(cls, frame: pd.DataFrame, source: str, key: Key = column_key) -> Self:
        """A DataFrame, to be read by the same rules as a file. Its rows are counted from 0."""
        keys = [key(str(name)) for name in frame.columns]
        values = frame.astype(object).where(frame.notna(), "").to_numpy()
        cells = pd.DataFrame([[str(cell).strip() for cell in row] for row in values], None, keys, object)
        return cls(source, cells, dict(zip(keys, map(str, frame.columns), strict=True)), row_name="row")

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self.cells

    def rows(self, which: Collection[int] | Collection[bool]) -> Self:
        return replace(self, cells=self.cells.loc[which])

    def text(self, column: str) -> pd.Series:
        """Empty where there is no such column."""
        if column not in self:
            return pd.Series("", self.cells.index, object)
        cells = self.cells[column_key(column)]
        if cells.ndim > 1:
            raise InputError(f"{self.source}: more than one column is called {column}")
        return cells

    def labels(self, column: str) -> pd.Series:
        """Text, and empty where it is missing."""
        cells = self.text(column)
        return cells.mask(cells.str.lower().isin(_MISSING), "")

    def flags(self, column: str) -> pd.Series:
        """True or False, and NaN where missing."""
        cells = self.labels(column)
        flags = cells.str.lower().str.replace(r"(?<=\d)[.,]0*$", "", regex=True).map(_FLAGS)
        self.refuse(flags.isna() & (cells != ""), column, "not TRUE or FALSE")
        return flags

    def numbers(self, column: str, *, counts: bool = False, infinite: bool = False) -> pd.Series:
        """NaN where missing. A comma is a decimal mark, unless it could as well group thousands."""
        cells = self.text(column)
        decimal_commas = not any("." in cell and cell != "." for cell in cells)
        if self.row_name != "row" and (counts or self.delimiter == "," or not decimal_commas):
            grouped = re.compile(r"\d{1,3}[.,]\d{3}" if counts else r"[+-]?[1-9]\d{0,2},\d{3}")
            ambiguous = [bool(grouped.fullmatch(cell)) for cell in cells]
            self.refuse(ambiguous, column, "which is ambiguous; leave thousands unmarked")
        values = []
        for line, cell in cells.items():
            plain = cell.lower().replace("\N{MINUS SIGN}", "-")
            plain = plain.replace(",", ".") if decimal_commas else plain
            if plain in _MISSING:
                values.append(np.nan)
            elif (_NUMBER.fullmatch(plain) and np.isfinite(float(plain))) or (infinite and plain in _ENDLESS):
                values.append(float(plain))
            else:
                raise self.error(line, f"{column} is {cell!r:.40}, not a number written like -1234.5")
        return pd.Series(values, cells.index, dtype=float)

    def refuse(self, faulty: Collection[bool], column: str, cause: str) -> None:
        """Name the first faulty cell of a column, if there is one."""
        if np.asarray(faulty).any():
            line = self.cells.index[np.argmax(np.asarray(faulty))]
            raise self.error(line, f"{column} is {self.text(column)[line]!r:.40}, {cause}")

    def refuse_unknown(self, known: re.Pattern[str], listed: str) -> None:
        """A column that is not understood could change what the others mean."""
        for key, cells in self.cells.items():
            if not (known.fullmatch(key) or _SPARE.fullmatch(key) or cells.str.lower().isin(_MISSING).all()):
                raise InputError(
                    f"{self.source}: unknown column {self.headings[key]!r:.40}; known: {listed}. "
                    "Rename it, or begin its name with `note` if it changes nothing"
                )

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.source}, {self.row_name} {line}: {cause}")


def read_table(path: str | Path, required: Collection[str], most_rows: int, key: Key = column_key) -> Table:
    """The header is the line with the required columns, and `key` says which column a heading names."""
    wanted = {column_key(name): name for name in required}

    def known(cell: str) -> bool:
        return key(cell) in wanted

    lines = read_lines(Path(path), 2 * most_rows + _MOST_TITLE_LINES)
    delimiter = find_delimiter(lines[:_MOST_TITLE_LINES], known)
    rows = dict(split_rows(lines, delimiter, known, str(path)))
    start = _find_header(path, rows, wanted, key)
    header = rows[start]
    body = {line: row for line, row in rows.items() if line > start and not _same(row, header)}
    header = _over_the_rows(header, [row for row in body.values() if not _COMMENT.match(row[0])], delimiter)
    keys = [key(name) for name in header]
    for line in range(1, start):
        numbers = [
            name for name, cell in zip(keys, rows.get(line, ()), strict=False) if _NUMBER.fullmatch(cell)
        ]
        if len(wanted.keys() & numbers) > len(wanted) / 2 and not _COMMENT.match(rows[line][0]):
            raise InputError(f"{path}, line {line}: a row above the header; put the header first")
    commented: dict[int, str] = {}
    for line, row in list(body.items()):
        fits = len(row) >= len(header) and not any(row[len(header) :])
        # In a whole row, a # that starts a spare column is only text.
        if _COMMENT.match(row[0]) and (keys[0] in wanted or not fits):
            del body[line]
            commented |= {line: delimiter.join(row)} if len(row) >= len(wanted) else {}
        elif not fits:
            raise InputError(f"{path}, line {line}: {len(row)} fields, but the header has {len(header)}")
    if len(body) > most_rows:
        raise InputError(f"{path} has more than {most_rows:,} rows, which is the limit")
    if not body:
        raise InputError(f"{path} has no rows below its header")
    cells = pd.DataFrame([row[: len(keys)] for row in body.values()], list(body), keys, dtype=object)
    return Table(str(path), cells, dict(zip(keys, header, strict=True)), delimiter, commented)


def _find_header(path: str | Path, rows: dict[int, list[str]], wanted: dict[str, str], key: Key) -> int:
    if not rows:
        raise InputError(f"{path} is empty")
    fewest_absent, comments = list(wanted), []
    for line in filter(rows.__contains__, range(1, _MOST_TITLE_LINES + 1)):
        found = set(map(key, rows[line]))
        absent = [name for name in wanted if name not in found]
        # A comment may list the columns, so it is the header only if there is no other.
        if not absent and rows[line][0].startswith("#"):
            comments.append(line)
        elif not absent:
            return line
        fewest_absent = min(fewest_absent, absent, key=len)
    if comments:
        return comments[0]
    raise InputError(f"{path} has no column called {', '.join(wanted[name] for name in fewest_absent[:5])}")


def _same(row: list[str], header: list[str]) -> bool:
    """Files that were joined end to end repeat their header."""
    return row[1:] == header[1:] and row[0].lstrip("#") == header[0].lstrip("#")


def _over_the_rows(header: list[str], rows: list[list[str]], delimiter: str) -> list[str]:
    """The header, with a heading over each column."""
    # R's write.table gives the column of row names no heading.
    if delimiter != "," and rows and all(len(row) == len(header) + 1 and row[-1] for row in rows):
        header = ["", *header]
    elif header[0] == "#" and all(len(row) == len(header) - 1 for row in rows):
        header = header[1:]
    return header[: max(place for place, name in enumerate(header, 1) if name)]
