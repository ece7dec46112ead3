"""A real model behind llama.cpp. Set CAUSALWORLD_LLAMA_SERVER to that program, and CAUSALWORLD_GGUF to a chat model.

SmolLM2-135M-Instruct will do. It solves nothing, and is here to behave as scripts do not.
"""

import json
import math
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
from benchmark.oracle import toy
from benchmark.panel import small

from causalworld.benchmark import panel
from causalworld.benchmark.episodes import Limits
from causalworld.benchmark.episodes.brief import write_brief
from causalworld.benchmark.episodes.record import read_result

SERVER, WEIGHTS = os.environ.get("CAUSALWORLD_LLAMA_SERVER"), os.environ.get("CAUSALWORLD_GGUF")
BUDGET, TOKENS = "observational", 8
FEWEST_TOKENS_A_TURN = 40

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (SERVER and WEIGHTS), reason="CAUSALWORLD_LLAMA_SERVER or CAUSALWORLD_GGUF is not set"
    ),
    toy.needs_bubblewrap,
]


def wait_until(condition, process):
    deadline = time.monotonic() + 1_800
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.2)


@contextmanager
def serving(context):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").is_success

    flags = f"--host 127.0.0.1 --port {port} --ctx-size {context} --parallel 1 --offline"
    # Threads that spin are very slow on a busy machine, and so is half precision in a build for any processor.
    flags += " --threads 1 --threads-batch 1 --poll 0 --flash-attn off -ctk f32 -ctv f32"
    with subprocess.Popen([SERVER, "--model", WEIGHTS, *flags.split()]) as server:
        try:
            wait_until(is_ready, server)
            yield url
        finally:
            server.kill()


def test_it_finishes_a_panel_with_repeats_through_a_kill_and_a_full_context(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    built = small.build(tmp_path / "panel", worlds=2)
    panel.run(built.path, ["omniscient"], [BUDGET])
    brief = write_brief(built.worlds()[0] / "release", BUDGET, Limits())
    with serving(256) as url:
        length = len(httpx.post(f"{url}/tokenize", json={"content": brief}, timeout=60).json()["tokens"])

    context = 256 * math.ceil((length + 100) / 256)  # llama.cpp allows only multiples of 256
    turns = (context - length) // FEWEST_TOKENS_A_TURN + 2
    with serving(context) as url:
        flags = (
            f"--endpoint {url}/v1 --model smol --budgets {BUDGET} --repeats 2 --turns {turns} --seconds 20"
        )
        settings = json.dumps({"max_tokens": TOKENS, "temperature": 0.7})
        command = [sys.executable, "-m", "causalworld", "panel", "run", built.path, *flags.split()]
        command += ["--settings", settings]
        folder = built.path / "runs" / "smol" / BUDGET
        with subprocess.Popen(command) as first:
            try:
                wait_until(
                    lambda: list(folder.glob("world-*")) and list(folder.glob(".partial-*/*/*.jsonl")), first
                )
            finally:
                first.kill()
        kept = {record: read_result(record) for record in folder.glob("world-*")}
        assert 0 < len(kept) < 4
        subprocess.run([*command, "--concurrency", "2"], check=True)

    results = {record: read_result(record) for record in folder.iterdir()}
    assert len(results) == 4 and all(results[record] == result for record, result in kept.items())
    assert {result.outcome for result in results.values()} == {"finished"}
    assert sum(result.usage.compactions for result in results.values()) > 0
    best, model = panel.leaderboard(built.path)
    assert (best.rank, model.entrant, model.rank, model.episodes) == (1, "smol", 2, 4)
    assert model.usage["prompt_tokens"] > length and model.repeat_sd is not None
