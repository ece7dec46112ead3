"""The yardstick: seconds to draw a full-size world's worth of noise on one thread, and write it plainly.

python timings/no_model.py tables
"""

import gzip
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

PEOPLE, VARIANTS, PROTEINS = 54_000, 8_192, 2_941


def noise_column(rng: np.random.Generator) -> pa.Array:
    return pa.array(rng.standard_normal(PEOPLE, np.float32), mask=rng.random(PEOPLE, np.float32) < 0.03)


def write_noise(folder: Path) -> None:
    rng, text_of_dosage = np.random.default_rng(0), np.array([b"0/0\t", b"0/1\t", b"1/1\t"]).view(np.uint32)
    with gzip.open(folder / "calls.gz", "wb", compresslevel=1) as calls:
        for in_256 in rng.integers(13, 128, VARIANTS, np.uint8):
            one, other = (rng.integers(256, size=(2, PEOPLE), dtype=np.uint8) < in_256).view(np.uint8)
            calls.write(text_of_dosage.take(one + other))
    for name in ("proteins", "transcripts"):
        table = pa.table({str(number): noise_column(rng) for number in range(PROTEINS)})
        pq.write_table(table, folder / f"{name}.parquet", compression="none", use_dictionary=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        write_noise(Path(scratch))
        print(f"{time.perf_counter() - started:.2f}")
