"""Time the first `sample` from a stack of traps that is new to a running process, against an earlier commit.

    python timings/first_sample.py [COMMIT]

The commit is by default the last release. Nothing is cached on disk.
Exits with 1 if this checkout takes more than half as long by the clock.
"""

import sys
import time

from earlier import then_and_now

MOST = 0.5
EARLIER = "62a0964"
STACKS = ["T1", "T2 T4 T7", "T3 T5 T9 A9", "T1 T6 T8", "T2 T3 T4 T5 T7 T8"]


def measure() -> tuple[float, float]:
    """The mean clock and CPU time. The first stack is left out, since it also pays for starting JAX."""
    import causalworld as cw

    disease = cw.models.cardiac(drivers=3, proteins=100, variants=512)
    for place, stack in enumerate(STACKS):
        if place == 1:
            clock, cpu = time.perf_counter(), time.process_time()
        cw.World(cw.compose(disease, *(cw.traps.find(each)() for each in stack.split())), seed=1).sample(100)
    return (time.perf_counter() - clock) / place, (time.process_time() - cpu) / place


def main() -> int:
    then, now = then_and_now(measure, EARLIER, "{:5.2f} s by the clock, {:5.2f} s of CPU")
    print("now / then {:.2f} by the clock, {:.2f} in CPU time".format(*now / then))
    return int(now[0] / then[0] > MOST)


if __name__ == "__main__":
    sys.exit(main())
