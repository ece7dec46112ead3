from typing import Annotated

from rich.table import Table
from rich.text import Text
from typer import Option

from causalworld.cli.terminal import JsonFlag, WorldFolder, print_json, stderr, stdout

_COLOURS = {"identified": "green", "instrument": "yellow", "unidentified": "red"}


def command(
    world: WorldFolder,
    trap: Annotated[str | None, Option(help="Certify this trap alone, such as T4, in full.")] = None,
    evidence: Annotated[bool, Option("--evidence", help="Print every certificate in full.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Say what observation can learn about each trap and driver. This reveals the answer key."""
    from causalworld.formats.recipe import RECIPE, Recipe
    from causalworld.formats.sealed import read_json
    from causalworld.identification import certify
    from causalworld.identification.certificates.certificate import SUMMARY_COLUMNS, summary_of
    from causalworld.identification.statement import heading_of, rows_of
    from causalworld.recipes import load

    with stderr.status("Certifying"):
        certificates = certify(load(world), trap, imaging=read_json(world / RECIPE, Recipe).imaging)
    if as_json:
        print_json([each.model_dump(mode="json") for each in certificates])
    elif not certificates:
        stdout.print(repr(certificates))
    elif trap or evidence:
        for certificate in certificates:
            rows = Table.grid(padding=(0, 2))
            rows.add_column(style="dim", no_wrap=True)
            rows.add_column(overflow="fold")
            for label, text in rows_of(certificate):
                rows.add_row(f"  {label}", text)
            stdout.print(heading_of(certificate), style=f"bold {_COLOURS[certificate.status]}")
            stdout.print(rows, "")
    else:
        table = Table(box=None, pad_edge=False)
        for column in SUMMARY_COLUMNS:
            table.add_column(column, no_wrap=column in ("Trap", "Status", "Experiment"), overflow="fold")
        for label, question, status, *rest in map(summary_of, certificates):
            table.add_row(label, question, Text(status, _COLOURS[status]), *rest)
        stdout.print(table, "", "Add --evidence for the assumptions, proofs and open paths.", sep="\n")
