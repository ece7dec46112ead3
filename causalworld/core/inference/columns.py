"""Reads the released sites out of a user's table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.simulator import Simulator
from causalworld.core.plan.roles import Recovery


@dataclass(frozen=True)
class ReleasedRows:
    labels: Array
    values: Mapping[str, Array]
    """By site, in the order drawn and in the site's type, with 0 where it is missing."""
    seen: Mapping[str, Array]
    """By site, which rows have it; or which elements, if some row has only a part."""
    ignored: Mapping[str, str]
    """The table's other columns, each with the reason."""


def read_rows(world: Simulator, table: Any) -> ReleasedRows:
    """`table` is a DataFrame, in which `name[0]`, `name[1]`, ... make up a vector site, or a mapping of arrays."""
    if not hasattr(table, "keys"):
        raise InputError(f"the table must be a DataFrame or a dict of arrays, not {type(table).__name__}")
    columns = {str(name): table[name] for name in table}
    if any(np.ndim(column) == 0 for column in columns.values()) or len(set(map(len, columns.values()))) != 1:
        raise InputError("the table needs at least one column, and in each a value for every row")
    count, enrolment = len(next(iter(columns.values()))), world.plan.enrolment
    labels, *others = [each.index for each in columns.values() if hasattr(each, "iloc")] or [range(count)]
    if not all(each.equals(labels) for each in others):
        raise InputError("the table's columns have different indexes; join them in one DataFrame first")
    found = {}
    for site in world.sites:
        like = world.site(site)
        parts = [f"{site}[{place}]" for place in range(int(np.prod(like.shape)))]
        if site not in (*world.plan.released, *enrolment):
            continue
        if site in columns:
            numbers = _numbers(site, columns.pop(site))
        elif like.shape and all(part in columns for part in parts):
            numbers = np.stack([_numbers(part, columns.pop(part)) for part in parts], -1)
            numbers = numbers.reshape(count, *like.shape)
        elif site in enrolment:
            numbers = np.ones(count)
        else:
            continue
        _check_fits(site, numbers, like)
        found[site] = numbers
    for recovery in world.plan.gapped.values():
        found |= _behind_reading(world, recovery, found)
    ignored = {site: "it has no values" for site, numbers in found.items() if np.isnan(numbers).all()}
    found = {site: found[site] for site in world.sites if site in found and site not in ignored}
    ignored |= {name: _why_not(world, name) for name in columns}
    if not found.keys() - set(enrolment):
        raise InputError(
            "the table has no values of a released site; name its columns as `world.released` does: "
            + ", ".join(world.plan.released)
        )
    values, seen = {}, {}
    for site in found:
        present = ~np.isnan(found[site]).reshape(count, -1)
        values[site] = np.nan_to_num(found[site]).astype(world.site(site).dtype)
        seen[site] = present[:, 0] if (present == present[:, :1]).all() else ~np.isnan(found[site])
    return ReleasedRows(np.asarray(labels), values, seen, ignored)


def _behind_reading(world: Simulator, recovery: Recovery, found: dict[str, Array]) -> dict[str, Array]:
    """Takes out a reading that is never cut short, and gives the site that it equals and the flags for its gaps."""
    (term,) = (each for each in world.plan.terms if each.site == recovery.through and each.verb == "define")
    flags = [read.site for key, read in term.inputs.items() if key.startswith("where")]
    if term.site not in found or len(term.inputs) > 1 + len(flags):
        return {}
    reading = found[term.site]
    for key, limit in term.numbers.items():
        if ((-1 if key.startswith("least") else 1) * (np.float32(reading) - np.float32(limit)) >= 0).any():
            return {}
    _check_fits(term.site, found.pop(term.site), world.site(uncut := str(recovery.uncut)))
    is_given = ~np.isnan(reading)
    is_complete = found.pop(str(recovery.complete), is_given)
    if (is_given & (is_complete == 0)).any():
        raise InputError(f"{recovery.complete} is 0 in a row that has a whole value of {term.site}")
    # Of several causes of a gap, it is not known which it was.
    gaps = np.where(is_complete == 0, 0 if len(flags) == 1 else np.nan, is_complete)
    return {flag: found.get(flag, np.where(is_given, 1, gaps)) for flag in flags} | {uncut: reading}


def _numbers(name: str, column: Any) -> Array:
    try:
        if np.asarray(column).dtype.kind in "mM":
            raise TypeError("give times as numbers, in the model's units")
        if hasattr(column, "to_numpy"):
            return np.asarray(column.astype("Float64").to_numpy(float, na_value=np.nan))
        return np.asarray(np.ma.asarray(column, float).filled(np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"the column {name!r} must hold numbers, or gaps: {error}") from None


def _check_fits(site: str, numbers: Array, like: Any) -> None:
    if numbers.shape[1:] != like.shape:
        raise InputError(f"a row of {site!r} has the shape {like.shape}, not {numbers.shape[1:]}")
    if (np.abs(numbers) > np.finfo(np.float32).max).any():
        raise InputError(f"the column {site!r} has a value that is not finite")
    with np.errstate(invalid="ignore"):
        lost = numbers[(numbers.astype(like.dtype) != numbers) & ~np.isnan(numbers)]
    if like.dtype.kind != "f" and len(lost):
        raise InputError(
            f"{site!r} takes whole numbers, of type {like.dtype}, and its column has {lost[0]:g}"
        )


def _why_not(world: Simulator, name: str) -> str:
    recovery = world.plan.recoverable.get(name)
    if recovery and recovery.through:
        return f"it is a hidden site, whose measurement is called {recovery.through.replace(name, 'NAME', 1)}"
    if name in world.sites:
        return "it is a hidden site"
    if name.rpartition("[")[0] in world.plan.released:
        return "the rest of its vector site is not in the table"
    return "it is no site of this world"
