"""The yardsticks: seconds to draw as much noise as a world needs on one thread, and to write it plainly.

python timings/no_model.py tables    a full-size world's genotypes, proteins and transcripts
python timings/no_model.py scans     1,000 cine stacks and T1 maps
"""

import argparse
import gzip
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

PEOPLE, VARIANTS, PROTEINS = 54_000, 8_192, 2_941
SCANS = 1_000


def noise_column(rng: np.random.Generator) -> pa.Array:
    return pa.array(rng.standard_normal(PEOPLE, np.float32), mask=rng.random(PEOPLE, np.float32) < 0.03)


def write_tables(folder: Path) -> None:
    rng, text_of_dosage = np.random.default_rng(0), np.array([b"0/0\t", b"0/1\t", b"1/1\t"]).view(np.uint32)
    with gzip.open(folder / "calls.gz", "wb", compresslevel=1) as calls:
        for in_256 in rng.integers(13, 128, VARIANTS, np.uint8):
            one, other = (rng.integers(256, size=(2, PEOPLE), dtype=np.uint8) < in_256).view(np.uint8)
            calls.write(text_of_dosage.take(one + other))
    for name in ("proteins", "transcripts"):
        table = pa.table({str(number): noise_column(rng) for number in range(PROTEINS)})
        pq.write_table(table, folder / f"{name}.parquet", compression="none", use_dictionary=False)


def write_scans(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for number in range(SCANS):
        cine = rng.integers(256, size=(3, 25, 128, 128), dtype=np.uint8)
        np.savez(folder / f"{number}.npz", cine=cine, t1map=rng.standard_normal((3, 128, 128), np.float32))


if __name__ == "__main__":
    jobs = {"tables": write_tables, "scans": write_scans}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    write = jobs[parser.parse_args().job]
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        write(Path(scratch))
        print(f"{time.perf_counter() - started:.2f}")
