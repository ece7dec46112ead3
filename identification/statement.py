"""Records that read as a heading over labelled rows, in a terminal and in a notebook."""

from abc import abstractmethod
from collections.abc import Sequence
from html import escape
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


_Kind = TypeVar("_Kind", bound=Record)


def changed(record: _Kind, **fields: Any) -> _Kind:
    """A copy with other values, which are not checked."""
    return record.model_copy(update=fields)


class Statement(Record):
    @abstractmethod
    def _heading(self) -> str: ...

    @abstractmethod
    def _rows(self) -> list[tuple[str, str]]: ...

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._heading()}>"

    def __str__(self) -> str:
        return "\n".join([self._heading(), *(f"  {label:<12} {text}" for label, text in self._rows())])

    def _repr_html_(self) -> str:
        return html_table([self._heading()], self._rows())


# For the package's own displays. As methods, these would be public for ever.


def heading_of(statement: Statement) -> str:
    return statement._heading()


def rows_of(statement: Statement) -> list[tuple[str, str]]:
    return statement._rows()


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A header of one cell spans the table."""

    def line(tag: str, cells: Sequence[str]) -> str:
        span = f' colspan="{len(rows[0])}"' if rows and len(cells) == 1 else ""
        opening = f'<{tag}{span} style="text-align: left">'
        return "<tr>" + "".join(f"{opening}{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"
