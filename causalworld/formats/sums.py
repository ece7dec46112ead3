"""`sha256sums.txt`, in the format of `sha256sum`, and the world's id."""

import hashlib
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from causalworld.base.errors import InputError
from causalworld.base.output import SUMS, is_litter

ID = "sealed/id.txt"

_LINE = re.compile(r"([0-9a-f]{64}) [ *](.+)")


def write_sums(world: Path, of_release: dict[str, str] | None = None) -> None:
    """`of_release` are the release's sums, if they have been taken."""
    # With the recipe's sum a seed is quick to test, and with the manifest's a guess at the key.
    (world / SUMS).touch(mode=0o600)
    write_sum_lines(
        world / SUMS, (of_release or file_sums(world, ["release"])) | file_sums(world, ["sealed"])
    )


def write_sum_lines(path: Path, sums: dict[str, str]) -> None:
    path.write_bytes("".join(f"{digest}  {name}\n" for name, digest in sums.items()).encode())


def world_id(world: Path) -> str:
    """The id that the world was sealed with or, if it has none, a hash of its files' sums."""
    sums = listed_sums(world)
    if ID not in sums:
        return hashlib.sha256(repr(sorted(sums.items())).encode()).hexdigest()[:16]
    stored = (world / ID).read_bytes() if (world / ID).is_file() else b""
    if not re.fullmatch(rb"[0-9a-f]{16}", stored):
        raise InputError(f"{world} is damaged: {ID} is missing, or holds no id")
    return stored.decode()


def differences(world: Path) -> list[str]:
    """A line for each file that is changed, missing or not listed. A whole world has no lines."""
    return compare_sums(listed_sums(world), file_sums(world))


def require_whole(world: Path) -> None:
    if damage := differences(world):
        raise InputError(f"{world} is damaged: {damage[0]}")


def require_one_world(world: Path) -> None:
    """A quick check, by the key and one table, that the files at hand were not put together from two worlds."""
    for name, digest in listed_sums(world).items() if (world / SUMS).is_file() else ():
        is_checked = name.startswith(("sealed/", "release/covariates.")) and (world / name).is_file()
        if is_checked and file_sum(world / name) != digest:
            raise InputError(f"{world} is damaged, or mixes two worlds: {name} differs from {SUMS}")


def compare_sums(listed: dict[str, str], found: dict[str, str]) -> list[str]:
    lines = []
    for name in sorted(listed | found):
        if name not in found:
            lines.append(f"{name} is missing")
        elif name not in listed:
            lines.append(f"{name} is not listed")
        elif listed[name] != found[name]:
            lines.append(f"{name} differs")
    return lines


def file_sum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_sums(world: Path, halves: Sequence[str] = ("release", "sealed")) -> dict[str, str]:
    paths = sorted(
        path
        for half in halves
        for path in (world / half).rglob("*")
        if path.is_file() and not is_litter(path)
    )
    with ThreadPoolExecutor(4) as workers:
        digests = workers.map(file_sum, paths)
        return {
            path.relative_to(world).as_posix(): digest for path, digest in zip(paths, digests, strict=True)
        }


def listed_sums(world: Path) -> dict[str, str]:
    if not (world / SUMS).is_file():
        raise InputError(f"{world} is not a world: it has no {SUMS}")
    listed = {}
    for number, line in enumerate(
        (world / SUMS).read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1
    ):
        if match := _LINE.fullmatch(line):
            listed[match[2]] = match[1]
        elif line.strip():
            raise InputError(f"{world / SUMS} is damaged at line {number}")
    if not listed:
        raise InputError(f"{world / SUMS} is damaged: it lists no file")
    return listed
