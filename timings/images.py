"""Time all that `--imaging pixels` adds to `causalworld generate`, beside a writer of scans that has no model.

    python timings/images.py [--baseline SCRIPT]

That is the whole process with pixels less the same without, by the clock, over the number of scans. So it counts
compiling, the ECGs and angiograms, the built-in phenotype and the sums. The three take turns, so that all meet the
same load, and nothing is compiled beforehand. It needs 4 GB of disk. Exits with 1 if a target is missed.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from generate import baseline, generate_into
from no_model import SCANS

ROUNDS, PEOPLE = 3, 6_000
MOST_BASELINES = 2.5
MOST_MORE_GB = 0.5  # the scans themselves come to over 3 GB


def added_by_pixels() -> tuple[float, float]:
    """Milliseconds for each scan, and GB of peak memory in all."""
    with tempfile.TemporaryDirectory() as scratch:
        plain, imaged = (
            generate_into(Path(scratch, mode), "", "--participants", str(PEOPLE), "--imaging", mode)
            for mode in ("measurements", "pixels")
        )
        scans = len(list(Path(scratch).glob("pixels/release/imaging*/*.npz")))
    return 1000 * (imaged.seconds - plain.seconds) / scans, imaged.peak_gb - plain.peak_gb


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--baseline", type=Path, default=Path(__file__).with_name("no_model.py"))
    script = parser.parse_args().baseline

    rounds = [(1000 * baseline(script, "scans") / SCANS, *added_by_pixels()) for _ in range(ROUNDS)]
    bare, ours, more_gb = map(statistics.median, zip(*rounds, strict=True))
    print(f"baseline {bare:5.1f} ms a scan")
    print(
        f"pixels   {ours:5.1f} ms a scan  {ours / bare:4.2f} x (target {MOST_BASELINES})  "
        f"{more_gb:+.2f} GB of memory (target {MOST_MORE_GB})"
    )
    return int(ours / bare > MOST_BASELINES or more_gb > MOST_MORE_GB)


if __name__ == "__main__":
    sys.exit(main())
