"""What the commands share: consoles, progress and common arguments."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from rich.progress import Progress as Bar
from typer import Argument, Option

from causalworld.base.errors import InputError
from causalworld.base.progress import Progress

WorldFolder = Annotated[Path, Argument(metavar="WORLD", help="A folder written by `generate`.")]
PanelFolder = Annotated[Path, Argument(metavar="PANEL", help="A folder written by `panel build`.")]
NewFolder = Annotated[Path, Argument(metavar="OUT", help="A folder that does not exist yet.")]
Budget = Annotated[str, Option(help="observational, single-experiment or full-program.")]
Rubric = Annotated[str | None, Option(help="Default: 2.0 in the network tier, 1.0 in frontier, else 0.9.")]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on this Dask cluster, whose workers share this disk."),
]
Page = Annotated[Path, Option(metavar="FILE", help="A file that does not exist yet.")]
JsonFlag = Annotated[bool, Option("--json", help="Print one JSON document.")]

# Markup is off, so that users' text stays text.
stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)
# Each argument is a line, and is never wrapped: it may hold a path or a command to copy.
say = partial(stdout.print, sep="\n", soft_wrap=True)
warn = partial(stderr.print, sep="\n", soft_wrap=True)


def given(**flags: Any) -> dict[str, Any]:
    """The flags that were not left out."""
    return {name: value for name, value in flags.items() if value is not None}


def listed(text: str) -> list[str]:
    """The items of a flag such as `--traps T1,T4`."""
    if items := [item.strip() for item in text.split(",") if item.strip()]:
        return items
    raise InputError(f"expected a list of one item or more, not {text!r}")


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


@contextmanager
def progress(description: str) -> Iterator[Progress]:
    """Show a bar on stderr, if that is a terminal. Call what it yields with the work done and the total."""
    with Bar(console=stderr, disable=not stderr.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
