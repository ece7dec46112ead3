"""Runs a script's measure on an earlier commit and on this checkout, each in a process with no cache on disk."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).resolve().parents[1]


def then_and_now(measure: Callable[[], Sequence[float]], commit: str, line: str) -> list[np.ndarray]:
    """The script's argument, if it has one, is another commit. `line` shows each result."""
    if sys.argv[1:] == ["--measure"]:
        print(*measure())
        sys.exit()
    commit, found = sys.argv[1] if sys.argv[1:] else commit, []
    archive = subprocess.run(["git", "archive", commit], cwd=REPOSITORY, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(sys.modules["__main__"].__doc__)
    with tempfile.TemporaryDirectory() as checkout:
        subprocess.run(["tar", "-x", "-C", checkout], input=archive.stdout, check=True)
        for name, folder in (commit, checkout), ("now", REPOSITORY):
            settings = os.environ | {"PYTHONPATH": str(folder), "JAX_COMPILATION_CACHE_DIR": ""}
            printed = subprocess.check_output([sys.executable, sys.argv[0], "--measure"], env=settings)
            found.append(np.array(printed.split(), float))
            print(f"{name:<10}", line.format(*found[-1]), flush=True)
    return found
