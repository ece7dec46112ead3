"""What the benchmark asks of the operating system."""

import socket

from causalworld.base.errors import InputError


def is_unix() -> bool:
    return hasattr(socket, "AF_UNIX")


def require_linux(what: str) -> None:
    """Other kinds of unix pass, since all but the sandbox works there."""
    if not is_unix():
        raise InputError(f"{what} needs Linux; on Windows, run it under WSL")
