"""Runs causalworld's tasks under Harbor with bubblewrap in place of Docker.

It runs in Harbor's environment, so it imports nothing of causalworld:

    PYTHONPATH=OUT harbor run -p OUT/tasks -e bubblewrap_backend:Bubblewrap --ek python=PYTHON ...

PYTHON has causalworld installed, and its packages stand in for each Dockerfile's FROM and RUN lines.
COPY, ENV and WORKDIR are carried out, as are the compose file's commands, variables, volumes and checks.
"""

# mypy: disable-error-code="import-not-found, import-untyped, misc"

import asyncio
import json
import shlex
import shutil
import string
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from subprocess import PIPE
from typing import Any

import yaml
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities
from harbor.environments.tar_transfer import extract_dir_from_bytes, pack_dir_to_bytes

_WRITABLE = ("app", "audit", "causalworld", "client", "logs", "solution", "tests")
_DESCRIBE = (
    "import sys; from causalworld.benchmark.episodes.bubblewrap import describe; describe(sys.argv[1])"
)


@cache
def _runtime(python: str, secret: Path) -> Any:
    """The start of every command, and its variables, as causalworld's own sandbox has them."""
    described = subprocess.run([python, "-c", _DESCRIBE, secret], capture_output=True, text=True)
    if described.returncode:
        raise RuntimeError(f"{python} cannot host a sandbox: {described.stderr.strip().splitlines()[-1:]}")
    return json.loads(described.stdout)


class _Container:
    """Folders that last, in which each command gets a sandbox of its own."""

    def __init__(self, runtime: Any, root: Path, context: Path) -> None:
        self._command, self._shell = list(runtime["command"]), runtime["shell"]
        self._workdir = "/"
        self.variables = dict(runtime["environment"])
        for name in _WRITABLE:
            (root / name).mkdir(parents=True)
            self.mount(root / name, f"/{name}")
        for line in (context / "Dockerfile").read_text().splitlines():
            match shlex.split(line, comments=True):
                case ["COPY", source, target]:
                    destination = root / target.lstrip("/")
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    subprocess.run(["cp", "-R", (context / source).absolute(), destination], check=True)
                case ["ENV", setting]:
                    name, value = setting.split("=", 1)
                    self.variables[name] = string.Template(value).substitute(self.variables)
                case ["WORKDIR", folder]:
                    self._workdir = folder
                case [] | ["FROM" | "RUN", *_]:
                    pass
                case _:
                    raise ValueError(f"the bubblewrap backend cannot carry out {line!r}")
        (root / self._workdir.lstrip("/")).mkdir(parents=True, exist_ok=True)

    def mount(self, source: Path, target: str, read_only: bool = False) -> None:
        self._command += ["--ro-bind" if read_only else "--bind", str(source.absolute()), target]

    async def spawn(
        self, script: str, cwd: str | None = None, env: dict[str, str] | None = None, **streams: Any
    ) -> asyncio.subprocess.Process:
        # Variables are set inside, so that they act on the command and not on bwrap.
        settings = [f"{name}={value}" for name, value in (self.variables | (env or {})).items()]
        inside = [*self._shell, "/usr/bin/env", *settings, "/bin/bash", "-c", script]
        command = [*self._command, "--chdir", cwd or self._workdir, *inside]
        return await asyncio.create_subprocess_exec(*command, env={}, **streams)

    async def run(
        self, script: str, stdin: bytes = b"", timeout: float | None = None, **options: Any
    ) -> tuple[int, bytes, bytes]:
        process = await self.spawn(script, stdin=PIPE, stdout=PIPE, stderr=PIPE, **options)
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(stdin), timeout)
            return await process.wait(), stdout, stderr
        finally:
            await _kill(process)

    async def transfer(self, script: str, stdin: bytes = b"") -> bytes:
        """Files move through a command inside, so that a link never leads to the host's files."""
        status, stdout, stderr = await self.run(script, stdin, cwd="/")
        if status:
            raise RuntimeError(f"{script} failed: {stderr.decode(errors='replace')}")
        return stdout


async def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


