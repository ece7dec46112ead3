"""A panel as archives, in DrugTargetWorld's layout, and the check of either form's sums."""

import json
import shutil
import tarfile
from collections import defaultdict
from pathlib import Path

from causalworld.base.errors import InputError
from causalworld.base.output import SUMS, is_litter, new_path
from causalworld.base.progress import Progress, unreported
from causalworld.benchmark.formats import FORMAT_VERSION, read_stored
from causalworld.benchmark.panel.layout import INDEX, Index, Panel, read_index
from causalworld.formats.sums import (
    compare_sums,
    differences,
    file_sum,
    listed_sums,
    require_whole,
    world_id,
    write_sum_lines,
    write_sums,
)

SHARD_BYTES = 4 * 10**9
_ASSETS = Path("manifests/assets.json")
_ARCHIVE_SUMS = Path("manifests") / SUMS
_SHARDED = {"imaging": "imaging", "imaging_visit2": "imaging-visit2"}
_KEY = "oracle-state.tar"


def pack(
    path: str | Path,
    out: str | Path,
    *,
    split: str | None = None,
    progress: Progress = unreported,
    held_out_keys: bool = False,
) -> None:
    """Write a panel's worlds as archives, with manifests and sums.

    `oracle-state.tar` holds a development world's answer key. The master seed and the runs are left out.

    Args:
        path: The panel's folder.
        out: A folder that does not exist yet.
        split: "development" or "held-out". By default both.
        progress: Called with the worlds done and their total.
        held_out_keys: Whether the held-out worlds have their keys too.
    """
    worlds = Panel(path).worlds(split)
    splits = {member.name: member.split for member in read_index(Path(path)).worlds}
    with new_path(out) as draft:
        entries = []
        sums: dict[str, str] = {}
        for done, world in enumerate(worlds, start=1):
            require_whole(world)
            folder = draft / "worlds" / world.name
            folder.mkdir(parents=True)
            keyed = (held_out_keys or splits[world.name] == "development") and (world / "sealed").is_dir()
            for archive, files in _archives(world).items():
                if keyed or archive != _KEY:
                    _write_archive(folder / archive, world, files)
            metadata = {"name": world.name, "split": splits[world.name], "id": world_id(world)}
            _write_json(folder / "metadata.json", metadata)
            assets = {file.relative_to(draft).as_posix(): file for file in sorted(folder.iterdir())}
            sums |= {name: file_sum(file) for name, file in assets.items()}
            listed = [
                {"path": name, "bytes": file.stat().st_size, "sha256": sums[name]}
                for name, file in assets.items()
            ]
            entries.append(metadata | {"assets": listed})
            progress(done, len(worlds))
        (draft / _ASSETS).parent.mkdir()
        _write_json(draft / _ASSETS, {"format_version": FORMAT_VERSION, "worlds": entries})
        sums[_ASSETS.as_posix()] = file_sum(draft / _ASSETS)
        write_sum_lines(draft / _ARCHIVE_SUMS, sums)


def unpack(path: str | Path, out: str | Path, *, progress: Progress = unreported) -> Panel:
    """Make a panel of archives again. A wrong checksum stops it.

    Args:
        path: A folder that `pack` wrote.
        out: A folder that does not exist yet.
        progress: Called with the worlds done and their total.
    """
    path = Path(path)
    with new_path(out) as draft:
        index = read_stored(path / _ASSETS, Index)
        if damage := _damage_to_archives(path, unreported):
            raise InputError(f"{path} is damaged: {damage[0]}")
        for done, member in enumerate(index.worlds, start=1):
            world = member.folder(draft)
            for archive in sorted(member.folder(path).glob("[!.]*.tar")):
                _extract(archive, world)
            if (world / "sealed").is_dir():
                (world / "sealed").chmod(0o700)
            else:  # Its sums lie with its key, and its archives have been checked.
                write_sums(world)
            if damage := differences(world):
                raise InputError(f"{member.name} is damaged: {damage[0]}")
            progress(done, len(index.worlds))
        (draft / INDEX).write_text(index.model_dump_json(indent=2), "utf-8")
    return Panel(out)


def verify(path: str | Path, *, progress: Progress = unreported) -> list[str]:
    """A line for each file of a panel, built or packed, that is changed, missing or not listed.

    Args:
        path: The panel's folder, or one that `pack` wrote.
        progress: Called with the worlds or archives done, and their total.
    """
    path = Path(path)
    if (path / _ASSETS).parent.is_dir():
        return _damage_to_archives(path, progress)
    members, damage = read_index(path).worlds, []
    for done, member in enumerate(members, start=1):
        world = member.folder(path)
        lines = differences(world) if (world / SUMS).is_file() else [f"{SUMS} is missing"]
        damage += [f"worlds/{member.name}/{line}" for line in lines]
        progress(done, len(members))
    return damage


def _damage_to_archives(path: Path, progress: Progress) -> list[str]:
    listed = listed_sums(path / _ARCHIVE_SUMS.parent)
    files = [
        file for file in [*path.glob("worlds/*/*"), path / _ASSETS] if file.is_file() and not is_litter(file)
    ]
    found = {}
    for done, file in enumerate(files, start=1):
        found[file.relative_to(path).as_posix()] = file_sum(file)
        progress(done, len(files))
    return compare_sums(listed, found)


def _archives(world: Path) -> dict[str, list[Path]]:
    archives: dict[str, list[Path]] = {"tables.tar": [], "signals.tar": []}
    written: dict[str, int] = defaultdict(int)
    for name in [*sorted(listed_sums(world)), SUMS]:
        folders = Path(name).parts[1:-1]
        if not name.startswith("release/"):
            archive = _KEY
        elif folders and folders[0] in _SHARDED:
            stem = _SHARDED[folders[0]]
            archive = f"{stem}-{written[stem] // SHARD_BYTES:03d}.tar"
            written[stem] += (world / name).stat().st_size
        else:
            archive = "signals.tar" if folders else "tables.tar"
        archives.setdefault(archive, []).append(world / name)
    return archives


def _write_archive(path: Path, world: Path, files: list[Path]) -> None:
    with tarfile.open(path, "w") as archive:
        for file in files:
            # With no date or owner, the same world always packs to the same bytes.
            member = tarfile.TarInfo(file.relative_to(world).as_posix())
            member.size, member.mode = file.stat().st_size, 0o600 if path.name == _KEY else 0o644
            with file.open("rb") as content:
                archive.addfile(member, content)


def _extract(path: Path, world: Path) -> None:
    """Without `extractall`, since its filters need Python 3.11.4, and Debian 12 has 3.11.2."""
    try:
        with tarfile.open(path, "r:") as archive:
            for member in archive:
                file = (world / member.name).resolve()
                content = archive.extractfile(member) if member.isfile() else None
                if content is None or world.resolve() not in file.parents:
                    raise InputError(
                        f"cannot unpack {path}: {member.name!r} is no plain file inside its world"
                    )
                file.parent.mkdir(parents=True, exist_ok=True)
                file.touch(mode=0o600 if path.name == _KEY else 0o666)
                with file.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
    except tarfile.TarError as error:
        raise InputError(f"cannot unpack {path}: {error}") from None


def _write_json(path: Path, document: object) -> None:
    path.write_text(json.dumps(document, indent=2), "utf-8")
