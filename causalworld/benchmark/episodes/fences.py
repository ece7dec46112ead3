"""Finds the code that a model means to run. Its reasoning and its unfinished code are never that.

A Markdown parser will not do: models put fences in mid-line, and Python's strings and comments may hold anything.
"""

import re
import textwrap
from typing import NamedTuple

from causalworld.benchmark.episodes.calls import read_call

# Gemini and Gemma mark the Python that they mean to run as `tool_code`.
_PYTHON = "python3?|py|ipython|tool_code"

_TAGS = "think|thinking|thought|reasoning"
# A tag in quotes is only spoken of.
_OPENING = rf"""(?<!["'`])(?:<(?:{_TAGS})>|\[THINK\]|<\|channel\|>analysis)"""
_CLOSING = rf"""(?:</(?:{_TAGS})>|\[/THINK\]|<\|channel\|>final<\|message\|>)(?!["']|`(?!``))"""

_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE
_IN_PROSE = re.compile(
    rf"""(?P<opening>{_OPENING}) | (?P<closing>{_CLOSING})
    | (?P<call>(?<!["'`])(?:<tool_call>|\[TOOL_CALLS\])\s*)
    | ```(?:{_PYTHON})\ +(?P<one_line>[^`\n]+)``` | ```[^`\n]+```
    | (?P<block>^[\ \t>]*(?:```+|~~~+)[^`\n]*\n | ```+\w*[\ \t]*\n)""",
    _FLAGS,
)
_FIRST_LINE = re.compile(r"(?P<margin>[ \t>]*)(?P<fence>`+|~+)\s*(?P<language>\S*)")
_STRING_OR_COMMENT = r"""
    \"{3}(?:\\[\s\S]|[^\\])*?\"{3} | '{3}(?:\\[\s\S]|[^\\])*?'{3}
    | "(?:\\[\s\S]|[^"\\\n])*" | '(?:\\[\s\S]|[^'\\\n])*'
    | \#[^`\n]*[^\s`](?=```+[\ \t]*$) | \#.*"""


class SplitReply(NamedTuple):
    answer: str
    """The reply without its reasoning."""
    reasoning: str
    code: str | None
    starts_in_thought: bool
    """Whether the reasoning has no opening tag, as when the chat template writes that for the model."""


class _Block(NamedTuple):
    code: str
    language: str


def find_code(reply: str, *, cut_off: bool = True) -> str | None:
    """The Python in a model's reply: its first block marked as Python or, failing that, the first unmarked one.

    Args:
        reply: The model's text. Reasoning in tags such as `<think>` is passed over.
        cut_off: Whether the reply may be unfinished. Pass False only for one that the model is known to have
            ended, and a block with no closing fence then counts too.

    >>> from causalworld.benchmark.episodes import find_code
    >>> find_code("<think>```python\\n1 / 0\\n```</think> Here: ```python\\nprint(1)\\n```")
    'print(1)\\n'
    """
    return split_reply(reply, cut_off).code


def split_reply(reply: str, cut_off: bool) -> SplitReply:
    text = reply.replace("\r\n", "\n")
    answer, thoughts, blocks = list[str](), list[str](), list[_Block]()
    start = place = 0
    thinking = starts_in_thought = False
    while mark := _IN_PROSE.search(text, place):
        place, block = mark.end(), None
        if mark["opening"] and not thinking:
            answer.append(text[start : mark.start()])
            start, thinking = place, True
        elif mark["closing"] and (thinking or not answer):
            if not thinking:
                starts_in_thought, blocks = True, []
            thoughts.append(text[start : mark.start()])
            start, thinking = place, False
        elif mark["call"]:
            code, place = read_call(text, place)
            block = _Block(code or "", "python")
        elif mark["one_line"]:
            block = _Block(mark["one_line"], "python")
        elif mark["block"]:
            block, place = _read_block(text, mark, cut_off)
        if block and block.code.strip() and not thinking:
            blocks.append(block)
    (thoughts if thinking else answer).append(text[start:])
    marked = [block for block in blocks if re.fullmatch(_PYTHON, block.language)]
    chosen = next(iter(marked or [block for block in blocks if not block.language]), None)
    return SplitReply(
        "\n".join(answer).strip("\n"),
        "\n\n".join(thought.strip() for thought in thoughts),
        textwrap.dedent(chosen.code).rstrip() + "\n" if chosen else None,
        starts_in_thought,
    )


def _read_block(text: str, opening: re.Match[str], cut_off: bool) -> tuple[_Block | None, int]:
    """The block, unless it is unfinished, and where the prose goes on."""
    line = _FIRST_LINE.match(opening[0])
    assert line is not None
    fence = f"{line['fence']}+" if "`" in line["fence"] else rf"^[\ \t>]*{line['fence']}+"
    tokens = re.compile(
        rf"""{_STRING_OR_COMMENT} | (?P<broken_off>{_OPENING} | {_CLOSING} | {fence}(?:{_PYTHON})\b)
        | (?P<closed>{fence})""",
        _FLAGS,
    )
    start = opening.end()
    last = next((token for token in tokens.finditer(text, start) if token.lastgroup), None)
    end = last.start() if last else len(text)
    if not (last and last["closed"]):
        # It may be a draft that its writer dropped, so that what seemed a comment or a string is prose.
        if closing := re.compile(_CLOSING, _FLAGS).search(text, start, end):
            return None, closing.start()
        if last or cut_off:
            return None, end
    margin = re.compile(rf"^[ \t{'>' * ('>' in line['margin'])}]{{0,{len(line['margin'])}}}", re.MULTILINE)
    return _Block(margin.sub("", text[start:end]), line["language"].lower()), last.end() if last else end
