import errno
import os
from contextlib import closing

import pytest
from benchmark.oracle import toy

from causalworld.base.errors import InputError
from causalworld.benchmark.oracle import journal
from causalworld.benchmark.oracle.ledger import Ledger
from causalworld.formats.oracle_client import OracleError


def opened(folder, budget="full-program", **options):
    return closing(Ledger(toy.laboratory(**options), budget, folder))


@pytest.fixture
def log(tmp_path):
    with opened(tmp_path) as ledger:
        ledger.buy("knockdown", "PROT_0001")
        ledger.buy("cell_perturbation", "PROT_0002")
    return tmp_path / "audit.jsonl"


def test_a_purchase_is_synced_before_it_is_answered(tmp_path, monkeypatch):
    synced = []
    with opened(tmp_path) as ledger:
        monkeypatch.setattr(os, "fsync", lambda _: synced.append(toy.read_lines(tmp_path / "audit.jsonl")))
        result = ledger.buy("knockdown", toy.CAUSAL)
        assert synced[-1][0]["result"] == result


def test_a_purchase_that_cannot_be_written_is_not_made(log, monkeypatch):
    failures = [OSError(errno.ENOSPC, "No space left on device")]

    def fsync(descriptor):
        if failures:
            raise failures.pop()

    with opened(log.parent) as ledger:
        monkeypatch.setattr(os, "fsync", fsync)
        with pytest.raises(OracleError, match="nothing was charged"):
            ledger.buy("knockdown", toy.CAUSAL)
        assert ledger.spent == 550_000
    assert [line["status"] for line in toy.read_lines(log)] == ["ok", "ok", "fault"]


def test_refusals_cannot_crowd_a_fault_out_of_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MOST_NOTES", 1)
    with opened(tmp_path, answer=lambda kind, protein: 1 / 0) as ledger:
        for protein in ("nothing", toy.CAUSAL, toy.CAUSAL):
            with pytest.raises(OracleError):
                ledger.buy("knockdown", protein)
    statuses = [line["status"] for line in toy.read_lines(tmp_path / "audit.jsonl")]
    assert statuses == ["unknown_protein", "fault"]


def test_a_log_cut_at_any_byte_of_a_line_resumes_before_or_after_that_purchase(log):
    whole = log.read_bytes()
    first = whole.index(b"\n") + 1
    for length in range(first, len(whole) + 1):
        log.write_bytes(whole[:length])
        with opened(log.parent) as ledger:
            expected = (550_000, whole) if length >= len(whole) - 1 else (400_000, whole[:first])
            assert (ledger.spent, log.read_bytes()) == expected


def test_a_damaged_log_is_refused_and_left_alone(log):
    damaged = b"{}\n" + log.read_bytes()
    log.write_bytes(damaged)
    with pytest.raises(InputError, match=r"is damaged at line 1"):
        opened(log.parent)
    assert log.read_bytes() == damaged


def test_logs_resume_only_for_their_own_world_and_budget(log):
    with pytest.raises(InputError, match="another world"):
        opened(log.parent, fingerprint="other")
    with pytest.raises(InputError, match="for the budget full-program"):
        opened(log.parent, "single-experiment")


def test_two_oracles_cannot_share_a_budget(log):
    with opened(log.parent), pytest.raises(InputError, match="another oracle is writing"):
        opened(log.parent)


def test_an_unknown_budget_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="known: observational, single-experiment, full-program"):
        opened(tmp_path / "logs", "lavish")
    assert not (tmp_path / "logs").exists()


@pytest.mark.parametrize("name", ["audit.jsonl", "terms.json"])
def test_logs_say_their_format_and_a_newer_one_is_refused(tmp_path, name):
    with closing(Ledger(toy.laboratory(), "full-program", tmp_path)) as ledger:
        ledger.buy("knockdown", toy.CAUSAL)
    assert [line["format_version"] for line in toy.read_lines(tmp_path / name)] == [1]
    (tmp_path / name).write_text('{"format_version": 2}\n')
    with pytest.raises(InputError, match=r"has format 2, .* upgrade it"):
        Ledger(toy.laboratory(), "full-program", tmp_path)
