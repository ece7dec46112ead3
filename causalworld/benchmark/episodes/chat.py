"""Plays an episode with a model behind an OpenAI-compatible endpoint."""

import re
import time
from dataclasses import replace
from pathlib import Path

import httpx

from causalworld.base.errors import InputError
from causalworld.base.progress import Progress, unreported
from causalworld.benchmark.episodes.conversation import Conversation
from causalworld.benchmark.episodes.endpoint import ContextFull, Endpoint, ask
from causalworld.benchmark.episodes.episode import Episode
from causalworld.benchmark.episodes.fences import split_reply
from causalworld.benchmark.episodes.record import OUT_OF_TOKENS, Player, Result, Usage
from causalworld.benchmark.episodes.replies import ProviderError, Reply

# With no limit asked for, a reply that is cut off sooner than this has met the end of the context.
_LEAST_DEFAULT_TOKENS = 512
_NO_SYSTEM_ROLE = re.compile(
    r"system (role|message|prompt)|developer instruction|must alternate", re.IGNORECASE
)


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
    with episode, httpx.Client() as client:
        observation = episode.reset(out, player=player_at(endpoint))
        turns = observation.remaining_turns
        conversation = Conversation(observation.output, "Begin, with your first block of Python.")
        # Once a model is seen to reason with no opening tag, a cut-off reply with no closing one is all reasoning.
        omits_opening_tag = False
        while not observation.done:
            try:
                reply = _next_reply(client, endpoint, conversation)
            except ProviderError as failure:
                cause = str(failure)
                if isinstance(failure, ContextFull):
                    cause = f"the model's context cannot hold even the brief: {cause}"
                if observation.remaining_turns == turns:
                    # It has never answered, so the mistake is in how it was named or set up.
                    raise InputError(cause) from None
                return episode.end("fault", cause)
            answer, reasoning, code, starts_in_thought = split_reply(reply.text, reply.cut_off)
            if omits_opening_tag and reply.cut_off and not starts_in_thought:
                answer, reasoning, code, _ = split_reply(f"<think>{reply.text}", cut_off=True)
            omits_opening_tag |= starts_in_thought
            if reply.tool_code and not reply.cut_off:
                # Shown as a block, since an endpoint that was offered no tools may refuse a call in the history.
                code, answer = reply.tool_code, f"{answer}\n\n```python\n{reply.tool_code}\n```".lstrip()
            observation = episode.step(
                code,
                remarks=answer,
                reasoning="\n\n".join(filter(None, [reply.reasoning, reasoning])),
                finish_reason=reply.finish_reason,
                usage=reply.usage,
            )
            progress(turns if observation.done else turns - observation.remaining_turns, turns)
            conversation.add(answer, str(observation))
        return episode.result


def player_at(endpoint: Endpoint) -> Player:
    # Some providers take the key in the address.
    address = httpx.URL(endpoint.url).copy_with(userinfo=b"", query=None)
    return Player(model=endpoint.model, endpoint=str(address), settings=dict(endpoint.settings))


def _next_reply(client: httpx.Client, endpoint: Endpoint, conversation: Conversation) -> Reply:
    """A reply for this turn, with the usage of all that it took to get it."""
    start, usage, was_blank, longest = time.monotonic(), Usage(), False, 0
    while True:
        try:
            reply = ask(client, endpoint, conversation.messages())
        except ContextFull:
            if not conversation.compact():
                raise
            usage += Usage(compactions=1)
            continue
        except ProviderError as failure:
            if not (conversation.has_system_role and _NO_SYSTEM_ROLE.search(str(failure))):
                raise
            conversation.has_system_role = False
            continue
        usage += reply.usage
        # If more room gave no longer a reply, the limit is the provider's own and not the context.
        written = reply.usage.completion_tokens
        if written > longest and _met_end_of_context(endpoint, reply) and conversation.compact():
            longest = written
            usage += Usage(compactions=1)
        elif not (reply.text.strip() or reply.tool_code or reply.cut_off or was_blank):
            was_blank = True  # Providers drop a reply now and then, so the first costs no turn.
        else:
            return replace(reply, usage=usage + Usage(seconds=round(time.monotonic() - start, 3)))


def _met_end_of_context(endpoint: Endpoint, reply: Reply) -> bool:
    asked = endpoint.settings.get("max_completion_tokens") or endpoint.settings.get("max_tokens")
    allowed = asked if isinstance(asked, int) and asked > 0 else _LEAST_DEFAULT_TOKENS
    # Some providers count reasoning apart, and some count one token fewer than they were allowed.
    written = reply.usage.completion_tokens + reply.usage.reasoning_tokens
    return reply.finish_reason in OUT_OF_TOKENS and 0 < written < 0.9 * allowed
