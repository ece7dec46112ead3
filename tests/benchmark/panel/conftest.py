import pytest
from benchmark.panel import small


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return small.build(tmp_path_factory.mktemp("panels") / "panel")


@pytest.fixture
def copied(built, tmp_path):
    return small.copy(built, tmp_path / "panel")