class Bubblewrap(BaseEnvironment):
    """It has no network, no other users and no limits on memory or CPU. A command's children end with it."""

    def __init__(self, *arguments: Any, python: str | None = None, **options: Any) -> None:
        if not python:
            raise ValueError("name a Python that has causalworld installed: --ek python=PATH")
        self._python = python
        self._containers: dict[str, _Container] = {}
        self._sidecars: dict[str, asyncio.subprocess.Process] = {}
        self._scratch: Path | None = None
        super().__init__(*arguments, **options)

    @staticmethod
    def type() -> str:
        return "bubblewrap"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True, docker_compose=True, dynamic_network_policy=True
        )

    def _validate_definition(self) -> None:
        pass

    async def _apply_network_policy(self, network_policy: Any) -> None:
        """There is no network in any phase, so an agent that installs itself needs Docker."""

    async def start(self, force_build: bool) -> None:
        folder = self.environment_dir
        runtime = _runtime(self._python, folder.resolve().parents[1])
        scratch = self._scratch = Path(tempfile.mkdtemp(prefix="harbor-bubblewrap-"))
        compose = folder / "docker-compose.yaml"
        services = yaml.safe_load(compose.read_text())["services"] if compose.exists() else {"main": {}}
        for name, service in services.items():
            container = _Container(runtime, scratch / name, folder / service.get("build", "."))
            container.variables |= service.get("environment", {})
            for volume in service.get("volumes", []):
                source, target, *flags = volume.split(":")
                host = folder / source if source.startswith(".") else scratch / "volumes" / source
                host.mkdir(parents=True, exist_ok=True)
                container.mount(host, target, read_only="ro" in flags)
            self._containers[name] = container
            if "command" in service:
                await self._start_sidecar(name, service)
        await self.ensure_dirs(["/logs/agent", "/logs/verifier", "/logs/artifacts"])

    async def _start_sidecar(self, name: str, service: Any) -> None:
        container, path = self._containers[name], self.trial_paths.trial_dir / f"{name}.log"
        with path.open("wb") as log:
            process = await container.spawn(
                service["command"], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._sidecars[name] = process
        while (await container.run(service["healthcheck"]["test"]))[0]:
            if process.returncode is not None:
                raise RuntimeError(f"the service {name} did not start: {path.read_text()[-2000:]}")
            await asyncio.sleep(0.5)

    async def stop_service(self, service: str) -> None:
        if process := self._sidecars.pop(service, None):
            await _kill(process)

    async def stop(self, delete: bool) -> None:
        for service in list(self._sidecars):
            await self.stop_service(service)
        if self._scratch and delete:
            shutil.rmtree(self._scratch, ignore_errors=True)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        return await self.service_exec(command, cwd=cwd, env=self._merge_env(env), timeout_sec=timeout_sec)

    async def service_exec(
        self,
        command: str,
        *,
        service: str | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
        **options: Any,
    ) -> ExecResult:
        status, *streams = await self._containers[service or "main"].run(command, b"", timeout_sec, **options)
        stdout, stderr = (stream.decode(errors="replace") for stream in streams)
        return ExecResult(stdout=stdout, stderr=stderr, return_code=status)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        parent = shlex.quote(str(PurePosixPath(target_path).parent))
        script = f"mkdir -p {parent} && cat > {shlex.quote(target_path)}"
        await self._containers["main"].transfer(script, Path(source_path).read_bytes())

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        script = f"mkdir -p {shlex.quote(target_dir)} && tar -x --no-same-owner -C {shlex.quote(target_dir)}"
        await self._containers["main"].transfer(script, pack_dir_to_bytes(source_dir).getvalue())

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await self.service_download_file(source_path, target_path)

    async def service_download_file(
        self, source_path: str, target_path: Path | str, *, service: str | None = None
    ) -> None:
        source = shlex.quote(source_path)
        content = await self._containers[service or "main"].transfer(f"test -f {source} && cat {source}")
        Path(target_path).write_bytes(content)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        archive = await self._containers["main"].transfer(f"tar -c -C {shlex.quote(source_dir)} .")
        extract_dir_from_bytes(archive, target_dir)
