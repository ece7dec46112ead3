"""Runs each turn's code in a process of its own, with the protocol's names bound.

It is copied into the sandbox beside the oracle's client, so it imports nothing of causalworld.
Usage: prelude.py RELEASE WORK FILE_BYTES
"""

import ast
import ctypes
import gc
import importlib
import json
import linecache
import os
import sys
import traceback
import types
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

CODE_FILE = "turn.txt"
LIBRARIES = {
    "NumPy": "numpy",
    "pandas": "pandas",
    "pyarrow": "pyarrow.parquet",
    "SciPy": "scipy.stats",
    "scikit-learn": "sklearn",
    "statsmodels": "statsmodels.api",
}
"""What the brief promises, each with a module that shows it to work."""

_BED_HEADER_BYTES = 3
_SET_CHILD_SUBREAPER = 36


def load_genotypes(release: Path) -> Any:
    """People by variants: copies of the effect allele."""
    import numpy as np
    import pandas as pd

    people, variants = (
        [line.split()[1] for line in (release / f"genotypes.{suffix}").read_text().splitlines()]
        for suffix in ("fam", "bim")
    )
    packed = np.fromfile(release / "genotypes.bed", np.uint8, offset=_BED_HEADER_BYTES)
    # PLINK packs four people into a byte. A release has no missing call, which would be code 1.
    calls_by_byte = np.array([2, -1, 1, 0], np.int8)[np.arange(256)[:, None] >> [0, 2, 4, 6] & 3]
    calls = calls_by_byte[packed].reshape(len(variants), -1)[:, : len(people)]
    return pd.DataFrame(calls.T, pd.Index(people, name="subject_id"), variants, copy=False)


def _keep(work: Path, result: dict[str, Any], purchases: list[dict[str, Any]]) -> dict[str, Any]:
    """A screen has no one protein, so it is named by its place among the purchases."""
    # The agent may have put anything at this path, and the result is still its to have.
    with suppress(OSError):
        (work / "experiments").mkdir(exist_ok=True)
        name = f"{result.get('protein') or purchases.index(result) + 1}.{result['action']}.json"
        draft = work / "experiments" / f".{name}"
        draft.write_text(json.dumps(result))
        draft.replace(draft.with_name(name))
    return result


def _adopt_orphans() -> bool:
    """Become the parent of whatever a turn leaves running, so that it is seen. Only Linux can."""
    prctl = getattr(ctypes.CDLL(None), "prctl", None)
    return prctl is not None and prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _preload(code: str) -> None:
    """Import here the libraries that a turn names, so that later turns need not. The turn reports any error."""
    with suppress(BaseException), warnings.catch_warnings(action="ignore"):
        names = ["pandas"] if "load_genotypes" in code else []
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                names += [f"{node.module}.{alias.name}" for alias in node.names]
        libraries = {module.partition(".")[0] for module in LIBRARIES.values()}
        for name in names:
            if name.partition(".")[0] in libraries:
                with suppress(ImportError):
                    importlib.import_module(name)
    gc.freeze()  # A turn's collector would otherwise copy every page that it shares with this process.


def _await_turn(kit: Path) -> str:
    """Fork a process for each turn that the host asks for, on stdin. Only that process returns, with its code."""
    control = os.dup(0)
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    may_stay = _adopt_orphans()
    os.write(control, b"\0")
    while os.read(control, 1):
        code = (kit / CODE_FILE).read_text(encoding="utf-8")
        _preload(code)
        with warnings.catch_warnings(action="ignore"):  # of the libraries' idle threads
            child = os.fork()
        if not child:
            os.close(control)
            return code
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        status = status if status >= 0 else 128 - status  # A signal, as a shell reports it.
        # Leaving ends the sandbox, and with it all that the turn left running.
        if not may_stay or _has_children():
            os._exit(status)
        os.write(control, bytes([status]))
    os._exit(0)


def main() -> None:
    import resource  # Windows has none, and must be able to import this module.

    release, work, file_bytes = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # The limit is lower already.
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    kit = Path(__file__).parent
    sys.path.append(str(kit))
    del sys.argv[1:]
    oracle = importlib.import_module("oracle_client")

    code = _await_turn(kit)
    os.chdir(work)
    sys.path.append(str(work))
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # or every turn would draw the same numbers
    # An earlier turn may have been stopped between paying and saving.
    for result in (purchases := oracle.purchases()):
        _keep(work, result, purchases)

    def request_experiment(kind: str, protein: Any) -> dict[str, Any]:
        return _keep(work, oracle.request_experiment(kind, protein), oracle.purchases())

    def screen(proteins: Any) -> dict[str, Any]:
        return request_experiment("screen", proteins)

    # A real `__main__`, so that the agent's functions can be pickled for worker processes.
    agent = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(agent).update(
        RELEASE=release,
        IMAGING=release / "imaging",
        WORK=work,
        OUT_CSV=work / "phenotype.csv",
        load_genotypes=partial(load_genotypes, release),
        request_experiment=request_experiment,
        screen=screen,
        OracleError=oracle.OracleError,
    )
    linecache.cache["<turn>"] = (len(code), None, code.splitlines(keepends=True), "<turn>")
    try:
        exec(compile(code, "<turn>", "exec"), vars(agent))
    except Exception as error:
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        sys.exit(1)


if __name__ == "__main__":
    main()
