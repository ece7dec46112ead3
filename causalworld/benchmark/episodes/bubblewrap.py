"""The part of the machine that a sandbox shows: programs and libraries, read-only, and nothing else."""

import json
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import causalworld
from causalworld.base.errors import InputError

# Only these parts of a prefix are shown, since a project or its worlds may lie beside them.
_PARTS = ("bin", "sbin", "lib", "lib64", "libexec", "share", "pyvenv.cfg")
_SYSTEM = ("/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache")

# A shell stays as the first process, so that everything else dies when its one child does.
SHELL = ("/bin/sh", "-c", '"$@"; exit $?', "sh")

_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--as-pid-1")

_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_ADVICE = (
    "AppArmor restricts user namespaces, as on Ubuntu 24.04, so bubblewrap needs the profile "
    "bwrap-userns-restrict: as root, `apt install apparmor-profiles`, copy it from "
    "/usr/share/apparmor/extra-profiles/ to /etc/apparmor.d/, and load it with `apparmor_parser -r`"
)

_working: set[tuple[str, ...]] = set()


def environment() -> dict[str, str]:
    """All the variables that a sandbox starts with."""
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    return {"PATH": path, "HOME": "/tmp", "USER": "agent", "LANG": "C.UTF-8", "MPLBACKEND": "Agg"}


def base_command(temporary: Path | None = None) -> list[str]:
    """`bwrap` with this Python and its packages, and with `temporary` as /tmp.

    It has no causalworld: the generator would let an agent try seeds until one gave its release.
    """
    command = [shutil.which("bwrap") or "bwrap", *_ISOLATION, "--hostname", "sandbox"]
    command += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    for folder in ("/tmp", "/dev/shm"):
        command += ["--bind", str(temporary), folder] if temporary else ["--tmpfs", folder]
    shown = _runtime()
    for path in shown:
        command += ["--ro-bind", str(path), str(path)]
    package = Path(causalworld.__file__).parent
    copies = {package, *(Path(folder, "causalworld") for folder in site.getsitepackages())}
    for copy in sorted(filter(Path.is_dir, copies)):
        for path in _views(copy, shown):
            command += ["--tmpfs", str(path), "--remount-ro", str(path)]
    return command


def require_working() -> None:
    advice = "to run the agent's code with no isolation at all, pass --unisolated (isolated=False)"
    if not shutil.which("bwrap"):
        raise InputError(f"bubblewrap is not installed; install it, or, {advice}")
    probe = (*base_command(), "/bin/true")
    if probe in _working:
        return
    trial = subprocess.run(probe, env=environment(), capture_output=True, text=True)
    if trial.returncode:
        if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
            advice = f"{_APPARMOR_ADVICE}; or, {advice}"
        raise InputError(f"bubblewrap does not work here ({trial.stderr.strip()}); {advice}")
    _working.add(probe)


def require_hidden(*secrets: Path) -> None:
    shown = _runtime()
    for secret in secrets:
        if _views(secret, shown):
            raise InputError(f"{secret} lies among the programs that an agent can read; move it elsewhere")


def describe(secret: str) -> None:
    """Print the sandbox as JSON, for Harbor's backend, which runs in another Python."""
    require_working()
    require_hidden(Path(secret))
    print(json.dumps({"command": base_command(), "shell": SHELL, "environment": environment()}))


def _runtime() -> list[Path]:
    prefixes = {Path("/usr"), Path(sys.prefix), Path(sys.base_prefix)}
    python = Path(sys.executable)
    while python.is_symlink():
        python = python.parent / python.readlink()
        prefixes.add(python.parent.parent)
    paths = [prefix / part for prefix in sorted(prefixes) for part in _PARTS]
    return [path for path in [*paths, *map(Path, _SYSTEM)] if path.exists()]


def _views(path: Path, shown: Iterable[Path]) -> list[Path]:
    """Every place in the sandbox at which `path` would appear."""
    real = path.resolve()
    return [root / real.relative_to(root.resolve()) for root in shown if real.is_relative_to(root.resolve())]
