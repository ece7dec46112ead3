"""Finds what a user's model is made of, by tracing it for two numbers of people.

A site that grows with the people is drawn for each of them. The others are the world's parameters.
"""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpyro.distributions as dist

from causalworld.base.errors import InputError
from causalworld.core.compiling import Memo
from causalworld.core.engine.capture import explained
from causalworld.core.engine.trace import Key
from causalworld.models.own.calls import Call
from causalworld.models.own.statements import ModelStatement, column, traced_statements

FEW, _MORE = 11, 13

_structures: Memo["ModelStructure"] = Memo()


class PersonSite(NamedTuple):
    axis: int
    """The site's axis of people."""
    shape: tuple[int, ...]
    is_sample: bool
    turn: int
    """Which call of the model draws it. A site that reads an observed column waits until that has been simulated."""


@dataclass(frozen=True, eq=False)
class ModelStructure:
    people: Mapping[str, PersonSite]
    parameters: Mapping[str, tuple[int, ...]]
    """The shape of each, with those that are computed from others."""
    drawn: tuple[str, ...]
    """The parameters that have a prior, and so must be in a posterior."""
    fitted: tuple[str, ...]
    """The `param` sites, which keep their initial values in worlds of the prior."""
    covariates: tuple[str, ...]
    """The columns that are resampled."""
    simulated: Mapping[str, str]
    """The columns that go to `obs` as they are, each with its site."""
    observed: tuple[str, ...]
    aliases: Mapping[str, str]


def structure_of(call: Call) -> ModelStructure:
    """Call it inside `tracing`."""
    with explained():
        traced, statements = traced_statements(call, FEW, {})
        kinds = tuple(
            (name, at.kind, at.shape, at.distribution, at.is_observed) for name, at in statements.items()
        )
        key = traced.identity, kinds, tuple(call.data), _left_out(call)
        return _structures.get(key, lambda: _structure(call, _aliases(statements)))


def _structure(call: Call, aliases: Mapping[str, str]) -> ModelStructure:
    (_, sites), (_, larger) = (traced_statements(call, people, aliases) for people in (FEW, _MORE))
    if list(sites) != list(larger):
        raise InputError(
            "the model has more sites for more people, as a time series or a loop over people has. People must not "
            "depend on each other: draw them together in a plate, and scan over one person's visits"
        )
    axes = {name: _axis(name, at, larger[name].shape) for name, at in sites.items()}
    personal = {name for name, at in sites.items() if at.kind == "sample" and axes[name] is not None}
    if not personal:
        raise InputError(
            "no site is drawn for each person. Give the model's columns in `data`, or in `size` the name of "
            "the argument that counts people"
        )
    shared = {name: at for name, at in sites.items() if at.shape == larger[name].shape}
    if pooled := [name for name, at in shared.items() if at.kind == "sample" and at.reads & personal]:
        raise InputError(
            f"{pooled[0]!r} is shared by everyone, yet depends on people's values, so people depend on each other. "
            "Draw it from a prior that reads no person's site"
        )
    simulated, unusable = _observed_columns(sites, personal)
    placed = {name: at for name, at in sites.items() if axes[name] is not None and not at.reads & unusable}
    turns = _turns(placed, simulated)
    implied = _would_be_observed(call, aliases)
    observed = [name for name, at in placed.items() if at.is_observed or name in implied]
    return ModelStructure(
        people={
            name: PersonSite(axis, at.shape, at.kind == "sample", turns[name])
            for name, at in placed.items()
            if (axis := axes[name]) is not None
        },
        parameters={name: at.shape for name, at in shared.items() if not at.reads & personal},
        drawn=tuple(
            name
            for name, at in shared.items()
            if at.distribution not in (None, dist.Delta) and not at.is_observed
        ),
        fitted=tuple(name for name, at in shared.items() if at.kind == "param"),
        covariates=tuple(
            name for name in call.data if name not in simulated and column(name) not in unusable
        ),
        simulated=simulated,
        observed=tuple(observed or (name for name in placed if name in personal)),
        aliases=aliases,
    )


