"""The signature that `help` shows for a class of settings.

Pydantic writes none until the class is first used, and then one that is hard to read.
"""

import inspect
import keyword
from inspect import Parameter, Signature
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo


class _TooLongToShow:
    def __repr__(self) -> str:
        return "..."


def signature_of(kind: type[BaseModel]) -> Signature:
    """The fields and their defaults. An `__init__` of its own may take the first few by position."""
    own = list(inspect.signature(kind.__init__).parameters.values())[1:]
    first = [
        each.replace(annotation=Parameter.empty) for each in own if each.kind is each.POSITIONAL_OR_KEYWORD
    ]
    named = {each.name for each in first}
    rest = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=_default(field))
        for name, field in kind.model_fields.items()
        if name not in named and name.isidentifier() and not keyword.iskeyword(name)
    ]
    return Signature(first + rest)


def _default(field: FieldInfo) -> Any:
    if field.is_required():
        return Parameter.empty
    is_plain = isinstance(field.default, str | int | float | tuple | None)
    return field.default if is_plain else _TooLongToShow()
