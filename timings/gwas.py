"""Time 1,000 replicates of `world.gwas` for a region of over 1,000 variants, in CPU seconds.

Exits with 1 if they take over twice as long as drawing the same normals by hand with a Cholesky factor, or if a whole
process, from its imports and the simulation of its regions on, takes longer than the plain writer.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

REPLICATES, ROUNDS = 1_000, 5


def by_hand(ld: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Both traits' z scores, in one product of matrices."""
    root = np.linalg.cholesky(ld + 1e-9 * np.eye(len(ld)))
    normals = np.random.default_rng(0).standard_normal((2 * REPLICATES, len(ld)))
    return (normals @ root.T).reshape(REPLICATES, 2, -1) + means


def seconds(job) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def main() -> int:
    import causalworld as cw

    world = cw.World(cw.models.cardiac(haplotypes="simulated", drivers=1), seed=1)
    protein = world.truth.drivers[0].molecule

    def replicates(people: int = 1_000_000) -> list:
        sizes = {"n_exposure": people, "n_outcome": people}
        return [world.gwas(protein, "liability", **sizes, seed=seed) for seed in range(REPLICATES)]

    before = time.process_time()
    first = replicates()[0]
    whole = time.process_time()
    means = np.array([first.beta_exposure / first.se_exposure, first.beta_outcome / first.se_outcome])
    replicates(1_000)
    jobs = replicates, lambda: replicates(1_000), lambda: by_hand(first.ld, means)
    ours, small, theirs = np.median([[seconds(job) for job in jobs] for _ in range(ROUNDS)], axis=0)

    subprocess.run(
        [sys.executable, Path(__file__).with_name("no_model.py"), "tables"], check=True, capture_output=True
    )
    plain = sum(os.times()[2:4])
    print(f"{REPLICATES:,} replicates of {len(first):,} variants")
    print(f"a million people    {ours:6.2f} s, {ours / theirs:.2f} times by hand ({theirs:.2f} s)")
    print(f"a thousand people   {small:6.2f} s")
    print(f"the first time      {whole - before:6.2f} s, with measuring the program and factoring")
    print(f"the whole process   {whole:6.2f} s, {whole / plain:.2f} times the plain writer ({plain:.1f} s)")
    return int(ours > 2 * theirs or whole > plain)


if __name__ == "__main__":
    sys.exit(main())
