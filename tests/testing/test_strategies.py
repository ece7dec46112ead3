import subprocess
import sys

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pydantic import Field
from testing.toy import TOY

import causalworld as cw
from causalworld.identification import certify
from causalworld.testing import trap_stacks, worlds
from causalworld.traps.registry import BUILT_IN

# Selection on the disease leaves other questions unidentified too.
WITHOUT_SELECTION = [kind for kind in BUILT_IN if kind not in (cw.traps.SurvivorBias, cw.traps.IndexEvent)]


@given(trap_stacks(min_size=2, max_size=4))
def test_a_stack_always_composes(stack):
    assert 2 <= len(cw.compose(TOY, *stack).traps) <= 4


@settings(max_examples=10)
@given(worlds())
def test_a_default_world_is_planned_with_every_trap_drawn(world):
    assert {question.trap for question in world.questions} == {None, *(trap.label for trap in world.traps)}


@settings(max_examples=3, phases=[Phase.generate])
@given(worlds(st.just(TOY), trap_stacks(WITHOUT_SELECTION, min_size=5, max_size=10)))
def test_verdicts_hold_in_random_worlds(world):
    balanced = {trap.label for trap in world.traps if getattr(trap, "balanced", False)}
    for certificate in certify(world):
        assert (
            (certificate.status == "unidentified")
            == (certificate.trap in balanced)
            == bool(certificate.witness)
        )
        # An unbalanced pair still offers its twin, which must be rejected. Its strategy must hold all the same.
        assert bool(certificate.twin_rejected) == (certificate.trap == "T4" and "T4" not in balanced)
        assert bool(certificate.check) == (certificate.status != "unidentified")


def test_settings_vary_within_what_a_trap_allows():
    class Narrow(cw.traps.SharedCisVariant):
        share: float = Field(default=1.0, ge=0.75)

    drawn = []
    given(trap_stacks([Narrow], min_size=1))(lambda stack: drawn.extend(stack))()
    assert {trap.swapped for trap in drawn} == {False, True}
    assert 0.75 <= min(trap.share for trap in drawn) < 0.9


def test_an_impossible_stack_is_refused():
    with pytest.raises(cw.InputError, match="min_size"):
        trap_stacks([cw.traps.Confounding], min_size=2)


def test_check_trap_needs_neither_hypothesis_nor_pytest():
    script = "import sys; sys.modules.update(hypothesis=None, pytest=None); from causalworld.testing import check_trap"
    subprocess.run([sys.executable, "-c", script], check=True)
