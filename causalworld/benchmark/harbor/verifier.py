"""Turns a score into Harbor's reward. Usage: python -m <this module> WORLD SUBMISSION AUDIT OUT RUBRIC"""

import json
import sys
from pathlib import Path

from causalworld.base.errors import InputError
from causalworld.benchmark.rubric import score


def verify(world: Path, submission: Path, audit: Path, out: Path, rubric: str | None = None) -> None:
    """A fault of ours writes no reward, which Harbor reports as an error and not as a zero."""
    points = score(world, submission, audit, rubric=rubric)
    if any(json.loads(line)["status"] == "fault" for line in audit.read_text().splitlines()):
        raise InputError(f"the oracle failed during this trial; see {audit}")
    (out / "score.json").write_text(points.model_dump_json(indent=2))
    (out / "reward.json").write_text(json.dumps({"reward": round(points.TOTAL / 100, 4)}))


if __name__ == "__main__":
    world, submission, audit, out = map(Path, sys.argv[1:5])
    verify(world, submission, audit, out, sys.argv[5])
