"""The error for a user's mistake."""

from collections.abc import Iterable

from pydantic import ValidationError

_MOST_LISTED = 20


class InputError(ValueError):
    """Bad input. The message names the cause, and the command line prints it with no traceback."""


def unknown(kind: str, value: object, known: Iterable[str]) -> InputError:
    """An error that names a bad value and lists the good ones."""
    names = list(known)
    if len(names) > _MOST_LISTED:
        names = [*names[:3], "...", names[-1]]
    return InputError(f"unknown {kind} {value!r}; known: {', '.join(names)}")


def invalid(what: str, error: ValidationError) -> InputError:
    """The first of pydantic's complaints, on one line."""
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"]))
    cause = first["msg"].removeprefix("Value error, ")
    if field and isinstance(first["input"], str | int | float):
        field += f" = {first['input']!r:.40}"
    return InputError(": ".join(filter(None, [what, field, cause])))
