import pytest
from benchmark.episodes.scripted import serve
from benchmark.oracle import toy

from causalworld.benchmark.episodes import Endpoint, Episode, Limits, play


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


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve() as server:
        yield server


@pytest.fixture
def run(server, toy_world, tmp_path):
    def run(*script, suffix="", turns=5, **options):
        server.script = script[0] if script and callable(script[0]) else list(script)
        model = Endpoint(server.url + suffix, "scripted", "made-up-key", retry_seconds=(0, 0), **options)
        episode = Episode(toy_world, limits=Limits(turns=turns), isolated=False, laboratory=toy.laboratory())
        return play(episode, model, tmp_path / "out")

    return run
