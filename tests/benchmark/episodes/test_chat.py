import json
import time
from email.utils import formatdate

import pandas as pd
import pytest
from benchmark.episodes.scripted import BUY, SUBMIT, Raw, call, completion, fenced, refusal, stream
from benchmark.oracle import toy

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes import endpoint
from causalworld.benchmark.episodes.record import read_result
from causalworld.formats.release import Release

ARGUMENTS = json.dumps({"code": BUY})


def test_a_scripted_model_plays_to_a_score(run, server, tmp_path):
    result = run(fenced(BUY), "I am thinking.", 429, 503, SUBMIT, settings={"temperature": 0.2})
    assert (result.outcome, result.score.TOTAL, result.turns) == ("finished", toy.TESTED, 3)
    last = server.requests[-1]
    assert (last["path"], last["key"]) == ("/v1/chat/completions", "Bearer made-up-key")
    assert (last["model"], last["temperature"]) == ("scripted", 0.2)
    assert [message["role"] for message in last["messages"]] == ["system", *["user", "assistant"] * 2, "user"]
    brief, _, reply, first, _, second = (message["content"] for message in last["messages"])
    assert brief.startswith("# Find the drug targets") and reply == fenced(BUY)
    assert first == "{'ef': 0.05}\n\n[$1,600,000 and 4 turns left]"
    assert second.startswith("Your reply held no fenced block")
    assert toy.read_lines(tmp_path / "out/transcript.jsonl")[2]["remarks"] == "I am thinking."


