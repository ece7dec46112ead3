"""The commands on a system that lacks what only unix has, and whose default encoding is not UTF-8."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

# Libraries choose their calls by sys.platform, which stays Linux, so the names are hidden from our code alone.
LAPTOP = """
import builtins, importlib, json, os, sys, types, warnings

MODULES = {"fcntl", "resource", "pwd", "grp", "pty", "termios"}
NAMES = {
    "os": "O_DIRECTORY O_NOFOLLOW O_NONBLOCK O_CLOEXEC fork forkpty sched_getaffinity killpg getpgid setsid getuid "
    "geteuid mkfifo statvfs sysconf uname nice fchmod chown pread pwrite posix_fallocate wait waitid",
    "socket": "AF_UNIX",
    "signal": "SIGKILL SIGHUP SIGALRM SIGPIPE SIGUSR1 SIGCHLD alarm pause pthread_sigmask setitimer",
}
real_import = builtins.__import__

def without_dir_fd(function):
    def call(*arguments, **options):
        assert "dir_fd" not in options
        return function(*arguments, **options)
    return call

def our_import(name, globals=None, locals=None, fromlist=(), level=0):
    module = real_import(name, globals, locals, fromlist, level)
    if not (globals or {}).get("__name__", "").startswith("causalworld"):
        return module
    if name in MODULES:
        raise ModuleNotFoundError(name)
    if name not in NAMES:
        return module
    kept = {key: value for key, value in vars(module).items() if key not in [*NAMES[name].split(), "__name__"]}
    if name == "os":
        kept |= {key: without_dir_fd(kept[key]) for key in ("open", "stat", "lstat", "unlink")}
        kept["supports_dir_fd"] = set()
    return types.SimpleNamespace(**kept)

builtins.__import__ = our_import
warnings.filterwarnings("error", category=EncodingWarning, module="causalworld")
from causalworld.cli import main

for arguments in json.loads(sys.argv[1]):
    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as stop:
        print("exit:", arguments[0], stop.code, file=sys.stderr)
"""
STORED = Path(__file__).parents[1] / "compatibility" / "format-1"
STATISTICS = Path(__file__).parents[1] / "estimators" / "mr" / "faults" / "palindrome.csv"
SMALL = ["--participants", 500, "--proteins", 100, "--variants", 512, "--traps", "T1", "--seed", 1]


def run(folder, *commands):
    """How each ended, with no program on the PATH."""
    listed = json.dumps([list(map(str, command)) for command in commands])
    done = subprocess.run(
        [sys.executable, "-X", "warn_default_encoding", "-c", LAPTOP, listed],
        cwd=folder,
        env=os.environ | {"PATH": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout, [line[6:] for line in done.stderr.splitlines() if line.startswith("exit: ")]


def test_the_commands_run_or_say_in_a_line_that_they_cannot(tmp_path):
    printed, endings = run(
        tmp_path,
        ["--help"],
        ["--version"],
        ["mr", STATISTICS],
        ["score", STORED / "cardiac", STORED / "episode/work/submission.json"],
        ["generate", "w", *SMALL],
        ["verify", "w"],
        ["episode", "w", "played", "--policy", "omniscient"],
        ["serve", "w"],
    )
    assert endings[:-1] == [
        f"{name} 0" for name in ("--help", "--version", "mr", "score", "generate", "verify", "episode")
    ]
    assert endings[-1].startswith("serve error:") and "needs Linux" in endings[-1]
    assert "Phenotype: r = " in printed


@pytest.mark.slow
def test_the_long_commands_run(tmp_path):
    study = [
        "study",
        "s",
        "--traps",
        "T1",
        "--estimators",
        "association",
        "--replicates",
        2,
        "--participants",
        500,
    ]
    _, endings = run(
        tmp_path,
        ["demo", "d"],
        ["report", "d/world", "--release-only", "--out", "page.html"],
        ["certify", "d/world", "--trap", "T1"],
        [*study, "--workers", 1],
    )
    assert endings == [f"{name} 0" for name in ("demo", "report", "certify", "study")]
