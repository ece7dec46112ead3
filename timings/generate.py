"""Time the default `causalworld generate`, as a whole process, beside a writer that has no model.

    python timings/generate.py [--baseline SCRIPT] [--scale]

The two take turns, so that both meet the same load. Cold runs start with no compiled program on disk.
Exits with 1 if a target is missed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROUNDS = 5
MOST_BASELINES, MOST_GB = 0.6, 2
MOST_FOR_TENFOLD, MOST_GB_ALL_OF_UK_BIOBANK = 11, 3


class Run(NamedTuple):
    seconds: float
    peak_gb: float


def run(command: list[str | Path], cache: str = "") -> Run:
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
    os.sync()  # so that no run pays for writing out the one before it
    start = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Run(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def generate_into(world: Path, cache: str, *flags: str) -> Run:
    return run([sys.executable, "-m", "causalworld", "generate", world, "--seed", "1", *flags], cache)


def generate(cache: str, *flags: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        return generate_into(Path(folder, "world"), cache, *flags)


def baseline(script: Path, job: str = "tables") -> float:
    """The seconds that the script reports, which leave out its start and its clearing up."""
    os.sync()
    return float(subprocess.run([sys.executable, script, job], capture_output=True, check=True).stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--baseline", type=Path, default=Path(__file__).with_name("no_model.py"))
    parser.add_argument(
        "--scale", action="store_true", help="also ten times the people, and the proteins (17 GB)"
    )
    options = parser.parse_args()

    bare, cold, warm = [], [], []
    with tempfile.TemporaryDirectory() as caches:
        for number in range(ROUNDS):
            cache = f"{caches}/{number}"
            bare.append(baseline(options.baseline))
            cold.append(generate(cache))
            warm.append(generate(cache))
        rows = [
            ("cold", cold, bare, MOST_BASELINES, MOST_GB),
            ("warm", warm, bare, MOST_BASELINES, MOST_GB),
        ]
        if options.scale:
            default = [each.seconds for each in warm]
            limits = {
                "--participants 540000": MOST_GB_ALL_OF_UK_BIOBANK,
                "--proteins 29410": round(MOST_FOR_TENFOLD * warm[0].peak_gb),
            }
            for flags, most_gb in limits.items():
                rows.append((flags, [generate(cache, *flags.split())], default, MOST_FOR_TENFOLD, most_gb))

    print(f"{'baseline':<22} {statistics.median(bare):6.1f} s")
    missed = False
    for name, runs, against, most, most_gb in rows:
        seconds, peak = statistics.median(each.seconds for each in runs), max(each.peak_gb for each in runs)
        ratio = seconds / statistics.median(against)
        print(
            f"{name:<22} {seconds:6.1f} s  {ratio:5.2f} x (target {most})  {peak:.2f} GB (target {most_gb})"
        )
        missed |= ratio > most or peak > most_gb
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
