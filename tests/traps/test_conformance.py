"""`check_trap` on every built-in trap and both diseases."""

import pytest

import causalworld as cw
from causalworld import models, traps
from causalworld.testing import check_trap
from causalworld.traps.registry import BUILT_IN

NOT_APPLICABLE = {("kidney", "T5"), ("kidney", "T6")}
QUICK = {("kidney", "X5")}
GRID = [
    pytest.param(
        disease, trap.id, marks=() if (disease, trap.id) in QUICK | NOT_APPLICABLE else pytest.mark.slow
    )
    for disease in models.DISEASES
    for trap in BUILT_IN
]


@pytest.mark.parametrize(("disease", "trap"), GRID)
def test_it_conforms_where_it_applies(disease, trap):
    model = models.DISEASES[disease](drivers=2, proteins=200, variants=1024)
    if (disease, trap) in NOT_APPLICABLE:
        with pytest.raises(cw.NotApplicable, match="role"):
            check_trap(traps.find(trap)(), disease=model)
    else:
        assert check_trap(traps.find(trap)(), disease=model).keys() == {"verdict", "bait", "composition"}
