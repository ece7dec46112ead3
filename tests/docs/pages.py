"""The manual's pages, and the code blocks in them."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}

_FENCE = re.compile(
    r"text(?P<output> output)?|(?P<language>python|sh)(?P<slow> slow)?"
    r'|(python|toml|json|csv) title="(?P<file>[\w./-]+)"'
)


@dataclass(frozen=True)
class Block:
    """Code to run in a `language`, a `file` to save, the `output` of the last code, or else text that is only shown."""

    text: str
    line: int
    language: str | None
    file: str | None
    slow: bool
    output: bool

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines() if self.language == "sh" else []
        return [line for line in lines if line.strip()]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def inline_tokens(page):
    return [child for token in tokens(page) for child in token.children or ()]


def blocks(page):
    return [_block(token, page) for token in tokens(page) if token.type in ("fence", "code_block")]


def _block(token, page):
    line, fence = token.map[0] + 1, _FENCE.fullmatch(token.info)
    if not fence:
        raise ValueError(f"{page.name}:{line}: no test can run a block fenced as {token.info!r}")
    return Block(
        token.content, line, fence["language"], fence["file"], bool(fence["slow"]), bool(fence["output"])
    )
