"""What structure traits share, in any disease: their sites' names, and their range. `suffix` is the visit's."""

from typing import Any

MOST_SDS = 8.0


def trait_site(trait: str, suffix: str = "") -> str:
    return f"{trait}_z{suffix}"


def reading_site(trait: str, suffix: str = "") -> str:
    return f"{trait_site(trait, suffix)}.reading"


def saturated(standardised: Any) -> Any:
    """A trait or its reading, as physical quantities follow it: no further than an organ can go.

    Only a very strong trap or an intervention takes anyone there.
    """
    return standardised.clip(-MOST_SDS, MOST_SDS)
