"""A user's table whose header names its columns, and the values in its cells."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalworld.base.errors import InputError
from causalworld.formats.delimited import find_delimiter, read_lines, search_lines, split_rows

_MISSING = {
    "".join(letters)
    for word in ("", "na", "<na>", "n/a", "#na", "#n/a", "nan", "null", "none", ".", "-")
    for letters in product(*zip(word, word.upper(), strict=True))
}
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0"], False
)
# Unlike a spreadsheet's error, such as #DIV/0! or #N/A.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")
# Row numbers, as R and pandas head them, and remarks.
SPARE = re.compile(r"|x|v1|\.1|unnamed:\.\d+|index|row(\.?names?)?|(note|comment|remark).*")
_MOST_TITLE_LINES = 100
_NO_NUMBER = "not a number written like -1234.5"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_ONLY_NUMBERS = re.compile(r"[-+e\d,;\s]*\.[-+e\d.,;\s]*")

Key = Callable[[str], str]


@lru_cache(maxsize=4096)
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

    @property
    def left_out(self) -> dict[str, str]:
        return {f"line {line}": f"it is a comment: {text:.40}" for line, text in self.commented.items()}

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self.cells

    def rows(self, which: Collection[int] | Collection[bool]) -> Self:
        is_all = np.asarray(which).dtype == bool and np.asarray(which).all()
        return self if is_all else replace(self, cells=self.cells.loc[which])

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
        return cells.mask(cells.isin(_MISSING), "") if column in self else cells

    def is_filled(self, column: str) -> bool:
        return column in self and not _MISSING.issuperset(self.text(column).to_numpy())

    def with_column(self, column: str, cells: pd.Series, heading: str) -> Self:
        return replace(
            self, cells=self.cells.assign(**{column: cells}), headings=self.headings | {column: heading}
        )

    def flags(self, column: str) -> pd.Series:
        """True or False, and None where missing."""
        cells = self.labels(column)
        flags = map_distinct(cells, lambda cell: _FLAGS.get(re.sub(r"(?<=\d)[.,]0*$", "", cell.lower())))
        self.refuse(flags.isna() & (cells != ""), column, "not TRUE or FALSE")
        return flags

    def numbers(self, column: str, *, counts: bool = False, infinite: bool = False) -> pd.Series:
        """NaN where missing."""
        if column not in self:
            return pd.Series(np.nan, self.cells.index)
        return pd.Series(self.matrix([column], counts=counts, infinite=infinite)[:, 0], self.cells.index)

    def matrix(self, columns: Sequence[str], *, counts: bool = False, infinite: bool = False) -> np.ndarray:
        """Numbers in several columns. A comma is a decimal mark, unless it could as well group thousands."""
        for column in () if self.cells.columns.is_unique else columns:
            self.text(column)  # It refuses a heading that is repeated.
        text = pa.array(self.cells[list(map(column_key, columns))].to_numpy().ravel(), pa.string())

        def refuse(faulty: Any, cause: str) -> None:
            for place in np.flatnonzero(faulty)[:1]:
                row, column = divmod(place, len(columns))
                self.refuse(np.arange(len(self.cells)) == row, columns[column], cause)

        plain = pc.if_else(pc.is_in(text, pa.array(_MISSING)), None, text)
        is_number = _matches(plain, _NUMBER.pattern)
        if counts or not pc.all(is_number).as_py():
            decimal_commas = not pc.any(pc.match_substring(plain, ".")).as_py()
            if self.row_name != "row" and (counts or self.delimiter == "," or not decimal_commas):
                grouped = r"\d{1,3}[.,]\d{3}" if counts else r"[+-]?[1-9]\d{0,2},\d{3}"
                refuse(_matches(text, grouped), "which is ambiguous; leave thousands unmarked")
            plain = pc.replace_substring(plain, "\N{MINUS SIGN}", "-")
            plain = pc.replace_substring(plain, ",", ".") if decimal_commas else plain
            is_number = _matches(plain, _NUMBER.pattern + ("|[+-]?inf" if infinite else ""))
        refuse(pc.invert(is_number).fill_null(False), _NO_NUMBER)
        values = plain.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        refuse(np.isinf(values) & (not infinite), _NO_NUMBER)
        return np.asarray(values.reshape(-1, len(columns)))

    def refuse(self, faulty: Collection[bool], column: str, cause: str) -> None:
        """Name the first faulty cell of a column, if there is one."""
        if np.asarray(faulty).any():
            line = self.cells.index[np.argmax(np.asarray(faulty))]
            raise self.error(line, f"{column} is {self.text(column)[line]!r:.40}, {cause}")

    def refuse_unknown(self, known: re.Pattern[str], listed: str) -> None:
        """A column that is not understood could change what the others mean."""
        if unknown := [
            f"{self.headings[key]!r:.40}"
            for key, cells in self.cells.items()
            if not (known.fullmatch(key) or SPARE.fullmatch(key) or cells.isin(_MISSING).all())
        ]:
            raise InputError(
                f"{self.source}: unknown column {', '.join(unknown[:50])}; known: {listed}. "
                "Rename each, or begin its name with `note` if it changes nothing"
            )

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.source}, {self.row_name} {line}: {cause}")


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^({pattern})$", ignore_case=True)


def map_distinct(cells: pd.Series, function: Callable[[Any], object]) -> pd.Series:
    """Quicker than `map` where a column has few values."""
    codes, distinct = pd.factorize(cells.to_numpy())
    return pd.Series(np.fromiter(map(function, distinct), object)[codes], cells.index, object)


def read_table(
    path: str | Path,
    required: Collection[str],
    most_rows: int,
    key: Key = column_key,
    names: Iterable[str] | None = None,
) -> Table:
    """The header is the line with the required columns, and `key` says which column a heading names.

    With `names`, the file may be of any length: past `most_rows`, rows that have none of them may be skipped.
    """
    wanted = {column_key(name): name for name in required}

    def known(cell: str) -> bool:
        return key(cell) in wanted

    if names is None:
        lines = dict(enumerate(read_lines(Path(path), 2 * most_rows + _MOST_TITLE_LINES), 1))
    else:
        first, most_rows = most_rows, 10 * most_rows
        lines = search_lines(Path(path), first, names, most_rows)
    text = list(lines.values())
    # The header's vote is enough, and a matrix's lines are long.
    voters = [line for line in text[:_MOST_TITLE_LINES] if not _ONLY_NUMBERS.fullmatch(line)]
    delimiter = find_delimiter(text[:1] + voters, known)
    rows = dict(split_rows(text, delimiter, known, str(path), list(lines)))
    start = _find_header(path, rows, wanted, key)
    header = rows[start]
    body = {line: row for line, row in rows.items() if line > start and not _same(row, header)}
    comments = {line for line, row in body.items() if row[0][:1] == "#" and _COMMENT.match(row[0])}
    header = _over_the_rows(header, [row for line, row in body.items() if line not in comments], delimiter)
    keys = [key(name) for name in header]
    for line in range(1, start):
        numbers = [
            name for name, cell in zip(keys, rows.get(line, ()), strict=False) if _NUMBER.fullmatch(cell)
        ]
        if len(wanted.keys() & numbers) > len(wanted) / 2 and not _COMMENT.match(rows[line][0]):
            raise InputError(f"{path}, line {line}: a row above the header; put the header first")
    commented: dict[int, str] = {}
    for line in sorted(comments | {line for line, row in body.items() if len(row) != len(header)}):
        row = body[line]
        fits = len(row) >= len(header) and not any(row[len(header) :])
        # In a whole row, a # that starts a spare column is only text.
        if line in comments and (keys[0] in wanted or not fits):
            del body[line]
            commented |= {line: delimiter.join(row)} if len(row) >= len(wanted) else {}
        elif not fits:
            raise InputError(f"{path}, line {line}: {len(row)} fields, but the header has {len(header)}")
        else:
            del row[len(header) :]
    if len(body) > most_rows:
        raise InputError(f"{path} has more than {most_rows:,} rows, which is the limit")
    if not body:
        raise InputError(f"{path} has no rows below its header")
    cells = pd.DataFrame(
        np.array(list(body.values()), object), np.array(list(body)), keys, object, copy=False
    )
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
    return row[0].lstrip("#") == header[0].lstrip("#") and row[1:] == header[1:]


def _over_the_rows(header: list[str], rows: list[list[str]], delimiter: str) -> list[str]:
    """The header, with a heading over each column."""
    # R's write.table gives the column of row names no heading.
    if delimiter != "," and rows and all(len(row) == len(header) + 1 and row[-1] for row in rows):
        header = ["", *header]
    elif header[0] == "#" and all(len(row) == len(header) - 1 for row in rows):
        header = header[1:]
    return header[: max(place for place, name in enumerate(header, 1) if name)]
