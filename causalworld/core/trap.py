"""The one class that a trap's author learns."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Self

from pydantic import Field

from causalworld.core.settings import Settings
from causalworld.core.stage import Stage


class Trap(Settings):
    """A transform of a world's program. Its fields are its settings."""

    id: ClassVar[str]
    """The short name by which recipes and stored worlds find the class."""

    reserved_place: ClassVar[int | None] = None
    """A place among the proteins, which stays this trap's whichever others are present."""

    after_casting: ClassVar[bool] = False
    """Whether it is planted once all other traps have their proteins. It may then read `stage.cast`."""

    strength: Annotated[float, Field(ge=0, le=100)] = 1.0
    """Scales the mechanism. At 0 the trap is left out."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z][\w-]{0,63}$")] | None = None
    """Tells a second trap of one kind from the first."""

    @property
    def label(self) -> str:
        """What the truth calls this trap: its name, or else its id."""
        return self.name or self.id

    @abstractmethod
    def plant(self, stage: Stage) -> None:
        """Cast proteins, change sites, and say what is true and what an analyst will ask."""

    def twin(self) -> Self | None:
        """A trap that yields the same data and another truth, if there is one."""
        return None
