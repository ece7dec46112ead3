"""Tells when an estimator, a model or a trap has been edited, so that a journal does not mix old fits with new.

Code is known by its source file. A notebook has none, and a file does not show what was set while it ran,
so a user's function is also known by its bytecode and by the values that it reads.
"""

import dis
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Set
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

_LIBRARIES = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def digest(thing: Any) -> str:
    """The same in every process, unlike a hash or a pickle."""
    return _digest(thing, {})[:16]


def _digest(thing: Any, seen: dict[int, tuple[Any, str]]) -> str:
    if isinstance(thing, str | bytes | int | float | complex | np.generic | None):
        return sha256(thing if isinstance(thing, bytes) else repr(thing).encode()).hexdigest()
    if id(thing) not in seen:
        # Kept alive, so that its id is not used again. What leads back to it finds only its type.
        seen[id(thing)] = thing, type(thing).__name__
        parts = [_digest(part, seen) for part in _parts(thing)]
        content = [type(thing).__name__, *(sorted(parts) if isinstance(thing, Set) else parts)]
        seen[id(thing)] = thing, sha256(repr(content).encode()).hexdigest()
    return seen[id(thing)][1]


def _parts(thing: Any) -> list[Any]:
    match thing:
        case list() | tuple() | Set():
            return list(thing)
        case Mapping():
            return list(thing.items())
        case np.random.Generator() | np.random.RandomState():  # Its state moves with every draw.
            return []
        case CodeType():
            return [thing.co_code, thing.co_consts, thing.co_names]
        case ModuleType():
            return [thing.__name__, _source(vars(thing).get("__file__"))]
        case FunctionType():
            return _function(thing)
        case property():
            return [thing.fget]
        case type():
            return _class(thing)
        case BaseModel():
            return [type(thing), *(getattr(thing, name) for name in type(thing).model_fields)]
    if inspect.getattr_static(thing, "__wrapped__", None) is not None:  # cached, jitted, or a static method
        return [thing.__wrapped__]
    return [type(thing), *_state(thing)]


def _function(function: FunctionType) -> list[Any]:
    code, namespace = function.__code__, function.__globals__
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    parts = [code.co_qualname, _source(code.co_filename), captured]
    if _is_installed(namespace.get("__name__"), code.co_filename):
        return parts
    steps = [step for each in _nested(code) for step in dis.get_instructions(each)]
    read = [namespace.get(step.argval) for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    modules = [each for each in read + captured if isinstance(each, ModuleType) and _is_users(each)]
    names = [name for each in _nested(code) for name in each.co_names]
    attributes = [vars(module).get(name) for module in modules for name in names]
    imported = [_imported(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
    return [*parts, code, function.__defaults__, function.__kwdefaults__, read, attributes, imported]


def _class(kind: type) -> list[Any]:
    module = sys.modules.get(kind.__module__)
    parts = [kind.__qualname__, module]
    if module is not None and not _is_users(module):
        return parts
    # Python and pydantic keep records of their own under names like these.
    members = {
        name: member
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }
    return [*parts, kind.__bases__, members]


def _state(thing: Any) -> list[Any]:
    """What a pickle would hold, as of an array, a method, a partial or a callable object."""
    try:
        reduced = thing.__reduce_ex__(4)
    except Exception:  # A lock or an open file, say.
        return []
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imported(name: str) -> bytes | None:
    """The source of a module that is imported inside a function, and may not be loaded yet."""
    try:
        found = find_spec(name)
    except (ImportError, ValueError):
        return None
    return _source(found.origin) if found else None


def _source(file: str | None) -> bytes | None:
    # A notebook's cell has the name of a file that does not exist.
    return Path(file).read_bytes() if file and file.endswith(".py") and Path(file).is_file() else None


def _is_users(module: ModuleType) -> bool:
    return not _is_installed(module.__name__, vars(module).get("__file__") or "")


def _is_installed(module: str | None, file: str) -> bool:
    return (
        str(module).partition(".")[0] in ("causalworld", *sys.builtin_module_names)
        or not _LIBRARIES.isdisjoint(Path(file).parts)
        or Path(file).is_relative_to(_STANDARD_LIBRARY)
    )
