"""The commands that list, certify and write traps."""

import inspect
import shlex
from pathlib import Path
from typing import Annotated

from rich import box
from rich.table import Table
from rich.text import Text
from typer import Argument, Option

from causalworld.base.errors import InputError
from causalworld.base.output import new_path
from causalworld.cli.terminal import (
    JsonFlag,
    NewFolder,
    WorldFolder,
    print_json,
    progress,
    say,
    stderr,
    stdout,
    warn,
)

_COLOURS = {"identified": "green", "instrument": "yellow", "unidentified": "red"}


def traps(as_json: JsonFlag = False) -> None:
    """List the installed traps."""
    from causalworld.traps import catalogue

    entries = [
        {
            "id": trap.id,
            "name": trap.__name__,
            "summary": (inspect.getdoc(trap) or "").partition("\n")[0],
            "settings": {
                name: field.default for name, field in trap.model_fields.items() if not field.is_required()
            },
        }
        for trap in catalogue().values()
    ]
    if as_json:
        return print_json(entries)
    table = Table("Id", "Name", "What it does", box=box.SIMPLE)
    for entry in entries:
        table.add_row(*(str(entry[key]) for key in ("id", "name", "summary")))
    return stdout.print(table)


def certify(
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


def twin(
    world: WorldFolder,
    out: NewFolder,
    trap: Annotated[str, Option(help="The trap whose question the twin answers differently, such as T4.")],
    as_json: JsonFlag = False,
) -> None:
    """Write a world's twin: the same release, with another answer key."""
    from causalworld.formats.recipe import RECIPE, Recipe
    from causalworld.formats.sealed import read_json
    from causalworld.formats.sums import compare_sums, listed_sums, world_id
    from causalworld.identification import twin_world
    from causalworld.recipes import load

    def changes(one: Path, other: Path) -> list[str]:
        return [
            line for line in compare_sums(listed_sums(one), listed_sums(other)) if line.startswith("release/")
        ]

    original, presentation = load(world), read_json(world / RECIPE, Recipe).presentation
    twin = twin_world(original, trap)
    with new_path(out, public=True) as draft, progress("Writing") as advance:
        twin.save(draft, progress=advance, **presentation)
        # The witness compared a sample of people, and a cohort may hold one in whom the two differ.
        if unequal := changes(world, draft):
            original.save(again := draft.with_name(f"{draft.name}.original"), **presentation)
            if real := changes(again, draft):
                raise InputError(f"{trap} has no twin in this cohort: {'; '.join(real)}")
            warn(f"The data agree, but {world} was stored with other bytes: {unequal[0]}.")
    if as_json:
        print_json({"path": str(out), "id": world_id(out), "same_release": not unequal})
    else:
        say(f"Wrote world {world_id(out)}, the twin of {world} by {trap}, to {out}.")


def new_trap(
    name: Annotated[str, Argument(metavar="NAME", help="The trap's id, such as assay-drift.")],
    out: Annotated[Path | None, Option(help="A folder that does not exist yet. Default: NAME.")] = None,
) -> None:
    """Write a working trap and its test, as a package to edit and install."""
    from causalworld.testing.skeleton import write_skeleton

    folder = out or Path(name)
    source, package = write_skeleton(name, folder), str(folder.absolute())
    say(
        f"Wrote {source}. Edit it, and then:",
        f"  pip install -e {shlex.quote(f'{package}[test]')}",
        f"  pytest {shlex.quote(package)}",
        f"  causalworld generate world --traps {name}",
    )
