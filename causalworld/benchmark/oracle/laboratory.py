"""What an oracle has for sale, and the budgets that it is bought with."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import causalworld
from causalworld.base.errors import unknown
from causalworld.base.output import SUMS
from causalworld.core.experiments.kinds import experiments_of
from causalworld.formats.ids import molecule_ids
from causalworld.formats.sealed import fingerprint_of, folder_of, read_manifest, read_tier
from causalworld.formats.sums import require_one_world, require_whole

BUDGETS = {"observational": 0, "single-experiment": 450_000, "full-program": 2_000_000}

Payload = dict[str, Any]

running_programs = threading.RLock()
"""Held to build, load or ask a world. Episodes run on threads, and NumPyro has one stack of handlers for all."""


@dataclass(frozen=True)
class Laboratory:
    """A world, as the oracle sees it.

    Args:
        proteins: The ids of those that can be experimented on.
        answer: A function of an experiment's kind and a protein, which returns the payload. A screen has a
            sorted list of proteins.
        fingerprint: Any text that tells this world from others. It ties a log to the world that it was kept for.
        tier: The world's. "network" sells `screen` in place of `cell_perturbation`.
    """

    proteins: tuple[str, ...]
    answer: Callable[[str, Any], Payload]
    fingerprint: str
    tier: str = "standard"

    @classmethod
    def of(cls, world: str | Path, traps: Iterable[type["causalworld.Trap"]] = ()) -> Self:
        """Read `sealed/`, once. Every answer then comes from the world's own program.

        Args:
            world: A folder written by `generate`.
            traps: As for `load`. With any, all the world's sums are checked, as an episode would check them.
        """
        with running_programs:
            program = causalworld.load(world := folder_of(world), traps)
        (require_whole if traps else require_one_world)(world)
        return cls._of_program(program, world)

    @classmethod
    def _of_program(cls, program: "causalworld.World", world: Path) -> Self:
        """`program` must be what was saved at `world`."""

        def answer(kind: str, protein: Any) -> Payload:
            with running_programs:
                return program.experiment(kind, protein)

        proteins = tuple(molecule_ids(read_manifest(world).proteins))
        return cls(proteins, answer, fingerprint_of(world), read_tier(world))


def prices_of(tier: str) -> dict[str, int]:
    return {kind: experiment.price for kind, experiment in experiments_of(tier).items()}


def open_world(world: Path) -> Laboratory:
    """For a world whose release is about to be shown. A stray file there may be the answer key."""
    require_whole(world)
    return Laboratory.of(world)


def open_shared(world: Path) -> Laboratory:
    """As `open_world`, but one of the last few worlds is not checked and loaded again unless its files changed."""
    files = [path for half in ("release", "sealed") for path in (world / half).rglob("*")]
    found = {path: path.stat() for path in [*files, world / SUMS] if path.is_file()}
    state = frozenset((path, each.st_ino, each.st_size, each.st_mtime_ns) for path, each in found.items())
    with running_programs:
        return _open_once(world, state)


@lru_cache(maxsize=4)
def _open_once(world: Path, state: object) -> Laboratory:
    """`state` is only part of the cache's key."""
    return open_world(world)


def dollars(budget: str) -> int:
    if budget not in BUDGETS:
        raise unknown("budget", budget, BUDGETS)
    return BUDGETS[budget]
