import shutil

import gymnasium
import pytest
from benchmark.oracle import toy
from gymnasium.utils.env_checker import check_env

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes import BiobankEnv, Limits
from causalworld.benchmark.oracle import Laboratory
from causalworld.formats.sums import write_sums

BUY = f"request_experiment('knockdown', '{toy.CAUSAL}')\n"


@pytest.fixture(autouse=True)
def toy_laboratory(monkeypatch):
    monkeypatch.setattr(Laboratory, "of", lambda world: toy.laboratory())


@toy.needs_bubblewrap
def test_gymnasiums_own_checks_pass(toy_world):
    with BiobankEnv([toy_world]) as env:
        check_env(env, skip_render_check=True)


def test_the_reward_comes_on_the_last_step_only(toy_world, tmp_path):
    with BiobankEnv([toy_world], isolated=False) as env:
        env.reset(options={"out": tmp_path / "out"})
        left = {"remaining_budget": 1_600_000, "remaining_turns": 29}
        assert env.step(BUY)[1:] == (0, False, False, left)
        *_, info = last = env.step(toy.SUBMIT)
    assert last[1:4] == (toy.TESTED / 100, True, False)
    assert info["result"].spent == 400_000 and (tmp_path / "out/score.json").exists()


def test_a_fault_truncates(toy_world, monkeypatch, tmp_path):
    toy_world = shutil.copytree(toy_world, tmp_path / "broken")
    monkeypatch.setattr(Laboratory, "of", lambda world: toy.laboratory(lambda kind, protein: 1 / 0))
    with BiobankEnv([toy_world], limits=Limits(turns=1), isolated=False) as env:
        env.reset()
        assert env.step(BUY)[1:4] == (0, False, True)


def test_the_seed_or_an_option_picks_the_world(toy_world, tmp_path):
    other = shutil.copytree(toy_world, tmp_path / "other")
    (other / "release" / "marker.txt").touch()
    write_sums(other)
    with BiobankEnv([toy_world, other], isolated=False) as env:
        drawn = ["marker.txt" in env.reset(seed=seed)[0] for seed in (0, 1, 0, 1)]
        assert drawn[:2] == drawn[2:] and drawn[0] != drawn[1]
        assert "marker.txt" in env.reset(seed=drawn.index(False), options={"world": other})[0]


def test_a_world_that_fails_its_checksums_is_not_played(toy_world, tmp_path):
    spoilt = shutil.copytree(toy_world, tmp_path / "spoilt")
    shutil.copy(spoilt / "sealed/manifest.json", spoilt / "release")
    with pytest.raises(InputError, match=r"release/manifest\.json is not listed"):
        BiobankEnv([spoilt], isolated=False).reset()


def test_resets_share_one_loaded_world_until_its_files_change(toy_world, tmp_path, monkeypatch):
    world, loaded = shutil.copytree(toy_world, tmp_path / "world"), []
    monkeypatch.setattr(Laboratory, "of", lambda world: loaded.append(world) or toy.laboratory())
    for _ in range(3):
        with BiobankEnv([world], isolated=False) as env:
            env.reset()
    assert loaded == [world]
    (world / "sealed/latent_L.npy").write_bytes(b"")
    with pytest.raises(InputError, match="differs"):
        BiobankEnv([world], isolated=False).reset()


@pytest.mark.parametrize("shared_memory", [True, False])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_gymnasiums_vector_environment_carries_any_text(toy_world, shared_memory):
    makers = [lambda: BiobankEnv([toy_world], isolated=False)] * 2
    envs = gymnasium.vector.AsyncVectorEnv(makers, shared_memory=shared_memory, context="fork")
    try:
        briefs, _ = envs.reset(seed=0)
        seen, rewards, *_ = envs.step(("print('é😀' * 9_000)", toy.SUBMIT))
    finally:
        envs.close()
    assert all(brief.startswith("# Find the drug targets") for brief in briefs)
    assert seen[0].startswith("é😀" * 4_000) and rewards.tolist() == [0, toy.UNTESTED / 100]


def test_misuse_is_named():
    with pytest.raises(gymnasium.error.ResetNeeded):
        BiobankEnv().step("")
    with pytest.raises(InputError, match="there is no world"):
        BiobankEnv().reset()
