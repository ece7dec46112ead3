import typer

from causalworld.cli.terminal import JsonFlag, WorldFolder, print_json, stderr, stdout


def command(world: WorldFolder, as_json: JsonFlag = False) -> None:
    """Check a world's files against their sums, and name each that differs."""
    from causalworld.formats.sealed import read_manifest
    from causalworld.formats.sums import ID, differences, world_id

    found = differences(world)
    if not found:
        read_manifest(world)  # a whole world may still be of a newer format
    if as_json:
        lost_id = any(line.startswith(ID) for line in found)
        print_json({"id": None if lost_id else world_id(world), "ok": not found, "differences": found})
    elif not found:
        stdout.print(f"World {world_id(world)} is whole.")
    if found:
        stderr.print(*(f"error: {line}" for line in found), sep="\n", soft_wrap=True)
        raise typer.Exit(1)
