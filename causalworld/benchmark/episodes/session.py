"""What every episode has: an oracle, a working folder and, at the end, a score."""

import os
import tempfile
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from causalworld.benchmark import rubric
from causalworld.benchmark.episodes.folders import disarm, move_tree, remove_tree
from causalworld.benchmark.episodes.record import LOGS, SUBMISSION, WORK, Outcome, Result, write_result
from causalworld.benchmark.host import is_unix
from causalworld.benchmark.oracle.direct import DirectClient
from causalworld.benchmark.oracle.laboratory import Laboratory, dollars, open_world
from causalworld.benchmark.oracle.ledger import AUDIT_LOG, Ledger
from causalworld.benchmark.oracle.server import serving
from causalworld.core.errors import InputError
from causalworld.core.output import new_path
from causalworld.formats.oracle_client import Client
from causalworld.formats.sums import world_id

Policy = Callable[[Path, Client, Path], object]
"""Called with the release, a client for the oracle, and the folder in which to write `submission.json`."""


class Session:
    """One attempt at one world. `out` appears when it is finished, and not if it is only closed."""

    def __init__(self, world: Path, budget: str, out: Path | None, laboratory: Laboratory | None) -> None:
        dollars(budget)
        if not (world / "release").is_dir():
            raise InputError(f"{world} is not a world: it has no release/")
        if out and out.resolve().is_relative_to(world.resolve()):
            raise InputError(f"{out} is inside the world; choose a folder outside it")
        self.world = world
        self._world_id, self._budget = world_id(world), budget
        with ExitStack() as stack:
            self.scratch = Path(tempfile.mkdtemp(prefix="episode-"))
            stack.callback(remove_tree, self.scratch)
            self.record = stack.enter_context(new_path(out or self.scratch / "record"))
            self.work, self.socket = self.scratch / "work", self.scratch / "oracle.sock"
            self.work.mkdir()
            self.ledger = Ledger(laboratory or open_world(world), budget, self.record / LOGS)
            stack.enter_context(closing(self.ledger))
            self._oracle = stack.enter_context(ExitStack())
            self.client: Client = DirectClient(self.ledger)
            if is_unix():
                self.client = self._oracle.enter_context(serving(self.ledger, self.socket))
            self._stack = stack.pop_all()

    def finish(self, outcome: Outcome = "finished", error: str | None = None, turns: int = 0) -> Result:
        """Stop the oracle, score what is in the working folder, and publish the record."""
        with self._stack:
            self._oracle.close()
            if self.ledger.faults:
                outcome, error = "fault", self.ledger.faults[0]
            disarm(self.work)
            score = self._score(outcome)
            move_tree(self.work, self.record / WORK)
            result = Result(
                world_id=self._world_id,
                budget=self._budget,
                outcome=outcome,
                score=score,
                spent=self.ledger.spent,
                turns=turns,
                # An error may quote a file name that is not UTF-8.
                error=error and error.encode(errors="backslashreplace").decode(),
            )
            write_result(self.record, result)
        return result

    def close(self) -> None:
        """Drop an unfinished session. After `finish`, it does nothing."""
        self._stack.__exit__(GeneratorExit, GeneratorExit(), None)

    def _score(self, outcome: Outcome) -> rubric.Score | None:
        submission = self.work / SUBMISSION
        if outcome == "fault":
            return None
        if outcome == "crashed":
            return rubric.Score(status="no_submission", cause="the agent crashed")
        if not os.path.lexists(submission):
            return rubric.Score(status="no_submission", cause=f"the agent wrote no {SUBMISSION}")
        return rubric.score(self.world, submission, self.record / LOGS / AUDIT_LOG)


def run_policy(
    world: str | Path,
    policy: Policy,
    budget: str = "full-program",
    out: str | Path | None = None,
    *,
    laboratory: Laboratory | None = None,
) -> Result:
    """Run trusted code in this process, with no sandbox and no limits but the budget.

    With a `laboratory`, as for `Episode`, the world is neither loaded nor checked again.
    """
    with closing(Session(Path(world), budget, Path(out) if out else None, laboratory)) as session:
        try:
            policy(session.world / "release", session.client, session.work)
        except Exception:
            return session.finish("crashed", traceback.format_exc())
        return session.finish()
