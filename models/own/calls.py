"""Calls a user's model on given columns, and decides the value of each of its sites."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from causalworld.base.errors import unknown
from causalworld.core.engine.tracing import LOCK
from causalworld.core.engine.weaving import Message
from causalworld.core.noise.people_first import unwrapped
from causalworld.core.noise.stray_noise import refuse_keys
from causalworld.models.own.arrays import Arrays
from causalworld.models.own.control_flow import Unrolled

AtSite = Callable[[Message], Any]


@dataclass(frozen=True)
class Call:
    function: Callable[..., object]
    data: Arrays
    size: str | None
    arguments: Mapping[str, Any]

    def __post_init__(self) -> None:
        taken = inspect.signature(self.function).parameters
        extra = [name for name in (*self.data, *self.arguments, self.size) if name and name not in taken]
        if extra and not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
            raise unknown("argument", extra[0], taken)

    def run(self, handler: "Sealed", people: int, columns: Mapping[str, Any]) -> None:
        size = {self.size: people} if self.size else {}
        with LOCK, numpyro.validation_enabled(False), self._counting_groups(columns), handler, Unrolled():
            self.function(**{**self.arguments, **columns, **size})

    @contextmanager
    def _counting_groups(self, columns: Mapping[str, Any]) -> Iterator[None]:
        """Models count their groups by `len(np.unique(group))`. That means the data's, whoever is being drawn."""
        whole = {id(columns[name]): values for name, values in self.data.items()}

        def unique(original: Callable[..., Any], values: Any, *args: Any, **options: Any) -> Any:
            if id(values) in whole and not args and not options:
                return np.unique(whole[id(values)])
            return original(values, *args, **options)

        originals = {library: library.unique for library in (np, jnp) if whole}
        try:
            for library, original in originals.items():
                vars(library)["unique"] = partial(unique, original)
            yield
        finally:
            for library, original in originals.items():
                vars(library)["unique"] = original


class Sealed(Messenger):  # type: ignore[misc]
    """Keeps the model's messages from the handlers around it, and asks `at_site` for each site's value."""

    def __init__(self, at_site: AtSite, aliases: Mapping[str, str]) -> None:
        super().__init__()
        self._at_site, self._aliases = at_site, aliases

    def process_message(self, msg: Message) -> None:
        refuse_keys(msg)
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
    law = unwrapped(msg["fn"])
    if isinstance(law, dist.Delta):
        return jnp.result_type(law.v)
    return np.int32 if law.is_discrete else np.float32
