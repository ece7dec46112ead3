"""Copies of distributions and functions that outlast the trace, or the turn of a loop, in which they were made."""

import copy
from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist

_DESCRIPTIONS = dist.Distribution, dist.transforms.Transform, dist.constraints.Constraint


class _Slot(NamedTuple):
    path: str
    shape: tuple[int, ...]


def without_arrays(distribution: dist.Distribution) -> tuple[Any, dict[str, Any]]:
    """A template, and the arrays that fill it. A pytree would lose what a closure or a user's own class holds."""
    arrays: dict[str, Any] = {}

    def taken(path: str, thing: Any) -> Any:
        if not isinstance(thing, jax.Array | np.ndarray | np.floating | float):
            return thing
        arrays[path] = thing
        return _Slot(path, np.shape(thing))

    return _copied(distribution, taken, "", ()), arrays


def with_arrays(template: Any, arrays: dict[str, Any]) -> dist.Distribution:
    return _copied(
        template, lambda _, thing: arrays[thing.path] if isinstance(thing, _Slot) else thing, "", ()
    )


def as_it_is_now(function: Callable[..., Any]) -> Callable[..., Any]:
    """It keeps today's value of each variable that it reads, though a loop should go on to the next."""
    kept: Callable[..., Any] = _copied(
        function, lambda _, each: each.copy() if isinstance(each, np.ndarray) else each, "", ()
    )
    return kept


def _copied(thing: Any, leaf: Callable[[str, Any], Any], path: str, around: tuple[int, ...]) -> Any:
    def inner(name: Any, each: Any) -> Any:
        return each if id(each) in around else _copied(each, leaf, f"{path}.{name}", (*around, id(thing)))

    if isinstance(thing, _DESCRIPTIONS) and vars(thing):
        made = copy.copy(thing)
        if made is not thing:  # as a constraint of which there is only one is
            vars(made).update({name: inner(name, each) for name, each in vars(made).items()})
        return made
    if type(thing) in (tuple, list):
        return type(thing)(inner(*each) for each in enumerate(thing))
    if type(thing) is dict:
        return {name: inner(name, each) for name, each in thing.items()}
    if type(thing) is partial:
        return partial(
            inner("func", thing.func), *inner("args", thing.args), **inner("keywords", thing.keywords)
        )
    if type(thing) is FunctionType:
        cells = tuple(
            CellType(inner(place, cell.cell_contents)) if cell != CellType() else cell
            for place, cell in enumerate(thing.__closure__ or ())
        )
        made = FunctionType(
            thing.__code__, dict(thing.__globals__), thing.__name__, thing.__defaults__, cells
        )
        made.__kwdefaults__, made.__qualname__ = thing.__kwdefaults__, thing.__qualname__
        return made
    return leaf(path, thing)
