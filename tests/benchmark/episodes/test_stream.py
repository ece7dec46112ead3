import asyncio
import gc
import json
import tempfile
import weakref

import pytest
from benchmark.oracle import toy

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes import BiobankEnv, WorldStream
from causalworld.benchmark.episodes.stream import user_seed
from causalworld.benchmark.oracle import Laboratory
from causalworld.benchmark.rubric import score
from causalworld.formats.sealed import read_manifest
from causalworld.formats.sums import world_id


def submit(submission):
    return f"open('submission.json', 'w').write({json.dumps(submission)!r})"


@pytest.fixture
def made(monkeypatch, tmp_path):
    """The numbers of the worlds that streams have made. Those are toys, so that no program is compiled."""
    numbers = []
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def make(stream, number, folder):
        numbers.append(number)
        toy.write_world(folder)
        return toy.laboratory()

    monkeypatch.setattr(WorldStream, "_make", make)
    return numbers


def test_a_group_shares_one_world_and_its_steps_overlap(made, tmp_path):
    async def rollout(place, episode):
        await episode.areset()
        # No turn can end until all have begun.
        meet = f"open('{tmp_path}/here{place}', 'w')\nwhile len(glob.glob('{tmp_path}/here*')) < 3: time.sleep(0.01)"
        assert (await episode.astep(f"import glob, time\n{meet}", remarks="Hm.")).output == ""
        await episode.astep(toy.SUBMIT)
        return episode.result

    async def train(group):
        return await asyncio.gather(*(rollout(*each) for each in enumerate(group)))

    with WorldStream(isolated=False) as stream:
        results = asyncio.run(train(next(stream.groups(3, start=7))))
    assert made == [7] and {result.score.rubric_version for result in results} == {"1.0"}


def test_a_world_is_cleared_when_nobody_needs_it_and_not_before(made, tmp_path):
    with WorldStream(isolated=False) as stream, stream.episode(0) as slow:
        slow.reset()
        for number in (1, 1, 2, 3):
            with stream.episode(number) as episode:
                episode.reset()
        assert len(list(tmp_path.glob("*/*/sealed"))) == 2
        assert slow.step(toy.SUBMIT).done and slow.result.score.status == "ok"
    assert made == [0, 1, 2, 3] and not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="stream is closed"):
        stream.episode(0).reset()


def test_a_cleared_world_leaves_memory_too(made, monkeypatch):
    alive, make = weakref.WeakValueDictionary(), WorldStream._make
    monkeypatch.setattr(WorldStream, "_make", lambda *given: alive.setdefault(given, make(*given)))
    with WorldStream(isolated=False) as stream:
        for number in range(3):
            with stream.episode(number) as episode:
                episode.reset()
                assert episode.step(f"request_experiment('knockdown', '{toy.CAUSAL}')\n{toy.SUBMIT}").done
                assert episode.result.spent
        gc.collect()
        assert len(alive) == 1


def test_training_and_test_seeds_cannot_meet():
    seeds = {}
    for split in ("train", "test"):
        for seed in (1, 2):
            with WorldStream(1, split=split, seed=seed, isolated=False) as stream:
                seeds[split, seed] = {stream._seed_of(number) for number in range(200)}
    assert len(set().union(*seeds.values())) == 800
    assert all({each % 2 for each in drawn} == {split == "test"} for (split, _), drawn in seeds.items())


def test_gymnasium_gets_the_reward_before_the_floor_and_its_parts(made):
    with WorldStream(isolated=False) as stream, BiobankEnv(stream) as env:
        env.reset(seed=1)
        env.reset(seed=1)
        wrong = {"drivers": [{"molecule": toy.CAUSAL, "direction": "activate"}]}
        _, reward, done, _, info = env.step(submit(wrong))
        env.reset(options={"world": 0})
    assert done and reward < 0 == info["result"].score.TOTAL and made[1:] == [0]
    assert sum(info["result"].component_rewards.values()) == pytest.approx(reward)


def test_mistakes_are_named_at_once(made):
    for words, options in {
        "unknown split": {"split": "validation"},
        "difficulty": {"difficulty": 9},
        "unknown budget": {"budget": "lavish"},
        "has no seed": {"recipe": {"seed": 1}},
    }.items():
        with pytest.raises(InputError, match=words):
            WorldStream(isolated=False, **options)
    with WorldStream(isolated=False) as stream:
        with pytest.raises(InputError, match="numbered from 0"):
            stream.episode(-1)
        with pytest.raises(InputError, match="to the stream"):
            BiobankEnv(stream, "observational")


def test_a_real_world_is_played_and_can_be_saved_again(tmp_path):
    with WorldStream(seed=1, isolated=False) as stream, stream.episode(0) as episode:
        stream.save(0, tmp_path / "world")
        decoy = read_manifest(tmp_path / "world").decoys[0].molecule
        assert "probability" in episode.reset(tmp_path / "run").output
        bought = episode.step(f"print(request_experiment('knockdown', '{decoy}')['delta'])").output
        assert bought == f"{Laboratory.of(tmp_path / 'world').answer('knockdown', decoy)['delta']}\n"
        episode.step(submit({"drivers": [{"molecule": decoy, "probability": 0.5}]}))
    assert episode.result.world_id == world_id(tmp_path / "world")
    assert episode.result.score == score(
        tmp_path / "world", tmp_path / "run/work/submission.json", rubric="1.0"
    )


def test_default_seeds_are_secret_and_a_users_own_lasts(made, monkeypatch, tmp_path):
    with WorldStream(isolated=False) as one, WorldStream(isolated=False) as other:
        assert one._seed_of(0) != other._seed_of(0) and one.seed > 2**64
    seeds = []
    for user in "aab":
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / user))
        seeds.append(user_seed())
    assert seeds[0] == seeds[1] != seeds[2] and min(seeds) > 2**64
    (kept,) = (tmp_path / "b/causalworld").iterdir()
    assert kept.stat().st_mode & 0o777 == 0o600
    kept.write_text("")
    with pytest.raises(InputError, match="should hold a whole number"):
        user_seed()
