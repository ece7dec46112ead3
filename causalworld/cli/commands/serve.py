import json
import os
import shlex
import signal
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from causalworld.base.errors import InputError
from causalworld.cli.terminal import Budget, JsonFlag, WorldFolder, stderr
from causalworld.formats.oracle_client import TOKEN_VARIABLE, URL_VARIABLE


def command(
    world: WorldFolder,
    budget: Budget = "full-program",
    logs: Annotated[Path, typer.Option(help="The logs' folder; reuse it to resume.")] = Path("oracle-logs"),
    socket: Annotated[Path | None, typer.Option(help="Listen on this unix socket, not on loopback.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The loopback port; 0 takes a free one.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Sell a world's experiments within a budget, until interrupted.

    Prints the address and the token. Set CAUSALWORLD_ORACLE_TOKEN to choose the token yourself.
    """
    from causalworld.benchmark.host import require_linux
    from causalworld.benchmark.oracle.laboratory import Laboratory, dollars
    from causalworld.benchmark.oracle.ledger import AUDIT_LOG, Ledger
    from causalworld.benchmark.oracle.server import serving

    require_linux("serving an oracle")
    dollars(budget)
    if socket and port:
        raise InputError("give --socket or --port, not both")
    if logs.resolve().is_relative_to((world / "release").resolve()):
        raise InputError(f"{logs} is inside the release, where an agent could reach it")
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{TOKEN_VARIABLE} may hold printable ASCII only")
    with (
        closing(Ledger(Laboratory.of(world), budget, logs)) as ledger,
        serving(ledger, socket or port, token) as client,
        suppress(KeyboardInterrupt),
    ):
        stderr.print(f"${ledger.balance()['remaining']:,} to spend. The audit log is {logs / AUDIT_LOG}.")
        if as_json:
            address = json.dumps({"url": client.url, "token": client.token})
        else:
            address = shlex.join(
                ["export", f"{URL_VARIABLE}={client.url}", f"{TOKEN_VARIABLE}={client.token}"]
            )
        print(address, flush=True)
        while True:
            signal.pause()
