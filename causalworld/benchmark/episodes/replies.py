"""What chat endpoints send back, in the forms that providers use."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import BaseModel, Field, JsonValue, ValidationError

from causalworld.benchmark.episodes.calls import code_of, whole_characters
from causalworld.benchmark.episodes.endings import ProviderError
from causalworld.benchmark.episodes.record import Usage

# The server stopped the reply, not the model or a limit: DeepSeek's, vLLM's and OpenRouter's words for that.
_SERVER_GAVE_UP = {"error", "abort", "aborted", "insufficient_system_resource"}

_Count = Annotated[int, Field(ge=0, le=10**9)] | None


@dataclass(frozen=True)
class Reply:
    """`tool_code` is the code of the first tool call that has any. It is empty if none has, and None with no call."""

    text: str = ""
    reasoning: str = ""
    tool_code: str | None = None
    finish_reason: str | None = None
    usage: Usage = field(default_factory=Usage)


def usage_of(prompt: int, completion: int, reasoning: int, total: int) -> Usage:
    """Reasoning is part of what was written, though some count it apart, and Gemini only in the total."""
    apart = max(total - prompt - completion if prompt else 0, reasoning if reasoning > completion else 0)
    return Usage(
        prompt_tokens=prompt, completion_tokens=completion + apart, reasoning_tokens=reasoning or apart
    )


class _Function(BaseModel):
    name: str | None = None
    arguments: JsonValue = None


class _ToolCall(BaseModel):
    index: int | None = None
    function: _Function = _Function()


class _Message(BaseModel):
    content: JsonValue = None
    refusal: str | None = None
    reasoning_content: JsonValue = None
    reasoning: JsonValue = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    index: int | None = None
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: str | None = None
    error: JsonValue = None


class _Details(BaseModel):
    reasoning_tokens: _Count = None


class _Tokens(BaseModel):
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    total_tokens: _Count = None
    completion_tokens_details: _Details | None = None


class _Chunk(BaseModel):
    """A whole completion, or one event of a stream."""

    choices: list[_Choice] | None = None
    usage: _Tokens | None = None
    error: JsonValue = None


def read_reply(body: str) -> Reply:
    """A completion, whole or streamed. Raises `ProviderError` for anything else."""
    events = [line[5:].strip() for line in body.split("\n") if line.startswith("data:")]
    try:
        chunks = [_Chunk.model_validate(json.loads(text)) for text in events or [body] if text != "[DONE]"]
    except ValidationError as wrong:
        first = wrong.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise ProviderError(f"the endpoint's answer is not a completion ({cause}): {body}") from None
    except (ValueError, RecursionError):
        raise ProviderError(f"the endpoint's answer is not a completion: {body}") from None
    choices = [choice for chunk in chunks for choice in chunk.choices or [] if not choice.index]
    finish_reason = next(
        (each.finish_reason.lower() for each in reversed(choices) if each.finish_reason), None
    )
    errors = [chunk.error for chunk in chunks] + [choice.error for choice in choices]
    if error := next(filter(None, errors), finish_reason if finish_reason in _SERVER_GAVE_UP else None):
        code = str(error.get("code")) if isinstance(error, dict) else ""
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else None
        raise ProviderError(f"the endpoint answered with an error: {error}", status)
    messages = [message for choice in choices if (message := choice.message or choice.delta)]
    if not (messages or finish_reason):
        raise ProviderError(f"the endpoint's answer is not a completion: {body}")
    if events and not finish_reason and "[DONE]" not in events:
        raise ProviderError("the endpoint's stream broke off")
    tokens = next((chunk.usage for chunk in reversed(chunks) if chunk.usage), _Tokens())
    codes = [code_of(*call) for call in _calls(messages)]
    return Reply(
        text=_joined(_text(each.content) for each in messages),
        reasoning=_joined(
            _text(each.reasoning_content or each.reasoning) + _thinking(each.content) for each in messages
        ),
        tool_code=next(filter(None, codes), "" if codes else None),
        finish_reason="refusal" if any(each.refusal for each in messages) else finish_reason,
        usage=usage_of(
            tokens.prompt_tokens or 0,
            tokens.completion_tokens or 0,
            (tokens.completion_tokens_details or _Details()).reasoning_tokens or 0,
            tokens.total_tokens or 0,
        ),
    )


def _joined(pieces: Iterable[str]) -> str:
    return whole_characters("".join(pieces))


def _text(content: JsonValue) -> str:
    """Content is text, or a list of typed parts."""
    if isinstance(content, list):
        return "".join(map(_text, content))
    if isinstance(content, dict) and content.get("type", "text") in ("text", "output_text"):
        return _text(content.get("text"))
    return content if isinstance(content, str) else ""


def _thinking(content: JsonValue) -> str:
    parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    thoughts = [part for part in parts if part.get("type") in ("thinking", "reasoning")]
    return "".join(
        _text(part.get("thinking") or part.get("reasoning") or part.get("text")) for part in thoughts
    )


def _calls(messages: list[_Message]) -> Iterable[tuple[str, str]]:
    """Each tool's name and arguments. A stream sends them in pieces."""
    calls: dict[int, tuple[str, str]] = {}
    for message in messages:
        for place, call in enumerate(message.tool_calls or []):
            key, piece = place if call.index is None else call.index, call.function.arguments or ""
            name, arguments = calls.get(key, ("", ""))
            calls[key] = (
                name or call.function.name or "",
                arguments + (piece if isinstance(piece, str) else json.dumps(piece)),
            )
    return calls.values()
