"""The ways to name a study's estimators, traps and model, each turned into one form."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, InstanceOf, ValidationInfo

from causalworld import models
from causalworld import traps as catalogue
from causalworld.base.errors import InputError, unknown
from causalworld.core.plan.model import Model, compose
from causalworld.core.plan.planting import applicable
from causalworld.core.plan.trap import Trap
from causalworld.estimators.interface import Estimator
from causalworld.estimators.many_instruments import ManyInstruments
from causalworld.estimators.polygenic import Polygenic
from causalworld.estimators.screens import Screen
from causalworld.estimators.studies.grid import NO_TRAP, world_of

MOST_DATASETS = 100_000
DEFAULT_MODEL = compose(models.cardiac(drivers=1), ManyInstruments())


def several(given: Any) -> Any:
    """One item stands for a list of one."""
    return [given] if isinstance(given, str | int | float | Trap | Screen) or callable(given) else given


def _listed(given: Any) -> Any:
    return given.tolist() if isinstance(given, np.ndarray) else several(given)


Participants = Annotated[
    tuple[Annotated[int, Field(ge=100, le=1_000_000)], ...], BeforeValidator(several), Field(min_length=1)
]
AnyModel = Annotated[InstanceOf[Model], BeforeValidator(lambda given: compose(given))]
Worlds = Annotated[int, Field(ge=1, le=MOST_DATASETS)]
Grid = dict[str, Annotated[tuple[Any, ...], BeforeValidator(_listed), Field(min_length=1)]]


def named(kind: Callable[[Any], Any], built_in: Mapping[str, Any]) -> BeforeValidator:
    """Reads built-in names, functions and objects of this kind, alone or in a list or a dict, as a dict."""

    def method(given: Any) -> Any:
        if not isinstance(given, str):
            return given if isinstance(given, Estimator | Screen) else kind(given)
        if given not in built_in:
            raise unknown(kind.__name__.lower(), given, built_in)
        return built_in[given]

    def methods(given: Any) -> dict[str, Any]:
        if not isinstance(given := several(given), Mapping):
            names = [each if isinstance(each, str) else _name(each) for each in given]
            refuse_repeats("estimator", names)
            given = dict(zip(names, given, strict=True))
        return {name: method(each) for name, each in given.items()}

    return BeforeValidator(methods)


def _name(estimator: Any) -> str:
    function = getattr(estimator, "function", estimator)
    return getattr(function, "__name__", type(function).__name__)


def _listed_traps(given: Any, context: ValidationInfo) -> list[Trap | None]:
    traps: list[Trap | None] = []
    for each in several(given):
        word = each.strip().casefold() if isinstance(each, str) else None
        if word == "all":
            traps += _all_traps(context.data.get("model", DEFAULT_MODEL))
        elif word == NO_TRAP:
            traps.append(None)
        else:
            traps.append(each if word is None else catalogue.find(each, [Polygenic])())
    return traps


def _all_traps(model: Model) -> list[Trap | None]:
    """Those that apply and are not in the model already, after "none" if it has an ordinary driver."""
    planted = {trap.label for trap in model.traps}
    others = [
        kind()
        for kind in catalogue.catalogue().values()
        if kind.id not in planted and not any(field.is_required() for field in kind.model_fields.values())
    ]
    has_driver = any(question.trap is None for question in world_of(model, 0).questions)
    traps: list[Trap | None] = [None] if has_driver else []
    return [*traps, *applicable(model.disease, others)]


def refuse_repeats(kind: str, values: Sequence[object]) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise InputError(f"the {kind} {repeated[0]} is given twice")


Traps = Annotated[tuple[InstanceOf[Trap] | None, ...], BeforeValidator(_listed_traps), Field(min_length=1)]
