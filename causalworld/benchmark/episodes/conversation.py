"""What a model is shown, and what becomes of each reply. Every harness that plays a model follows these rules."""

import logging
import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

from causalworld.benchmark.episodes.endings import ProviderError, ending_of
from causalworld.benchmark.episodes.fences import split_reply
from causalworld.benchmark.episodes.record import Usage
from causalworld.benchmark.episodes.replies import Reply
from causalworld.benchmark.episodes.watch import abridge

_TRIES = 3  # for a reply that is empty, or that the provider stops
_KEPT_SHARE = 0.6
_SHORTEST_MESSAGE = 200
_DROPPED = (
    "Your first {} turns are no longer shown, since your context was full. Your files are still in WORK, "
    "and the results of any experiments are in WORK/experiments."
)
# Tokenizers give each of these at least one token.
_WORD = re.compile(r"[^\W\d_]+|\d{1,3}")
_SMALLEST_CONTEXT = 1_000  # A smaller count of a prompt's tokens leaves out those in a cache.


class Move(TypedDict):
    """The arguments of `Episode.step`."""

    code: str | None
    remarks: str
    reasoning: str
    finish_reason: str | None
    usage: Usage


class _Exchange(NamedTuple):
    reply: str
    told: str
    original: Sequence[Any] = ()


