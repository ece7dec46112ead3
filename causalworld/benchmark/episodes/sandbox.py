"""Where an agent's code runs."""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from causalworld.benchmark.episodes import bubblewrap, prelude
from causalworld.benchmark.episodes.folders import link_tree, refuse_links_to_key, remove_tree
from causalworld.benchmark.episodes.limits import Limits
from causalworld.benchmark.episodes.session import Session
from causalworld.benchmark.episodes.watch import run_within
from causalworld.core.errors import InputError
from causalworld.formats import oracle_client


class _Places(NamedTuple):
    release: Path
    work: Path
    kit: Path
    socket: Path


_INSIDE = _Places(Path("/app/data"), Path("/app/results"), Path("/run/episode"), Path("/run/oracle.sock"))


class Sandbox:
    """Runs each turn in a new process that sees the release, the working folder and the oracle's socket."""

    def __init__(self, session: Session, limits: Limits, isolated: bool) -> None:
        self._limits = limits
        kit = session.scratch / "kit"
        kit.mkdir()
        for module in (prelude, oracle_client):
            shutil.copy(str(module.__file__), kit)
        self._code = kit / prelude.CODE_FILE
        self._folder = session.work
        # Temporary files go to the disk: in memory they would escape the limit.
        self._temporary = session.scratch / "tmp"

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
        # A sandbox that cannot start is our fault, and must not be charged to the agent's turns.
        if trouble := self._run("", Limits()):
            raise InputError(f"the sandbox does not start: {' '.join(trouble.split())[-500:]}")

    def run(self, code: str) -> str:
        return self._run(code, self._limits)

    def _run(self, code: str, limits: Limits) -> str:
        self._code.write_text(code, encoding="utf-8", errors="replace")
        self._temporary.mkdir(exist_ok=True)
        try:
            return run_within(limits, self._command, [self._folder, self._temporary], self._environment)
        finally:
            remove_tree(self._temporary)
            # The turn may have locked or removed its own folder, in which the next one must start.
            self._folder.mkdir(exist_ok=True)
            self._folder.chmod(0o700)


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
