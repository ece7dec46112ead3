import asyncio

import pytest
from benchmark.episodes.scripted import Raw, completion, fenced, serve
from benchmark.oracle import toy

from extras import agent

vf = pytest.importorskip("verifiers.v1", reason="verifiers is not installed; `make test-extras` runs this")

from verifiers.v1.clients import EvalClientConfig, ModelContext  # noqa: E402
from verifiers.v1.utils.loaders import load_environment, resolve_env_config  # noqa: E402

pytestmark = toy.needs_bubblewrap


def play_on(request):
    return fenced(agent.TURNS[sum(message["role"] == "assistant" for message in request["messages"])])


def run(script, rollouts=1, player=(), **taskset):
    """The rollouts of the first task, and the requests that the model got."""
    config = {"taskset": {"id": "causalworld-verifiers", **taskset}, "player": dict(player)}
    environment = load_environment(resolve_env_config(config))
    assert environment.config.player.runtime.type == "subprocess"
    task = next(iter(environment.taskset))

    async def play(model):
        async with environment.serving():
            return await asyncio.gather(*(environment.run_episode(task, model) for _ in range(rollouts)))

    with serve(script) as server:
        client = EvalClientConfig(base_url=server.url, api_key_var="NO_KEY")
        return asyncio.run(play(ModelContext("scripted", client))), server.requests


@pytest.mark.parametrize("rubric", ["0.9", "1.0"])
def test_verifiers_gives_the_score_that_score_does(toy_world, tmp_path, rubric):
    (rollout,), requests = run(play_on, worlds=[toy_world], rubric=rubric, out=tmp_path / "runs")
    expected = agent.by_score(toy_world, tmp_path / "own", rubric)
    assert rollout.ok, rollout.errors
    (trace,) = rollout.traces
    assert (trace.reward, trace.metrics["total"]) == (expected.TOTAL / 100, expected.TOTAL)
    brief, _, _, told = requests[1]["messages"]
    assert brief["role"] == "system" and "{'ef': 0.05}" in told["content"] and "tools" not in requests[1]
    assert trace.num_branches == 1 and len(list(tmp_path.glob("runs/*/score.json"))) == 1


def test_a_group_on_the_stream_with_a_denser_reward(toy_world, tmp_path):
    group, _ = run(play_on, rollouts=2, weights={"phenotype_construction": 2})
    expected = agent.by_score(toy_world, tmp_path / "own", "1.0")
    reward = pytest.approx((expected.TOTAL + 2 * expected.phenotype_construction) / 100)
    assert [rollout.traces[0].reward for rollout in group] == [reward] * 2


def test_a_misspelt_weight_is_refused_before_any_rollout():
    config = resolve_env_config({"taskset": {"id": "causalworld-verifiers", "weights": {"phenotype": 1}}})
    with pytest.raises(ValueError, match=r"unknown weights \['phenotype'\].*phenotype_construction"):
        load_environment(config)


def test_a_limit_or_a_full_context_is_a_zero_and_the_providers_failure_is_no_reward(toy_world):
    cut_off = completion(f"```python\n{toy.SUBMIT}", "length")
    (rollout,), _ = run([cut_off], player={"max_turns": 1}, worlds=[toy_world])
    assert rollout.ok and rollout.traces[0].metrics["total"] == 0
    full = Raw({"error": {"message": "This model's maximum context length is 4096 tokens."}}, 400)
    (rollout,), _ = run(["Hm.", full], worlds=[toy_world])
    assert rollout.ok and rollout.traces[0].is_truncated and rollout.traces[0].metrics["total"] == 0
    (rollout,), _ = run(lambda request: 401, worlds=[toy_world])
    assert not rollout.ok and not rollout.traces[0].rewards
