"""Which traps there are: those built in, and those that other installed packages offer."""

from collections.abc import Iterable, Iterator
from importlib.metadata import EntryPoint, entry_points
from itertools import chain

from causalworld import Ask, InputError, Trap
from causalworld.base.errors import unknown
from causalworld.traps.assortative_mating import AssortativeMating
from causalworld.traps.batch_effect import BatchEffect
from causalworld.traps.benign_remodeling import BenignRemodeling
from causalworld.traps.censoring import Censoring
from causalworld.traps.confounding import Confounding
from causalworld.traps.detection_limit import DetectionLimit
from causalworld.traps.dynastic_effects import DynasticEffects
from causalworld.traps.epitope import Epitope
from causalworld.traps.harmful_surrogate import HarmfulSurrogate
from causalworld.traps.hidden_confounder import HiddenConfounder
from causalworld.traps.immortal_time import ImmortalTime
from causalworld.traps.index_event import IndexEvent
from causalworld.traps.linkage import Linkage
from causalworld.traps.m_bias import MBias
from causalworld.traps.measurement_error import MeasurementError
from causalworld.traps.misclassification import Misclassification
from causalworld.traps.missing_values import MissingValues
from causalworld.traps.pleiotropy import Pleiotropy
from causalworld.traps.reverse_causation import ReverseCausation
from causalworld.traps.selection import Selection
from causalworld.traps.shared_cis_variant import SharedCisVariant
from causalworld.traps.slow_effect import SlowEffect
from causalworld.traps.stratification import Stratification
from causalworld.traps.survivor_bias import SurvivorBias
from causalworld.traps.treatment import Treatment
from causalworld.traps.treatment_feedback import TreatmentFeedback
from causalworld.traps.u_shape import UShape
from causalworld.traps.unit_mixing import UnitMixing

ENTRY_POINT_GROUP = "causalworld.traps"

PAPER: tuple[type[Trap], ...] = (
    Confounding,
    ReverseCausation,
    Selection,
    SharedCisVariant,
    BatchEffect,
    BenignRemodeling,
    Pleiotropy,
    HarmfulSurrogate,
    UnitMixing,
    SlowEffect,
)
"""The ten traps of DrugTargetWorld."""

BUILT_IN: tuple[type[Trap], ...] = (
    *PAPER,
    *(HiddenConfounder, Epitope, Linkage, Stratification, Treatment),
    *(SurvivorBias, IndexEvent, ImmortalTime, TreatmentFeedback, UShape),
)

ON_SITES: tuple[type[Trap], ...] = (
    MeasurementError,
    Misclassification,
    MissingValues,
    DetectionLimit,
    Censoring,
    MBias,
    DynasticEffects,
    AssortativeMating,
)
"""The built-in traps that must be told which sites to act on."""


def catalogue() -> dict[str, type[Trap]]:
    """Every installed trap, by id."""
    traps: dict[str, type[Trap]] = {}
    for trap in chain(BUILT_IN, ON_SITES, _from_other_packages()):
        if traps.setdefault(trap.id, trap) is not trap:
            raise InputError(
                f"{traps[trap.id].__module__} and {trap.__module__} both use the trap id {trap.id!r}"
            )
    return traps


def find(name: str, among: Iterable[type[Trap]] = ()) -> type[Trap]:
    """The class of a trap.

    Args:
        name: Its id or its class's name, in any letter case.
        among: Classes that are not installed, to search first.
    """
    # Other packages are imported only if need be, so that a broken one cannot stop a world without its traps.
    at_hand: tuple[type[Trap], ...] = (*among, *BUILT_IN, *ON_SITES, Ask)
    for candidates in (lambda: at_hand, lambda: catalogue().values()):
        for trap in candidates():
            if name.strip().casefold() in (trap.id.casefold(), trap.__name__.casefold()):
                return trap
    raise InputError(
        f"{unknown('trap', name, catalogue())}. For a trap of your own, install its package, "
        "or in Python give its class to `load` as `traps`"
    )


def _from_other_packages() -> Iterator[type[Trap]]:
    return map(_load, sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name))


def _load(point: EntryPoint) -> type[Trap]:
    try:
        trap = point.load()
    except (ImportError, AttributeError) as error:
        package = point.dist.name if point.dist else "its package"
        raise InputError(
            f"the installed trap {point.value} cannot be loaded: {error}; mend it, or uninstall {package}"
        ) from error
    if not (isinstance(trap, type) and issubclass(trap, Trap) and hasattr(trap, "id")):
        raise InputError(f"the entry point {point.value} is not a subclass of Trap with an id")
    return trap
