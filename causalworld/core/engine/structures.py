"""Shares what is traced and compiled among the worlds that have one structure.

Users' code may read anything, so it is traced for each world, and two worlds share a structure if they trace to the
same computation. Our own code reads only its arguments, so its wiring is enough to tell.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from pydantic import BaseModel

from causalworld.core.engine.tracing import LOCK, Structure, trace_plan, tracing
from causalworld.core.noise.stray_noise import refuse_stray_noise
from causalworld.core.noise.streams import BLOCK
from causalworld.core.plan.plan import Plan
from causalworld.core.plan.terms import NaturalInput, Term

Made = TypeVar("Made")


class Memo(Generic[Made]):
    """Keeps what was made for the keys that were asked for last. It is made inside `tracing`."""

    def __init__(self, most: int = 64) -> None:
        self._kept: dict[Hashable, Made] = {}
        self._most = most

    def get(self, key: Hashable, make: Callable[[], Made]) -> Made:
        with LOCK:
            if (made := self._kept.pop(key, None)) is None:
                with tracing():
                    made = make()
            self._kept[key] = made
            if len(self._kept) > self._most:
                del self._kept[next(iter(self._kept))]
            return made


_unedited: ContextVar[Memo[Any] | None] = ContextVar("unedited", default=None)
_by_wiring: Memo[Structure] = Memo()
_by_computation: Memo[Structure] = Memo()


@contextmanager
def unedited(kept: Memo[Any] | None = None) -> Iterator[None]:
    """For a loop over many worlds. In here users' code, and all that it reads, stays as it is, and is traced once.

    A loop that runs in several parts gives each the same `kept`.
    """
    token = _unedited.set(kept or _unedited.get() or Memo())
    try:
        yield
    finally:
        _unedited.reset(token)


def afresh(key: Hashable, trace: Callable[[], Made]) -> Made:
    """Trace users' code again, unless it has been traced for this key inside `unedited`."""
    made: Made = (_unedited.get() or Memo()).get(key, trace)
    return made


def structure_of(plan: Plan) -> Structure:
    """The plan's traced program. Plans with the same structure get the same object."""
    foreign = [term for term in plan.terms if not _is_our_term(term)]
    if _has_only_our_code(plan.model.disease) and not foreign:
        return _by_wiring.get(_wiring(plan), lambda: trace_plan(plan, BLOCK))

    def check(structure: Structure) -> bool:
        refuse_stray_noise(lambda people: trace_plan(plan, people).traced, BLOCK, structure.traced)
        return True

    def checked(structure: Structure) -> Structure:
        # The check traces everything again, and other traps of ours around the same calls add no stray noise.
        calls = tuple((term.function.__code__, *term.inputs, _types(term.numbers)) for term in foreign)
        afresh((plan.model.disease, calls), lambda: check(structure))
        return structure

    def traced() -> Structure:
        structure = trace_plan(plan, BLOCK)
        return _by_computation.get(structure.identity, lambda: checked(structure))

    return afresh(_wiring(plan), traced)


def once_per_structure(trace: Callable[[Plan], Made]) -> Callable[[Plan], Made]:
    """What `trace` returns must hold no number of its plan, and must know sites by `Plan.site_keys`."""
    memo: Memo[Made] = Memo()

    @wraps(trace)
    def shared(plan: Plan) -> Made:
        return memo.get(structure_of(plan), lambda: trace(plan))

    return shared


def users_sites(plan: Plan, sites: Iterable[str]) -> list[str]:
    """Those of the sites whose distribution comes from code outside this package."""
    is_ours = {term.site: _is_our_term(term) for term in plan.terms if term.verb == "define"}
    disease_is_ours = _has_only_our_code(plan.model.disease)
    return [site for site in sites if not is_ours.get(site, disease_is_ours)]


def _is_our_term(term: Term) -> bool:
    # Not `__module__`, which `functools.wraps` copies.
    return _is_ours(term.function.__globals__.get("__name__"))


def _is_ours(module: str | None) -> bool:
    return str(module).startswith("causalworld.")


def _has_only_our_code(setting: Any) -> bool:
    if isinstance(setting, BaseModel):
        return _is_ours(type(setting).__module__) and all(map(_has_only_our_code, vars(setting).values()))
    return not callable(setting)


def _wiring(plan: Plan) -> tuple[Any, ...]:
    """All that the program depends on, as long as its functions stay as they are."""
    place = plan.site_keys(plan.defined)
    terms = tuple(
        (
            term.verb,
            place.get(term.site, term.site),
            term.function.__module__,
            term.function.__code__,
            tuple(
                (key, place.get(read.site, read.site), read.standardised, isinstance(read, NaturalInput))
                for key, read in term.inputs.items()
            ),
        )
        for term in plan.terms
    )
    standardised = tuple(place.get(site, site) for site in plan.standardised)
    return plan.model.disease, terms, standardised, _types(plan.numbers)


def _types(numbers: Any) -> tuple[Any, ...]:
    leaves, tree = jax.tree.flatten(numbers)
    return tree, tuple((np.shape(leaf), getattr(leaf, "dtype", type(leaf))) for leaf in leaves)
