import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from benchmark.oracle import toy

from causalworld.formats.oracle_client import Client, OracleError

# The real command, over a laboratory that starts without JAX.
WITH_TOY = (
    "from benchmark.oracle import toy; from causalworld import cli; "
    "toy.Laboratory.of = lambda world: toy.laboratory(); cli.main()"
)


@contextmanager
def served(world, folder, *options, program=("-c", WITH_TOY)):
    command = [sys.executable, *program, "serve", world, "--budget", "full-program", "--json", *options]
    variables = os.environ | {"PYTHONPATH": str(Path(toy.__file__).parents[2])}
    with subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE) as process:
        try:
            yield process, Client(**json.loads(process.stdout.readline()))
        finally:
            process.kill()


def test_after_kill_9_in_a_rush_every_answered_purchase_is_still_paid_for(tmp_path):
    log, answered, third = tmp_path / "oracle-logs/audit.jsonl", [], threading.Event()
    with served("world", tmp_path, "--socket", "s") as (process, client):

        def buy(protein):
            answered.append(client.cell_perturbation(protein))
            if len(answered) >= 3:
                third.set()

        with ThreadPoolExecutor(50) as pool:
            for protein in toy.PROTEINS[:50]:
                pool.submit(buy, protein)
            assert third.wait(60)
            process.kill()
        process.wait()
    before = log.read_bytes()

    with served("world", tmp_path, "--socket", "s") as (process, _):
        kept = client.purchases()
        assert log.read_bytes() == before
        assert all(result in kept for result in answered)
        assert client.balance()["remaining"] == 2_000_000 - 150_000 * len(kept) >= 0
        with pytest.raises(OracleError, match="already among"):
            client.cell_perturbation(answered[0]["protein"])
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
    assert not (tmp_path / "s").exists()


def test_the_service_agrees_with_the_world_in_process(tmp_path, world, saved_world):
    with served(saved_world, tmp_path, program=("-m", "causalworld")) as (_, client):
        driver = world.truth.drivers[0].molecule
        assert client.url.startswith("http://127.0.0.1:")
        for kind in ("knockdown", "cell_perturbation"):
            result = client.request_experiment(kind, driver)
            assert result == world.experiment(kind, driver) and result["delta"]["ef"] != 0


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--budget", "lavish"], "known: observational, single-experiment, full-program"),
        (["--budget", "observational"], "is not a world"),
        (["--budget", "observational", "--logs", "w/release/logs"], "where an agent could reach it"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(cli, tmp_path, options, said):
    run = cli("serve", "w", *options, cwd=tmp_path)
    assert run.returncode and said in run.stderr and run.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())
