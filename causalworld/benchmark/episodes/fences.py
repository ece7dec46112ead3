"""Finds the code that a model means to run. Its reasoning and its unfinished code are never that."""

import re
import textwrap

from markdown_it import MarkdownIt

# Gemini and Gemma mark the Python that they mean to run as `tool_code`.
_PYTHON = {"", "py", "python", "python3", "ipython", "tool_code"}

_TAGS = "think|thinking|thought|reasoning"
# A tag in quotes is only spoken of.
_OPENING = rf"""(?<!["'`])(?:<(?:{_TAGS})>|\[THINK\]|<\|channel\|>analysis)"""
_CLOSING = rf"""(?:</(?:{_TAGS})>|\[/THINK\]|<\|channel\|>final<\|message\|>)(?!["']|`(?!``))"""
_THOUGHT = re.compile(rf"{_OPENING}(.*?)(?:{_CLOSING}|(\Z))", re.DOTALL | re.IGNORECASE)
_UNOPENED_THOUGHT = re.compile(rf"\A((?:(?!{_OPENING}).)*){_CLOSING}", re.DOTALL | re.IGNORECASE)

# Markdown wants a fence on a line of its own, and models do not always give it one.
_ON_ONE_LINE = re.compile(r"```(?:python3?|py) +([^`\n]+)```", re.IGNORECASE)
_AFTER_TEXT = re.compile(r"^((?:(?!```).)*[^\s`>])[ \t]*(```+\w*)[ \t]*$", re.MULTILINE)
_BEFORE_TEXT = re.compile(r"^([ \t]*```+) +(\w+[ .,!:].*)$", re.MULTILINE)


def find_code(reply: str, *, cut_off: bool = False) -> str | None:
    """The Python in a model's reply: its first block marked as Python or, failing that, the first unmarked one.

    Args:
        reply: The model's text. Reasoning in tags such as `<think>` is passed over.
        cut_off: Whether the reply stopped at a limit on tokens. A block with no closing fence is then passed over
            too.

    >>> from causalworld.benchmark.episodes import find_code
    >>> find_code("<think>```python\\n1 / 0\\n```</think> Here: ```python\\nprint(1)\\n```")
    'print(1)\\n'
    """
    answer = split_reasoning(reply)[0].replace("\r\n", "\n")
    cut_off = cut_off or any(thought[2] is not None for thought in _THOUGHT.finditer(reply))
    answer = _ON_ONE_LINE.sub(r"\n```python\n\1\n```\n", answer)
    answer = _BEFORE_TEXT.sub(r"\1\n\2", _AFTER_TEXT.sub(r"\1\n\2", answer))
    blocks = [
        (language, token)
        for token in MarkdownIt().disable("html_block").parse(answer + "\n")
        if token.type == "fence" and (language := "".join(token.info.lower().split()[:1])) in _PYTHON
    ]
    if not blocks:
        return None
    _, block = min(blocks, key=lambda each: not each[0])
    first, last = block.map or (0, 0)
    closed = last - first == block.content.count("\n") + 2
    return textwrap.dedent(block.content) if closed or not cut_off else None


def split_reasoning(reply: str) -> tuple[str, str]:
    """The answer, and the reasoning."""
    thoughts = []
    if unopened := _UNOPENED_THOUGHT.match(reply):
        thoughts, reply = [unopened[1]], reply[unopened.end() :]
    thoughts += [thought[1] for thought in _THOUGHT.finditer(reply)]
    return _THOUGHT.sub("\n", reply).strip("\n"), "\n\n".join(thought.strip() for thought in thoughts)


def starts_in_thought(reply: str) -> bool:
    """Whether the reasoning has no opening tag, as when the chat template writes that for the model."""
    return bool(_UNOPENED_THOUGHT.match(reply))
