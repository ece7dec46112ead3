"""`causalworld identify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from causalworld.base.errors import InputError
from causalworld.cli.terminal import JsonFlag, print_json, say


def identify(
    file: Annotated[Path, Argument(metavar="FILE", help="A graph, as dagitty writes it.")],
    treatment: Annotated[
        list[str] | None,
        Option(help="Ask about this, not the file's exposure. Repeat it to set several nodes."),
    ] = None,
    outcome: Annotated[
        list[str] | None,
        Option(help="Ask about this, not the file's outcome. Repeat it to ask about several together."),
    ] = None,
    hidden: Annotated[list[str] | None, Option(help="Hide this node too. It may be repeated.")] = None,
    as_json: JsonFlag = False,
    data: Annotated[
        list[str] | None, Option(help='What is known, such as "P(X, Y | S=1)". Repeat it for each source.')
    ] = None,
    missing: Annotated[
        list[str] | None, Option(help="Y=R says that Y is seen only if R is 1. It may be repeated.")
    ] = None,
    given: Annotated[
        list[str] | None, Option(help="Condition on this, as Z or as T=0. It may be repeated.")
    ] = None,
    mediator: Annotated[
        list[str] | None, Option(help="Ask for natural effects through this. It may be repeated.")
    ] = None,
    distribution: Annotated[
        bool, Option("--distribution", help="Ask for the outcome's distribution, with nothing set.")
    ] = False,
    experiments: Annotated[
        bool, Option("--experiments", help="List the smallest experiments that would identify it.")
    ] = False,
) -> None:
    """Say whether an effect can be learned from observation, and prove it."""
    from causalworld.identification.criteria.query import Query
    from causalworld.identification.graphs.dagitty import Dagitty
    from causalworld.identification.proofs.printed import prove

    try:
        source = Dagitty(file.read_text(encoding="utf-8"))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{file}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None
    except InputError as error:
        raise InputError(f"{file}, {error}") from None
    if treatment and distribution:
        raise InputError("use --treatment or --distribution, not both")
    treatments = [] if distribution else treatment or sorted(source.marks["exposure"])
    outcomes = outcome or sorted(source.marks["outcome"])
    if not treatments and not distribution:
        raise InputError(f"{file} marks no exposure; write `X [exposure]` in it, or use --treatment")
    if not outcome and len(outcomes) != 1:
        raise InputError(
            f"{file} marks {len(outcomes)} outcomes; mark one, as in `Y [outcome]`, or use --outcome"
        )

    pairs = [[name.strip() for name in each.split("=")] for each in missing or ()]
    if any(len(pair) != 2 for pair in pairs) or len(indicators := dict(pairs)) < len(pairs):
        raise InputError("--missing takes a node and its indicator, as in Y=R, once for each node")
    graph = source.to_networkx()
    query = Query.pose(
        graph, treatments, outcomes, hidden or (), (), data or None, indicators, given, mediator
    )
    proof = prove(query, frozenset(source.marks["adjusted"]), experiments)
    if as_json:
        print_json(proof.model_dump(mode="json"))
    else:
        say(str(proof))
