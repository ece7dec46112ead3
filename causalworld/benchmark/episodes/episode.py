"""The turn-by-turn protocol."""

import json
import os
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from causalworld.benchmark.episodes import bubblewrap
from causalworld.benchmark.episodes.brief import write_brief
from causalworld.benchmark.episodes.limits import Limits
from causalworld.benchmark.episodes.record import SUBMISSION, TRANSCRIPT, Outcome, Result
from causalworld.benchmark.episodes.sandbox import Sandbox
from causalworld.benchmark.episodes.session import Session
from causalworld.benchmark.host import require_linux
from causalworld.benchmark.oracle import data_use
from causalworld.benchmark.oracle.laboratory import Laboratory, dollars, open_world
from causalworld.core.errors import InputError


@dataclass(frozen=True)
class Observation:
    """All that an agent is told: the brief at first, and then what its code printed. Never the score."""

    output: str
    remaining_budget: int
    remaining_turns: int
    done: bool

    def __str__(self) -> str:
        left = f"[${self.remaining_budget:,} and {self.remaining_turns} turns left]"
        return f"{self.output.rstrip()}\n\n{left}".lstrip("\n")


class Episode:
    """An agent's attempts at one world. `reset` starts one, and `step` runs a turn's Python.

    With `isolated=False` that Python can read the answer key and whatever else you can.
    A `laboratory`, from `Laboratory.of(world)`, saves loading the world and checking its sums again.
    """

    def __init__(
        self,
        world: str | Path,
        budget: str = "full-program",
        *,
        limits: Limits | None = None,
        isolated: bool = True,
        laboratory: Laboratory | None = None,
    ) -> None:
        require_linux("an agent's episode")
        dollars(budget)
        self._world = Path(world)
        if isolated:
            bubblewrap.require_working()
            bubblewrap.require_hidden(self._world, Path(tempfile.gettempdir()))
        self._budget = budget
        self._limits = limits or Limits()
        self._isolated = isolated
        self._laboratory = laboratory or open_world(self._world)
        self._running: tuple[Session, Sandbox] | None = None
        self._result: Result | None = None
        self._turn = 0

    def reset(self, out: str | Path | None = None) -> Observation:
        """Start afresh. The record of this attempt appears at `out` when it ends."""
        self.close()
        if out and self._isolated:
            bubblewrap.require_hidden(Path(out))
        self._result, self._turn = None, 0
        brief = write_brief(self._world / "release", self._budget, self._limits)
        session = Session(self._world, self._budget, Path(out) if out else None, self._laboratory)
        try:
            self._running = session, Sandbox(session, self._limits, self._isolated)
        except BaseException:
            session.close()
            raise
        return self._observe(session, brief, done=False)

    def step(self, code: str, *, remarks: str | None = None) -> Observation:
        """Run one block of Python. `remarks`, such as a model's whole reply, go into the transcript."""
        session, sandbox = self._require_running()
        self._turn += 1
        try:
            output = sandbox.run(code)
        except OSError as error:
            observation = self._observe(session, "[the sandbox failed]", True, code=code, remarks=remarks)
            self.end("fault", f"turn {self._turn} could not be run: {error}")
            return observation
        data_use.review_turn(session.ledger.data_use, self._turn, code, output)
        done = os.path.lexists(session.work / SUBMISSION) or self._turn >= self._limits.turns
        observation = self._observe(session, output, done, code=code, remarks=remarks)
        if done:
            self.end("finished")
        return observation

    def end(self, outcome: Outcome, error: str | None = None) -> Result:
        """End the attempt now, as when the agent has crashed between turns."""
        session, _ = self._require_running()
        self._running = None
        self._result = session.finish(outcome, error, self._turn)
        return self._result

    @property
    def result(self) -> Result:
        """How the last attempt went, once it has ended."""
        if self._result is None:
            raise InputError("the episode has no result until it has ended")
        return self._result

    def close(self) -> None:
        """Drop an attempt that has not ended."""
        if self._running:
            self._running[0].close()
            self._running = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_running(self) -> tuple[Session, Sandbox]:
        if self._running is None:
            raise InputError("the episode is not running; call reset() first")
        return self._running

    def _observe(self, session: Session, output: str, done: bool, **sent: str | None) -> Observation:
        remaining = session.ledger.balance()["remaining"]
        observation = Observation(output, remaining, self._limits.turns - self._turn, done)
        with (session.record / TRANSCRIPT).open("a") as transcript:
            print(json.dumps({"turn": self._turn, **sent, **asdict(observation)}), file=transcript)
        return observation
