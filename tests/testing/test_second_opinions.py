import gc

import pytest
from testing.toy import TOY

from causalworld import traps
from causalworld.identification.graphs import libraries
from causalworld.testing import check_trap


def test_dowhy_takes_part_only_if_it_is_asked_for(monkeypatch):
    proposals, propose = [], libraries.dowhy_adjustment
    monkeypatch.setattr(libraries, "dowhy_adjustment", lambda *given: proposals.append(propose(*given)))
    check_trap(traps.Confounding(), disease=TOY)
    assert not any(proposals)
    check_trap(traps.Confounding(), disease=TOY, all_libraries=True)
    assert any(proposals)


def test_y0_must_always_agree(monkeypatch):
    monkeypatch.setattr(libraries, "y0_identifies", lambda *question: True)
    with pytest.raises(RuntimeError, match="y0 and causalworld disagree"):
        check_trap(traps.HiddenConfounder(), disease=TOY)
    assert gc.isenabled()
