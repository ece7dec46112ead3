"""What every episode has: an oracle, a working folder and, at the end, a score."""

import json
import os
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from causalworld.base.errors import InputError
from causalworld.base.output import new_path, scratch_folder
from causalworld.benchmark.episodes.folders import make_readable, move_tree, remove_tree
from causalworld.benchmark.episodes.record import SUBMISSION, Outcome, Result, write_result
from causalworld.benchmark.formats import AUDIT_LOG, LOGS, WORK
from causalworld.benchmark.host import is_unix
from causalworld.benchmark.oracle.laboratory import Laboratory, dollars, open_shared, prices_of
from causalworld.benchmark.oracle.ledger import DirectClient, Ledger
from causalworld.benchmark.oracle.server import serving
from causalworld.benchmark.rubric import Score
from causalworld.benchmark.rubric.rubrics import Rubric, RubricChoice, rubric_of
from causalworld.benchmark.rubric.scoring import score_files
from causalworld.formats.oracle_client import Client
from causalworld.formats.sealed import AnswerKey, fingerprint_of, folder_of, read_tier, require_fingerprint
from causalworld.formats.sums import world_id

Policy = Callable[[Path, Client, Path], object]
"""Called with the release, a client for the oracle, and the folder in which to write `submission.json`."""


class Session:
    """One attempt at one world. `out` appears when it is finished, and not if it is only closed."""

    def __init__(
        self, world: Path, budget: str, out: Path | None, laboratory: Laboratory | None, rubric: Rubric
    ) -> None:
        dollars(budget)
        if not (world / "release").is_dir():
            raise InputError(f"{world} is not a world: it has no release/")
        if out and out.resolve().is_relative_to(world.resolve()):
            raise InputError(f"{out} is inside the world; choose a folder outside it")
        laboratory = laboratory or open_shared(world)
        require_fingerprint(world, laboratory.fingerprint, "the laboratory")
        if prices_of(laboratory.tier) != prices_of(tier := read_tier(world)):
            raise InputError(f"the laboratory has the tier {laboratory.tier!r}, and {world} has {tier!r}")
        laboratory = replace(laboratory, fingerprint=fingerprint_of(world))
        self.world = world
        self._world_id, self._budget, self.rubric = world_id(world), budget, rubric
        self._start = time.monotonic()
        with ExitStack() as stack:
            self.scratch = stack.enter_context(scratch_folder(remove_tree))
            self.record = stack.enter_context(new_path(out or self.scratch / "record"))
            self.work, self.socket = self.scratch / "work", self.scratch / "oracle.sock"
            self.work.mkdir()
            self.ledger = Ledger(laboratory, budget, self.record / LOGS)
            stack.enter_context(closing(self.ledger))
            self._oracle = stack.enter_context(ExitStack())
            self.client: Client = DirectClient(self.ledger)
            if is_unix():
                self.client = self._oracle.enter_context(serving(self.ledger, self.socket))
            self._stack = stack.pop_all()

    def finish(self, outcome: Outcome = "finished", error: str | None = None, **recorded: Any) -> Result:
        """Stop the oracle, score what is in the working folder, and publish the record with these fields."""
        with self._stack:
            self._oracle.close()
            if self.ledger.faults:
                outcome, error = "fault", self.ledger.faults[0]
            make_readable(self.work)
            points = self._score(outcome)
            move_tree(self.work, self.record / WORK)
            result = Result(
                world_id=self._world_id,
                budget=self._budget,
                outcome=outcome,
                score=points,
                spent=self.ledger.spent,
                rubric=self.rubric.version,
                world=_readable(str(self.world.absolute())),
                seconds=round(time.monotonic() - self._start, 3),
                error=error and _readable(error),
                **recorded,
            )
            write_result(self.record, result)
        return result

    def close(self) -> None:
        """Drop an unfinished session. After `finish`, it does nothing."""
        # As if by an error, or the record would be published.
        self._stack.__exit__(GeneratorExit, GeneratorExit(), None)

    def _score(self, outcome: Outcome) -> Score | None:
        submission = self.work / SUBMISSION
        if outcome == "fault":
            return None
        if outcome == "finished" and os.path.lexists(submission):
            return score_files(
                AnswerKey.read(self.world), submission, self.record / LOGS / AUDIT_LOG, self.rubric
            )
        cause = "the agent crashed" if outcome == "crashed" else f"the agent wrote no {SUBMISSION}"
        return Score(rubric_version=self.rubric.version, status="no_submission", cause=cause)


def _readable(text: str) -> str:
    """A file's name may not be UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def run_policy(
    world: str | Path,
    policy: Policy,
    budget: str = "full-program",
    out: str | Path | None = None,
    *,
    laboratory: Laboratory | None = None,
    rubric: RubricChoice = None,
) -> Result:
    """Run trusted code in this process, with no sandbox and no limits but the budget.

    Args:
        world: A folder written by `generate`.
        policy: A function of the release's folder, a client for the oracle, and the folder in which to write
            `submission.json`. If it raises, the outcome is "crashed".
        budget, laboratory, rubric: As for `Episode`.
        out: A new folder for the record. Without one, none is kept.
    """
    world = folder_of(world)
    rubric = rubric_of(world, rubric)
    with closing(Session(world, budget, Path(out) if out else None, laboratory, rubric)) as session:
        try:
            policy(session.world / "release", session.client, session.work)
        except Exception:
            return session.finish("crashed", traceback.format_exc())
        # The working folder is about to move, so what names it by its whole path would be lost.
        submission, folder = session.work / SUBMISSION, json.dumps(f"{session.work}{os.sep}")[:-1].encode()
        if submission.is_file() and not submission.is_symlink() and folder in submission.read_bytes():
            submission.write_bytes(submission.read_bytes().replace(folder, b'"'))
        return session.finish()
