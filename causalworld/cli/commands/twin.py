from typing import Annotated

from typer import Option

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

    twin, sums = twin_world(load(world), trap), listed_sums(world)
    with progress("Writing") as advance:
        twin.save(out, progress=advance, **read_json(world / RECIPE, Recipe).presentation)
    # The witness compared a sample of people, and a cohort may hold one in whom the two differ.
    changes = compare_sums(sums, listed_sums(out))
    unequal = [change for change in changes if change.startswith("release/")]
    if unequal:
        stderr.print(f"warning: the two releases are not the same: {'; '.join(unequal)}.", soft_wrap=True)
    if as_json:
        print_json({"path": str(out), "id": world_id(out), "same_release": not unequal})
    else:
        stdout.print(f"Wrote world {world_id(out)}, the twin of {world} by {trap}, to {out}.", soft_wrap=True)
