"""Runs a user's model as a world's program: parameters are given, and each person's sites are passed on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from causalworld.base.errors import InputError
from causalworld.core.engine.weaving import Message, bypassing, people_in_plate
from causalworld.core.noise.distributions import ResampledRow
from causalworld.core.noise.people_first import PeopleFirst, unwrapped
from causalworld.core.plan.roles import DATA_ROW
from causalworld.models.own.calls import Call, Intercept, dtype_of, shape_of
from causalworld.models.own.structure import ModelStructure, PersonSite


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ModelInputs:
    """All that the program is given. The arrays are arguments of the compiled program, so no seed recompiles it."""

    parameters: Mapping[str, Any]
    rows: Mapping[str, Any]
    """The data of each site that is resampled."""
    structure: ModelStructure = field(metadata={"static": True})
    columns: tuple[tuple[str, tuple[str, ...]], ...] = field(metadata={"static": True})
    """Each resampled column, and its sites."""


def draw_people(call: Call, inputs: ModelInputs) -> None:
    structure, people = inputs.structure, people_in_plate()
    values = dict(inputs.parameters)

    def at_site(msg: Message) -> Any:
        name, site = msg["name"], structure.people.get(msg["name"])
        if name not in values and site is not None and site.turn == turn:
            with bypassing(handler):
                values[name] = _passed_on(msg, site, people)
        if name in values:
            return values[name]
        # Nothing that is drawn in this turn reads it.
        return jnp.zeros(shape_of(msg), dtype_of(msg)) if msg["type"] == "sample" else msg["value"]

    columns = {name: jnp.zeros((people, *rows.shape[1:]), rows.dtype) for name, rows in call.data.items()}
    columns |= _resampled(call, inputs)
    handler = Intercept(at_site, structure.aliases)
    for turn in range(max(site.turn for site in structure.people.values()) + 1):  # noqa: B007
        call.run(handler, people, columns)
        for column, site in structure.simulated.items():
            if site in values:
                columns[column] = _typed_as(call.data[column], values[site])


def _resampled(call: Call, inputs: ModelInputs) -> dict[str, Any]:
    if not inputs.columns:
        return {}
    row = numpyro.sample(DATA_ROW, ResampledRow(0, len(call.data[inputs.columns[0][0]]) - 1))
    columns = {}
    for name, sites in inputs.columns:
        distributions = (
            dist.Delta(inputs.rows[site][row], event_dim=inputs.rows[site].ndim - 1) for site in sites
        )
        parts = [
            numpyro.sample(site, distribution)
            for site, distribution in zip(sites, distributions, strict=True)
        ]
        columns[name] = _typed_as(call.data[name], parts[0] if sites == (name,) else jnp.stack(parts, -1))
    return columns


def _typed_as(data: Any, values: Any) -> Any:
    """The model gets a column in its data's type, except that whole numbers there must not round a continuous site."""
    return values if jnp.issubdtype(values.dtype, jnp.floating) else values.astype(data.dtype)


def _passed_on(msg: Message, site: PersonSite, people: int) -> Any:
    """Make the site one of the world's, with people first, and give its value in the shape that the model expects."""
    name, axis, shape = (
        msg["name"],
        site.axis,
        (*site.shape[: site.axis], people, *site.shape[site.axis + 1 :]),
    )
    if math.prod(shape_of(msg)) != math.prod(shape):
        raise InputError(
            f"{name!r} has the shape {shape_of(msg)} for {people} of the people, where {shape} is due; "
            "a model must run for one person too, so give squeeze an axis"
        )
    if msg["type"] == "deterministic":
        moved = jnp.moveaxis(jnp.reshape(msg["value"], shape), axis, 0)
        kept = numpyro.deterministic(
            name, moved.reshape(len(moved), *(each for each in moved.shape[1:] if each > 1))
        )
        return jnp.moveaxis(kept.reshape(moved.shape), 0, axis)
    distribution = unwrapped(msg["fn"])
    batch = shape[: len(shape) - distribution.event_dim]
    distribution = distribution if distribution.batch_shape == batch else distribution.expand(batch)
    if axis == 0 and 1 not in batch[1:]:
        return numpyro.sample(name, distribution.to_event(len(batch) - 1))
    distribution = PeopleFirst(distribution, axis)
    return distribution.restored(numpyro.sample(name, distribution))
