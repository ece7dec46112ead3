import numpy as np
import pytest

from causalworld.estimators import mr


@pytest.fixture(scope="session")
def scheduler():
    """The address of a real Dask cluster, with a worker process of its own."""
    distributed = pytest.importorskip("distributed")
    # An idle cluster would otherwise watch itself, at some cost, for as long as the tests run.
    idle = {
        "worker.profile.enabled": False,
        "admin.tick.interval": "1s",
        "admin.system-monitor.interval": "60s",
    }
    with (
        pytest.importorskip("dask").config.set(
            {f"distributed.{name}": value for name, value in idle.items()}
        ),
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=2, dashboard_address="127.0.0.1:0"
        ) as cluster,
    ):
        yield cluster.scheduler_address


@pytest.fixture
def statistics():
    """Twelve variants, with a true effect of 0.4."""
    random = np.random.default_rng(0)
    exposure = random.uniform(0.05, 0.3, 12) * random.choice([-1, 1], 12)
    errors = random.uniform(0.008, 0.012, (2, 12))
    noise = errors * random.standard_normal((2, 12))
    sizes = np.full(12, 20_000)
    names = [f"v{number}" for number in range(12)]
    return mr.SummaryStatistics(
        names, exposure + noise[0], errors[0], 0.4 * exposure + noise[1], errors[1], sizes, sizes
    )
