"""The turn-by-turn protocol."""

import asyncio
import json
import tempfile
import threading
import time
from collections import Counter
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes import bubblewrap
from causalworld.benchmark.episodes.brief import write_brief
from causalworld.benchmark.episodes.endings import ending_of
from causalworld.benchmark.episodes.limits import Limits
from causalworld.benchmark.episodes.record import (
    SUBMISSION,
    TRANSCRIPT,
    Outcome,
    Player,
    Result,
    Turn,
    Usage,
)
from causalworld.benchmark.episodes.sandbox import Sandbox
from causalworld.benchmark.episodes.session import Session
from causalworld.benchmark.host import require_linux
from causalworld.benchmark.oracle import data_use
from causalworld.benchmark.oracle.laboratory import Laboratory, dollars, open_shared
from causalworld.benchmark.rubric.files import relative_path
from causalworld.benchmark.rubric.notes import Notes
from causalworld.benchmark.rubric.rubrics import RubricChoice, find_rubric, rubric_of
from causalworld.formats.sealed import folder_of

_NO_CODE = "Your reply held no fenced block of Python, so nothing was run."
_CUT_OFF = "Your reply was cut off before a block of Python was complete, so nothing was run. Write less."


@dataclass(frozen=True)
class Observation:
    """All that an agent is told in a turn. It never holds the score.

    Attributes:
        output: The brief at first, and then what the agent's code printed.
        remaining_budget: In dollars.
        remaining_turns: How many more it may take.
        done: Whether the episode has ended.
    """

    output: str
    remaining_budget: int
    remaining_turns: int
    done: bool

    def __str__(self) -> str:
        left = f"[${self.remaining_budget:,} and {self.remaining_turns} turns left]"
        return f"{self.output.rstrip()}\n\n{left}".lstrip("\n")


@dataclass(frozen=True)
class _Attempt:
    session: Session
    sandbox: Sandbox
    player: Player | None
    turns: list[Turn]


