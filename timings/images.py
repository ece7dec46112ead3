"""Time the scans of a world with pixels, and watch memory as they are written.

The baseline draws a scan's worth of random bytes and saves them, with no model. Ours draws a person's
cine stack and T1 map and saves them. Batches of the two alternate, so that both meet the same load.
Exits with 1 if a scan costs more than twice the baseline by the clock, or if memory grows.
"""

import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np

import causalworld as cw
from causalworld.models.heart.imaging import read_scans
from causalworld.models.release.cohort import Cohort

ROUNDS, BATCH = 15, 100
MOST_BASELINES = 2
MOST_GROWTH_MB = 30  # the scans themselves come to 2,100 MB


def bare_scans(folder: Path) -> Iterator[None]:
    rng = np.random.default_rng(0)
    for index in count():
        cine = rng.integers(0, 256, (3, 25, 128, 128), dtype=np.uint8)
        np.savez(folder / f"{index}.npz", cine=cine, t1map=rng.standard_normal((3, 128, 128), np.float32))
        yield


def milliseconds_each(scans: Iterator[None]) -> tuple[float, float]:
    """By the wall clock, and in CPU time over all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in islice(scans, BATCH):
        pass
    return 1000 * (time.perf_counter() - wall) / BATCH, 1000 * (time.process_time() - cpu) / BATCH


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> int:
    disease = cw.models.cardiac(drivers=3, proteins=100, variants=512)
    cohort = Cohort.of(cw.World(cw.compose(disease, cw.traps.BatchEffect()), seed=1), 6 * ROUNDS * BATCH)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        bare, ours = bare_scans(folder), disease.write_images(folder, cohort)
        milliseconds_each(ours)  # compiles
        before = peak_mb()
        rounds = np.array([(milliseconds_each(bare), milliseconds_each(ours)) for _ in range(ROUNDS)])
        growth = peak_mb() - before
        start = time.process_time()
        scans = len(read_scans(folder))
        reading = 1000 * (time.process_time() - start) / scans

    ratios = {}
    for clock, (baseline, scan) in zip(("wall", "CPU"), rounds.transpose(2, 1, 0), strict=True):
        ratios[clock] = statistics.median(scan / baseline)
        print(
            f"{clock:<4} baseline {np.median(baseline):.1f} ms, scan {np.median(scan):.1f} ms: {ratios[clock]:.2f} x"
        )
    print(f"Peak memory grew by {growth:.0f} MB over {ROUNDS * BATCH:,} scans, from {before:.0f} MB")
    print(f"Loading and measuring a scan takes {reading:.1f} ms of CPU")
    return int(ratios["wall"] > MOST_BASELINES or growth > MOST_GROWTH_MB)


if __name__ == "__main__":
    sys.exit(main())
