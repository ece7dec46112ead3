from typing import Annotated

from causalworld.cli import playing
from causalworld.cli.terminal import Budget, JsonFlag, NewFolder, Rubric, WorldFolder, progress


def command(
    world: WorldFolder,
    out: NewFolder,
    endpoint: Annotated[str, playing.ADDRESS],
    model: Annotated[str, playing.MODEL],
    budget: Budget = "full-program",
    settings: playing.RequestSettings = "{}",
    turns: playing.Turns = 30,
    seconds: playing.Seconds = 300,
    memory_gib: playing.MemoryGib = 16,
    unisolated: playing.Unisolated = False,
    as_json: JsonFlag = False,
    rubric: Rubric = None,
    timeout: playing.Timeout = 600,
) -> None:
    """Play one episode with a model behind an OpenAI-compatible endpoint.

    Its API key, if it needs one, is read from CAUSALWORLD_API_KEY.
    """
    from causalworld.benchmark.episodes import Episode, play
    from causalworld.cli.results import print_result

    chat = playing.endpoint_of(endpoint, model, settings, timeout)
    limits = playing.limits_of(turns, seconds, memory_gib)
    episode = Episode(world, budget, limits=limits, isolated=not unisolated, rubric=rubric)
    with progress("Turns") as advance:
        result = play(episode, chat, out, progress=advance)
    print_result(result, out, as_json)
