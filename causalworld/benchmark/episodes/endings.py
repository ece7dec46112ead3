"""What a provider's words mean: why a reply ended, or why there was none."""

import re
from http import HTTPStatus
from typing import Literal

Ending = Literal["whole", "cut off", "bad call", "stopped"]
"""A "bad call" is the model's call of a tool that the server could not read. A reply is "stopped" if the model
is not known to have ended it or run out of tokens: by a filter, for example."""

_WHOLE = {"stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete"}
_WHOLE |= {"tool_calls", "tool_call", "tool_use", "function_call"}
_CUT_OFF = re.compile(r"(model_)?length|max_(output_)?tokens|model_context_window_exceeded")
_BAD_CALL = re.compile(
    r"tool_use_failed|output_parse_failed|pars(e|ing) tool call|(malformed|unexpected)_(function|tool)_(call|use)"
)
# No status means any of these alone. The first that matches counts, since an error may quote the model.
_ERRORS = {
    "malformed_tool_call": _BAD_CALL,
    "full_context": re.compile(
        r"context[ _-]?(length|window|size|limit)|(prompt|input) is too (long|large)|max(imum)?.(model|prompt).len"
        r"|input token count|input tokens exceed|exceeded model token limit|reduce the length"
        r"|max_new_tokens` must be"
    ),
    "no_system_role": re.compile(r"system (role|message|prompt)|developer instruction|must alternate"),
    "content_filter": re.compile(
        r"content.?(filter|policy|management|exists risk)|(usage|bio|cyber).polic|invalid_prompt|safety"
        r"|prohibited_content|moderation|data_?inspection_?failed"
    ),
}


def ending_of(finish_reason: str | None) -> Ending:
    reason = (finish_reason or "").lower()
    if reason in _WHOLE:
        return "whole"
    if _CUT_OFF.fullmatch(reason):
        return "cut off"
    return "bad call" if _BAD_CALL.search(reason) else "stopped"


class ProviderError(Exception):
    """The endpoint gave no reply. Its message is one short line of printable text.

    `status` is the HTTP status that it stands for, if any. `meaning` is None unless its words are recognised.
    """

    def __init__(self, said: str, status: int | None = None, wait_seconds: float = 0) -> None:
        line = " ".join(said.split())[:400]
        super().__init__("".join(each if each.isprintable() else ascii(each)[1:-1] for each in line))
        self.said, self.status, self.wait_seconds = said, status, wait_seconds
        words = said[:2_000].lower()
        self.meaning = next((meaning for meaning, pattern in _ERRORS.items() if pattern.search(words)), None)
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            self.meaning = "full_context"
        # A limit on tokens a minute reads like a full context, and a wrong address may bring any page.
        if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND):
            self.meaning = None

    @property
    def may_pass(self) -> bool:
        """Whether the same request is worth sending again after a pause."""
        transient = (None, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
        server_failed = (self.status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR
        return not self.meaning and (self.status in transient or server_failed)
