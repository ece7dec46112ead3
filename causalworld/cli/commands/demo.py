import json
import os
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich import box
from rich.table import Column, Table
from typer import Argument, Option

from causalworld.base.errors import InputError
from causalworld.base.output import new_path
from causalworld.cli.terminal import say, stderr, stdout

if TYPE_CHECKING:
    from causalworld.benchmark.episodes import Result
    from causalworld.core.plan.claims import Truth

_FOLDER = "causalworld-demo"
_PEOPLE, _PROTEINS, _VARIANTS = 20_000, 300, 1_024
_ANALYSES = {
    "association": "Plain association: the five proteins most correlated with the built-in phenotype",
    "adaptive": "With adjustment, cis instruments, the second visit and a few knockdowns",
}


def demo(
    out: Annotated[
        Path | None,
        Argument(metavar="[OUT]", help=f"A new folder. Default: {_FOLDER}, then {_FOLDER}-2."),
    ] = None,
    seed: Annotated[int, Option(help="Another seed gives another world.")] = 7,
) -> None:
    """Build a small world, analyse its release in two ways, and score both."""
    names = (f"{_FOLDER}-{number}" if number > 1 else _FOLDER for number in count(1))
    out = out or Path(next(name for name in names if not os.path.lexists(name)))
    with new_path(out) as draft:
        _run(draft, seed)
    say(f"The world is in {out / 'world'}, and the two episodes are beside it.")
    say(f"Open {out / 'report.html'} to see the cohort and its answer key.")


def _run(folder: Path, seed: int) -> None:
    with stderr.status("Building a world"):
        from causalworld.benchmark import policies
        from causalworld.benchmark.episodes import run_policy
        from causalworld.benchmark.oracle import Laboratory
        from causalworld.formats.recipe import Recipe
        from causalworld.recipes import build
        from causalworld.report import write_report

        path = folder / "world"
        world = build(Recipe(seed=seed, model={"drivers": 3, "proteins": _PROTEINS, "variants": _VARIANTS}))
        world.save(path, participants=_PEOPLE)
    stdout.print(
        f"A world of {_PEOPLE:,} people and {_PROTEINS} proteins. {len(world.truth.drivers)} of them drive "
        f"its disease, and {len(world.traps)} traps lie in wait.\n"
    )
    laboratory, results = Laboratory.of(path), {}
    for policy, description in _ANALYSES.items():
        with stderr.status("Analysing the release"):
            results[policy] = run_policy(
                path, policies.find(policy), out=folder / policy, laboratory=laboratory
            )
        if error := results[policy].error:
            raise InputError(f"the {policy} policy failed: {error.splitlines()[-1]}")
        submission = json.loads((folder / policy / "work" / "submission.json").read_bytes())
        stdout.print(f"{description} (${results[policy].spent:,})", style="bold")
        for claim in submission["drivers"]:
            role = _role(claim["molecule"], world.truth)
            say(f"  {claim['direction']:8} {claim['molecule']}  {role}")
        stdout.print()
    stdout.print(_scores(results))
    with stderr.status("Writing the report"):
        write_report(path, folder / "report.html")


def _role(protein: str, truth: "Truth") -> str:
    """What the answer key says of a claimed protein."""
    from causalworld.traps import HarmfulSurrogate, find

    def caught_by(trap: str, why: str) -> str:
        return f"caught by {trap} ({find(trap).__name__}): {why}"

    roles = {driver.molecule: "a true driver" for driver in truth.drivers}
    roles |= {pair.partner: caught_by(pair.trap, "it only shares a driver's variant") for pair in truth.pairs}
    roles |= {decoy.molecule: caught_by(decoy.trap, "a decoy") for decoy in truth.decoys}
    roles |= dict.fromkeys(truth.surrogates, caught_by(HarmfulSurrogate.id, "better scans, shorter lives"))
    return roles.get(protein, "a bystander, with no part in the disease")


def _scores(results: "dict[str, Result]") -> Table:
    from causalworld.benchmark.rubric.rubrics import PAPER

    table = Table(
        f"Rubric v{PAPER.version}", *(Column(name, justify="right") for name in results), box=box.SIMPLE_HEAD
    )
    for field in (*PAPER.components, "TOTAL"):
        points = [f"{getattr(result.score, field):.1f}" for result in results.values()]
        table.add_row(field.replace("_", " "), *points, style="bold" if field == "TOTAL" else None)
    return table
