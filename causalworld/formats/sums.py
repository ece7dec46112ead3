"""`sha256sums.txt`, in the format of `sha256sum`, and the world's id."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from causalworld.core.errors import InputError
from causalworld.core.output import SUMS

_LINE = re.compile(r"([0-9a-f]{64}) [ *](.+)")


def write_sums(world: Path) -> None:
    (world / SUMS).write_text("".join(f"{digest}  {name}\n" for name, digest in _sums(world).items()))


def world_id(world: Path) -> str:
    """A hash of the world's content."""
    return hashlib.sha256(repr(sorted(listed_sums(world).items())).encode()).hexdigest()[:16]


def differences(world: Path) -> list[str]:
    """A line for each file that is changed, missing or not listed. None, if the world is whole."""
    return compare_sums(listed_sums(world), _sums(world))


def require_whole(world: Path) -> None:
    if damage := differences(world):
        raise InputError(f"{world} is damaged: {damage[0]}")


def compare_sums(listed: dict[str, str], found: dict[str, str]) -> list[str]:
    return [
        f"{name} "
        + ("is missing" if name not in found else "is not listed" if name not in listed else "differs")
        for name in sorted(listed | found)
        if listed.get(name) != found.get(name)
    ]


def file_sum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sums(world: Path) -> dict[str, str]:
    # Importing the oracle's client leaves a __pycache__ in the release, which is no damage.
    paths = sorted(
        path
        for half in ("release", "sealed")
        for path in (world / half).rglob("*")
        if path.is_file() and path.parent.name != "__pycache__"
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
