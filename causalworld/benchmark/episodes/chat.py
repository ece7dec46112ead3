"""Plays an episode with a model behind an OpenAI-compatible endpoint."""

from pathlib import Path

import httpx

from causalworld.base.errors import InputError
from causalworld.base.progress import Progress, unreported
from causalworld.benchmark.episodes.conversation import Conversation, Withheld
from causalworld.benchmark.episodes.endings import ProviderError
from causalworld.benchmark.episodes.endpoint import Endpoint, ask
from causalworld.benchmark.episodes.episode import Episode
from causalworld.benchmark.episodes.record import Player, Result


def play(
    episode: Episode,
    endpoint: Endpoint,
    out: str | Path | None = None,
    *,
    progress: Progress = unreported,
) -> Result:
    """Let a model make one attempt at an episode, from the brief to the score.

    A failure of the endpoint is a `fault`, with no score. If it has never answered, `InputError` is raised.

    Args:
        episode: The world and its terms. It is reset first.
        endpoint: The model, and the settings of each request.
        out: A new folder for the record. Without one, none is kept.
        progress: Called with the turns played and the turns allowed.
    """
    asked = endpoint.settings.get("max_completion_tokens") or endpoint.settings.get("max_tokens")
    max_tokens = asked if isinstance(asked, int) and asked > 0 else None
    with episode, httpx.Client() as client:
        observation = episode.reset(out, player=player_at(endpoint))
        turns = observation.remaining_turns
        conversation = Conversation(observation.output, "Begin, with your first block of Python.")
        while not observation.done:
            try:
                move = conversation.read(ask(client, endpoint, conversation.messages()), max_tokens)
            except ProviderError as failure:
                if observation.remaining_turns == turns and not isinstance(failure, Withheld):
                    # It has never answered, so the mistake is in how it was named or set up.
                    raise InputError(str(failure)) from None
                return episode.end("fault", str(failure))
            if move:
                observation = episode.step(**move)
                progress(turns if observation.done else turns - observation.remaining_turns, turns)
                conversation.add(move, str(observation))
        return episode.result


def player_at(endpoint: Endpoint) -> Player:
    # Some providers take the key in the address.
    address = httpx.URL(endpoint.url).copy_with(userinfo=b"", query=None)
    return Player(model=endpoint.model, endpoint=str(address), settings=dict(endpoint.settings))
