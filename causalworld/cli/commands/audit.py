from dataclasses import asdict
from typing import Annotated

import typer

from causalworld.cli.terminal import JsonFlag, PanelFolder, Rubric, listed, print_json, progress, stdout

_VERDICTS = {True: "pass", False: "FAIL", None: "note"}


def command(
    panel: PanelFolder,
    checks: Annotated[
        str | None,
        typer.Option(
            help="A list from key,score,service,variety,decoys,trivial,cast,proteome,shortcut. Default: all."
        ),
    ] = None,
    as_json: JsonFlag = False,
    rubric: Rubric = None,
) -> None:
    """Check that a panel is a fair test. Exits with 1 if any check fails."""
    from causalworld.benchmark.audit import CHECKS, audit

    names = CHECKS if checks is None else listed(checks)
    with progress("Checks") as advance:
        findings = audit(panel, names, progress=advance, rubric=rubric)
    if as_json:
        print_json([{"check": name, **asdict(finding)} for name, finding in findings.items()])
    else:
        for name, finding in findings.items():
            stdout.print(f"{_VERDICTS[finding.passed]}  {name:9}{finding.summary}", soft_wrap=True)
    if any(finding.passed is False for finding in findings.values()):
        raise typer.Exit(1)
