"""`causalworld identify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from causalworld.base.errors import InputError
from causalworld.cli.terminal import JsonFlag, print_json, stdout


def command(
    file: Annotated[Path, Argument(metavar="FILE", help="A graph, as dagitty writes it.")],
    treatment: Annotated[
        list[str] | None,
        Option(help="Ask about this, not the file's exposure. Repeat it to set several nodes."),
    ] = None,
    outcome: Annotated[str | None, Option(help="Ask about this, not the file's outcome.")] = None,
    hidden: Annotated[list[str] | None, Option(help="Hide this node too. It may be repeated.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say whether an effect can be learned from observation, and prove it."""
    from causalworld.identification.graphs.dagitty import Dagitty
    from causalworld.identification.proofs.proof import prove

    try:
        source = Dagitty(file.read_text(encoding="utf-8"))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{file}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None
    except InputError as error:
        raise InputError(f"{file}, {error}") from None
    treatments = treatment or sorted(source.marks["exposure"])
    outcomes = [outcome] if outcome else sorted(source.marks["outcome"])
    if not treatments:
        raise InputError(f"{file} marks no exposure; write `X [exposure]` in it, or use --treatment")
    if len(outcomes) != 1:
        raise InputError(
            f"{file} marks {len(outcomes)} outcomes; mark one, as in `Y [outcome]`, or use --outcome"
        )

    proof = prove(source, treatments, outcomes[0], hidden or ())
    if as_json:
        print_json(proof.model_dump(mode="json"))
    else:
        stdout.print(str(proof), soft_wrap=True)
