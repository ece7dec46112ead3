"""A panel that is quick to build, as its worlds share one program."""

import os
import shutil

from causalworld.benchmark import panel

SHARED = {
    "participants": 2_000,
    "messy": False,
    "traps": ["T2", "T4"],
    "model": {"proteins": 200, "variants": 512, "drivers": 2, "tier": "standard", "archetype": "hcm"},
}


def build(path, **options):
    return panel.build(path, **{"seed": 5, "worlds": 3, "recipe": SHARED} | options)


def copy(built, path):
    """Its files are links to the original's, so change one only with `replace`."""
    return panel.Panel(shutil.copytree(built.path, path, copy_function=os.link))


def replace(file, content):
    file.unlink()
    file.write_bytes(content)
