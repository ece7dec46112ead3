import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from oracle import toy

from causalworld.benchmark.episodes import Endpoint, Episode, Limits, play
from causalworld.core.errors import InputError
from causalworld.formats.release import Release


def fenced(code):
    return f"Let me see.\n\n```python\n{code}\n```\nDone."


class Scripted(BaseHTTPRequestHandler):
    """Answers from a script: text is a completion, bytes a raw body, an int a status, and a float a wait."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "key": self.headers["Authorization"], **body})
        step = self.server.script.pop(0)
        if isinstance(step, float):
            time.sleep(step)
            return
        self.send_response(step if isinstance(step, int) else 200)
        self.end_headers()
        if isinstance(step, int):
            step = f"no, {self.headers['Authorization']}".encode()
        elif not isinstance(step, bytes):
            step = json.dumps({"choices": [{"message": {"role": "assistant", "content": step}}]}).encode()
        self.wfile.write(step)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(server, toy_world, tmp_path):
    def run(*script, suffix="", **options):
        server.script = list(script)
        endpoint = Endpoint(server.url + suffix, "scripted", "made-up-key", retry_seconds=(0, 0), **options)
        episode = Episode(toy_world, limits=Limits(turns=5), isolated=False, laboratory=toy.laboratory())
        return play(episode, endpoint, tmp_path / "out")

    return run


def test_a_scripted_model_plays_to_a_score(run, server, tmp_path):
    buy = fenced(f"print(request_experiment('knockdown', '{toy.CAUSAL}')['delta'])")
    result = run(buy, "I am thinking.", None, 429, 503, fenced(toy.SUBMIT), settings={"temperature": 0.2})
    assert (result.outcome, result.score.TOTAL, result.turns) == ("finished", toy.TESTED, 4)
    last = server.requests[-1]
    assert (last["path"], last["key"]) == ("/v1/chat/completions", "Bearer made-up-key")
    assert (last["model"], last["temperature"]) == ("scripted", 0.2)
    brief, reply, first, _, second, *_ = (message["content"] for message in last["messages"])
    assert brief.startswith("# Find the drug targets") and reply == buy
    assert first == "{'ef': 0.05}\n\n[$1,600,000 and 4 turns left]"
    assert second.startswith("Your reply held no fenced block")
    assert toy.read_lines(tmp_path / "out/transcript.jsonl")[2]["remarks"] == "I am thinking."


@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{{}}\n```\n```\nsome output\n```\n```Python\n{toy.SUBMIT}```\n```python\n1 / 0\n```",
        f"1. First:\n\n   ```py\n   {toy.SUBMIT}   ```".replace("\n", "\r\n"),
        f"<think>\nHm.\n</think>\n```\n{toy.SUBMIT}",
    ],
    ids=["among others", "in a list", "unmarked and unclosed"],
)
def test_code_is_found_as_models_write_it(run, reply):
    assert run(reply).score.TOTAL == toy.UNTESTED


@pytest.mark.parametrize("suffix", ["/", "/chat/completions"])
def test_the_address_may_be_pasted_in_either_form(run, server, suffix):
    run(fenced(toy.SUBMIT), suffix=suffix)
    assert server.requests[0]["path"] == "/v1/chat/completions"


@pytest.mark.parametrize(
    ("failures", "outcome", "said"),
    [
        ([400], "crashed", "answered 400"),
        ([3.0], "crashed", "took more than 1 s"),
        ([500, 500, 500], "fault", "answered 500"),
        ([0.0, 0.0, 0.0], "fault", "cannot reach the endpoint"),
        ([b"<html>"], "fault", "not a completion"),
    ],
)
def test_the_models_failure_scores_nothing_and_the_endpoints_is_set_apart(
    run, tmp_path, failures, outcome, said
):
    result = run(fenced("pass"), *failures, timeout_seconds=1)
    assert (result.outcome, result.turns) == (outcome, 1) and said in result.error
    assert result.score is None if outcome == "fault" else result.score.TOTAL == 0
    assert json.loads((tmp_path / "out/episode.json").read_text())["outcome"] == outcome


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
    result = json.loads(cli("agent", saved_world, tmp_path / "out", *options).stdout)
    assert (result["spent"], result["turns"], server.requests[0]["key"]) == (400_000, 3, None)
    assert result["score"]["causal_confidence"] > 0
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out/work/calls.parquet"),
        Release(saved_world).genotypes(),
        check_names=False,
    )
