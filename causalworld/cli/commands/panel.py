from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from causalworld.base.errors import InputError
from causalworld.benchmark import panel as panels
from causalworld.cli import playing
from causalworld.cli.terminal import (
    JsonFlag,
    NewFolder,
    PanelFolder,
    Rubric,
    Scheduler,
    given,
    listed,
    print_json,
    progress,
    say,
)

command = typer.Typer(
    help="Many worlds from one secret seed: build, pack, run and rank.", no_args_is_help=True
)

Split = Annotated[str | None, Option(help="development or held-out. Default: both.")]
Workers = Annotated[int, Option(min=1, help="Local processes. A full-size world takes about 2 GB in each.")]


@command.command()
def build(
    panel: Annotated[Path, Argument(metavar="PANEL", help="A new folder, or an unfinished panel.")],
    seed: Annotated[int | None, Option(help="Default: 128 random bits, kept only in secret.json.")] = None,
    worlds: Annotated[int | None, Option(help="This many random worlds. Default: the paper's 20.")] = None,
    participants: Annotated[int | None, Option(help="Default: 54,000.")] = None,
    proteins: Annotated[int | None, Option(help="Default: 2,941.")] = None,
    variants: Annotated[int | None, Option(help="Default: 8,192.")] = None,
    imaging: Annotated[str | None, Option(help="none, measurements (the default) or pixels.")] = None,
    recipe: Annotated[Path | None, Option(help="A TOML file of settings for every world.")] = None,
    workers: Workers = 1,
    scheduler: Scheduler = None,
    tier: Annotated[
        str | None, Option(help="Of every world. Default: standard or hard, as in the paper.")
    ] = None,
) -> None:
    """Build a panel, or finish one that was interrupted."""
    from causalworld.recipes import read_recipe

    shared = read_recipe(recipe).model_dump(exclude_unset=True) if recipe else {}
    shared |= given(participants=participants, imaging=imaging)
    if sizes := given(proteins=proteins, variants=variants, tier=tier):
        shared["model"] = shared.get("model", {}) | sizes
    with progress("Worlds") as advance:
        built = panels.build(
            panel,
            seed=seed,
            worlds=worlds,
            recipe=shared,
            workers=workers,
            scheduler=scheduler,
            progress=advance,
        )
    say(f"{panel} has its {len(built.worlds())} worlds. Keep secret.json to yourself.")


