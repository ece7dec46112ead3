"""The limits on an agent."""

from dataclasses import asdict, dataclass

from causalworld.base.errors import InputError

GIB = 2**30


@dataclass(frozen=True)
class Limits:
    """The limits on an agent.

    Args:
        turns: How many blocks of code it may send in an episode.
        seconds: How long a turn's code may run.
        memory_bytes: How much memory it may use.
        processes: How many processes it may have at once.
        disk_bytes: How much it may keep on disk in an episode.
        output_characters: How much of a turn's output it is shown.
    """

    turns: int = 30
    seconds: float = 300
    memory_bytes: int = 16 * GIB
    processes: int = 256
    disk_bytes: int = 16 * GIB
    output_characters: int = 16_000

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not value > 0:
                raise InputError(f"the limit on {name} must be above 0, not {value}")
