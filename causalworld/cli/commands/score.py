from pathlib import Path
from typing import Annotated

import typer

from causalworld.cli.terminal import JsonFlag, Rubric, WorldFolder, print_json


def command(
    world: WorldFolder,
    submission: Annotated[
        Path,
        # An unreadable submission is scored as invalid, not refused as a bad argument.
        typer.Argument(metavar="SUBMISSION", readable=False, help="The analyst's JSON file."),
    ],
    audit: Annotated[
        Path | None,
        typer.Option(
            metavar="LOG", help="The oracle's audit log. Under 0.9, no experiment counts without it."
        ),
    ] = None,
    as_json: JsonFlag = False,
    rubric: Rubric = None,
) -> None:
    """Score a submission against a world's answer key."""
    from causalworld.benchmark.rubric import score
    from causalworld.cli.results import print_score

    result = score(world, submission, audit, rubric=rubric)
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        print_score(result)
