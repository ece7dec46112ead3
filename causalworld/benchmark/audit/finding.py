"""What a check found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_FAULTS_SHOWN = 3


@dataclass(frozen=True)
class Finding:
    """What one check of the audit found.

    Attributes:
        passed: Whether the panel passed. It is None for a figure that is reported and not judged.
        summary: The finding in words.
        figures: Its numbers, by name.
    """

    passed: bool | None
    summary: str
    figures: Mapping[str, float] = field(default_factory=dict)


def by_faults(faults: Sequence[str], otherwise: str, **figures: float) -> Finding:
    more = [f"and {len(faults) - _FAULTS_SHOWN} more"] if len(faults) > _FAULTS_SHOWN else []
    return Finding(not faults, "; ".join([*faults[:_FAULTS_SHOWN], *more]) or otherwise, figures)
