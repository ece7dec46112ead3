"""The CPU time of one more biobank world in a study, against an earlier commit.

    python timings/biobank_worlds.py [COMMIT]

The study is T1 with `association`, and one cohort of 5,000 people from each world. It is timed as a short study and as
a long one, which compiles optimised code. Exits with 1 if a world of the long one takes over a fifth of what it did.
"""

import sys
import time
from contextlib import suppress

from earlier import then_and_now

MOST, EARLIER = 0.2, "26bc915"
SHORT, LONG, TIMED = 200, 1_000, 50


class Enough(Exception):
    pass


def seconds(worlds: int) -> tuple[float, float]:
    """Of a further world, and of the set-up. The first batch is left out, and the study is stopped early."""
    from causalworld.estimators import Study

    study = Study(estimators=["association"], traps="T1", participants=5_000, replicates=1, worlds=worlds)
    marks = []

    def mark(done: int, total: int) -> None:
        if done:
            marks.append((worlds * done / total, time.process_time()))
            if marks[-1][0] - marks[0][0] >= TIMED:
                raise Enough

    start = time.process_time()
    with suppress(Enough):
        study.run(workers=1, progress=mark)
    (first, early), (last, late) = marks[0], marks[-1]
    each = (late - early) / (last - first)
    return each, early - start - first * each


def main() -> int:
    line = "short {:.3f} s a world, after {:.1f} s; then long {:.3f} s, after {:.1f} s more"
    then, now = then_and_now(lambda: (*seconds(SHORT), *seconds(LONG)), EARLIER, line)
    short, long = (now / then)[::2]
    print(f"now / then: short {short:.2f}, long {long:.2f} (at most {MOST})")
    return int(long > MOST)


if __name__ == "__main__":
    sys.exit(main())
