"""A new trap as a package of its own, ready to install and test."""

import keyword
import re
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from causalworld.base.errors import InputError
from causalworld.base.output import new_path
from causalworld.traps import catalogue

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
_LONGEST_NAME = 48
# A recipe's words for sets of traps, and the classes that the skeleton imports.
_RESERVED = ("all", "none", "stage", "trap")


def write_skeleton(name: str, folder: Path) -> Path:
    """Write the package of a trap whose id is `name`, and return the file to edit."""
    if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r:.60} cannot name a trap: start with a letter, and use up to {_LONGEST_NAME} ASCII letters "
            "and digits with - or _ between words, as in assay-drift"
        )
    words = re.split(r"[-_]|(?<=[a-z0-9])(?=[A-Z])", name)
    kind = "".join(word[0].upper() + word[1:] for word in words)
    taken = {each.casefold() for trap in catalogue().values() for each in (trap.id, trap.__name__)}
    if keyword.iskeyword(kind) or {name.casefold(), kind.casefold()} & {*taken, *_RESERVED}:
        raise InputError(f"the name {name!r} is reserved, or is that of an installed trap; choose another")
    # The prefix keeps a trap called `random` or `numpy` from hiding that module.
    module = "_".join(["causalworld", *words]).lower()
    templates = Environment(
        loader=PackageLoader("causalworld.testing"), undefined=StrictUndefined, keep_trailing_newline=True
    )
    files = {"trap.py": f"{module}.py", "test.py": f"test_{module}.py", "pyproject.toml": "pyproject.toml"}
    with new_path(folder, public=True) as draft:
        draft.mkdir()
        for template, file in files.items():
            text = templates.get_template(f"{template}.jinja").render(id=name, kind=kind, module=module)
            (draft / file).write_text(text, encoding="utf-8")
    return folder / files["trap.py"]
