"""Time the first `sample` from a stack of traps that is new to a running process, against another release.

    python timings/first_sample.py FOLDER_OF_THAT_RELEASE

Nothing is cached on disk. Exits with 1 if this release takes more than half as long by the clock.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

MOST = 0.5
STACKS = ["T1", "T2 T4 T7", "T3 T5 T9 A9", "T1 T6 T8", "T2 T3 T4 T5 T7 T8"]


def measure() -> None:
    """Print the mean clock and CPU time. The first stack is left out, since it also pays for starting JAX."""
    import causalworld as cw

    disease = cw.models.cardiac(drivers=3, proteins=100, variants=512)
    for place, stack in enumerate(STACKS):
        if place == 1:
            clock, cpu = time.perf_counter(), time.process_time()
        cw.World(cw.compose(disease, *(cw.traps.find(each)() for each in stack.split())), seed=1).sample(100)
    print((time.perf_counter() - clock) / place, (time.process_time() - cpu) / place)


def seconds(folder: Path) -> tuple[float, float]:
    settings = os.environ | {"PYTHONPATH": str(folder.resolve()), "JAX_COMPILATION_CACHE_DIR": ""}
    printed = subprocess.check_output([sys.executable, __file__, "--measure"], env=settings, text=True)
    clock, cpu = map(float, printed.split())
    print(f"{folder.resolve().name:<20} {clock:5.2f} s by the clock, {cpu:5.2f} s of CPU")
    return clock, cpu


def main() -> int:
    if sys.argv[1:] == ["--measure"]:
        measure()
        return 0
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    (then, then_cpu), (now, now_cpu) = seconds(Path(sys.argv[1])), seconds(Path(__file__).parents[1])
    print(f"now / then {now / then:.2f} by the clock, {now_cpu / then_cpu:.2f} in CPU time")
    return int(now / then > MOST)


if __name__ == "__main__":
    sys.exit(main())
