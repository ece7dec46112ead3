"""Time the first `sample` from a stack of traps that is new to a running process, against an earlier commit.

    python timings/first_sample.py [COMMIT]

The commit is by default the last release. Nothing is cached on disk.
Exits with 1 if this checkout takes more than half as long by the clock.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOST = 0.5
REPOSITORY, LAST_RELEASE = Path(__file__).resolve().parents[1], "62a0964"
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


def seconds(name: str, folder: str | Path) -> tuple[float, float]:
    settings = os.environ | {"PYTHONPATH": str(folder), "JAX_COMPILATION_CACHE_DIR": ""}
    printed = subprocess.check_output([sys.executable, __file__, "--measure"], env=settings, text=True)
    clock, cpu = map(float, printed.split())
    print(f"{name:<10} {clock:5.2f} s by the clock, {cpu:5.2f} s of CPU")
    return clock, cpu


def main() -> int:
    if sys.argv[1:] == ["--measure"]:
        measure()
        return 0
    commit = sys.argv[1] if sys.argv[1:] else LAST_RELEASE
    archive = subprocess.run(["git", "archive", commit], cwd=REPOSITORY, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as checkout:
        subprocess.run(["tar", "-x", "-C", checkout], input=archive.stdout, check=True)
        (then, then_cpu), (now, now_cpu) = seconds(commit, checkout), seconds("now", REPOSITORY)
    print(f"now / then {now / then:.2f} by the clock, {now_cpu / then_cpu:.2f} in CPU time")
    return int(now / then > MOST)


if __name__ == "__main__":
    sys.exit(main())
