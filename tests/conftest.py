import gc
import os
import subprocess
import sys
from pathlib import Path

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


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def cli():
    """Run `causalworld ARGUMENTS` as a process of its own."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "causalworld", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run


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
