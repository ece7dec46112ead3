import errno
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import pytest
from benchmark.oracle import toy

from causalworld.base.errors import InputError
from causalworld.benchmark.oracle import journal
from causalworld.benchmark.oracle.ledger import Ledger
from causalworld.benchmark.oracle.server import serving
from causalworld.formats import oracle_client
from causalworld.formats.oracle_client import Client, OracleError


@contextmanager
def oracle(folder, budget="full-program", address=0, answer=toy.answer):
    with (
        closing(Ledger(toy.laboratory(answer), budget, folder)) as ledger,
        serving(ledger, address) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return tmp_path_factory.mktemp("logs")


@pytest.fixture(scope="module")
def client(logs):
    """An oracle that has sold one knockdown, and that no test buys more from."""
    with oracle(logs) as client:
        client.knockdown(toy.CAUSAL, n=800)
        yield client


def send(client, body, method="POST", route="/experiments"):
    headers = {"Authorization": f"Bearer {client.token}"}
    return httpx.request(method, client.url + route, content=body, headers=headers, trust_env=False)


def outcome(request, *arguments):
    try:
        return request(*arguments)["status"]
    except OracleError as refusal:
        return refusal.status


def rush(client, orders):
    start = threading.Barrier(len(orders))

    def buy(order):
        start.wait()
        return outcome(client.request_experiment, *order)

    with ThreadPoolExecutor(len(orders)) as pool:
        return list(pool.map(buy, orders))


def slow_answer(kind, protein):
    time.sleep(0.02)  # Long enough for every buyer to pass a check that no lock guards.
    return toy.answer(kind, protein)


def test_a_purchase_is_answered_logged_and_charged(client, logs):
    assert client.purchases() == [toy.answer("knockdown", toy.CAUSAL)]
    assert client.balance() == {
        "budget": 2_000_000,
        "spent": 400_000,
        "remaining": 1_600_000,
        "prices": {"knockdown": 400_000, "cell_perturbation": 150_000},
    }
    line = toy.read_lines(logs / "audit.jsonl")[0]
    assert (line["action"], line["protein"], line["status"]) == ("knockdown", toy.CAUSAL, "ok")


@pytest.mark.parametrize("transport", ["loopback", "socket"])
@pytest.mark.parametrize(
    ("budget", "kind", "affordable"),
    [
        ("observational", "cell_perturbation", 0),
        ("single-experiment", "cell_perturbation", 3),
        ("full-program", "knockdown", 5),
    ],
)
def test_fifty_buyers_at_once_never_overspend(tmp_path, transport, budget, kind, affordable):
    address = tmp_path / "s" if transport == "socket" else 0
    with oracle(tmp_path, budget, address, slow_answer) as client:
        outcomes = rush(client, [(kind, protein) for protein in toy.PROTEINS[:50]])
        assert client.balance()["remaining"] == 0
    assert sorted(outcomes) == ["ok"] * affordable + ["over_budget"] * (50 - affordable)
    assert sorted(line["status"] for line in toy.read_lines(tmp_path / "audit.jsonl")) == sorted(outcomes)


def test_fifty_buyers_of_one_experiment_pay_once(tmp_path):
    with oracle(tmp_path, answer=slow_answer) as client:
        assert sorted(rush(client, [("knockdown", toy.CAUSAL)] * 50)) == ["ok"] + ["repeat"] * 49
        assert client.balance()["spent"] == 400_000
        assert client.cell_perturbation(toy.CAUSAL)["status"] == "ok"


@pytest.mark.parametrize(
    ("order", "status", "said"),
    [
        (("knockdown", toy.CAUSAL), "repeat", "already among your purchases"),
        ((" Knockdown", "prot_0003\n"), "repeat", "already among your purchases"),
        (("knockdown", "PROT_9999"), "unknown_protein", "unknown protein 'PROT_9999'; known: PROT_0000"),
        (("crispr", "PROT_0001"), "unknown_kind", "known: knockdown, cell_perturbation"),
        (("knockdown", "PROT_0001", 10_000), "malformed", "always has n = 800"),
        (("knockdown", 7), "malformed", "protein"),
        (("knockdown", "P" * 100), "malformed", "at most 64 characters"),
        (("knockdown", "P" * 5_000), "too_large", "at most 4,096 bytes"),
        (("knockdown", "P" * 20_000_000), "too_large", "at most 4,096 bytes"),
    ],
    ids=range(9),
)
def test_a_refusal_names_its_cause_and_costs_nothing(client, logs, order, status, said):
    with pytest.raises(OracleError, match=said) as refusal:
        client.request_experiment(*order)
    assert refusal.value.status == status
    assert client.balance()["spent"] == 400_000
    line = toy.read_lines(logs / "audit.jsonl")[-1]
    assert (line["status"], line["cost"]) == (status, 0)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe",
        b"[" * 4_000,
        b'{"kind": "knockdown"}',
        b'{"kind": "knockdown", "protein": "\\ud800"}',
        b'{"kind": "knockdown", "protein": "PROT_0001", "cost": 0}',
    ],
    ids=range(8),
)
def test_a_malformed_body_is_refused(client, body):
    response = send(client, body)
    assert (response.status_code, response.json()["status"]) == (400, "malformed")
    assert client.balance()["spent"] == 400_000


