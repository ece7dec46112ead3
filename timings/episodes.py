"""What a training run pays for episodes: a group's resets, a turn's imports, and memory and disk over many worlds.

    python timings/episodes.py [--worlds 500] [--only group,turn,flat]

The worlds are the stream's smallest.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil

from causalworld.benchmark.episodes import Episode, WorldStream
from causalworld.benchmark.episodes.folders import disk_use

GROUP, MOST_FOR_A_GROUP = 8, 3
IMPORTS = "import pandas, statsmodels.api"
TURNS, MOST_FOR_A_TURN = 30, 1 / 3
MOST_GROWTH = 1.05
RUNS = 3


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def group(stream: WorldStream, folder: Path, worlds: int) -> bool:
    """Copies of one saved world, so that neither side compiles or makes a world. Each has to load its own."""

    def resets(count: int, world: Path) -> float:
        shutil.copytree(folder / "world", world)
        with ExitStack() as stack:
            return seconds(lambda: [stack.enter_context(Episode(world)).reset() for _ in range(count)])

    stream.save(0, folder / "world")
    resets(1, folder / "first")
    pairs = [[resets(count, folder / f"{count}-{run}") for count in (1, GROUP)] for run in range(RUNS)]
    one, many = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"1 reset {one:.2f} s, {GROUP} resets {many:.2f} s: {many / one:.2f} times (at most {MOST_FOR_A_GROUP})"
    )
    return many / one <= MOST_FOR_A_GROUP


def turn(stream: WorldStream, folder: Path, worlds: int) -> bool:
    """Judged on the mean of a whole episode, whose first turn does the importing."""
    cold = partial(subprocess.run, [sys.executable, "-I", "-c", IMPORTS], check=True)
    colds, turns = [], []
    with stream.episode(0) as episode:
        episode.reset()
        for number in range(TURNS - 1):  # The last turn would also score the episode.
            if number % (TURNS // RUNS) == 0:
                colds.append(seconds(cold))
            turns.append(seconds(partial(episode.step, IMPORTS)))
    python, mean = statistics.median(colds), statistics.fmean(turns)
    print(
        f"cold Python {python:.2f} s, first turn {turns[0]:.2f} s, later turns {statistics.median(turns[1:]):.2f} s"
    )
    print(f"mean turn {mean:.2f} s: {mean / python:.2f} of a cold Python (at most {MOST_FOR_A_TURN:.2f})")
    return mean / python <= MOST_FOR_A_TURN


def flat(stream: WorldStream, folder: Path, worlds: int) -> bool:
    """The last fifth of the worlds against the second. The first fifth compiles each kind of world."""
    process, used = psutil.Process(), []
    for number in range(worlds):
        with stream.episode(number) as episode:
            episode.reset()
            episode.step(
                "request_experiment('knockdown', 'PROT_0001')\nopen('submission.json', 'w').write('{}')"
            )
        used.append((process.memory_info().rss / 2**20, disk_use(folder) / 2**20, process.num_fds()))
        if len(used) % (worlds // 20 or 1) == 0:
            print(
                f"world {len(used)}: {used[-1][0]:,.0f} MiB, after {time.process_time():,.0f} s of CPU",
                flush=True,
            )
    fifth, holds = worlds // 5, True
    for name, values in zip(
        ("MiB of memory", "MiB of disk", "open files"), zip(*used, strict=True), strict=True
    ):
        early, late = max(values[fifth : 2 * fifth]), max(values[-fifth:])
        print(f"{name}: {early:,.1f} by world {2 * fifth}, and {late:,.1f} by world {worlds}")
        holds &= late <= MOST_GROWTH * early
    return holds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=500)
    parser.add_argument("--only", default="group,turn,flat")
    arguments = parser.parse_args()
    met = []
    for check in (group, turn, flat):
        if check.__name__ in arguments.only.split(","):
            with tempfile.TemporaryDirectory() as scratch:
                tempfile.tempdir = scratch
                with WorldStream(seed=1) as stream:
                    met.append(check(stream, Path(scratch), arguments.worlds))
                tempfile.tempdir = None
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