class _History(NamedTuple):
    opening: str
    exchanges: tuple[_Exchange, ...] = ()
    dropped: int = 0

    def shortened(self) -> "_History":
        """The newest turns, in 60% of the room that all took."""
        room = int(_KEPT_SHARE * sum(len(each.reply) + len(each.told) for each in self.exchanges))
        longest, kept = max(room // 3, _SHORTEST_MESSAGE), list[_Exchange]()
        for whole in reversed(self.exchanges):
            short = _Exchange(abridge(whole.reply, longest), abridge(whole.told, longest))
            room -= len(short.reply) + len(short.told)
            if room < 0:
                # What was left of the budget and the turns is the last line.
                dropped = self.dropped + len(self.exchanges) - len(kept)
                opening = f"{_DROPPED.format(dropped)}\n\n{whole.told.splitlines()[-1]}"
                return _History(opening, tuple(kept), dropped)
            kept.insert(0, whole if short[:2] == whole[:2] else short)
        return self._replace(exchanges=tuple(kept))


class Conversation:
    """Send `messages()`, and give what comes back to `read`. If that returns a move, play it and `add` the result.

    The brief is the system message, since Ollama makes room by silently dropping the oldest of the others.
    """

    def __init__(self, brief: str, opening: str) -> None:
        self._brief, self._history = brief, _History(opening)
        self._has_system_role = True
        # Once a model is seen to reason with no opening tag, a cut-off reply with no closing one is all reasoning.
        self._omits_opening_tag = False
        self._providers_limit = float("inf")
        self._tokens_beyond_words: int | None = None  # in the first prompt
        self._begin_turn()

    def messages(self) -> list[Any]:
        """Each is a dict with a role and content, or one of the originals given to `add`."""
        opening = self._history.opening
        messages: list[Any] = [_message("system", self._brief), _message("user", opening)]
        if not self._has_system_role:
            messages = [_message("user", f"{self._brief}\n{opening}")]
        for reply, told, original in self._history.exchanges:
            messages += original or [_message("assistant", reply), _message("user", told)]
        return messages

    def add(self, move: Move, told: str, original: Sequence[Any] = ()) -> None:
        """`original` is the same exchange in a harness's own messages, which are sent until they must be cut."""
        # Strict endpoints refuse an empty message.
        exchange = _Exchange(move["remarks"] if move["remarks"].strip() else "[no reply]", told, original)
        self._history = self._history._replace(exchanges=(*self._history.exchanges, exchange))
        self._begin_turn()

    def read(self, reply: Reply | ProviderError, max_tokens: int | None = None) -> Move | None:
        """The model's move, or None to ask again. Raises `ProviderError` if the episode can have no score."""
        if isinstance(reply, ProviderError):
            return self._read_error(reply)
        self._usage += reply.usage
        if self._prompt_was_cut(reply.usage.prompt_tokens):
            cause = (
                f"the server read only {reply.usage.prompt_tokens:,} tokens of a longer prompt, and did not "
                "say so; give it a longer context (in Ollama, with OLLAMA_CONTEXT_LENGTH)"
            )
            logging.getLogger(__name__).warning("%s. The reply is not used.", cause)
            return self._make_room(cause)
        # Some say "stop" at the limit too, and some count one token fewer than they were allowed.
        at_limit = max_tokens and max_tokens - reply.usage.completion_tokens in (0, 1)
        move = self._move(reply, "length" if at_limit else reply.finish_reason)
        ending = ending_of(move["finish_reason"])
        if move["code"] is None:
            if ending == "cut off" and self._found_more_room(reply, max_tokens):
                return None
            if ending == "stopped":
                return self._try_again(f"it was stopped, with the finish reason {reply.finish_reason!r}")
            if ending == "whole" and not (reply.text.strip() or reply.reasoning) and reply.tool_code is None:
                return self._try_again("it was empty")
        move["usage"] = self._usage + Usage(seconds=round(time.monotonic() - self._start, 3))
        return move

    def _begin_turn(self) -> None:
        self._start, self._usage, self._tries = time.monotonic(), Usage(), 0
        self._last_cut: tuple[int, _History] | None = None

    def _read_error(self, error: ProviderError) -> Move | None:
        if error.meaning == "full_context":
            return self._make_room(str(error))
        if error.meaning == "content_filter":
            return self._try_again(str(error))
        if error.meaning == "malformed_tool_call":
            return self.read(Reply(finish_reason=error.meaning))
        if error.meaning == "no_system_role" and self._has_system_role:
            self._has_system_role = False
            return None
        raise error

    def _move(self, reply: Reply, finish_reason: str | None) -> Move:
        whole = ending_of(finish_reason) == "whole"
        answer, reasoning, code, starts_in_thought = split_reply(reply.text, cut_off=not whole)
        if self._omits_opening_tag and not (whole or starts_in_thought):
            answer, reasoning, code, _ = split_reply(f"<think>{reply.text}", cut_off=True)
        self._omits_opening_tag |= starts_in_thought
        if reply.tool_code and whole:
            # Shown as a block, since an endpoint that was offered no tools may refuse a call in the history.
            code, answer = reply.tool_code, f"{answer}\n\n```python\n{reply.tool_code}\n```".lstrip()
        reasoning = "\n\n".join(filter(None, [reply.reasoning, reasoning]))
        return Move(
            code=code, remarks=answer, reasoning=reasoning, finish_reason=finish_reason, usage=reply.usage
        )

    def _try_again(self, cause: str) -> Move | None:
        self._tries += 1
        if self._tries == _TRIES:
            raise Withheld(f"the provider gave no reply to play in {_TRIES} tries; in the last, {cause}")
        return None

    def _make_room(self, cause: str) -> Move | None:
        if not self._compact():
            raise ProviderError(f"the model's context cannot hold even the brief: {cause}")
        return None

    def _compact(self) -> bool:
        """False if only the brief is left."""
        if not self._history.exchanges:
            return False
        self._history = self._history.shortened()
        self._usage += Usage(compactions=1)
        return True

    def _found_more_room(self, reply: Reply, max_tokens: int | None) -> bool:
        """A reply that no known limit cut off may have met the end of the context, which gives no error."""
        written = reply.usage.completion_tokens or len(reply.text + reply.reasoning) // 4
        if _is_round(written) or written >= 0.98 * min(max_tokens or float("inf"), self._providers_limit):
            return False
        if self._last_cut and written <= self._last_cut[0]:
            # More room gave no longer a reply, so the limit is the provider's own, and the turns come back.
            self._providers_limit, self._history = self._last_cut
            self._usage += Usage(compactions=-1)
            return False
        self._last_cut = written, self._history
        return self._compact()

    def _prompt_was_cut(self, tokens: int) -> bool:
        """Whether the server counted too few tokens for what it was sent, or just what a context holds."""
        if tokens < _SMALLEST_CONTEXT:
            return False
        texts = [self._brief, self._history.opening, *(f"{a} {b}" for a, b, _ in self._history.exchanges)]
        words = sum(len(_WORD.findall(text)) for text in texts)
        if self._tokens_beyond_words is None:
            self._tokens_beyond_words = max(tokens - words, 0)
        elif _is_round(tokens) and (self._history.exchanges or self._history.dropped):
            return True
        return tokens < 0.9 * (words + self._tokens_beyond_words)


class Withheld(ProviderError):
    """The endpoint works, but has kept back the model's reply."""


def _message(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


def _is_round(tokens: int) -> bool:
    """Servers' default limits are powers of two, of which some hold one token back."""
    return tokens >= 255 and 1 in (tokens.bit_count(), (tokens + 1).bit_count())
