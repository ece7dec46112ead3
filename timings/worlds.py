"""Time a study of many worlds, as a whole process, beside the same study in plain NumPy.

    python timings/worlds.py [--worlds N] [--baseline SCRIPT]

The design is after Bowden and others (2016): 25 variants, 30% of them invalid, 20,000 people, IVW and Egger.
Ours runs in one process with no compiled program on disk, and its imports and compiling are timed. The
yardstick times only its loop. A tenth of the worlds are run too, to see whether memory grows.
Exits with 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

MOST_BASELINES, MOST_GROWTH = 0.6, 1.1

STUDY = """
import sys

import numpyro
import numpyro.distributions as dist

import causalworld as cw
from causalworld.estimators import Polygenic, Study, TwoSample, mr


def confounded(n):
    with numpyro.plate("people", n):
        u = numpyro.sample("u", dist.Normal())
        numpyro.sample("x", dist.Normal(u))
        numpyro.sample("y", dist.Normal(u))


study = Study(
    model=cw.models.from_numpyro(confounded, size="n", observed=["x", "y"]),
    traps=Polygenic(exposure="x", outcome="y", invalid=0.3),
    estimators={method.__name__: TwoSample(method, instruments="all") for method in (mr.ivw, mr.egger)},
    participants=20_000,
    worlds=int(sys.argv[1]),
)
print(study.run(workers=1)[["estimator", "worlds", "bias", "bias_mcse"]].to_string(index=False))
"""


def ours(worlds: int) -> tuple[float, float, float]:
    """Seconds by the clock and of CPU, and the peak of memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-c", STUDY, str(worlds)], env=os.environ | {"JAX_COMPILATION_CACHE_DIR": ""}
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the study failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--worlds", type=int, default=2000)
    parser.add_argument("--baseline", type=Path, default=Path(__file__).with_name("plain_study.py"))
    options = parser.parse_args()

    command = [sys.executable, options.baseline, str(options.worlds)]
    *results, last = subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()
    print(*results, sep="\n", flush=True)
    baseline, (seconds, cpu, peak), (*_, small_peak) = (
        float(last),
        ours(options.worlds),
        ours(options.worlds // 10),
    )
    print(f"baseline {baseline:6.1f} s")
    print(
        f"study    {seconds:6.1f} s  {seconds / baseline:.2f} x (target {MOST_BASELINES}); {cpu:.1f} s of CPU"
    )
    print(f"memory   {peak:.2f} GB, and {small_peak:.2f} GB for a tenth (target {MOST_GROWTH} x)")
    return int(seconds > MOST_BASELINES * baseline or peak > MOST_GROWTH * small_peak)


if __name__ == "__main__":
    sys.exit(main())
