"""Which traps there are: those built in, and those that other installed packages offer."""

from collections.abc import Iterable, Iterator
from importlib.metadata import EntryPoint, entry_points
from itertools import chain

from causalworld import Ask, InputError, Trap, traps
from causalworld.base.errors import unknown

ENTRY_POINT_GROUP = "causalworld.traps"

PAPER: tuple[type[Trap], ...] = (
    traps.Confounding,
    traps.ReverseCausation,
    traps.Selection,
    traps.SharedCisVariant,
    traps.BatchEffect,
    traps.BenignRemodeling,
    traps.Pleiotropy,
    traps.HarmfulSurrogate,
    traps.UnitMixing,
    traps.SlowEffect,
)
"""The ten traps of DrugTargetWorld."""

BUILT_IN: tuple[type[Trap], ...] = (
    *PAPER,
    *(traps.HiddenConfounder, traps.Epitope, traps.Linkage, traps.Stratification, traps.Treatment),
    *(traps.SurvivorBias, traps.IndexEvent, traps.ImmortalTime, traps.TreatmentFeedback, traps.UShape),
)

ON_SITES: tuple[type[Trap], ...] = (
    traps.MeasurementError,
    traps.Misclassification,
    traps.MissingValues,
    traps.DetectionLimit,
    traps.Censoring,
    traps.MBias,
    traps.DynasticEffects,
    traps.AssortativeMating,
)
"""The built-in traps that must be told which sites to act on."""


def catalogue() -> dict[str, type[Trap]]:
    """Every installed trap, by id."""
    found: dict[str, type[Trap]] = {}
    for trap in chain(BUILT_IN, ON_SITES, _from_other_packages()):
        if found.setdefault(trap.id, trap) is not trap:
            raise InputError(
                f"{found[trap.id].__module__} and {trap.__module__} both use the trap id {trap.id!r}"
            )
    return found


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
        "or in Python give its class to `load` as `traps`. An episode takes "
        "`laboratory=Laboratory.of(folder, traps=[MyTrap])`"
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
