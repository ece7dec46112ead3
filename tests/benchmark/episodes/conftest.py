import pytest
from benchmark.oracle import toy

from causalworld.benchmark.episodes import Episode, Limits


@pytest.fixture(scope="module")
def toy_world(tmp_path_factory):
    return toy.write_world(tmp_path_factory.mktemp("worlds") / "seed-8675309")


@pytest.fixture
def start(toy_world, tmp_path):
    """Start an episode whose record will be `tmp_path / "out"`."""
    episodes = []

    def start(budget="full-program", isolated=True, answer=toy.answer, **limits):
        options = {"limits": Limits(**limits), "isolated": isolated, "laboratory": toy.laboratory(answer)}
        episodes.append(Episode(toy_world, budget, **options))
        episodes[-1].reset(tmp_path / "out")
        return episodes[-1]

    yield start
    for episode in episodes:
        episode.close()
