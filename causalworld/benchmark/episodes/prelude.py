"""Runs one turn's code with the protocol's names bound.

It is copied into the sandbox beside the oracle's client, so it imports nothing of causalworld.
Usage: prelude.py RELEASE WORK FILE_BYTES
"""

import importlib
import json
import linecache
import sys
import traceback
import types
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

CODE_FILE = "turn.txt"

_BED_HEADER_BYTES = 3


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


def _keep(work: Path, result: dict[str, Any]) -> dict[str, Any]:
    # The agent may have put anything at this path, and the result is still its to have.
    with suppress(OSError):
        (work / "experiments").mkdir(exist_ok=True)
        name = f"{result['protein']}.{result['action']}.json"
        draft = work / "experiments" / f".{name}"
        draft.write_text(json.dumps(result))
        draft.replace(draft.with_name(name))
    return result


def main() -> None:
    import resource  # Windows has none, and must be able to import this module.

    release, work, file_bytes = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # The limit is lower already.
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    kit = Path(__file__).parent
    sys.path += [str(kit), str(work)]
    del sys.argv[1:]

    oracle = importlib.import_module("oracle_client")
    # An earlier turn may have been stopped between paying and saving.
    for result in oracle.purchases():
        _keep(work, result)

    def request_experiment(kind: str, protein: str) -> dict[str, Any]:
        return _keep(work, oracle.request_experiment(kind, protein))

    # A real `__main__`, so that the agent's functions can be pickled for worker processes.
    agent = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(agent).update(
        RELEASE=release,
        IMAGING=release / "imaging",
        WORK=work,
        OUT_CSV=work / "phenotype.csv",
        load_genotypes=partial(load_genotypes, release),
        request_experiment=request_experiment,
    )
    code = (kit / CODE_FILE).read_text(encoding="utf-8")
    linecache.cache["<turn>"] = (len(code), None, code.splitlines(keepends=True), "<turn>")
    try:
        exec(compile(code, "<turn>", "exec"), vars(agent))
    except Exception as error:
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        sys.exit(1)


if __name__ == "__main__":
    main()
