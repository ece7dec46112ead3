"""The one class that a trap's author learns."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from causalworld.base.settings import Settings
from causalworld.core.plan.stage import Stage

VANISHING = 1e-20
"""At strength 0 a trap's question is left out with it. At this strength the trap is off, and the question stays."""


class Trap(Settings):
    """A transform of a world's program. To write one, give a subclass an `id`, its settings as fields, and `plant`.

    A subclass that sets `after_casting = True` is planted once all other traps have their proteins.

    Args:
        strength: Scales the mechanism, from 0 to 100. At 0 the trap is left out.
        name: Its label, which a second trap of one kind needs.

    >>> import causalworld as cw
    >>> class Smoking(cw.Trap):
    ...     id = "smoking"
    ...     on_decoy: float = 0.5
    ...
    ...     def plant(self, stage: cw.Stage) -> None:
    ...         decoy = stage.protein()
    ...         stage.add(decoy.level(), stage.z("smoking"), self.strength * self.on_decoy)
    ...         stage.standardise(decoy.level())
    ...         stage.decoy(decoy, "confounding")
    ...         stage.ask(decoy.level(), stage["liability"])
    >>> disease = cw.models.cardiac(drivers=1, proteins=100, variants=512)
    >>> cw.World(cw.compose(disease, Smoking(on_decoy=0.3)), seed=1).questions[-1].trap
    'smoking'
    """

    id: ClassVar[str]
    """The short name by which recipes and stored worlds find the class."""

    reserved_place: ClassVar[int | None] = None
    """A place among the proteins, which stays this trap's whichever others are present."""

    after_casting: ClassVar[bool] = False
    """Whether it is planted once all other traps have their proteins. It may then read `stage.cast`."""

    strength: Annotated[float, Field(ge=0, le=100)] = 1.0

    name: Annotated[str, Field(pattern=r"^[A-Za-z][\w-]{0,63}$")] | None = None

    @property
    def label(self) -> str:
        """What the truth calls this trap: its name, or else its id."""
        return self.name or self.id

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some settings changed.

        Args:
            changes: The new value of each setting, by its name.
        """
        # What was left at its default stays so, since only a setting that is given must be met.
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    @abstractmethod
    def plant(self, stage: Stage) -> None:
        """Cast proteins, change sites, and say what is true and what an analyst will ask.

        Args:
            stage: The world that is being built.
        """

    def twin(self) -> Self | None:
        """A trap that yields the same data and another truth, if there is one."""
        return None
