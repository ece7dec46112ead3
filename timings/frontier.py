"""Time a full-size frontier world beside a standard one, each as a whole process with nothing compiled.

    python timings/frontier.py [--seeds 1 2 3]

The two take turns, so that both meet the same load. Exits with 1 if the target is missed.
"""

import argparse
import statistics
import sys

from generate import generate

MOST_STANDARD_WORLDS = 1.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", nargs="+", default=["1", "2", "3"], help="they draw the traps")
    ratios = []
    for seed in parser.parse_args().seeds:
        standard, frontier = (
            generate("", "--seed", seed, "--tier", tier) for tier in ("standard", "frontier")
        )
        ratios.append(frontier.seconds / standard.seconds)
        print(
            f"seed {seed}: standard {standard.seconds:.1f} s, frontier {frontier.seconds:.1f} s "
            f"and {frontier.peak_gb:.2f} GB, {ratios[-1]:.2f} x"
        )
    print(f"median {statistics.median(ratios):.2f} x (target {MOST_STANDARD_WORLDS})")
    return int(statistics.median(ratios) > MOST_STANDARD_WORLDS)


if __name__ == "__main__":
    sys.exit(main())
