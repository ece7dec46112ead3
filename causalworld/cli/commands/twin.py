from pathlib import Path
from typing import Annotated

from typer import Option

from causalworld.base.errors import InputError
from causalworld.base.output import new_path
from causalworld.cli.terminal import JsonFlag, NewFolder, WorldFolder, print_json, progress, stderr, stdout


def command(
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
            stderr.print(
                f"The data agree, but {world} was stored with other bytes: {unequal[0]}.", soft_wrap=True
            )
    if as_json:
        print_json({"path": str(out), "id": world_id(out), "same_release": not unequal})
    else:
        stdout.print(f"Wrote world {world_id(out)}, the twin of {world} by {trap}, to {out}.", soft_wrap=True)
