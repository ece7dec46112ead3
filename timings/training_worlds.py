"""How much faster a warm process makes a new training world than a cold one. The target is 10 times.

    python timings/training_worlds.py

Both make a whole world on disk from a fresh seed. The cold one is `causalworld generate` as a process, which
finds no compiled program on disk. One that does find them is timed too.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from causalworld.formats.recipe import Recipe
from causalworld.recipes import build

PEOPLE, PROTEINS, VARIANTS = 2_000, 100, 512
TARGET = 10
COLD_RUNS, WARM_RUNS = 3, 15
# Each count of drivers is a program of its own, which a process compiles once.
DRIVERS = 3


def process(compiled: Path, out: Path) -> None:
    sizes = f"--participants {PEOPLE} --proteins {PROTEINS} --variants {VARIANTS} --drivers {DRIVERS}".split()
    command = [sys.executable, "-m", "causalworld", "generate", str(out), *sizes]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(compiled)}
    subprocess.run(command, check=True, capture_output=True, env=environment)


def warm(out: Path) -> None:
    recipe = Recipe(
        participants=PEOPLE, model={"proteins": PROTEINS, "variants": VARIANTS, "drivers": DRIVERS}
    )
    build(recipe).save(out, **recipe.presentation)


def clocks() -> np.ndarray:
    """The clock, and the CPU time of this process and its children."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def seconds(make: Callable[[Path], None], out: Path) -> np.ndarray:
    start = clocks()
    make(out)
    return clocks() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        warm(folder / "first")
        colds, cached, warms = [], [], []
        # Taken in turns, so that other work on the machine slows all alike.
        for run in range(COLD_RUNS):
            generate = partial(process, folder / f"compiled{run}")
            colds.append(seconds(generate, folder / f"cold{run}"))
            cached.append(seconds(generate, folder / f"cached{run}"))
            warms += [seconds(warm, folder / f"warm{run}-{each}") for each in range(WARM_RUNS // COLD_RUNS)]
    slow, on_disk, fast = (np.median(each, axis=0) for each in (colds, cached, warms))
    print(f"{PEOPLE:,} people, {PROTEINS} proteins, {VARIANTS} variants; {os.cpu_count()} cores")
    print("cold  {:6.2f} s  {:6.2f} s of CPU  (median of {})".format(*slow, COLD_RUNS))
    print("      {:6.2f} s  {:6.2f} s of CPU  with compiled programs on disk".format(*on_disk))
    print("warm  {:6.2f} s  {:6.2f} s of CPU  (median of {})".format(*fast, WARM_RUNS))
    print(
        "ratio {:6.1f}    {:6.1f}           (target: at least {} by the clock)".format(*slow / fast, TARGET)
    )
    sys.exit(int(slow[0] / fast[0] < TARGET))


if __name__ == "__main__":
    main()
