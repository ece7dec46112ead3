from typing import Annotated

import typer

from causalworld.base.errors import InputError
from causalworld.cli.terminal import Budget, JsonFlag, NewFolder, Rubric, WorldFolder, stderr


def command(
    world: WorldFolder,
    out: NewFolder,
    policy: Annotated[
        str,
        typer.Option(
            help="random, exploit, association, proteome-only, ladder, adaptive, omniscient, learned or shortcut."
        ),
    ],
    budget: Budget = "full-program",
    as_json: JsonFlag = False,
    rubric: Rubric = None,
) -> None:
    """Play one episode with a reference policy, and write OUT/score.json."""
    from causalworld.benchmark import policies
    from causalworld.benchmark.episodes import run_policy
    from causalworld.cli.results import print_result

    with stderr.status("Playing"):
        result = run_policy(world, policies.find(policy, rubric=rubric), budget, out, rubric=rubric)
    print_result(result, out, as_json)
    if result.error:
        raise InputError(f"the policy crashed, and scores 0; see {out}")
