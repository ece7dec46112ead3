"""Reads the released sites out of a user's table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.core.engine.simulator import Simulator


@dataclass(frozen=True)
class ReleasedRows:
    labels: Array
    values: Mapping[str, Array]
    """By site, in the order drawn and in the site's type, with 0 where it is missing."""
    seen: Mapping[str, Array]
    """By site, which rows have all of it."""
    ignored: Mapping[str, str]
    """The table's other columns, each with the reason."""


def read_rows(world: Simulator, table: Any) -> ReleasedRows:
    """`table` is a DataFrame, in which `name[0]`, `name[1]`, ... make up a vector site, or a mapping of arrays."""
    if not hasattr(table, "keys"):
        raise InputError(f"the table must be a DataFrame or a dict of arrays, not {type(table).__name__}")
    columns = {str(name): table[name] for name in table}
    if any(np.ndim(column) == 0 for column in columns.values()) or len(set(map(len, columns.values()))) != 1:
        raise InputError("the table needs at least one column, and in each a value for every row")
    count = len(next(iter(columns.values())))
    enrolment = world.plan.enrolment
    values, seen, ignored = {}, {}, {}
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
        if (present := ~np.isnan(numbers).any(tuple(range(1, numbers.ndim)))).any():
            values[site], seen[site] = np.nan_to_num(numbers).astype(like.dtype), np.asarray(present)
        else:
            ignored[site] = "it has no values"
    ignored |= {name: _why_not(world, name) for name in columns}
    if not values.keys() - set(enrolment):
        raise InputError(
            "the table has no values of a released site; name its columns as `world.released` does: "
            + ", ".join(world.plan.released)
        )
    return ReleasedRows(np.asarray(getattr(table, "index", range(count))), values, seen, ignored)


def _numbers(name: str, column: Any) -> Array:
    try:
        if hasattr(column, "to_numpy"):
            return np.asarray(column.astype("Float64").to_numpy(float, na_value=np.nan))
        return np.asarray(column, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the column {name!r} must hold numbers, or gaps: {error}") from None


def _check_fits(site: str, numbers: Array, like: Any) -> None:
    if numbers.shape[1:] != like.shape:
        raise InputError(f"a row of {site!r} has the shape {like.shape}, not {numbers.shape[1:]}")
    if (np.abs(numbers) > np.finfo(np.float32).max).any():
        raise InputError(f"the column {site!r} has a value that is not finite")
    if like.dtype.kind != "f" and (numbers % 1 > 0).any():
        raise InputError(f"{site!r} takes whole numbers, and its column has {numbers[numbers % 1 > 0][0]}")


def _why_not(world: Simulator, name: str) -> str:
    recovery = world.plan.recoverable.get(name)
    if recovery and recovery.through:
        return f"it is a hidden site, whose measurement is called {recovery.through.replace(name, 'NAME', 1)}"
    if name in world.sites:
        return "it is a hidden site"
    if name.rpartition("[")[0] in world.plan.released:
        return "the rest of its vector site is not in the table"
    return "it is no site of this world"
