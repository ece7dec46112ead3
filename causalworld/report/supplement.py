"""What a disease may add to the report's frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from causalworld.report.realism import Comparison


class Section(NamedTuple):
    id: str
    title: str
    template: str
    """It finds what it shows in `section.content`."""
    content: Any


@dataclass(frozen=True)
class Supplement:
    sections: Sequence[Section] = ()
    realism: Sequence[Comparison] = ()
    notes: Sequence[str] = ()
    """How those rows of the realism table are measured."""
