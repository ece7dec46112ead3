"""The folder that an episode leaves."""

from pathlib import Path
from typing import Literal

from causalworld.benchmark.formats import Stored, read_stored
from causalworld.benchmark.rubric import Score
from causalworld.formats.sealed import read_json

RESULT, SCORE, TRANSCRIPT = "episode.json", "score.json", "transcript.jsonl"
LOGS, WORK = "oracle", "work"
SUBMISSION = "submission.json"

Outcome = Literal["finished", "crashed", "fault"]


class Result(Stored, frozen=True):
    """How an episode went. An agent that `crashed` scores 0. A `fault` is ours, and has no score."""

    world_id: str
    budget: str
    outcome: Outcome
    score: Score | None = None
    spent: int = 0
    turns: int = 0
    error: str | None = None


def write_result(record: Path, result: Result) -> None:
    if result.score:
        (record / SCORE).write_text(result.score.model_dump_json(indent=2), encoding="utf-8")
    (record / RESULT).write_text(result.model_dump_json(indent=2, exclude={"score"}), encoding="utf-8")


def read_result(record: Path) -> Result:
    result = read_stored(record / RESULT, Result)
    if result.outcome == "fault":
        return result
    return result.model_copy(update={"score": read_json(record / SCORE, Score)})