def test_the_record_has_the_model_its_settings_tokens_time_and_reasoning_but_no_key(run, tmp_path):
    usage = {
        "prompt_tokens": 7,
        "completion_tokens": 900,
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    first = completion("<think>Inline.</think>Hm", "length", usage, reasoning_content="Apart.")
    result = run(first, SUBMIT, suffix="?key=made-up-key", settings={"seed": 3})
    assert result == read_result(tmp_path / "out")
    assert (result.player.model, result.player.settings, result.limits.turns) == ("scripted", {"seed": 3}, 5)
    assert (result.usage.prompt_tokens, result.usage.completion_tokens) == (107, 1_500)
    assert result.usage.reasoning_tokens == 5 and 0 < result.usage.seconds < result.seconds
    assert result.finish_reasons == {"length": 1, "stop": 1}
    turn = toy.read_lines(tmp_path / "out/transcript.jsonl")[1]
    assert (turn["reasoning"], turn["remarks"], turn["finish_reason"]) == (
        "Apart.\n\nInline.",
        "Hm",
        "length",
    )
    assert not [path for path in (tmp_path / "out").glob("*.json*") if "made-up-key" in path.read_text()]


def test_reasoning_and_unfinished_code_neither_spend_nor_submit(run, server):
    both = f"{BUY}\n{toy.SUBMIT}"
    result = run(
        f"<think>\n{fenced(both)}\n</think>\n{fenced('print(1 + 1)')}",
        completion(f"```python\n{both}", "length"),
        completion(f"```python\n{both}", "MAX_TOKENS"),
        completion(None, "length", reasoning_content=fenced(both)),
        call("python", json.dumps({"code": both}), finish_reason="length"),
        f"{fenced(both)}\n</think>\nNot yet.",
        completion(fenced(both), "length"),  # This model's reasoning has no opening tag.
        turns=7,
        settings={"max_tokens": 600},
    )
    assert (result.spent, result.turns, result.score.status) == (0, 7, "no_submission")
    told = [message["content"] for message in server.requests[-1]["messages"]]
    assert told[3].startswith("2\n") and "cut off" in told[5] and BUY not in told[2]
    assert "cut off" in told[7]


@pytest.mark.parametrize(
    "reply",
    [
        [{"type": "thinking", "thinking": [{"text": SUBMIT}]}, {"type": "text", "text": fenced(BUY)}],
        f"Let me buy it: ```python\n{BUY}```",
        completion(f"{fenced(BUY)} And then I wi", "length"),
        call("python", ARGUMENTS),
        call("run_python", {"input": BUY}),
        call("python", BUY),
        f'<tool_call>{{"name": "python", "arguments": {ARGUMENTS}}}</tool_call>',
        call("request_experiment", json.dumps({"kind": "knockdown", "protein": toy.CAUSAL})),
        stream({"reasoning": SUBMIT}, *({"content": letter} for letter in f"\ud83d\ude00{fenced(BUY)}")),
        stream(
            {"tool_calls": [{"index": 0, "function": {"name": "python", "arguments": ARGUMENTS[:9]}}]},
            {"tool_calls": [{"index": 0, "function": {"arguments": ARGUMENTS[9:]}}]},
        ),
    ],
    ids=[
        "parts",
        "mid-line",
        "cut later",
        "call",
        "object",
        "bare",
        "call as text",
        "bound name",
        "stream",
        "streamed call",
    ],
)
def test_each_form_of_reply_is_played_in_one_turn(run, server, reply):
    result = run(reply, SUBMIT, settings={"stream": True})
    assert (result.score.TOTAL, result.turns, result.usage.prompt_tokens) == (toy.TESTED, 2, 200)
    assert server.requests[0]["stream_options"] == {"include_usage": True}
    assert toy.CAUSAL in server.requests[1]["messages"][2]["content"]


def test_an_empty_reply_is_asked_for_again_and_one_of_thought_alone_is_not_sent_back_empty(run):
    result = run(None, fenced(BUY), None, " ", completion(None, reasoning_content="Hm."), SUBMIT)
    assert (result.score.TOTAL, result.turns, result.usage.prompt_tokens) == (toy.TESTED, 3, 600)


@pytest.mark.parametrize("suffix", ["/", "/chat/completions"])
def test_the_address_may_be_pasted_in_either_form(run, server, suffix):
    run(SUBMIT, suffix=suffix)
    assert server.requests[0]["path"] == "/v1/chat/completions"


@pytest.mark.parametrize(
    ("failures", "said"),
    [
        ([refusal("Your credit balance is too low")], "credit balance"),
        ([refusal("Insufficient credits", 200, code=402)], "Insufficient credits"),
        ([refusal("upstream is overloaded", 200)] * 3, "overloaded"),
        ([completion(SUBMIT, "error")] * 3, "with an error"),
        ([completion(f"```python\n{BUY}", "insufficient_system_resource")] * 3, "insufficient_system"),
        ([stream({"content": f"```python\n{BUY}"}, finish_reason="abort")] * 3, "error: abort"),
        ([stream({"content": SUBMIT}, finish_reason=None)] * 3, "broke off"),
        ([2.0, Raw((b" ",) * 40, pause=0.05), 2.0], "took more than 0.5 s"),
        ([500] * 3, "answered 500"),
        ([0.0] * 3, "cannot reach the endpoint"),
        ([Raw(b"<html>")] * 3, "not a completion"),
        ([Raw(b"tomorrow", 429, {"Retry-After": "86400"})], "answered 429"),
    ],
)
def test_the_providers_failure_is_never_the_models_score(run, server, tmp_path, failures, said):
    result = run("Hm.", *failures, timeout_seconds=0.5 if "took" in said else 60)
    assert (result.outcome, result.turns, result.score) == ("fault", 1, None) and said in result.error
    assert json.loads((tmp_path / "out/episode.json").read_text())["outcome"] == "fault"
    assert not server.script


def test_it_waits_as_long_as_the_endpoint_asks(run, monkeypatch):
    class Clock:
        monotonic, time, sleep = time.monotonic, time.time, (waits := []).append

    monkeypatch.setattr(endpoint, "time", Clock)
    later = formatdate(time.time() + 300, usegmt=True)
    run(Raw(b"", 429, {"Retry-After": "7"}), Raw(b"", 503, {"Retry-After": later}), SUBMIT)
    assert Clock.waits == [7, pytest.approx(270, abs=30)]


@pytest.mark.parametrize(
    "full",
    [
        refusal("Please shorten the messages.", code="context_length_exceeded"),
        refusal("request (5000 tokens) exceeds the available context size (4096 tokens)"),
        refusal("prompt is too long: 210000 tokens > 200000 maximum", 200),
        Raw(b"", 413),
    ],
)
def test_a_full_context_is_compacted_and_costs_no_turn(run, server, full):
    script = [
        fenced(BUY),
        *[fenced(f"print('{digit}' * 2_000)") for digit in "123"],
        fenced("print('9' * 9_000)"),
    ]
    script.append(SUBMIT)

    def answer(request):
        length = sum(len(message["content"]) for message in request["messages"][1:])
        return full if length > 5_000 else script.pop(0)

    result = run(answer, turns=6)
    assert (result.score.TOTAL, result.turns) == (toy.TESTED, 6) and result.usage.compactions >= 2
    brief, opening, *_, last = (message["content"] for message in server.requests[-1]["messages"])
    assert brief == server.requests[0]["messages"][0]["content"] and "WORK/experiments" in opening
    assert last.startswith("999") and last.endswith("[$1,600,000 and 1 turns left]")


@pytest.mark.parametrize("reason", ["length", "model_length"])
def test_a_reply_cut_off_early_gets_more_room_for_as_long_as_that_helps(run, reason):
    def cut(tokens):
        return completion("```python\npri", reason, {"completion_tokens": tokens})

    long = "Hm. " * 9_000
    result = run(long, cut(3), cut(90), fenced(BUY), cut(200), cut(200), SUBMIT)
    assert (result.score.TOTAL, result.turns, result.usage.compactions) == (toy.TESTED, 4, 2)


def test_a_context_too_small_for_the_brief_is_a_mistake_or_a_fault(run):
    full = refusal("maximum context length is 512 tokens")
    with pytest.raises(InputError, match="cannot hold even the brief"):
        run(full)
    script = ["Hm. " * 9_000]
    assert run(lambda request: script.pop() if script else full).outcome == "fault"


def test_a_model_with_no_system_role_gets_the_brief_as_a_message(run, server):
    assert run(refusal("System role not supported"), SUBMIT).score.TOTAL == toy.UNTESTED
    (message,) = server.requests[-1]["messages"]
    assert message["role"] == "user" and message["content"].startswith("# Find the drug targets")


def test_a_half_written_submission_is_named_and_can_be_written_again(run, server):
    broken = "import json\njson.dump({'drivers': [{1, 2}]}, open(WORK / 'submission.json', 'w'))"
    result = run(fenced(broken), SUBMIT)
    assert (result.score.TOTAL, result.turns) == (toy.UNTESTED, 2)
    assert (
        "[not submitted: 'submission.json' is not valid JSON" in server.requests[1]["messages"][-1]["content"]
    )


def test_an_endpoint_that_never_answers_well_is_a_mistake_and_the_key_is_not_echoed(run, tmp_path):
    with pytest.raises(InputError, match=r"answered 401: no, Bearer \[key\]"):
        run(401)
    assert not list(tmp_path.iterdir())


def test_settings_that_json_cannot_hold_are_refused(run):
    with pytest.raises(InputError, match="settings cannot be sent as JSON"):
        run(settings={"temperature": float("nan")})


def test_the_command_has_no_default_endpoint_and_checks_its_arguments(cli, toy_world, tmp_path):
    arguments = ["agent", toy_world, tmp_path / "out", "--model", "m", "--budget", "observational"]
    assert "Missing option" in cli(*arguments).stderr
    assert "must start with http" in cli(*arguments, "--endpoint", "v1").stderr
    assert "a JSON object" in cli(*arguments, "--endpoint", "v1", "--settings", "[]").stderr


@toy.needs_bubblewrap
def test_the_command_on_a_generated_world(cli, server, tmp_path, saved_world):
    pair = json.loads((saved_world / "sealed/manifest.json").read_text())["pairs"][0]
    submission = json.dumps({"drivers": [{"molecule": pair["causal"]}]})
    server.script = [
        fenced("load_genotypes().to_parquet('calls.parquet')"),
        fenced(f"request_experiment('knockdown', '{pair['causal']}')"),
        fenced(f"open('submission.json', 'w').write({submission!r})"),
    ]
    options = ["--endpoint", server.url, "--model", "scripted", "--budget", "single-experiment", "--json"]
    options += ["--timeout", "100"]
    result = json.loads(cli("agent", saved_world, tmp_path / "out", *options).stdout)
    assert (result["spent"], result["turns"], server.requests[0]["key"]) == (400_000, 3, None)
    assert result["score"]["causal_confidence"] > 0
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out/work/calls.parquet"),
        Release(saved_world).genotypes(),
        check_names=False,
    )
