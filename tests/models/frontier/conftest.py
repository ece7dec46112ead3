import pytest

from causalworld.recipes import build, frontier


@pytest.fixture(scope="session")
def small():
    """A world of difficulty 2, with a regulator and a pair."""
    return build(frontier(2).replace(seed=12))


@pytest.fixture(scope="session")
def small_folder(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("frontier") / "world"
    small.save(folder, participants=5_000)
    return folder
