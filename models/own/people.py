"""Runs a user's model as a world's program: parameters are given, and each person's sites are passed on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from causalworld.core.engine.weaving import Message, bypassing, people_in_plate
from causalworld.core.noise.people_first import PeopleFirst, unwrapped
from causalworld.core.plan.roles import DATA_ROW
from causalworld.models.own.calls import Call, Sealed, dtype_of, shape_of
from causalworld.models.own.survey import Survey


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Givens:
    """All that the program is given. The arrays are arguments of the compiled program, so no seed recompiles it."""

    parameters: Mapping[str, Any]
    rows: Mapping[str, Any]
    """The data of each site that is resampled."""
    survey: Survey = field(metadata={"static": True})
    columns: tuple[tuple[str, tuple[str, ...]], ...] = field(metadata={"static": True})
    """Each resampled column, and its sites."""


def draw_people(call: Call, givens: Givens) -> None:
    survey, people = givens.survey, people_in_plate()
    values = dict(givens.parameters)

    def at_site(msg: Message) -> Any:
        name, placing = msg["name"], survey.people.get(msg["name"])
        if name not in values and placing is not None and placing.turn == turn:
            with bypassing(handler):
                values[name] = _passed_on(msg, placing.axis)
        if name in values:
            return values[name]
        # Nothing that is drawn in this turn reads it.
        return jnp.zeros(shape_of(msg), dtype_of(msg)) if msg["type"] == "sample" else msg["value"]

    columns = {name: jnp.zeros((people, *rows.shape[1:]), rows.dtype) for name, rows in call.data.items()}
    columns |= _resampled(call, givens)
    handler = Sealed(at_site, survey.aliases)
    for turn in range(max(placing.turn for placing in survey.people.values()) + 1):  # noqa: B007
        call.run(handler, people, columns)
        for column, site in survey.simulated.items():
            if site in values:
                columns[column] = _typed_as(call.data[column], values[site])


def _resampled(call: Call, givens: Givens) -> dict[str, Any]:
    if not givens.columns:
        return {}
    row = numpyro.sample(DATA_ROW, dist.DiscreteUniform(0, len(call.data[givens.columns[0][0]]) - 1))
    columns = {}
    for name, sites in givens.columns:
        laws = (dist.Delta(givens.rows[site][row], event_dim=givens.rows[site].ndim - 1) for site in sites)
        parts = [numpyro.sample(site, law) for site, law in zip(sites, laws, strict=True)]
        columns[name] = _typed_as(call.data[name], parts[0] if sites == (name,) else jnp.stack(parts, -1))
    return columns


def _typed_as(data: Any, values: Any) -> Any:
    """The model gets a column in its data's type, except that whole numbers there must not round a continuous site."""
    return values if jnp.issubdtype(values.dtype, jnp.floating) else values.astype(data.dtype)


def _passed_on(msg: Message, axis: int) -> Any:
    """Make the site one of the world's, with people first, and give its value in the shape that the model expects."""
    name, shape = msg["name"], shape_of(msg)
    if msg["type"] == "deterministic":
        moved = jnp.moveaxis(msg["value"], axis, 0)
        numpyro.deterministic(
            name, moved.reshape(len(moved), *(length for length in moved.shape[1:] if length > 1))
        )
        return msg["value"]
    law = unwrapped(msg["fn"])
    batch = shape[: len(shape) - law.event_dim]
    law = law if law.batch_shape == batch else law.expand(batch)
    if axis == 0 and 1 not in batch[1:]:
        return numpyro.sample(name, law.to_event(len(batch) - 1))
    law = PeopleFirst(law, axis)
    return law.restored(numpyro.sample(name, law))
