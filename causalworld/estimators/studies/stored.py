"""A study's folder: its design, and files of fits. Results, a journal and exported datasets all have one."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from itertools import filterfalse
from pathlib import Path
from typing import Any

import pandas as pd

from causalworld.base.errors import InputError
from causalworld.base.output import HELD, holding, is_litter, new_path
from causalworld.base.settings import Settings
from causalworld.core.plan.model import Disease, Model
from causalworld.core.plan.trap import Trap
from causalworld.estimators.studies.digests import digest
from causalworld.formats.sealed import refuse_newer

# A reader of format 1 would pool the fits of different worlds, settings and doses.
FORMAT_VERSION = 2
RESULTS = "fits.parquet"
TRUTH = "truth.json"

_DESIGN = "study.json"
_BATCH = re.compile(r"cell(\w+)-from(\d+)\.parquet")
_SETTINGS_OF_CELLS = ("model", "traps", "strengths", "participants", "grid")


def read_fits(folder: str | Path) -> pd.DataFrame:
    """The stored fits of a study, for `summarise`.

    Args:
        folder: One that `causalworld study` or `causalworld discover` wrote, or a journal, finished or not.
    """
    cells = read_design(folder := Path(folder)).get("cells", [])
    order = {f"cell{cell}": number for number, cell in enumerate(cells)}
    if not (paths := sorted(filterfalse(is_litter, folder.glob("*.parquet")))):
        raise InputError(f"{folder} holds no fits")
    paths.sort(key=lambda path: order.get(path.name.partition("-")[0], 0))
    fits = pd.concat(map(_read_fits_file, paths), ignore_index=True)
    fits.attrs = {}
    return fits


def design_of(study: Settings) -> dict[str, Any]:
    """All that the results depend on, as JSON. Code and data stand in it as digests."""
    return {name: _plain(setting) for name, setting in study}


def _plain(setting: Any) -> Any:
    match setting:
        case str() | int() | float() | None:
            return setting
        case list() | tuple():
            return list(map(_plain, setting))
        case Mapping():
            return {str(key): _plain(value) for key, value in setting.items()}
        case Model():
            return _plain([setting.disease, *setting.traps])
        case Disease() | Trap():
            return {"id": setting.id, "code": digest(setting), **_plain(dict(setting))}
        case Settings():
            return _plain(dict(setting))
    return digest(setting)


def write_design(folder: Path, design: dict[str, Any]) -> None:
    header = {"format_version": FORMAT_VERSION, "version": version("causalworld")}
    folder.mkdir(exist_ok=True)
    (draft := folder / f".{_DESIGN}").write_text(json.dumps(header | design, indent=2), "utf-8")
    draft.replace(folder / _DESIGN)


def read_design(folder: Path) -> dict[str, Any]:
    path = folder / _DESIGN
    if not path.is_file():
        raise InputError(f"{folder} is not a study's folder: it has no {_DESIGN}")
    try:
        design = dict(json.loads(path.read_bytes()))
        format_version = int(design["format_version"])
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from None
    refuse_newer(folder, format_version, FORMAT_VERSION)
    return design


class Journal:
    """Finished batches, from which a stopped study resumes. One study at a time has it open, and none deletes any.

    Each batch is a file, named by a digest of its cell's design. So the study may gain cells, and those that have
    nothing finished may be changed or dropped.
    """

    def __init__(self, folder: Path, design: dict[str, Any], cells: Sequence[Any]) -> None:
        shared = {name: setting for name, setting in design.items() if name not in _SETTINGS_OF_CELLS}
        self._cells = [digest([shared, cell]) for cell in cells]
        self._folder, self._design = folder, design | {"cells": self._cells}
        self._is_described = False
        self.finished: dict[tuple[int, int], Path] = {}
        """Those that it had when it was opened, by their cell's number and their first cohort."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        folder = self._folder
        is_new, is_a_study = not folder.exists(), (folder / _DESIGN).exists()
        if folder.is_file() or not (is_a_study or all(map(is_litter, folder.glob("[!.]*")))):
            raise InputError(f"{folder} holds other files; a study needs a folder of its own")
        with holding(folder, f"another study is running in {folder}; wait, or use another folder"):
            try:
                if (folder / _DESIGN).exists():
                    self._find_finished(read_design(folder))
                yield
            finally:  # A study that never starts leaves nothing.
                if is_new and {path.name for path in folder.iterdir()} <= {HELD}:
                    shutil.rmtree(folder)

    def read(self, cell: int, first: int) -> pd.DataFrame:
        return _read_fits_file(self.finished[cell, first])

    def write(self, cell: int, first: int, fits: pd.DataFrame) -> None:
        if not self._is_described:
            write_design(self._folder, self._design)
            self._is_described = True
        with new_path(self._folder / f"cell{self._cells[cell]}-from{first:05d}.parquet") as draft:
            fits.to_parquet(draft)

    def refusal(self, what: str) -> InputError:
        return InputError(
            f"{self._folder} holds {what}; use another folder, or remove it. estimators.read_fits opens what it has"
        )

    def _find_finished(self, stored: dict[str, Any]) -> None:
        # Another release may fit otherwise, and one summary must not mix the two.
        if stored.get("version") != version("causalworld"):
            raise self.refusal(f"a study that was begun by causalworld {stored.get('version')}")
        if "cells" not in stored:
            raise self.refusal("a study that is finished, or that an earlier causalworld began")
        numbers = {cell: number for number, cell in enumerate(self._cells)}
        for path in sorted(self._folder.iterdir()):
            if batch := _BATCH.fullmatch(path.name):
                if batch[1] not in numbers:
                    now = json.loads(json.dumps(self._design))
                    changed = [name for name in now if name != "cells" and stored.get(name) != now[name]]
                    raise self.refusal(
                        f"finished fits of a study with other {', '.join(changed or ['cells'])} "
                        "(an edit to your code counts)"
                    )
                self.finished[numbers[batch[1]], int(batch[2])] = path


def _read_fits_file(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (ValueError, OSError):
        raise InputError(f"{path} is damaged; remove it, and run the study again") from None
