"""Folders that an agent sees or fills. Unlike shutil, the system's tools cope with whatever it leaves.

Windows lacks those tools, but only trusted policies run there.
"""

import os
import shutil
import subprocess
from pathlib import Path

from causalworld.base.errors import InputError
from causalworld.benchmark.host import is_unix


def refuse_links_to_key(world: Path) -> None:
    """A copy of the release follows its links, and its checksums pass over those that lead to folders."""
    sealed = (world / "sealed").resolve()
    for link in filter(Path.is_symlink, (world / "release").rglob("*")):
        target = Path(os.path.realpath(link))
        if target.is_relative_to(sealed) or sealed.is_relative_to(target):
            raise InputError(f"{link} is a link that leads to the answer key; remove it")


def link_tree(source: Path, destination: Path) -> None:
    """A copy of a folder that takes no space, where both are on one file system."""

    def link(original: str, copy: str) -> None:
        try:
            os.link(os.path.realpath(original), copy)
        except OSError:
            shutil.copy(original, copy)

    shutil.copytree(source, destination, copy_function=link, dirs_exist_ok=True)


def disk_use(*folders: Path) -> int:
    """The bytes in use, in whatever can be read."""
    counted = subprocess.run(["du", "-skc", *map(Path.absolute, folders)], capture_output=True)
    return 1024 * int(counted.stdout.split()[-2])


def make_readable(folder: Path) -> None:
    """Leave an agent's files readable, and none of them set-uid. No link is followed."""
    if is_unix():
        subprocess.run(["chmod", "-R", "u+rwX,ug-s", folder.absolute()], check=True)


def move_tree(source: Path, destination: Path) -> None:
    """What cannot be moved, such as a path too long to name, is reported on stderr and left."""
    if is_unix():
        subprocess.run(["mv", source.absolute(), destination.absolute()])
    else:
        shutil.move(source, destination)


def remove_tree(folder: Path) -> None:
    if not is_unix():
        shutil.rmtree(folder, ignore_errors=True)
        return
    # Only folders are unlocked, since files may be hard links into the release.
    locked = ["-type", "d", "!", "-perm", "-700"]
    subprocess.run(["find", folder.absolute(), *locked, "-exec", "chmod", "u+rwx", "{}", ";"])
    subprocess.run(["rm", "-rf", folder.absolute()])