def _axis(name: str, site: ModelStatement, larger: tuple[int, ...]) -> int | None:
    """The site's axis of people. A deterministic site of any other shape is no person's, and is left out."""
    grown = {
        axis: pair for axis, pair in enumerate(zip(site.shape, larger, strict=True)) if pair[0] != pair[1]
    }
    if grown and site.kind == "param":
        raise InputError(f"{name!r} is a param with a value for each person; draw it with numpyro.sample")
    if list(grown.values()) == [(FEW, _MORE)] and min(grown) < len(site.shape) - site.event_dim:
        return min(grown)
    if len(grown) > 1 and max(grown) < len(site.shape) - site.event_dim and site.kind == "sample":
        raise InputError(
            f"{name!r} has a value for each pair of people. A column of shape (N, 1) does that when it meets one of "
            "shape (N,), or a plate; pass it as column[:, 0]"
        )
    if grown and site.kind == "sample":
        raise InputError(
            f"{name!r} draws people together, as a Gaussian process or a random walk over rows does, so they "
            "depend on each other. Draw each person's value independently, given parameters that all share"
        )
    return None


def _observed_columns(
    sites: Mapping[str, ModelStatement], personal: set[str]
) -> tuple[dict[str, str], frozenset[Any]]:
    """The columns that a simulated site stands in for, and those that reach `obs` only after some change."""
    observed = {name: at for name, at in sites.items() if name in personal and at.is_observed}
    columns = [at.obs_column for at in observed.values()]
    simulated = {
        at.obs_column: name
        for name, at in observed.items()
        if at.obs_column and columns.count(at.obs_column) == 1
    }
    in_obs = {read for at in observed.values() for read in at.obs_reads}
    if computed := [name for name, at in observed.items() if at.obs_reads & personal]:
        raise InputError(
            f"the `obs` of {computed[0]!r} is computed from another site, so it only adds to the density, as a "
            "factor does. Pass a column to `obs`"
        )
    unusable = frozenset(
        read
        for read in in_obs
        if isinstance(read, Key) and read.kind == "column" and read.of not in simulated
    )
    for name, at in sites.items():
        if name in personal and (both := at.reads & unusable):
            raise InputError(
                f"{name!r} reads the column {min(both).of!r}, which also goes to `obs` after some change, so it "
                "cannot be simulated. Read what numpyro.sample returns, or pass a column of its own to `obs`"
            )
    return simulated, unusable


def _turns(sites: Mapping[str, ModelStatement], simulated: Mapping[str, str]) -> dict[str, int]:
    turns: dict[str, int] = {}
    for turn in range(len(simulated) + 1):
        awaited = {column(name) for name, site in simulated.items() if site not in turns}
        for name, at in sites.items():
            if not at.reads & awaited and all(read in turns for read in at.reads if read in sites):
                turns.setdefault(name, turn)
    if circle := [name for name in sites if name not in turns]:
        raise InputError(
            f"{', '.join(circle[:5])} cannot be simulated: a site reads the column that it observes, itself or through "
            "others. Compute that number beforehand, and pass it in `arguments`"
        )
    return turns


def _aliases(names: Iterable[str]) -> dict[str, str]:
    """`obs_mask` makes three sites of one. Everyone is simulated, so they are one again."""
    whole = {name: re.sub(r"_(un)?observed(?=(\[\d+\])*$)", "", name) for name in names}
    parts = Counter(whole.values())
    return {name: site for name, site in whole.items() if parts[site] == 3}


def _left_out(call: Call) -> tuple[str, ...]:
    """The arguments that are None, as the observed ones are when a model is run forwards."""
    given = {name: each.default for name, each in inspect.signature(call.function).parameters.items()}
    given |= {**call.arguments, **call.data}
    return tuple(name for name, value in given.items() if value is None and name != call.size)


def _would_be_observed(call: Call, aliases: Mapping[str, str]) -> set[str]:
    sites: set[str] = set()
    for name in _left_out(call):
        with suppress(InputError), explained():  # then it is no column
            _, statements = traced_statements(call, FEW, aliases, also=name)
            sites.update(site for site, at in statements.items() if at.is_observed)
    return sites
