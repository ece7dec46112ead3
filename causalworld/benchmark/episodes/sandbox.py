"""Where an agent's code runs."""

import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes import bubblewrap, prelude
from causalworld.benchmark.episodes.folders import link_tree, refuse_links_to_key, remove_tree
from causalworld.benchmark.episodes.limits import Limits
from causalworld.benchmark.episodes.session import Session
from causalworld.benchmark.episodes.watch import run_within
from causalworld.benchmark.episodes.worker import Worker
from causalworld.formats import oracle_client


class _Places(NamedTuple):
    release: Path
    work: Path
    kit: Path
    socket: Path


_INSIDE = _Places(Path("/app/data"), Path("/app/results"), Path("/run/episode"), Path("/run/oracle.sock"))

_MOST_CLEARED = 20  # temporary files; past that, a new sandbox is quicker

# Each Python is tried once in a process, with and without isolation, since importing takes seconds.
_proven: set[tuple[str, bool]] = set()


class Sandbox:
    """Runs each turn in a new process that sees the release, the working folder and the oracle's socket."""

    def __init__(self, session: Session, limits: Limits, isolated: bool) -> None:
        self._isolated = isolated
        kit = session.scratch / "kit"
        kit.mkdir()
        for module in (prelude, oracle_client):
            shutil.copy(str(module.__file__), kit)
        self._code = kit / prelude.CODE_FILE
        self._folder = session.work
        # Temporary files go to the disk: in memory they would escape the limit.
        self._temporary = session.scratch / "tmp"
        self._worker: Worker | None = None
        self._mount_points: set[Path] = set()

        host = _Places(session.world.absolute() / "release", session.work, kit, session.socket)
        seen = _INSIDE if isolated else host
        self._command = [
            *(_isolate(host, session.scratch / "release", self._temporary) if isolated else []),
            *bubblewrap.SHELL,
            *(sys.executable, "-I", "-u", str(seen.kit / "prelude.py")),
            *(str(seen.release), str(seen.work), str(limits.disk_bytes)),
        ]
        self._environment = bubblewrap.environment() | {
            oracle_client.URL_VARIABLE: f"unix:{seen.socket}",
            oracle_client.TOKEN_VARIABLE: session.client.token,
        }
        if (sys.executable, isolated) not in _proven:
            self._prove()
            _proven.add((sys.executable, isolated))

    def run(self, code: str, limits: Limits, cancelled: threading.Event) -> str:
        self._code.write_text(code, encoding="utf-8", errors="replace")
        worker, clean = self._ready_worker(), False
        try:
            worker.signal_own_processes(signal.SIGCONT)
            output, clean = run_within(limits, worker, [self._folder, self._temporary], cancelled)
            return output
        finally:
            if clean:
                self._rest(worker)
            else:
                self.close()
            # The turn may have locked or removed its own folder, in which the next one must start.
            self._folder.mkdir(exist_ok=True)
            self._folder.chmod(0o700)

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None
            remove_tree(self._temporary)

    def _prove(self) -> None:
        """A sandbox that lacks what the brief promises is our fault, and must not be charged to the agent."""
        try:
            code = f"import {', '.join(prelude.LIBRARIES.values())}\nprint('ready')"
            said = self.run(code, Limits(), threading.Event())
        except OSError as error:
            raise InputError(f"the sandbox does not start: {error}") from None
        finally:
            self.close()
        if not said.endswith("ready\n"):
            raise InputError(
                f"the sandbox cannot import what the brief promises ({' '.join(said.split())[-200:]}); "
                f"install {', '.join(prelude.LIBRARIES)} under {sys.prefix}, since it sees no other packages"
            )

    def _ready_worker(self) -> Worker:
        if self._worker and self._worker.alive:
            return self._worker
        self.close()
        self._temporary.mkdir(exist_ok=True)
        self._worker = Worker(self._command, self._folder, self._environment)
        self._mount_points = set(self._temporary.iterdir())
        return self._worker

    def _rest(self, worker: Worker) -> None:
        # Nothing in the sandbox may run while the host reads its folders. Only bubblewrap would end a stopped
        # process if this one were killed.
        if self._isolated:
            worker.signal_own_processes(signal.SIGSTOP)
        self._temporary.chmod(0o700)
        left = set(self._temporary.iterdir()) - self._mount_points
        if len(left) > _MOST_CLEARED:
            self.close()
        else:
            for path in left:
                remove_tree(path)


def _isolate(host: _Places, staged: Path, temporary: Path) -> list[str]:
    refuse_links_to_key(host.release.parent)
    # /proc shows where a mount came from, and a world's folder may be named for its seed.
    link_tree(host.release, staged)
    arguments = [
        *bubblewrap.base_command(temporary),
        *("--ro-bind", staged, _INSIDE.release),
        *("--bind", host.work, _INSIDE.work),
        *("--ro-bind", host.kit, _INSIDE.kit),
        *("--ro-bind", host.socket, _INSIDE.socket),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", _INSIDE.work),
    ]
    return list(map(str, arguments))
