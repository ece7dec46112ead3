"""Runs one model over a panel. Run again, it plays the episodes that have no score yet."""

import json
import re
import threading
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from queue import SimpleQueue

from causalworld.base.errors import InputError
from causalworld.base.output import holding
from causalworld.base.progress import Progress, unreported
from causalworld.benchmark.episodes import Endpoint, Episode, Limits, Result, play
from causalworld.benchmark.episodes.chat import player_at
from causalworld.benchmark.formats import RESULT, read_stored
from causalworld.benchmark.oracle.laboratory import BUDGETS, dollars
from causalworld.benchmark.panel.layout import Panel, clear_fault, has_score, rubric_for
from causalworld.benchmark.rubric.rubrics import RubricChoice

_NOT_IN_A_NAME = re.compile(r"[^\w.+-]+|^[.-]+")


class _Abandoned(Exception):
    """Nobody is waiting for this episode any more."""


def run_model(
    path: str | Path,
    endpoint: Endpoint,
    budgets: Sequence[str] = tuple(BUDGETS),
    *,
    repeats: int = 1,
    concurrency: int = 1,
    entrant: str | None = None,
    split: str | None = None,
    limits: Limits | None = None,
    isolated: bool = True,
    rubric: RubricChoice = None,
    progress: Progress = unreported,
) -> list[Result]:
    """Play a model's episodes that have no score yet, and return their results.

    If the endpoint fails an episode's first request, no more are begun, and `InputError` is raised.

    Args:
        path: The panel's folder.
        endpoint: The model, and the settings of each request.
        budgets: Each world is played with each of these.
        repeats: How many times. A later call may ask for more.
        concurrency: How many episodes run at once.
        entrant: The name on the leaderboard. By default the model's.
        split: `development` or `held-out`. By default both.
        progress: Called with the episodes that are done, and their total.
        limits, isolated, rubric: As for `Episode`.
    """
    for budget in budgets:
        dollars(budget)
    if min(repeats, concurrency) < 1:
        raise InputError(f"repeats and concurrency must be at least 1, not {repeats} and {concurrency}")
    entrant, limits = entrant_name(endpoint.model, entrant), limits or Limits()
    panel = Panel(Path(path).absolute())
    rubric = rubric_for(panel, split, rubric)
    wanted = {
        panel.record(entrant, budget, world, repeat=repeat, rubric=rubric): (world, budget)
        for world, budget, repeat in product(panel.worlds(split), budgets, range(1, repeats + 1))
    }

    errors, abandoned, finished = list[Exception](), threading.Event(), SimpleQueue[Result | None]()

    def each_turn(done: int, total: int) -> None:
        if abandoned.is_set():
            raise _Abandoned

    def play_some() -> None:
        """After an error no more are begun. Those that have begun are finished, since their tokens are paid for."""
        try:
            while not (errors or abandoned.is_set()) and (record := next(waiting, None)):
                episode = Episode(*wanted[record], limits=limits, isolated=isolated, rubric=rubric)
                clear_fault(record)
                finished.put(play(episode, endpoint, record, progress=each_turn))
        except Exception as error:
            errors.append(error)
        finally:
            finished.put(None)

    folder = panel.path / rubric.runs / entrant
    folder.mkdir(parents=True, exist_ok=True)
    with holding(folder, f"another command is playing {entrant} on {path}"):
        _require_same_terms(folder, endpoint, limits)
        left = [record for record in wanted if not has_score(record)]
        waiting, results = iter(left), list[Result]()
        progress(len(wanted) - len(left), len(wanted))
        try:
            # An executor's threads are no daemons, so Ctrl-C would wait for a reply.
            for _ in left[:concurrency]:
                threading.Thread(target=play_some, daemon=True).start()
            for _ in left[:concurrency]:
                while result := finished.get():
                    results.append(result)
                    progress(len(wanted) - len(left) + len(results), len(wanted))
        finally:
            abandoned.set()
    if errors:
        raise errors[0]
    return results


def entrant_name(model: str, chosen: str | None) -> str:
    if chosen is not None and (_NOT_IN_A_NAME.search(chosen) or not chosen):
        raise InputError(f"the entrant's name {chosen!r} is a folder's: use letters, digits and ._+-")
    return chosen or _NOT_IN_A_NAME.sub("_", model) or "model"


def _require_same_terms(folder: Path, endpoint: Endpoint, limits: Limits) -> None:
    """One entrant's mean must not mix two models. The address may change, as a local server's port does."""
    player = json.loads(player_at(endpoint).model_dump_json())
    for path in sorted(folder.glob(f"*/world-*/{RESULT}")):
        earlier = read_stored(path, Result)
        same = {
            "another model": earlier.player and earlier.player.model == player["model"],
            "other settings": earlier.player and earlier.player.settings == player["settings"],
            "other limits": earlier.limits == limits,
        }
        differences = [words for words, holds in same.items() if not holds]
        if differences and has_score(path.parent):
            raise InputError(
                f"{path.parent} was played with {differences[0]}; give those again, or another name with --entrant"
            )
