"""What the manual points to exists: pages, headings, commands, flags and public names."""

import ast
import re
import runpy
import shlex
from itertools import pairwise

import pytest
from docs.pages import PAGES, ROOT, blocks, inline_tokens, tokens
from typer.main import get_command

from causalworld.cli import app


@pytest.fixture(scope="module")
def api():
    return runpy.run_path(str(ROOT / "scripts" / "api.py"))


def anchors(page):
    found = tokens(page)
    titles = [title.content for opening, title in pairwise(found) if opening.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    targets = [each.attrs.get("href") or each.attrs.get("src") for each in inline_tokens(page)]
    return [target for target in targets if target and "://" not in target]


def unknown_words(line):
    """The commands and flags of a `causalworld ...` line that the real command line lacks."""
    command, words = get_command(app), shlex.split(line, comments=True)[1:]
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        if words[0] not in command.commands:
            return words[:1]
        command = command.commands[words.pop(0)]
    known = {"--help", *(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))}
    return [word for word in words if word.startswith("--") and word not in known]


@pytest.mark.parametrize("name", PAGES)
def test_the_links_of_a_page_lead_somewhere(name):
    for link in links(PAGES[name]):
        path, _, anchor = link.partition("#")
        target = PAGES[name].parent / (path or name)
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert {f"docs/{name}" for name in PAGES if name != "README.md"} <= set(links(PAGES["README.md"]))


@pytest.mark.parametrize("name", PAGES)
def test_the_commands_and_flags_of_a_page_exist(name):
    in_blocks = [command for block in blocks(PAGES[name]) for command in block.commands]
    in_text = [each.content for each in inline_tokens(PAGES[name]) if each.type == "code_inline"]
    for line in (*in_blocks, *in_text):
        assert not line.startswith("causalworld ") or unknown_words(line) == [], line


def test_a_wrong_command_or_flag_is_noticed():
    assert unknown_words("causalworld panel built p1") == ["built"]
    assert unknown_words("causalworld panel build p1 --worlds 2 --wrlds 3") == ["--wrlds"]


@pytest.mark.parametrize("name", PAGES)
def test_a_page_imports_only_public_names(name, api):
    modules = api["public_modules"]()
    public = {*modules, *(f"{path}.{each}" for path, module in modules.items() for each in module.__all__)}
    code = [
        block.text
        for block in blocks(PAGES[name])
        if block.language == "python" or str(block.file).endswith(".py")
    ]
    imported = {
        ".".join(filter(None, [getattr(node, "module", None), each.name]))
        for node in ast.walk(ast.parse("\n".join(code)))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for each in node.names
    }
    assert {each for each in imported if each.split(".")[0] == "causalworld"} <= public


def test_the_api_page_is_current(api):
    assert PAGES["api.md"].read_text(encoding="utf-8") == api["page"](), "run python scripts/api.py"


def test_the_api_page_says_something_of_every_name(api):
    assert re.findall(r"^\| `([\w.]+).*\|  \|$", api["page"](), re.MULTILINE) == []
