import asyncio
import json
import time
from functools import partial

import pytest
from benchmark.episodes.providers import (
    BAD_CALLS,
    BLOCKS,
    NOT_KNOWN_WHOLE,
    length_of,
    on_ollama,
    on_vllm,
    tokens,
)
from benchmark.episodes.scripted import BUY, SUBMIT, Raw, completion, fenced, refusal
from benchmark.oracle import toy

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes.record import read_result

UNCLOSED = f"```python\n{BUY}"


@pytest.mark.parametrize("reason", NOT_KNOWN_WHOLE)
def test_a_reply_that_is_not_known_to_be_whole_runs_only_a_closed_block(run, reason):
    result = run(completion(UNCLOSED, reason), completion(SUBMIT, reason))
    assert (result.spent, result.score.TOTAL) == (0, toy.UNTESTED)


@pytest.mark.parametrize(
    ("reason", "limit", "spent"), [("STOP", 900, 400_000), ("eos", 900, 400_000), ("stop", 600, 0)]
)
def test_an_unclosed_block_runs_if_the_model_ended_it_short_of_the_limit(run, reason, limit, spent):
    assert run(completion(UNCLOSED, reason), SUBMIT, settings={"max_tokens": limit}).spent == spent


@pytest.mark.parametrize("wording", BAD_CALLS)
def test_a_made_up_call_is_one_lost_turn(run, server, wording):
    result = run(BAD_CALLS[wording], SUBMIT)
    assert (result.score.TOTAL, result.turns) == (toy.UNTESTED, 2)
    assert server.requests[1]["messages"][-1]["content"].startswith("Your reply held no fenced block")


@pytest.mark.parametrize("wording", BLOCKS)
def test_a_safety_block_is_no_score(run, server, tmp_path, wording):
    result = run(lambda request: BLOCKS[wording])
    assert (result.outcome, result.turns, len(server.requests)) == ("fault", 0, 3)
    assert (result.score, result.reward, result.component_rewards) == (None, None, {})
    assert result == read_result(tmp_path / "out")


def test_a_block_that_passes_costs_nothing(run):
    blocks = list(BLOCKS.values())
    result = run(*blocks[:2], fenced(BUY), *blocks[2:4], "Hm.", *blocks[4:6], "Hm.", *blocks[6:], SUBMIT)
    assert (result.score.TOTAL, result.turns) == (toy.TESTED, 4)


def test_a_reply_that_may_use_the_rest_of_the_context_is_given_room(run):
    result = run(on_vllm, turns=7)
    assert (result.score.TOTAL, result.finish_reasons) == (toy.TESTED, {"stop": 7})


@pytest.mark.parametrize(("limit", "requests"), [(4_096, 4), (3_000, 5)])
def test_a_providers_own_limit_costs_no_history(run, server, limit, requests):
    cut = completion("Hm", "length", tokens(100, limit))
    script = iter(["Hm. " * 900, *[cut] * (requests - 2), SUBMIT])
    result = run(lambda request: next(script))
    assert (result.turns, result.usage.compactions) == (4, 0)
    assert server.requests[-1]["messages"][2]["content"] == "Hm. " * 900


@pytest.mark.parametrize(
    "counts",
    [
        tokens(100, 40, 2_100),
        tokens(100, 40, 2_100) | {"completion_tokens_details": {"reasoning_tokens": 1_960}},
        tokens(100, 2_000) | {"completion_tokens_details": {"reasoning_tokens": 1_960}},
    ],
    ids=["only in the total", "apart", "included"],
)
def test_thought_is_counted_once_however_it_is_reported(run, counts):
    usage = run("Hm.", completion("So", "length", counts), SUBMIT, settings={"max_tokens": 2_000}).usage
    assert (usage.completion_tokens, usage.reasoning_tokens, usage.compactions) == (3_200, 1_960, 0)


@pytest.mark.parametrize(("context", "kept"), [(4_096, 4_096), (4_096, 2_050), (5_000, 5_000)])
def test_a_prompt_that_is_silently_cut_is_seen_and_said(run, caplog, context, kept):
    result = run(partial(on_ollama, context=context, kept=kept), turns=7)
    assert (result.score.TOTAL, result.turns) == (toy.TESTED, 7) and result.usage.compactions
    assert "tokens of a longer prompt" in caplog.text and "OLLAMA_CONTEXT_LENGTH" in caplog.text


def test_a_brief_that_is_always_cut_gives_no_score(run):
    result = run(lambda request: completion("What is this?", usage=tokens(2_048, 5)))
    assert result.score is None and "OLLAMA_CONTEXT_LENGTH" in result.error


def test_text_that_takes_few_tokens_is_not_taken_for_a_cut(run, caplog):
    script = [fenced("print(('-' * 80 + ' ' * 80 + '\\n') * 90)")] * 3 + [SUBMIT]

    def answer(request):
        short = [
            {"content": " ".join(each["content"].replace("--", "").split())} for each in request["messages"]
        ]
        return completion(script.pop(0), usage=tokens(length_of(short), 10))

    assert run(answer).usage.compactions == 0 and not caplog.text


def test_terminal_escapes_in_an_error_become_text(run):
    error = run("Hm.", Raw("\x1b]0;title\x07\x9b2J\u202eno".encode(), 400)).error
    assert error.isprintable() and error.endswith(r"\x1b]0;title\x07\x9b2J\u202eno")


def test_an_error_of_unknown_meaning_is_no_score(run):
    assert run("Hm.", refusal("Nein.")).score is None


def test_a_page_at_a_wrong_address_is_not_taken_for_a_block(run):
    with pytest.raises(InputError, match="answered 404"):
        run(Raw(b"<a>Safety</a> Not found", 404))


@pytest.mark.parametrize("count", [10**400, -1], ids=["huge", "negative"])
def test_an_impossible_count_of_tokens_is_refused(run, count):
    with pytest.raises(InputError, match=r"usage\.completion_tokens"):
        run(lambda request: completion(SUBMIT, usage=tokens(1, count)))


def test_so_is_one_in_a_stored_record(run, tmp_path):
    run(SUBMIT)
    stored = json.loads((path := tmp_path / "out/episode.json").read_text())
    path.write_text(json.dumps(stored | {"usage": {"completion_tokens": 10**400}}))
    with pytest.raises(InputError, match=r"episode\.json"):
        read_result(path.parent)


@pytest.mark.parametrize("turns", [1, 2])
def test_cancelling_a_turn_stops_its_code_and_is_never_scored(start, tmp_path, turns):
    episode = start(isolated=False, turns=turns)

    async def interrupted():
        code = f"import time\nopen('{tmp_path}/begun', 'w')\ntime.sleep(60)\nopen('{tmp_path}/ended', 'w')"
        turn = asyncio.create_task(episode.astep(code))
        while not (tmp_path / "begun").exists():
            await asyncio.to_thread(time.sleep, 0.01)
        turn.cancel()

    asyncio.run(interrupted())  # which waits for the turn's thread, as it does after Ctrl-C
    assert not (tmp_path / "ended").exists()
    if turns == 1:
        assert (episode.result.outcome, episode.result.error) == ("fault", "turn 1 was cancelled")
    else:
        assert episode.step(toy.SUBMIT).done and episode.result.score.TOTAL == toy.UNTESTED