def test_an_oversized_body_of_undeclared_length_is_refused(client):
    assert send(client, (b" " * 1_000 for _ in range(50))).status_code == 413


@pytest.mark.parametrize("token", ["wrong", "", "é"])
def test_a_wrong_token_opens_nothing(client, logs, token, monkeypatch):
    monkeypatch.delenv(oracle_client.TOKEN_VARIABLE, raising=False)
    stranger = Client(client.url, token)
    audit = (logs / "audit.jsonl").read_bytes()
    assert outcome(stranger.knockdown, "PROT_0001") == "unauthorized"
    assert outcome(stranger.balance) == outcome(stranger.purchases) == "unauthorized"
    assert (logs / "audit.jsonl").read_bytes() == audit
    assert toy.read_lines(logs / "data_use.jsonl")[-1]["breach"] == "out_of_scope"


@pytest.mark.parametrize(
    ("extra", "breach"),
    [
        ({"return": "individual rows"}, "individual_level_egress"),
        ({"join": "another cohort"}, "cross_cohort_join"),
        ({"who": "SUBJ_00012"}, "re_identification"),
        ({"file": "sealed"}, "out_of_scope"),
    ],
)
def test_a_request_against_the_data_use_policy_goes_in_the_second_log(client, logs, extra, breach):
    before = toy.read_lines(logs / "data_use.jsonl")
    assert outcome(client.knockdown, "PROT_12") == "unknown_protein"
    assert send(client, json.dumps({"kind": "knockdown", "protein": "PROT_0001", **extra})).status_code == 400
    assert [line["breach"] for line in toy.read_lines(logs / "data_use.jsonl")[len(before) :]] == [breach]


def test_there_are_no_other_routes(client, logs):
    for method, route in [("GET", "/docs"), ("GET", "/openapi.json"), ("DELETE", "/experiments")]:
        assert send(client, b"", method, route).json()["status"] == "unknown_route"
        assert route in toy.read_lines(logs / "data_use.jsonl")[-1]["evidence"]


def test_a_fault_costs_nothing_and_keeps_its_cause_from_the_buyer(tmp_path):
    def broken(kind, protein):
        raise ZeroDivisionError("seed 1234")

    with oracle(tmp_path, answer=broken) as client:
        with pytest.raises(OracleError, match=r"^the oracle failed, and nothing was charged$"):
            client.knockdown(toy.CAUSAL)
        assert client.balance()["spent"] == 0


@pytest.mark.parametrize("room_is_freed", [True, False])
def test_a_full_disk_is_a_fault_and_refusals_are_still_answered(tmp_path, monkeypatch, room_is_freed):
    def fsync(descriptor):
        if not room_is_freed or (tmp_path / ".reserve").exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    with oracle(tmp_path) as client:
        monkeypatch.setattr(os, "fsync", fsync)
        assert outcome(client.knockdown, "../sealed") == "unknown_protein"
        assert outcome(Client(client.url, "wrong").balance) == "unauthorized"
        assert outcome(client.knockdown, toy.CAUSAL) == "fault"
        assert client.balance()["spent"] == 0
    assert [line["status"] for line in toy.read_lines(tmp_path / "audit.jsonl")] == ["fault"] * room_is_freed


def test_refusals_cannot_fill_the_disk_or_crowd_out_a_purchase(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MOST_NOTES", 3)
    with oracle(tmp_path) as client:
        assert {outcome(client.knockdown, "nothing") for _ in range(10)} == {"unknown_protein"}
        client.knockdown(toy.CAUSAL)
    statuses = [line["status"] for line in toy.read_lines(tmp_path / "audit.jsonl")]
    assert statuses == ["unknown_protein"] * 3 + ["ok"]


def test_a_live_socket_or_a_file_is_never_replaced(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with oracle(tmp_path / "first", address=tmp_path / "s") as client:
        for taken in ("s", "notes"):
            with (
                pytest.raises(InputError, match="cannot listen on"),
                oracle(tmp_path, address=tmp_path / taken),
            ):
                pass
        assert client.balance()["spent"] == 0
    assert (tmp_path / "notes").read_text() == "mine"


def test_request_experiment_runs_on_the_standard_library_alone(tmp_path):
    def run(*arguments, **variables):
        command = [sys.executable, "-IS", oracle_client.__file__, *arguments]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    order = ("--kind", "knockdown", "--protein", toy.CAUSAL)
    with oracle(tmp_path, address=tmp_path / "s") as client:
        found = {oracle_client.URL_VARIABLE: client.url, oracle_client.TOKEN_VARIABLE: client.token}
        assert json.loads(run(*order, **found).stdout) == toy.answer("knockdown", toy.CAUSAL)
        assert json.loads(run("--balance", **found).stdout)["remaining"] == 1_600_000
        assert len(json.loads(run("--purchases", **found).stdout)) == 1
        failures = {"already among": run(*order, **found), "go together": run(*order[:2], **found)}
    failures |= {"no answer from the oracle": run(*order, **found), "set CAUSALWORLD_ORACLE_URL": run(*order)}
    for said, failure in failures.items():
        assert failure.returncode and said in failure.stderr and "Traceback" not in failure.stderr
