"""Time `check_trap` as a whole process with nothing compiled, beside a writer that has no model.

    python timings/check_trap.py [--baseline SCRIPT] [--rounds N]

The two take turns, so that both meet the same load. Exits with 1 if the target is missed.
"""

import argparse
import statistics
import sys
from pathlib import Path

from generate import baseline, run

MOST_BASELINES = 0.45
# A stranger's trap, since the package's own code is traced less often.
PROGRAM = """
import numpyro.distributions as dist

from causalworld import Trap
from causalworld.testing import check_trap


def normal():
    return dist.Normal()


class Habit(Trap):
    id = "habit"

    def plant(self, stage):
        decoy, habit = stage.protein(), stage.site("habit", normal)
        stage.add(stage["liability"], habit, 0.3 * self.strength)
        for visit in stage.visits:
            stage.add(decoy.level(visit), habit, 0.5 * self.strength)
            stage.standardise(decoy.level(visit))
        stage.decoy(decoy, "confounding")
        stage.ask(decoy.level(), stage["liability"])


check_trap(Habit())
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--baseline", type=Path, default=Path(__file__).with_name("no_model.py"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rounds = [
        (baseline(options.baseline), run([sys.executable, "-c", PROGRAM]).seconds)
        for _ in range(options.rounds)
    ]
    bare, checked = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"yardstick {bare:.1f} s; check_trap {checked:.1f} s; ratio {checked / bare:.2f}, at most {MOST_BASELINES}"
    )
    return int(checked > MOST_BASELINES * bare)


if __name__ == "__main__":
    sys.exit(main())
