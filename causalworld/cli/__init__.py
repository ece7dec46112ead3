"""The `causalworld` command. A command imports what is heavy inside its function."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from causalworld.base.errors import InputError
from causalworld.cli.commands import panel
from causalworld.cli.commands.agents import agent, audit, episode, explain, export_harbor, serve
from causalworld.cli.commands.demo import demo
from causalworld.cli.commands.identify import identify
from causalworld.cli.commands.mr import mr
from causalworld.cli.commands.study import discover, study
from causalworld.cli.commands.traps import certify, new_trap, traps, twin
from causalworld.cli.commands.worlds import experiment, export_nifti, generate, report, score, verify

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"causalworld {version('causalworld')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Synthetic biobanks whose causal truth is known."""


_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Worlds": [demo, generate, verify, experiment, score, report, export_nifti],
    "Traps and methods": [traps, certify, identify, twin, new_trap, study, discover, mr],
    "Agents": [serve, episode, agent, explain, audit, export_harbor],
}

for _heading, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(rich_help_panel=_heading)(_command)
app.add_typer(panel.command, name="panel", rich_help_panel="Agents")


def main() -> None:
    """Run a command, and turn a user's mistake into one line on stderr."""
    # A plain `kill` should clear partial output away, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Under the C locale a table's ± or a user's accent would otherwise end in a traceback.
    if isinstance(out := sys.stdout, TextIOWrapper):
        out.reconfigure(encoding="utf-8" if out.encoding == "ascii" else None, errors="backslashreplace")
    # JAX keeps compiled programs here between runs. They show which traps a world has, so it is private.
    cache = platformdirs.user_cache_dir("causalworld")
    if os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", cache) == cache:
        with suppress(OSError):
            Path(cache).mkdir(mode=0o700, parents=True)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    # On a GPU each process would otherwise claim three quarters of its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Importing and tracing make millions of objects, which the collector would scan again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # and once more on the way out
    # From Python 3.12, DoWhy's docstrings warn wherever it was installed without being compiled.
    warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*dowhy")
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
