"""Every code block of the manual runs. docs/architecture.md gives the rules for writing one."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from docs.pages import PAGES, blocks
from docs.reader import NOT_RUN, Reader

from causalworld import InputError


def commands(name):
    return [command for block in blocks(PAGES[name]) for command in block.commands]


def makes_w1(name):
    return any(making in PAGES[name].read_text(encoding="utf-8") for making in ("generate w1 ", 'save("w1"'))


def follow(page_blocks, folder):
    (folder / "work").mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch, Reader(folder / "packages") as reader:
        patch.chdir(folder / "work")
        patch.setenv("MPLBACKEND", "agg")
        patch.setattr(sys, "path", list(sys.path))
        for block in page_blocks:
            reader.follow(block)


@pytest.fixture(scope="module")
def w1(tmp_path_factory):
    """The agent tutorial's world, which other pages take for granted."""
    folder = tmp_path_factory.mktemp("tutorial")
    first = next(block for block in blocks(PAGES["tutorial-agent.md"]) if "generate w1 " in block.text)
    follow([first], folder)
    return folder / "work" / "w1"


def runs():
    """Each page without its slow blocks, and then, as a slow test, whole."""
    for name, page in PAGES.items():
        if any(block.language and not block.slow for block in blocks(page)):
            yield pytest.param(name, False, id=name)
        if any(block.slow for block in blocks(page)):
            yield pytest.param(name, True, id=f"{name}-whole", marks=pytest.mark.slow)


@pytest.mark.parametrize(("name", "whole"), list(runs()))
def test_a_page_runs(name, whole, tmp_path, request):
    wanted = [block for block in blocks(PAGES[name]) if whole or not block.slow]
    (tmp_path / "work").mkdir()
    if any("w1" in block.text for block in wanted) and not makes_w1(name):
        shutil.copytree(request.getfixturevalue("w1"), tmp_path / "work" / "w1")
    follow(wanted, tmp_path)
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("name", PAGES)
def test_a_file_that_a_page_shows_is_used_by_a_later_block(name):
    found = blocks(PAGES[name])
    for block in found:
        later = [each.text for each in found if (each.language or each.file) and each.line > block.line]
        called = Path(block.file or "").name.removesuffix(".py")  # A module may be imported.
        assert any(called in text for text in later) or not block.file, f"nothing reads {block.file}"


@pytest.mark.parametrize("start", NOT_RUN)
def test_each_excuse_is_still_needed(start):
    assert any(command.startswith(start) for name in PAGES for command in commands(name))


@pytest.mark.parametrize("block", ["```console\nls\n```", "```\nls\n```", "```json\n{}\n```", "    ls"])
def test_a_block_that_nothing_would_run_is_refused(block, tmp_path):
    (tmp_path / "page.md").write_text(block)
    with pytest.raises(ValueError, match="no test can run"):
        blocks(tmp_path / "page.md")


@pytest.mark.parametrize(
    ("block", "failure"),
    [
        ("```python\n1 / 0\n```", ZeroDivisionError),
        ("```sh\nfalse\ntrue\n```", subprocess.CalledProcessError),
        ("```python\nprint('bias', 0.5)\n```\n```text output\nbias 0.6\n```", AssertionError),
        ("```python\nprint('bias', 0.5)\n```\n```text output\nrmse 0.5\n```", AssertionError),
        ('```python title="a.py"\n1 / 0\n```\n```sh\npython a.py\n```', ZeroDivisionError),
        ("```sh\ncausalworld traps --jason\n```", AssertionError),
        (
            '```toml title="r.toml"\nsead = 1\n```\n```sh\ncausalworld generate w --recipe r.toml\n```',
            InputError,
        ),
    ],
)
def test_a_wrong_example_fails(block, failure, tmp_path):
    (tmp_path / "page.md").write_text(block)
    with pytest.raises(failure):
        follow(blocks(tmp_path / "page.md"), tmp_path)
