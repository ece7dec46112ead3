"""A study's folder: its design, and files of fits. Results, a journal and exported datasets all have one."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from itertools import filterfalse
from pathlib import Path
from typing import Any

import pandas as pd

from causalworld.base.errors import InputError
from causalworld.base.output import is_litter, new_path
from causalworld.base.settings import Settings
from causalworld.core.plan.model import Disease, Model
from causalworld.core.plan.trap import Trap
from causalworld.estimators.studies.edits import digest
from causalworld.formats.sealed import refuse_newer

# A reader of format 1 would pool the fits of different worlds, settings and doses.
FORMAT_VERSION = 2
RESULTS = "fits.parquet"
TRUTH = "truth.json"

_DESIGN = "study.json"
_REFUSED = "refused"


def read_fits(folder: str | Path) -> pd.DataFrame:
    """The stored fits of a study, for `summarise`.

    Args:
        folder: One that `causalworld study` or `causalworld discover` wrote, or a journal, finished or not.
    """
    read_design(folder := Path(folder))
    if not (paths := sorted(filterfalse(is_litter, folder.glob("*.parquet")))):
        raise InputError(f"{folder} holds no fits")
    return pd.concat(map(_read_fits_file, paths), ignore_index=True)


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
    with new_path(folder / _DESIGN) as draft:
        header = {"format_version": FORMAT_VERSION, "version": version("causalworld")}
        draft.write_text(json.dumps(header | design, indent=2), "utf-8")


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


class BatchJournal:
    """Finished batches, from which a killed study resumes. Each is a file, which appears whole or not at all."""

    def __init__(self, folder: str | Path, design: dict[str, Any]) -> None:
        self._folder, self._design = Path(folder), design
        folder = self._folder
        if not (folder / _DESIGN).exists():
            if folder.exists() and (folder.is_file() or not all(map(is_litter, folder.glob("[!.]*")))):
                raise InputError(f"{folder} holds other files; a study needs a folder of its own")
            return
        stored = read_design(folder)
        changed = [key for key, now in json.loads(json.dumps(design)).items() if stored.get(key) != now]
        if changed and (folder / _REFUSED).exists():
            for path in [*folder.glob("cell*.parquet"), folder / _DESIGN, folder / _REFUSED]:
                path.unlink()
            return
        # Another release may fit otherwise, and one summary must not mix the two.
        if stored.get("version") != version("causalworld"):
            raise InputError(
                f"{folder} was begun by causalworld {stored.get('version')}; finish it with that, "
                "or open what it has with estimators.read_fits"
            )
        if changed:
            raise InputError(
                f"{folder} holds a study with other {', '.join(changed)} (an edit to your code counts); "
                "remove it, or use another"
            )
        if (folder / RESULTS).exists():
            raise InputError(f"{folder} holds a finished study; open it with estimators.read_fits")
        (folder / _REFUSED).unlink(missing_ok=True)

    def read(self, batch: str) -> pd.DataFrame | None:
        path = self._folder / f"{batch}.parquet"
        return _read_fits_file(path) if path.exists() else None

    def write(self, batch: str, fits: pd.DataFrame) -> None:
        # Not before, so that a study which never starts leaves nothing.
        if not (self._folder / _DESIGN).exists():
            write_design(self._folder, self._design)
        with new_path(self._folder / f"{batch}.parquet") as draft:
            fits.to_parquet(draft)

    def mark_refused(self) -> None:
        """The design was refused part of the way through, so the next run may replace it with a mended one."""
        if (self._folder / _DESIGN).exists():
            (self._folder / _REFUSED).touch()


def _read_fits_file(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (ValueError, OSError):
        raise InputError(f"{path} is damaged; remove it, and run the study again") from None