class Episode:
    """An agent's attempts at one world. `reset` starts one, and `step` runs a turn's Python.

    Args:
        world: A folder written by `generate`. Episodes of one world share one loaded copy of it.
        budget: `observational`, `single-experiment` or `full-program`.
        limits: On the agent's turns and its code. By default `Limits()`.
        isolated: If False there is no sandbox, and the agent's code can read the key and whatever else you can.
        laboratory: What the oracle sells, as from `Laboratory.of(world, traps)`. The episode then checks no sums.
        rubric: As for `score`. By default the world chooses.

    >>> import causalworld as cw
    >>> world = cw.World(cw.models.cardiac(drivers=1, proteins=100, variants=512), seed=1)
    >>> from causalworld.benchmark.episodes import Episode
    >>> world.save("w1", participants=300)
    >>> with Episode("w1", isolated=False) as episode:  # Only for code that you trust.
    ...     brief = episode.reset().output
    ...     episode.step("print(6 * 7)").output.strip()
    '42'
    """

    _attempt: _Attempt | None
    _result: Result | None
    _held: ExitStack
    _busy: "threading.RLock"

    def __init__(
        self,
        world: str | Path,
        budget: str = "full-program",
        *,
        limits: Limits | None = None,
        isolated: bool = True,
        laboratory: Laboratory | None = None,
        rubric: RubricChoice = None,
    ) -> None:
        self._set_terms(budget, limits, isolated, rubric)
        world = folder_of(world)
        if isolated:
            bubblewrap.require_hidden(world)
        self._world = world, laboratory or open_shared(world)
        rubric_of(world, rubric)

    def reset(self, out: str | Path | None = None, *, player: Player | None = None) -> Observation:
        """Start a new attempt, and return the brief.

        Args:
            out: A new folder, where the record appears when the attempt ends. Without one, none is kept.
            player: Which model plays, for the record.
        """
        with self._busy, ExitStack() as stack:
            if out and self._isolated:
                bubblewrap.require_hidden(Path(out))
            world, laboratory = stack.enter_context(self._use_world())
            self.close()
            self._result = None
            rubric = rubric_of(world, self._rubric)
            brief = write_brief(world / "release", self._budget, self._limits, rubric)
            session = Session(world, self._budget, Path(out) if out else None, laboratory, rubric)
            stack.enter_context(closing(session))
            sandbox = stack.enter_context(closing(Sandbox(session, self._limits, self._isolated)))
            attempt = _Attempt(session, sandbox, player, [])
            observation = self._observe(attempt, brief, done=False)
            self._attempt, self._held = attempt, stack.pop_all()
            return observation

    def step(
        self,
        code: str | None,
        *,
        remarks: str | None = None,
        reasoning: str | None = None,
        finish_reason: str | None = None,
        usage: Usage | None = None,
    ) -> Observation:
        """Play one turn. The episode ends on a submission that parses, or with its last turn.

        Args:
            code: A block of Python. With None, as `find_code` may return, the agent is told that it sent none.
            remarks: The model's whole reply. This and the rest only go into the record.
            reasoning: What it thought first.
            finish_reason: Why its reply ended, such as `stop` or `length`.
            usage: Its tokens and time.
        """
        sent = {"remarks": remarks, "reasoning": reasoning, "finish_reason": finish_reason, "usage": usage}
        return self._step(code, sent, threading.Event())

    def _step(self, code: str | None, sent: dict[str, Any], cancelled: threading.Event) -> Observation:
        with self._busy:
            attempt = self._require_running()
            turn, start = len(attempt.turns), time.monotonic()
            sent = sent | {"code": code, "reasoning": sent["reasoning"] or None}
            try:
                no_code = _CUT_OFF if ending_of(sent["finish_reason"]) == "cut off" else _NO_CODE
                output = no_code if code is None else attempt.sandbox.run(code, self._limits, cancelled)
            except OSError as error:
                observation = self._observe(attempt, "[the sandbox failed]", True, **sent)
                self.end("fault", f"turn {turn} could not be run: {error}")
                return observation
            seconds = round(time.monotonic() - start, 3)
            data_use.review_turn(attempt.session.ledger.data_use, turn, code or "", output)
            try:
                done = _has_submitted(attempt.session)
            except InputError as error:
                done, output = False, f"{output}\n[not submitted: {error}. Write it again.]"
            done = done or turn >= self._limits.turns
            observation = self._observe(attempt, output, done, seconds=seconds, **sent)
            if done and cancelled.is_set():
                self.end("fault", f"turn {turn} was cancelled")
            elif done:
                self.end("finished")
            return observation

    def end(self, outcome: Outcome, error: str | None = None) -> Result:
        """End the attempt now, as when the agent has crashed between turns.

        Args:
            outcome: "finished" scores what was submitted. "crashed" scores 0. A "fault" is not the agent's, and has
                no score.
            error: What went wrong, for the record.
        """
        with self._busy:
            attempt, self._attempt = self._require_running(), None
            usages = [turn.usage for turn in attempt.turns if turn.usage]
            with self._held:
                attempt.sandbox.close()
                self._result = attempt.session.finish(
                    outcome,
                    error,
                    turns=len(attempt.turns) - 1,
                    player=attempt.player,
                    limits=self._limits,
                    usage=sum(usages, Usage()) if usages else None,
                    finish_reasons=Counter(filter(None, (turn.finish_reason for turn in attempt.turns))),
                )
            return self._result

    @property
    def result(self) -> Result:
        """How the last attempt went, once it has ended."""
        if self._result is None:
            raise InputError("the episode has no result until it has ended")
        return self._result

    def close(self) -> None:
        """Drop an attempt that has not ended."""
        with self._busy:
            self._attempt = None
            self._held.close()

    async def areset(self, out: str | Path | None = None, *, player: Player | None = None) -> Observation:
        """`reset`, to be awaited.

        Args:
            out, player: As for `reset`.
        """
        return await asyncio.to_thread(self.reset, out, player=player)

    async def astep(
        self,
        code: str | None,
        *,
        remarks: str | None = None,
        reasoning: str | None = None,
        finish_reason: str | None = None,
        usage: Usage | None = None,
    ) -> Observation:
        """`step`, to be awaited. It runs on a thread of the loop's default executor, and cancelling it stops the code.

        Args:
            code, remarks, reasoning, finish_reason, usage: As for `step`.
        """
        sent = {"remarks": remarks, "reasoning": reasoning, "finish_reason": finish_reason, "usage": usage}
        cancelled = threading.Event()
        try:
            return await asyncio.to_thread(self._step, code, sent, cancelled)
        finally:
            cancelled.set()

    async def aclose(self) -> None:
        """`close`, to be awaited. A turn that is still running ends first."""
        await asyncio.to_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _set_terms(self, budget: str, limits: Limits | None, isolated: bool, rubric: RubricChoice) -> None:
        require_linux("an agent's episode")
        dollars(budget)
        if isolated:
            bubblewrap.require_working()
            bubblewrap.require_hidden(Path(tempfile.gettempdir()))
        self._budget, self._rubric = budget, None if rubric is None else find_rubric(rubric)
        self._limits, self._isolated = limits or Limits(), isolated
        self._attempt, self._result, self._held = None, None, ExitStack()
        # A caller that stops waiting for a turn may close the episode while that turn still runs.
        self._busy = threading.RLock()

    def _use_world(self) -> AbstractContextManager[tuple[Path, Laboratory]]:
        """The world, for as long as one attempt lasts."""
        return nullcontext(self._world)

    def _require_running(self) -> _Attempt:
        if self._attempt is None:
            raise InputError("the episode is not running; call reset() first")
        return self._attempt

    def _observe(self, attempt: _Attempt, output: str, done: bool, **sent: Any) -> Observation:
        number, remaining = len(attempt.turns), attempt.session.ledger.balance()["remaining"]
        observation = Observation(output, remaining, self._limits.turns - number, done)
        attempt.turns.append(Turn(turn=number, **sent, **asdict(observation)))
        with (attempt.session.record / TRANSCRIPT).open("a") as transcript:
            print(json.dumps(attempt.turns[-1].model_dump()), file=transcript)
        return observation


def _has_submitted(session: Session) -> bool:
    """Raises `InputError` for a file that does not parse, or names a phenotype by a path that cannot be read."""
    path, proteins = session.work / SUBMISSION, frozenset(session.ledger.laboratory.proteins)
    # A link is no slip but a breach of the brief, and is scored as invalid.
    if path.is_symlink():
        return True
    if not path.exists():
        return False
    for name in session.rubric.read(path, proteins, Notes()).phenotype_files.values():
        if isinstance(name, str) and name.strip():
            relative_path(name.strip())
    return True
