"""A disease model with its traps: a world, short of a seed."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from causalworld.base.errors import InputError
from causalworld.base.settings import Settings
from causalworld.core.noise.streams import Streams
from causalworld.core.plan.roles import Layout
from causalworld.core.plan.stage import Stage
from causalworld.core.plan.trap import Trap


class Disease(Settings):
    """The type of `models.cardiac()` and its kin. Make your own with `models.custom`, not by subclassing."""

    id: ClassVar[str]

    _stored_seed: int | None = None
    """That of a world of format 1 or 2, if today's rules could refuse it or draw it otherwise."""

    @abstractmethod
    def lay_out(self, streams: Streams) -> Layout:
        """Draw the parameters, and declare the roles."""

    @abstractmethod
    def program(self, parameters: Any) -> None:
        """The NumPyro program for one person. All that varies with the seed comes in `parameters`."""

    def plant(self, stage: Stage) -> None:
        """Add the ordinary drivers, with the verbs that traps use."""


@dataclass(frozen=True)
class Model:
    """A disease model with its traps, as `compose` returns it.

    Attributes:
        disease: The model without them.
        traps: In order of label, so the order in which they were given has no effect.
    """

    disease: Disease
    traps: tuple[Trap, ...] = ()


def users_traps(traps: Iterable[Trap]) -> list[str]:
    """The labels of those from outside this package."""
    return [trap.label for trap in traps if not type(trap).__module__.startswith("causalworld.")]


def compose(model: Disease | Model, *traps: Trap) -> Model:
    """Add traps to a disease model. The result and a seed make a `World`.

    Args:
        model: A disease model, or one that has traps already.
        traps: Traps and `Ask`s, in any order. Two of one kind need different names.

    >>> import causalworld as cw
    >>> disease = cw.models.cardiac(drivers=1, proteins=100, variants=512)
    >>> [trap.label for trap in cw.compose(disease, cw.traps.Selection(), cw.traps.Confounding()).traps]
    ['T1', 'T3']
    """
    if isinstance(model, Disease):
        model = Model(model)
    if not isinstance(model, Model):
        raise InputError(f"expected a disease model such as models.cardiac(), not {model!r}")
    for trap in traps:
        if not isinstance(trap, Trap):
            raise InputError(f"expected a trap such as traps.Confounding(), not {trap!r}")
        if not hasattr(trap, "id"):
            raise InputError(f'{type(trap).__name__} needs a short id, such as id = "X1"')
    together = sorted([*model.traps, *traps], key=lambda trap: trap.label)
    for label, count in Counter(trap.label for trap in together).items():
        if count > 1:
            raise InputError(f"{count} traps are called {label}; give each further one a `name`")
    return Model(model.disease, tuple(together))
