"""Time `causalworld certify` against `causalworld generate`, on a world of full size.

Exits with 1 if certifying takes more CPU time than generating, or if a hundred times the proteins
makes it take half as long again.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import causalworld as cw

FEW, MANY = 300, 30_000
MOST_GROWTH = 1.5


def command_seconds(*arguments: object) -> float:
    """A command's CPU time, with its imports and compiling."""
    before = os.times()
    command = [sys.executable, "-m", "causalworld", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"{arguments[0]:<9} {seconds:5.1f} s of CPU, {after.elapsed - before.elapsed:5.1f} s by the clock")
    return seconds


def certify_seconds(proteins: int) -> float:
    """For a world that is built already."""
    disease = cw.models.cardiac(drivers=3, proteins=proteins)
    world = cw.World(cw.compose(disease, *(trap() for trap in cw.traps.PAPER)), seed=1)
    cw.identification.certify(world, "T1")  # compiles, and imports the libraries
    start = time.process_time()
    cw.identification.certify(world)
    seconds = time.process_time() - start
    print(f"{proteins:>6,} proteins {seconds:5.1f} s of CPU")
    return seconds


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        world = Path(scratch) / "world"
        generating = command_seconds("generate", world, "--seed", 1)
        share = command_seconds("certify", world, "--json") / generating
    few = certify_seconds(FEW)
    growth = certify_seconds(MANY) / few
    print(f"certify / generate {share:.2f}; {MANY:,} / {FEW} proteins {growth:.2f}")
    return int(share > 1 or growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
