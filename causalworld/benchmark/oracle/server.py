"""Runs the oracle on loopback or on a unix socket, and nowhere else."""

import errno
import socket
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from causalworld.base.errors import InputError
from causalworld.benchmark.oracle.ledger import Ledger
from causalworld.benchmark.oracle.service import create_app
from causalworld.formats.oracle_client import Client

_LOOPBACK = "127.0.0.1"
_BACKLOG = 1_024


@contextmanager
def serving(ledger: Ledger, address: Path | int, token: str | None = None) -> Iterator[Client]:
    """Answer on a thread, at a socket's path or at a port (0 for any), and yield a client for it."""
    token = token or ledger.token
    config = uvicorn.Config(
        # FastAPI caches thousands of routes' functions, and each would keep a whole world in memory.
        create_app(weakref.proxy(ledger), token),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=10,
    )
    server = uvicorn.Server(config)
    with _listening(address) as (listener, url):
        thread = threading.Thread(target=server.run, args=([listener],), name="oracle", daemon=True)
        thread.start()
        try:
            yield Client(url, token)
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def _listening(address: Path | int) -> Iterator[tuple[socket.socket, str]]:
    if isinstance(address, int):
        with _bind(socket.AF_INET, (_LOOPBACK, address), f"port {address}") as listener:
            yield listener, f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
        return
    if address.is_socket() and _is_abandoned(address):
        address.unlink()
    with _bind(socket.AF_UNIX, str(address.absolute()), str(address)) as listener:
        try:
            # The token guards the oracle, and an agent in a container may be any user.
            address.chmod(0o666)
            yield listener, f"unix:{address.absolute()}"
        finally:
            address.unlink(missing_ok=True)


def _bind(family: socket.AddressFamily, address: str | tuple[str, int], name: str) -> socket.socket:
    listener = socket.socket(family)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(_BACKLOG)
    except OSError as error:
        listener.close()
        raise InputError(f"cannot listen on {name}: {error.strerror or error}") from None
    return listener


def _is_abandoned(path: Path) -> bool:
    """Whether this socket was left by an oracle that was killed."""
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == errno.ECONNREFUSED
