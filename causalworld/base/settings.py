"""The base of every model's and trap's settings."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from causalworld.base.errors import invalid, unknown
from causalworld.base.signatures import signature_of


class Settings(BaseModel):
    """Named values that are checked when built, and then never change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    if not TYPE_CHECKING:  # so that type checkers keep the signature made from the fields

        def __init__(self, **values: Any) -> None:
            kind = type(self)
            for name in values:
                if name not in kind.model_fields:
                    raise unknown(f"{kind.__name__} setting", name, kind.model_fields)
            try:
                super().__init__(**_over_defaults(kind, values))
            except ValidationError as error:
                raise invalid(kind.__name__, error) from None

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        cls.__signature__ = signature_of(cls)

    @classmethod
    def __pydantic_on_complete__(cls) -> None:
        cls.__signature__ = signature_of(cls)

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some settings changed.

        Args:
            changes: The new value of each setting, by its name.
        """
        return type(self)(**{**dict(self), **changes})


def _over_defaults(kind: type[Settings], given: dict[str, Any]) -> dict[str, Any]:
    """A dict that names some settings of a group, such as a hazard's base, leaves the group's others alone."""
    merged = dict(given)
    for name, field in kind.model_fields.items():
        if isinstance(given.get(name), dict) and isinstance(field.default, Settings):
            merged[name] = field.default.model_dump(exclude_unset=True) | given[name]
    return merged
