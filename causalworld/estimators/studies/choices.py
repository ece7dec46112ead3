"""The ways to name a study's estimators, traps and model, each turned into one form."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationInfo

from causalworld import models
from causalworld import traps as catalogue
from causalworld.core.errors import InputError, unknown
from causalworld.core.model import Model, compose
from causalworld.core.planting import applicable
from causalworld.core.trap import Trap
from causalworld.core.world import World
from causalworld.estimators.catalogue import BUILT_IN
from causalworld.estimators.interface import Estimator
from causalworld.estimators.many_instruments import ManyInstruments
from causalworld.estimators.studies.batches import NO_TRAP
from causalworld.models.biobank import Biobank
from causalworld.models.own.custom import Custom

DEFAULT_MODEL = compose(models.cardiac(drivers=1), ManyInstruments())


def several(given: Any) -> Any:
    """One item stands for a list of one."""
    return [given] if isinstance(given, str | int | float | Trap) or callable(given) else given


def named_estimators(given: Any) -> dict[str, Estimator]:
    given = several(given)
    if not isinstance(given, Mapping):
        names = [each if isinstance(each, str) else _name(each) for each in given]
        refuse_repeats("estimator", names)
        given = dict(zip(names, given, strict=True))
    return {name: _estimator(each) for name, each in given.items()}


def _estimator(given: Any) -> Estimator:
    if isinstance(given, str) and given in BUILT_IN:
        return BUILT_IN[given]
    if not callable(given):
        raise unknown("estimator", given, BUILT_IN)
    return given if isinstance(given, Estimator) else Estimator(given)


def _name(estimator: Any) -> str:
    function = getattr(estimator, "function", estimator)
    return getattr(function, "__name__", type(function).__name__)


def studied_model(given: Any) -> Model:
    model = compose(given)
    if not isinstance(model.disease, Biobank | Custom):
        raise InputError("a study needs a biobank, such as models.cardiac(), or models.custom()")
    return model


def listed_traps(given: Any, context: ValidationInfo) -> list[Trap | None]:
    traps: list[Trap | None] = []
    for each in several(given):
        word = each.strip().casefold() if isinstance(each, str) else None
        if word == "all":
            traps += _all_traps(context.data.get("model", DEFAULT_MODEL))
        elif word == NO_TRAP:
            traps.append(None)
        else:
            traps.append(each if word is None else catalogue.find(each)())
    return traps


def _all_traps(model: Model) -> list[Trap | None]:
    """Those that apply and are not in the model already, after "none" if it has an ordinary driver."""
    planted = {trap.label for trap in model.traps}
    others = [kind() for kind in catalogue.catalogue().values() if kind.id not in planted]
    has_driver = any(question.trap is None for question in World(model, seed=0).questions)
    return [*[None] * has_driver, *applicable(model.disease, others)]


def refuse_repeats(kind: str, values: Sequence[object]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise InputError(f"the {kind} {value} is given twice")
