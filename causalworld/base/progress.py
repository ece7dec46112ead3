"""How long jobs report how far they are."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the work done so far, and all the work."""


def unreported(done: int, total: int) -> None:
    pass
