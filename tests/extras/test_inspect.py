import pytest
from benchmark.episodes.scripted import fenced
from benchmark.oracle import toy

from causalworld.benchmark.oracle import Laboratory
from extras import agent

inspect_ai = pytest.importorskip(
    "inspect_ai", reason="Inspect is not installed; `make test-extras` runs this"
)

from causalworld_inspect import biobank  # noqa: E402
from inspect_ai.model import ModelOutput, ModelUsage, get_model  # noqa: E402

pytestmark = toy.needs_bubblewrap


def text(content, **options):
    return ModelOutput.from_content("scripted", content, **options)


def call(code, tool="python"):
    return ModelOutput.for_tool_call("scripted", tool, {"code": code})


@pytest.fixture
def run(tmp_path):
    def run(task, outputs, **options):
        for output in outputs:
            output.usage = ModelUsage(input_tokens=100, output_tokens=10, total_tokens=110)
        model = get_model("mockllm/scripted", custom_outputs=outputs)
        return inspect_ai.eval(task, model, log_dir=str(tmp_path / "logs"), display="none", **options)[0]

    return run


@pytest.mark.parametrize("act", [lambda code: text(fenced(code)), call], ids=["blocks", "tool calls"])
@pytest.mark.parametrize("rubric", ["0.9", 1.0])
def test_inspect_gives_the_score_that_score_does(run, toy_world, tmp_path, act, rubric):
    log = run(biobank(str(toy_world), rubric=rubric, out=tmp_path / "runs"), list(map(act, agent.TURNS)))
    expected = agent.by_score(toy_world, tmp_path / "own", str(rubric))
    assert log.status == "success" and log.results.scores[0].metrics["mean"].value == expected.TOTAL
    (sample,) = log.samples
    assert sample.messages[0].role == "system" and "{'ef': 0.05}" in sample.messages[3].text
    assert sample.metadata["result"]["usage"]["prompt_tokens"] == 300
    assert len(list(tmp_path.glob("runs/*/score.json"))) == 1


def test_a_streamed_world_through_bad_replies_and_a_full_context(run, toy_world, tmp_path):
    bad = [text(f"```python\n{toy.SUBMIT}", stop_reason="max_tokens"), text(""), call("1", tool="shell")]
    outputs = [*bad, text("", stop_reason="model_length"), *map(call, agent.TURNS)]
    (sample,) = run(biobank(count=1), outputs).samples
    assert sample.metadata["result"]["turns"] == 6
    assert sample.scores["rubric_score"].value == agent.by_score(toy_world, tmp_path / "own", "1.0").TOTAL


def test_a_fault_is_an_error_and_one_of_inspects_limits_is_a_zero(run, toy_world, monkeypatch):
    monkeypatch.setattr(Laboratory, "of", lambda world: toy.laboratory(lambda kind, protein: 1 / 0))
    log = run(biobank([toy_world], turns=1), [call(agent.TURNS[0])])
    assert log.status == "error" and "has no score" in log.error.message
    (sample,) = run(biobank([toy_world]), [text("Hm."), text("Hm.")], token_limit=150).samples
    assert sample.limit.type == "token" and sample.scores["rubric_score"].value == 0
