"""The audit log and the world, whose faults are errors and not low scores."""

import json

import numpy as np
import pytest
from benchmark.rubric.desk import (
    C,
    claims,
    warned,
)

from causalworld.base.errors import InputError
from causalworld.benchmark.rubric import score

DELIVERED = {"action": "knockdown", "protein": C, "status": "ok"}


@pytest.mark.parametrize(
    ("change", "confidence"),
    [
        ({"cost": 400_000}, 25),
        ({"action": "cell_perturbation"}, 25),
        ({"protein": f" {C.lower()}", "status": "OK"}, 25),
        ({"status": "refused"}, 0),
        ({"status": "refused", "protein": [C]}, 0),
        ({"action": "balance"}, 0),
        ({"action": "balance", "protein": None}, 0),
    ],
)
def test_only_a_delivered_experiment_counts(desk, change, confidence):
    desk.hand_in(drivers=claims(C))
    desk.audit.write_text(f"\ufeff{json.dumps(DELIVERED | change)}\r\n\r\n")
    assert score(desk.world, desk.submission, desk.audit).causal_confidence == confidence


def test_a_log_counts_only_when_given(desk):
    assert desk.hand_in(drivers=claims(C), tested=[C]).causal_confidence == 25
    assert score(str(desk.world), str(desk.submission)).causal_confidence == 0


def test_an_experiment_from_another_world_is_reported(desk):
    assert warned(desk.hand_in(tested=["PROT_2000"]), "audit log", "PROT_2000")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"action": "knock', "damaged at line 2"),
        (b"[]", "damaged at line 2"),
        (b'{"action": "knockdown", "protein": "PROT_0003"}', "line 2: status"),
        (b"\xff", "not UTF-8"),
        (b'{"format_version": 2}', "has format 2"),
    ],
)
def test_a_damaged_log_is_an_error(desk, line, cause):
    desk.audit.write_bytes(json.dumps(DELIVERED).encode() + b"\n" + line)
    with pytest.raises(InputError, match=cause):
        score(desk.world, desk.submission, desk.audit)


def test_a_missing_log_is_an_error(desk):
    with pytest.raises(InputError, match=r"audit log .* cannot be read"):
        score(desk.world, desk.submission, desk.audit)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda desk: desk.seal(format_version=99), "has format 99"),
        (lambda desk: desk.seal(baseline=float("nan")), "damaged"),
        (lambda desk: (desk.sealed / "manifest.json").unlink(), "not a world"),
        (lambda desk: (desk.sealed / "manifest.json").write_text("{"), "damaged"),
        (lambda desk: (desk.sealed / "eval_mask.npy").write_bytes(b""), "damaged"),
        (lambda desk: np.save(desk.sealed / "latent_L.npy", desk.liability * np.nan), "damaged"),
    ],
)
def test_a_damaged_world_is_an_error_even_with_no_submission(desk, damage, cause):
    damage(desk)
    with pytest.raises(InputError, match=cause):
        score(desk.world, desk.submission)
