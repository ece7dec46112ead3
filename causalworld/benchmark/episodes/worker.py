"""The process that stays in a sandbox between turns, and forks each one. `prelude.py` is its other end."""

import os
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

_START_SECONDS = 120


class Worker:
    """`command` must be a wrapper that exits when its child does. Raises OSError if it does not start."""

    def __init__(self, command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> None:
        # Bubblewrap dies with the thread that started it, and a caller's thread may end before the episode.
        self._parent = ThreadPoolExecutor(1, "sandbox")
        self.control, theirs = socket.socketpair()
        with theirs:
            self.process = self._parent.submit(
                lambda: subprocess.Popen(
                    command,
                    cwd=folder,
                    env=environment,
                    stdin=theirs.fileno(),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            ).result()
        assert self.process.stdout is not None
        self.output = self.process.stdout.fileno()
        os.set_blocking(self.output, False)
        self.control.settimeout(_START_SECONDS)
        try:
            if not self.control.recv(1):
                raise OSError(" ".join(self.read().decode(errors="replace").split())[-500:])
        except BaseException:
            self.stop()
            raise
        self.own_processes = self.descendants()

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def descendants(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children(recursive=True) if self.alive else []

    def read(self) -> bytes:
        """What has been printed and not yet read."""
        with suppress(BlockingIOError):
            return os.read(self.output, 2**20)
        return b""

    def signal_own_processes(self, number: int) -> None:
        for process in self.own_processes:
            with suppress(psutil.Error):
                process.send_signal(number)

    def stop(self) -> None:
        """End it, and all that it started."""
        # Children go first: bubblewrap then exits only once its whole namespace is empty.
        for child in self.descendants():
            with suppress(psutil.Error):
                child.kill()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        with self.process, self.control, self._parent:
            pass  # Leaving the block closes the pipes and the socket, and waits for the process and its thread.
