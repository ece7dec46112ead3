import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from causalworld.cli.terminal import JsonFlag, NewFolder, Rubric, print_json, progress, stdout


def command(
    worlds: Annotated[list[Path], typer.Argument(metavar="WORLD...", help="Folders written by `generate`.")],
    out: NewFolder,
    as_json: JsonFlag = False,
    rubric: Rubric = None,
) -> None:
    """Write three Harbor tasks for each world, one for each budget."""
    from causalworld.benchmark.harbor.tasks import BACKEND, export

    with progress("Worlds") as advance:
        tasks = export(worlds, out, progress=advance, rubric=rubric)
    if as_json:
        print_json({task: str(world) for task, world in tasks.items()})
        return
    for task, world in tasks.items():
        stdout.print(f"{task} is from {world}", soft_wrap=True)
    run = ["harbor", "run", "-p", str(out / "tasks"), "-a", "oracle", "-e", f"{BACKEND}:Bubblewrap"]
    line = f"PYTHONPATH={shlex.quote(str(out))} {shlex.join([*run, '--ek', f'python={sys.executable}'])}"
    stdout.print(f"\nTo run the reference solutions without Docker:\n  {line}", soft_wrap=True)
