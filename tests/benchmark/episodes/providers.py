"""The same events, as different providers word them. Each harness must treat all the wordings of one alike."""

import json
import re

from benchmark.episodes.scripted import BUY, SUBMIT, Raw, call, completion, fenced, refusal


def tokens(prompt, written, total=None):
    return {"prompt_tokens": prompt, "completion_tokens": written, "total_tokens": total or prompt + written}


def without_message(finish_reason):
    return Raw(completion("").body | {"choices": [{"index": 0, "finish_reason": finish_reason}]})


NOT_KNOWN_WHOLE = ["content_filter: RECITATION", "SAFETY", "refusal", "model_context_window_exceeded"]
NOT_KNOWN_WHOLE += ["content_filter", "a_word_of_next_year", None]

BAD_CALLS = {
    "passed on": call("browser.open", json.dumps({"id": 3})),
    "Groq": refusal(
        "Tool choice is none, but model called a tool",
        code="tool_use_failed",
        failed_generation='{"name": "search", "arguments": {"query": "safety, context length"}}',
    ),
    "Ollama": refusal("error parsing tool call: raw='ls -R', err=invalid character 'l'", 500),
    "Gemini": completion(None, "function_call_filter: MALFORMED_FUNCTION_CALL"),
}

BLOCKS = {
    "400": refusal("Invalid prompt: it was flagged as violating our usage policy.", code="invalid_prompt"),
    "400 of Azure": refusal("The response was filtered.", code="content_filter"),
    "200": completion(None, "content_filter"),
    "200 with words": completion("I cannot help with that.", "refusal"),
    "200 with a field": completion(None, refusal="I cannot help with that."),
    "200 with no message": without_message("content_filter: PROHIBITED_CONTENT"),
    "200 with nothing": completion(""),
    "200 with a new word": completion("Let me", "sensitive"),
}


def length_of(messages):
    return sum(len(str(message["content"])) for message in messages) // 3


def next_step(request):
    """It buys, prints 3,000 tokens in each of five turns, and submits in the last of seven."""
    left = re.findall(r"(\d+) turns left", str(request["messages"][-1]["content"]))
    return fenced(BUY) if not left else SUBMIT if left == ["1"] else fenced("print(*range(1_000, 2_800))")


def on_vllm(request):
    """It thinks for 4,000 tokens, and a reply may use what is left of 16,000."""
    read = length_of(request["messages"])
    if (room := 16_000 - read) < 4_000:
        return completion(None, "length", tokens(read, room), reasoning_content="Hm. " * room)
    return completion(next_step(request), usage=tokens(read, 4_000))


def on_ollama(request, context=4_096, kept=4_096):
    """Old messages go first, and then the start of the brief."""
    brief, *others = request["messages"]
    while len(others) > 1 and length_of([brief, *others]) > context:
        others.pop(0)
    if (read := length_of([brief, *others])) > context:
        return completion(fenced("open('submission.json', 'w').write('{}')"), usage=tokens(kept, 10))
    return completion(next_step(request), usage=tokens(read, 10))
