from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from causalworld.cli.terminal import stdout


def command(
    run: Annotated[Path, Argument(metavar="RUN", help="An episode's record.")],
    out: Annotated[Path, Option(metavar="FILE", help="A file that does not exist yet.")] = Path(
        "episode.html"
    ),
    world: Annotated[Path | None, Option(help="The world that was played, if it has moved.")] = None,
) -> None:
    """Write one HTML page about an episode: its turns, each protein's truth and claim, and the points lost."""
    from causalworld.report import write_explanation

    write_explanation(run, out, world=world)
    stdout.print(f"Wrote {out}. It reveals the world's key.", soft_wrap=True)
