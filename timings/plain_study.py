"""The yardstick for `worlds.py`: its study written by hand in NumPy, on one thread. Prints its seconds last.

python timings/plain_study.py WORLDS
"""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

SAMPLE, VARIANTS = 10_000, 25


def one_sample(rng: np.random.Generator, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each variant's slope and error for one trait, in people who have both traits."""
    counts = rng.binomial(2, 0.3, (SAMPLE, VARIANTS)).astype(float)
    trait = (counts @ effects + rng.standard_normal((SAMPLE, 1)) + rng.standard_normal((SAMPLE, 2)))[:, 0]
    counts -= counts.mean(axis=0)
    spread = np.einsum("ij,ij->j", counts, counts)
    slopes = trait @ counts / spread
    return slopes, np.sqrt((SAMPLE * trait.var() - slopes**2 * spread) / (SAMPLE - 2) / spread)


def estimates(rng: np.random.Generator) -> tuple[float, float]:
    """By IVW and by Egger, in a world of its own."""
    direct = np.where(rng.random(VARIANTS) < 0.3, rng.uniform(0, 0.2, VARIANTS), 0)
    effects = np.c_[rng.uniform(0.03, 0.1, VARIANTS), direct]
    (exposure, _), (outcome, se) = one_sample(rng, effects), one_sample(rng, effects[:, ::-1])
    terms = np.c_[np.abs(exposure), np.ones(VARIANTS)] / se[:, None]
    scores = np.sign(exposure) * outcome / se
    return np.linalg.lstsq(terms[:, :1], scores)[0][0], np.linalg.lstsq(terms, scores)[0][0]


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    with threadpool_limits(1):
        start = time.perf_counter()
        found = np.array([estimates(generator) for _ in range(int(sys.argv[1]))])
        seconds = time.perf_counter() - start
    print("bias of IVW and Egger: {:.3f}, {:.3f}".format(*found.mean(axis=0)))
    print(f"{seconds:.2f}")
