import gc
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

# Shared by the workers and the commands that they start, so that each program is compiled once.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")
# Each core has a worker already, so BLAS's and torch's threads would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Importing and tracing make millions of objects, which the collector would scan again and again.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


# Workers take these folders first, so that only short ones are left to even out the end.
LONGEST = ["core", "docs", "notebooks", "studies", "certificates", "testing", "own", "traps", "episodes"]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """The day's first import of ArviZ writes a file, and workers that did so together would fail."""
    import arviz  # noqa: F401


def pytest_collection_modifyitems(config, items):
    """One worker runs a whole folder, since its tests share fixtures and compiled programs."""
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
    place = {folder: place for place, folder in enumerate(LONGEST)}
    items.sort(key=lambda item: place.get(item.path.parent.name, len(place)))


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def cli():
    """Run `causalworld ARGUMENTS` in this process, which has paid for the imports and the compiling already.

    Given an `env`, it runs as a process of its own.
    """

    def run(*arguments, cwd=".", env=None, check=False):
        command = ["causalworld", *map(str, arguments)]
        if env is None:
            with chdir(cwd):
                done = _in_this_process(command)
        else:
            command = [sys.executable, "-m", *command]
            done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)
        assert done.returncode == 0 or not check, done.stderr
        return done

    return run


def _in_this_process(command):
    from causalworld.cli import main

    with (
        mock.patch("sys.argv", command),
        mock.patch("signal.signal"),
        redirect_stdout(StringIO()) as stdout,
        redirect_stderr(StringIO()) as stderr,
        pytest.raises(SystemExit) as stopped,
    ):
        main()
    code = stopped.value.code or 0
    if isinstance(code, str):  # As Python does on its way out.
        print(code, file=stderr)
        code = 1
    return subprocess.CompletedProcess(command, code, stdout.getvalue(), stderr.getvalue())


@pytest.fixture(scope="session")
def outside_cases():
    folder = Path(__file__).parents[2] / "shared" / "cases"
    if not folder.is_dir():
        pytest.skip("the outside cases are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def world():
    """A small world with all ten of the paper's traps. Worlds of one structure share their compiled program."""
    import causalworld as cw

    disease = cw.models.cardiac(drivers=3, proteins=100, variants=512)
    return cw.World(cw.compose(disease, *(trap() for trap in cw.traps.PAPER)), seed=7)


@pytest.fixture(scope="session")
def saved_world(world, tmp_path_factory):
    """The folder of `world`, with 4,000 people. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("saved") / "world"
    world.save(folder, participants=4_000)
    return folder


@pytest.fixture
def compilations():
    """Gains an item whenever XLA is asked for a program."""
    import jax

    events = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
