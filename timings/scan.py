"""Time the scan of every variant against every protein beside plink2 on a few proteins, and compare them.

    python timings/scan.py [WORLD]      without WORLD, it first generates one at full size

Exits with 1 if the two disagree, or if a protein costs the scan more than it costs plink2.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from causalworld import Release
from causalworld.estimators.scans import scan

SUBSET = 8
COVARIATES = ["p21003_i0", "p31_i0", "p21001_i0"]
LARGEST_GAP_IN_SE = 0.01


def clocks() -> np.ndarray:
    """Seconds on the wall, and of CPU in this process and its children."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def plink2(release: Release, proteins: pd.DataFrame, covariates: pd.DataFrame, folder: Path) -> pd.DataFrame:
    for name, table in {"pheno": proteins, "covar": covariates}.items():
        ids = pd.DataFrame({"FID": table.index, "IID": table.index}, table.index)
        ids.join(table).to_csv(folder / name, sep="\t", na_rep="NA", index=False)
    files = ["--bfile", release.path / "genotypes", "--pheno", folder / "pheno", "--covar", folder / "covar"]
    options = ["--glm", "hide-covar", "omit-ref", "--memory", "4000", "--out", folder / "out"]
    subprocess.run(["plink2", *files, *options], check=True, stdout=subprocess.DEVNULL)
    results = {name: pd.read_table(folder / f"out.{name}.glm.linear", index_col="ID") for name in proteins}
    return pd.concat(results, axis="columns").swaplevel(axis="columns")


def main(folder: Path) -> int:
    if not shutil.which("plink2"):
        sys.exit("this benchmark needs plink2")
    world = sys.argv[1] if len(sys.argv) > 1 else folder / "world"
    if len(sys.argv) == 1:
        subprocess.run([sys.executable, "-m", "causalworld", "generate", world, "--seed", "1"], check=True)
    release = Release(world)

    start = clocks()
    proteins, covariates = release.table("proteomics"), release.table("covariates")[COVARIATES]
    ours = scan(release.genotypes(), proteins, covariates)
    our_time = clocks() - start

    subset = proteins.columns[:: max(1, proteins.shape[1] // SUBSET)][:SUBSET]
    start = clocks()
    theirs = plink2(release, proteins[subset], covariates, folder)
    their_time = clocks() - start

    ratio = (their_time / len(subset)) / (our_time / proteins.shape[1])
    beta_gap = ((ours.beta[subset] - theirs["BETA"]) / theirs["SE"]).abs().to_numpy().max()
    se_gap = (ours.se[subset] / theirs["SE"] - 1).abs().to_numpy().max()
    same_people = (ours.n[subset] == theirs["OBS_CT"]).all(axis=None)
    print(f"{len(proteins):,} people, {len(ours.beta):,} variants, {len(COVARIATES)} covariates")
    print("scan    {:5,} proteins  {:6.1f} s wall  {:6.1f} s CPU".format(proteins.shape[1], *our_time))
    print("plink2  {:5,} proteins  {:6.1f} s wall  {:6.1f} s CPU".format(len(subset), *their_time))
    print("for each protein, {:.0f} times as fast on the wall and {:.0f} times in CPU".format(*ratio))
    print(f"largest gaps: beta {beta_gap:.2g} SE, SE {se_gap:.2g} of itself; same people: {same_people}")
    return int(not (same_people and max(beta_gap, se_gap) < LARGEST_GAP_IN_SE and ratio.min() > 1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
