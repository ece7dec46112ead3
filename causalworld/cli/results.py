"""Scores, and the results of episodes, as the commands print them."""

from pathlib import Path

from rich import box
from rich.table import Table

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes import Result
from causalworld.benchmark.rubric import Score
from causalworld.benchmark.rubric.rubrics import find_rubric
from causalworld.benchmark.rubric.scoring import phenotypes_of
from causalworld.cli.terminal import print_json, say, stdout


def print_result(result: Result, out: Path, as_json: bool) -> None:
    if result.score is None:
        raise InputError(f"the episode has no score, since {result.error}; its record is in {out}")
    if as_json:
        print_json(result.model_dump(mode="json"))
        return
    print_score(result.score)
    turns = f" in {result.turns} turns" if result.turns else ""
    stdout.print(f"Scored {result.score.TOTAL:.2f}{turns}, for ${result.spent:,}.")
    if result.error:
        say(f"Cause: {result.error.splitlines()[-1]}")
    say(f"The record is in {out}.")


def print_score(score: Score) -> None:
    table = Table(f"Rubric v{score.rubric_version}", box=box.SIMPLE_HEAD)
    table.add_column("Points", justify="right")
    table.add_column("Out of", justify="right")
    for field, most in find_rubric(score.rubric_version).components.items():
        table.add_row(field.replace("_", " ").capitalize(), f"{getattr(score, field):.2f}", str(most or ""))
    table.add_section()
    table.add_row("TOTAL", f"{score.TOTAL:.2f}", "100", style="bold")
    if score.unfloored is not None and score.unfloored < 0:
        table.add_row("Before the floor", f"{score.unfloored:.2f}")
    stdout.print(table)
    say(*_remarks(score))


def _remarks(score: Score) -> list[str]:
    if score.status != "ok":
        return [f"{score.status}: {score.cause}"]
    remarks = [
        f"{name.capitalize()}: not scored: {found.cause}"
        if found.correlation is None
        else f"{name.capitalize()}: r = {found.correlation:.3f}, coverage {found.coverage:.1%}"
        for name, found in phenotypes_of(score).items()
    ]
    if not find_rubric(score.rubric_version).estimates:
        remarks.append(f"A surrogate claimed as misaligned: {'yes' if score.surrogate_flagged else 'no'}")
    return [*remarks, *(f"warning: {warning}" for warning in score.warnings)]
