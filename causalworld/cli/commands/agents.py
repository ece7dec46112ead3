"""The commands that put an agent or a policy before a world, and judge the result."""

import json
import os
import shlex
import signal
import sys
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from causalworld.base.errors import InputError
from causalworld.cli import playing
from causalworld.cli.terminal import (
    Budget,
    JsonFlag,
    NewFolder,
    Page,
    PanelFolder,
    Rubric,
    WorldFolder,
    listed,
    print_json,
    progress,
    say,
    stderr,
)
from causalworld.formats.oracle_client import TOKEN_VARIABLE, URL_VARIABLE

_VERDICTS = {True: "pass", False: "FAIL", None: "note"}


def serve(
    world: WorldFolder,
    budget: Budget = "full-program",
    logs: Annotated[Path, Option(help="The logs' folder; reuse it to resume.")] = Path("oracle-logs"),
    socket: Annotated[Path | None, Option(help="Listen on this unix socket, not on loopback.")] = None,
    port: Annotated[int, Option(min=0, max=65_535, help="The loopback port; 0 takes a free one.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Sell a world's experiments within a budget, until interrupted.

    Prints the address and the token. Set CAUSALWORLD_ORACLE_TOKEN to choose the token yourself.
    """
    from causalworld.benchmark.formats import AUDIT_LOG
    from causalworld.benchmark.host import require_linux
    from causalworld.benchmark.oracle.laboratory import Laboratory, dollars
    from causalworld.benchmark.oracle.ledger import Ledger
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


def episode(
    world: WorldFolder,
    out: NewFolder,
    policy: Annotated[
        str,
        Option(
            help="random, exploit, association, learned or omniscient; in the network tier, cis-mr or informed; "
            "in the others, proteome-only, ladder, adaptive or shortcut."
        ),
    ],
    budget: Budget = "full-program",
    as_json: JsonFlag = False,
    rubric: Rubric = None,
) -> None:
    """Play one episode with a reference policy, and write OUT/score.json."""
    from causalworld.benchmark import policies
    from causalworld.benchmark.episodes import run_policy
    from causalworld.benchmark.rubric.rubrics import rubric_of
    from causalworld.cli.results import print_result

    with stderr.status("Playing"):
        player = policies.find(policy, rubric=rubric_of(world, rubric))
        result = run_policy(world, player, budget, out, rubric=rubric)
    print_result(result, out, as_json)
    if result.error:
        raise InputError(f"the policy crashed, and scores 0; see {out}")


def agent(
    world: WorldFolder,
    out: NewFolder,
    endpoint: Annotated[str, playing.ADDRESS],
    model: Annotated[str, playing.MODEL],
    budget: Budget = "full-program",
    settings: playing.RequestSettings = "{}",
    turns: playing.Turns = 30,
    seconds: playing.Seconds = 300,
    memory_gib: playing.MemoryGib = 16,
    unisolated: playing.Unisolated = False,
    as_json: JsonFlag = False,
    rubric: Rubric = None,
    timeout: playing.Timeout = 600,
) -> None:
    """Play one episode with a model behind an OpenAI-compatible endpoint.

    Its API key, if it needs one, is read from CAUSALWORLD_API_KEY.
    """
    from causalworld.benchmark.episodes import Episode, play
    from causalworld.cli.results import print_result

    chat = playing.endpoint_of(endpoint, model, settings, timeout)
    limits = playing.limits_of(turns, seconds, memory_gib)
    episode = Episode(world, budget, limits=limits, isolated=not unisolated, rubric=rubric)
    with progress("Turns") as advance:
        result = play(episode, chat, out, progress=advance)
    print_result(result, out, as_json)


def explain(
    run: Annotated[Path, Argument(metavar="RUN", help="An episode's record.")],
    out: Page = Path("episode.html"),
    world: Annotated[Path | None, Option(help="The world that was played, if it has moved.")] = None,
) -> None:
    """Write one HTML page about an episode: its turns, each protein's truth and claim, and the points lost."""
    from causalworld.report import write_explanation

    write_explanation(run, out, world=world)
    say(f"Wrote {out}. It reveals the world's key.")


def audit(
    panel: PanelFolder,
    checks: Annotated[
        str | None,
        Option(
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
            say(f"{_VERDICTS[finding.passed]}  {name:9}{finding.summary}")
    if any(finding.passed is False for finding in findings.values()):
        raise Exit(1)


def export_harbor(
    worlds: Annotated[list[Path], Argument(metavar="WORLD...", help="Folders written by `generate`.")],
    out: NewFolder,
    as_json: JsonFlag = False,
    rubric: Rubric = None,
) -> None:
    """Write three Harbor tasks for each world, one for each budget."""
    from causalworld.benchmark.harbor.tasks import BACKEND, export

    with progress("Worlds") as advance:
        tasks = export(worlds, out, progress=advance, rubric=rubric)
    if as_json:
        print_json({task: str(world) for task, world in tasks.items()})
        return
    for task, world in tasks.items():
        say(f"{task} is from {world}")
    run = ["harbor", "run", "-p", str(out / "tasks"), "-a", "oracle", "-e", f"{BACKEND}:Bubblewrap"]
    line = f"PYTHONPATH={shlex.quote(str(out))} {shlex.join([*run, '--ek', f'python={sys.executable}'])}"
    say(f"\nTo run the reference solutions without Docker:\n  {line}")
