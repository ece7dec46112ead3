"""Calls a user's model on given columns, and decides the value of each of its sites."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError, unknown
from causalworld.core.engine.capture import answer_keys
from causalworld.core.engine.weaving import Message
from causalworld.core.noise.people_first import unwrapped
from causalworld.models.own.arrays import Arrays
from causalworld.models.own.control_flow import Unrolled

AtSite = Callable[[Message], Any]
_VARIABLE = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


@dataclass(frozen=True)
class Call:
    """A model, and all that was given with it."""

    function: Callable[..., object]
    size: str | None
    arguments: Mapping[str, Any]
    data: Arrays = field(default_factory=Arrays)
    posterior: Arrays = field(default_factory=Arrays)
    genotypes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        taken = inspect.signature(self.function).parameters
        extra = [name for name in (*self.data, *self.arguments, self.size) if name and name not in taken]
        if extra and not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
            raise unknown("argument", extra[0], taken)
        given = {*self.data, *self.arguments, self.size}
        required = (
            each for each in taken.values() if each.default is each.empty and each.kind not in _VARIABLE
        )
        if missing := [each.name for each in required if each.name not in given]:
            raise InputError(
                f"nothing is given for the model's argument {missing[0]!r}. Each column of `data` goes to the "
                "argument of its own name, and no table goes whole; give others in `arguments` or `size`"
            )

    def run(self, handler: "Intercept", people: int, columns: Mapping[str, Any]) -> None:
        size = {self.size: people} if self.size else {}
        columns = {name: _counting_groups(each, self.data.get(name)) for name, each in columns.items()}
        with handler, Unrolled():
            self.function(**{**self.arguments, **columns, **size})


def _counting_groups(column: Any, data: Array | None) -> Any:
    """Models count their groups by `len(np.unique(group))`. That means the data's, whoever is being drawn."""
    if data is None or not isinstance(column, jax.core.Tracer):
        return column

    def array_function(self: Any, function: Any, types: Any, args: Any, options: Any) -> Any:
        is_count = function is np.unique and len(args) == 1 and not options
        return np.unique(data) if is_count else function._implementation(*args, **options)

    column = jnp.copy(column)
    kind = type(column)
    column.__class__ = type(kind.__name__, (kind,), {"__slots__": (), "__array_function__": array_function})
    return column


class Intercept(Messenger):  # type: ignore[misc]
    """Keeps the model's messages from the handlers around it, and asks `at_site` for each site's value."""

    def __init__(self, at_site: AtSite, aliases: Mapping[str, str]) -> None:
        super().__init__()
        self._at_site, self._aliases = at_site, aliases

    def process_message(self, msg: Message) -> None:
        answer_keys(msg)
        msg["stop"] = True
        if msg["type"] == "plate":  # no subsampling
            msg["args"], msg["value"] = (msg["args"][0], None), jnp.arange(msg["args"][0])
        if msg["type"] == "param" and msg["value"] is None and msg["args"] and is_array(msg["args"][0]):
            msg["value"] = self._at_site(msg | {"value": msg["args"][0]})
        if msg["type"] == "sample" or (msg["type"] == "deterministic" and is_array(msg["value"])):
            msg["value"] = self._at_site(msg | {"name": self._aliases.get(msg["name"], msg["name"])})


def is_array(value: Any) -> bool:
    return hasattr(value, "dtype") or isinstance(value, int | float)


def shape_of(msg: Message) -> tuple[int, ...]:
    """A site may get its axis of people from a plate, from its parameters, from `sample_shape` or from `obs`."""
    if msg["type"] != "sample":
        return jnp.shape(msg["value"])
    observed = () if msg["value"] is None else jnp.shape(msg["value"])
    return jnp.broadcast_shapes(msg["fn"].shape(msg["kwargs"]["sample_shape"]), observed)


def dtype_of(msg: Message) -> Any:
    distribution = unwrapped(msg["fn"])
    if isinstance(distribution, dist.Delta):
        return jnp.result_type(distribution.v)
    return np.int32 if distribution.is_discrete else jnp.result_type(float)