@command.command()
def run(
    panel: PanelFolder,
    policies: Annotated[str | None, Option(help="A list such as association,adaptive. Default: all.")] = None,
    budgets: Annotated[
        str | None, Option(help="A list such as observational,full-program. Default: all.")
    ] = None,
    split: Split = None,
    workers: Workers = 1,
    scheduler: Scheduler = None,
    rubric: Rubric = None,
    endpoint: Annotated[str | None, playing.ADDRESS] = None,
    model: Annotated[str | None, playing.MODEL] = None,
    repeats: Annotated[int, Option(min=1, help="Times that the model plays each world and budget.")] = 1,
    concurrency: Annotated[int, Option(min=1, help="The model's episodes that run at once.")] = 1,
    entrant: Annotated[str | None, Option(help="Its name on the leaderboard. Default: the model's.")] = None,
    settings: playing.RequestSettings = "{}",
    timeout: playing.Timeout = 600,
    turns: playing.Turns = 30,
    seconds: playing.Seconds = 300,
    memory_gib: playing.MemoryGib = 16,
    unisolated: playing.Unisolated = False,
) -> None:
    """Play the episodes that have no score yet: the reference policies', or with --endpoint a model's.

    The endpoint's API key, if it needs one, is read from CAUSALWORLD_API_KEY.
    """
    chosen = {name: listed(text) for name, text in given(policies=policies, budgets=budgets).items()}
    if endpoint is None or model is None:
        limited = (settings, timeout, turns, seconds, memory_gib) != ("{}", 600, 30, 300, 16)
        if endpoint or model or entrant or unisolated or limited or max(repeats, concurrency) > 1:
            raise InputError("to play a model, give both --endpoint and --model")
        with progress("Worlds") as advance:
            played = panels.run(
                panel,
                **chosen,
                split=split,
                workers=workers,
                scheduler=scheduler,
                progress=advance,
                rubric=rubric,
            )
        say(f"Played {played} episodes. `causalworld panel leaderboard` ranks them.")
        return
    if policies or scheduler or workers > 1:
        raise InputError("--policies, --workers and --scheduler are not for a model; it has --concurrency")
    with progress("Episodes") as advance:
        results = panels.run_model(
            panel,
            playing.endpoint_of(endpoint, model, settings, timeout),
            **chosen,
            repeats=repeats,
            concurrency=concurrency,
            entrant=entrant,
            split=split,
            limits=playing.limits_of(turns, seconds, memory_gib),
            isolated=not unisolated,
            rubric=rubric,
            progress=advance,
        )
    from causalworld.benchmark.episodes import Usage
    from causalworld.benchmark.panel.models import entrant_name
    from causalworld.cli.standings import print_standings

    standings, name = panels.leaderboard(panel, split=split, rubric=rubric), entrant_name(model, entrant)
    print_standings([each for each in standings if each.entrant == name], details=False)
    used = sum((result.usage for result in results if result.usage), Usage())
    tokens = f"{used.prompt_tokens:,} tokens read and {used.completion_tokens:,} written"
    say(f"Played {len(results)} episodes, with {tokens}.")
    if faults := [result.error for result in results if result.outcome == "fault"]:
        raise InputError(f"{len(faults)} have no score, so run the command again; in the first, {faults[0]}")


@command.command()
def leaderboard(
    panel: PanelFolder,
    split: Split = None,
    null: Annotated[bool, Option(help="Whether null worlds count.")] = True,
    against: Annotated[str | None, Option(help="Pair each with this entrant. Default: the next.")] = None,
    as_json: JsonFlag = False,
    rubric: Rubric = None,
    details: Annotated[
        bool,
        Option("--details", help="Add what was claimed for each trap, and what experiments were spent on."),
    ] = False,
) -> None:
    """Mean scores and paired leads, with 95% intervals over worlds; components, tokens and budgets' gains."""
    from causalworld.cli.standings import print_standings

    standings = panels.leaderboard(panel, split=split, null=null, against=against, rubric=rubric)
    if as_json:
        print_json([asdict(standing) for standing in standings])
    else:
        print_standings(standings, details)


@command.command()
def pack(
    panel: PanelFolder,
    out: NewFolder,
    split: Split = None,
    held_out_keys: Annotated[
        bool, Option("--held-out-keys", help="Pack the held-out worlds' answer keys too.")
    ] = False,
) -> None:
    """Write the worlds as archives, with manifests and sums."""
    with progress("Worlds") as advance:
        panels.pack(panel, out, split=split, progress=advance, held_out_keys=held_out_keys)
    whose = "Every world" if held_out_keys else "No held-out world"
    say(f"Packed to {out}. {whose} has its answer key, oracle-state.tar.")


@command.command()
def unpack(
    packed: Annotated[Path, Argument(metavar="PACKED", help="A folder written by `panel pack`.")],
    out: NewFolder,
) -> None:
    """Check a packed panel's sums, and make it a panel again."""
    with progress("Worlds") as advance:
        panels.unpack(packed, out, progress=advance)
    say(f"Unpacked to {out}.")


@command.command()
def verify(panel: PanelFolder, as_json: JsonFlag = False) -> None:
    """Check the sums of a panel, built or packed, and name the files that differ."""
    with progress("Checking") as advance:
        damage = panels.verify(panel, progress=advance)
    if as_json:
        print_json({"ok": not damage, "differences": damage})
    elif not damage:
        say(f"{panel} is whole.")
    if damage:
        raise InputError("\n".join([f"{panel} is damaged:", *damage]))
