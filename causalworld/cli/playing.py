"""The flags of the commands that play a model."""

import os
from typing import TYPE_CHECKING, Annotated

from pydantic import TypeAdapter, ValidationError
from typer import Option

from causalworld.base.errors import invalid
from causalworld.benchmark.episodes.limits import GIB, Limits

if TYPE_CHECKING:
    from causalworld.benchmark.episodes import Endpoint

_KEY_VARIABLE = "CAUSALWORLD_API_KEY"

ADDRESS = Option(metavar="URL", help="The API's address, up to /chat/completions.")
MODEL = Option(help="The model's name at that endpoint.")
RequestSettings = Annotated[str, Option(help="More fields for each request, as a JSON object.")]
Timeout = Annotated[float, Option(help="Seconds to wait for each reply, before trying again.")]
Turns = Annotated[int, Option(min=1, help="Turns in an episode.")]
Seconds = Annotated[int, Option(min=1, help="Time for each turn's code.")]
MemoryGib = Annotated[int, Option(min=1, help="Memory for each turn's code.")]
Unisolated = Annotated[
    bool, Option("--unisolated", help="No sandbox: the model's code can do all that you can.")
]


def endpoint_of(url: str, model: str, settings: str, timeout: float) -> "Endpoint":
    from causalworld.benchmark.episodes import Endpoint

    try:
        fields = TypeAdapter(dict[str, object]).validate_json(settings)
    except ValidationError as error:
        raise invalid("--settings must be a JSON object", error) from None
    return Endpoint(url, model, os.environ.get(_KEY_VARIABLE, "").strip(), fields, timeout)


def limits_of(turns: int, seconds: int, memory_gib: int) -> Limits:
    return Limits(turns=turns, seconds=seconds, memory_bytes=memory_gib * GIB)
