"""The folder that an episode leaves."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes.limits import Limits
from causalworld.benchmark.formats import RESULT, Stored, read_stored
from causalworld.benchmark.rubric import Score
from causalworld.benchmark.rubric.rubrics import find_rubric
from causalworld.formats.sealed import read_json

SCORE, TRANSCRIPT = "score.json", "transcript.jsonl"
SUBMISSION = "submission.json"

Outcome = Literal["finished", "crashed", "fault"]
_Count = Annotated[int, Field(gt=-(2**63), lt=2**63)]  # or no mean could be taken


class Usage(BaseModel, frozen=True):
    """What a model used, in one turn or in many. Tokens are as its provider counts them, and 0 if it does not.

    Args:
        prompt_tokens: The tokens that it read.
        completion_tokens: The tokens that it wrote, with its reasoning.
        reasoning_tokens: The tokens that it spent on reasoning.
        seconds: The time spent waiting for it.
        compactions: How often its context was made shorter.
    """

    prompt_tokens: _Count = 0
    completion_tokens: _Count = 0
    reasoning_tokens: _Count = 0
    seconds: float = 0.0
    compactions: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: value + getattr(other, name) for name, value in self})


class Player(BaseModel, frozen=True):
    """Which model played an episode.

    Args:
        model: Its name.
        endpoint: The address that served it.
        settings: Those of each request.
    """

    model: str
    endpoint: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)


class Result(Stored, frozen=True):
    """How an episode went.

    Attributes:
        format_version: That of the stored record.
        world_id: The world's id, which gives nothing of it away.
        budget: The budget's name.
        outcome: "finished", "crashed" or "fault". A crash scores 0. A fault is not the agent's.
        score: The points. It is None after a fault.
        spent: The dollars spent on experiments.
        turns: How many were played.
        error: What went wrong, if anything did.
        rubric: The version that scored it.
        world: The folder in which the world then was.
        seconds: The whole episode's time.
        player: Which model played. A trusted policy has none, nor `limits` or `usage`.
        limits: Those that it played under.
        usage: The sum over its turns.
        finish_reasons: How many of the model's replies ended for each reason.
    """

    world_id: str
    budget: str
    outcome: Outcome
    score: Score | None = None
    spent: int = 0
    turns: int = 0
    error: str | None = None
    rubric: str = "0.9"
    world: str | None = None
    seconds: float | None = None
    player: Player | None = None
    limits: Limits | None = None
    usage: Usage | None = None
    finish_reasons: dict[str, int] = Field(default_factory=dict)

    @property
    def reward(self) -> float | None:
        """The score over 100, for training, or None after a fault. Rubric 0.9 floors it, and 2.0 bounds it at -2."""
        if self.score is None:
            return None
        return self._reward(self.score.TOTAL if self.score.unfloored is None else self.score.unfloored)

    @property
    def component_rewards(self) -> dict[str, float]:
        """Each of the score's components over 100, as denser rewards. A fault has none."""
        names = find_rubric(self.rubric).components if self.score else ()
        return {name: self._reward(getattr(self.score, name)) for name in names}

    def _reward(self, points: float) -> float:
        """Any bound favours risk near it, so this one bends only where no estimate of a plausible size can reach."""
        return -2 - 100 / points if points < -100 and find_rubric(self.rubric).estimates else points / 100


class Turn(BaseModel, frozen=True):
    """A line of the transcript. Turn 0 is the brief, and `seconds` is the time that the code ran for."""

    turn: int
    code: str | None = None
    remarks: str | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    seconds: float | None = None
    output: str
    remaining_budget: int
    remaining_turns: int
    done: bool


def write_result(record: Path, result: Result) -> None:
    if result.score:
        (record / SCORE).write_text(result.score.model_dump_json(indent=2), encoding="utf-8")
    (record / RESULT).write_text(result.model_dump_json(indent=2, exclude={"score"}), encoding="utf-8")


def read_turns(record: Path) -> list[Turn]:
    """A trusted policy has none."""
    path = record / TRANSCRIPT
    try:
        # An agent's text may hold half a character, which pydantic's own parser refuses.
        return [Turn.model_validate(json.loads(line)) for line in path.read_bytes().splitlines()]
    except FileNotFoundError:
        return []
    except ValueError as error:
        raise InputError(f"{path} is damaged: {str(error).splitlines()[0]}") from None


def read_result(record: Path) -> Result:
    result = read_stored(record / RESULT, Result)
    if result.outcome == "fault":
        return result
    points = read_json(record / SCORE, Score)
    if points.rubric_version != result.rubric:
        raise InputError(
            f"{record / SCORE} is by rubric {points.rubric_version}, and its episode by {result.rubric}"
        )
    return result.model_copy(update={"score": points})
