"""A panel on disk: `panel.json`, `worlds/NAME/` and `runs/ENTRANT/BUDGET/NAME/`."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, Field

from causalworld.base.errors import InputError, unknown
from causalworld.base.output import holding
from causalworld.benchmark.episodes.record import SCORE
from causalworld.benchmark.formats import RESULT, Stored, read_stored
from causalworld.benchmark.rubric.rubrics import PAPER, Rubric, RubricChoice, find_rubric, rubric_of

INDEX = "panel.json"

Split = Literal["development", "held-out"]


class Member(BaseModel, frozen=True):
    """A world's name says nothing of it, for an agent may see that name."""

    name: Annotated[str, Field(pattern=r"^world-[0-9a-f]{12}$")]
    split: Split

    def folder(self, panel: Path) -> Path:
        return panel / "worlds" / self.name


class Index(Stored, frozen=True):
    worlds: Annotated[tuple[Member, ...], Field(min_length=1)]


class Panel:
    """A panel of worlds on disk.

    Args:
        path: A folder that `build` or `unpack` wrote.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._members = read_index(self.path).worlds

    def worlds(self, split: str | None = None) -> list[Path]:
        """The folders of its worlds, all of which must have been built.

        Args:
            split: "development" or "held-out". By default both.
        """
        if split not in (None, *get_args(Split)):
            raise unknown("split", split, get_args(Split))
        folders = [each.folder(self.path) for each in self._members if split in (None, each.split)]
        if missing := [folder for folder in folders if not folder.is_dir()]:
            raise InputError(f"{missing[0]} is missing; `causalworld panel build` finishes a panel")
        return folders

    def record(
        self, entrant: str, budget: str, world: Path, *, repeat: int = 1, rubric: RubricChoice = None
    ) -> Path:
        """The folder in which the leaderboard looks for an episode's record.

        Args:
            entrant: The name on the leaderboard.
            budget: The budget's name.
            world: One of `worlds()`.
            repeat: Which attempt it is, counted from 1.
            rubric: The version that it is played under. Each has its own folder. By default the world's.
        """
        name = world.name if repeat == 1 else f"{world.name}.{repeat}"
        return self.path / rubric_of(world, rubric).runs / entrant / budget / name


def rubric_for(panel: Panel, split: str | None, chosen: RubricChoice) -> Rubric:
    """The one rubric by which these worlds are ranked."""
    worlds = panel.worlds(split)
    if keyless := [world for world in worlds if not (world / "sealed").is_dir()]:
        raise InputError(f"{keyless[0]} has no answer key; play and rank the rest with --split development")
    # A panel's worlds share one recipe, so they agree.
    return rubric_of(worlds[0], chosen) if worlds else find_rubric(chosen or PAPER)


def played_repeats(first: Path) -> list[Path]:
    """The records that exist of one episode, given where its first belongs."""
    later = [path for path in first.parent.glob(f"{first.name}.*") if path.suffix[1:].isdigit()]
    return [path for path in [first, *sorted(later)] if path.is_dir()]


def has_score(record: Path) -> bool:
    return (record / SCORE).exists()


def clear_fault(record: Path) -> None:
    """Make room to play again an episode that has a record and no score."""
    if (record / RESULT).exists() and not has_score(record):
        shutil.rmtree(record)


def read_index(path: Path) -> Index:
    if not (path / INDEX).is_file():
        packed = "; unpack it first" if (path / "manifests").is_dir() else ""
        raise InputError(f"{path} is not a panel: it has no {INDEX}{packed}")
    return read_stored(path / INDEX, Index)


@contextmanager
def working_on(panel: Panel) -> Iterator[None]:
    """Hold the panel against other commands, and clear away what a killed one left half written."""
    with holding(panel.path, f"another command is working on {panel.path}"):
        for partial in panel.path.glob("worlds/.partial-*"):
            shutil.rmtree(partial)
        yield
