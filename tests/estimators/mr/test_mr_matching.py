import numpy as np
import pandas as pd
import pytest

import causalworld as cw
from causalworld.estimators import mr

PLACES = np.arange(30)
TRAIT = pd.DataFrame(
    {"SNP": [f"marker{each}" for each in PLACES], "chromosome": 1, "position": 10**6 * (1 + PLACES)}
    | {"effect_allele": "A", "other_allele": "G", "beta": 0.07 * 0.6 ** abs(PLACES - 9), "se": 0.01}
)


def read(folder, outcome):
    for name, table in ("x", TRAIT), ("y", outcome):
        table.to_csv(folder / name, index=False)
    return mr.read(folder / "x", folder / "y")


@pytest.mark.parametrize("moved", [{"chromosome": 2}, {"SNP": TRAIT["SNP"].to_numpy()[::-1]}])
def test_names_that_stand_for_other_places_are_refused(tmp_path, moved):
    with pytest.raises(cw.InputError, match="quite other places"):
        read(tmp_path, TRAIT.assign(**moved))


def test_another_build_may_shift_positions_and_move_a_variant_or_two(tmp_path):
    found = read(tmp_path, TRAIT.assign(position=TRAIT["position"] + 4321, chromosome=1 + (PLACES == 3)))
    assert found.left_out == {"marker3": "its two traits give it other chromosomes"}
    assert "strongest variant" not in found.notes


@pytest.mark.parametrize("outcome", [TRAIT.drop(9), TRAIT.assign(beta=TRAIT["beta"].mask(PLACES == 9))])
def test_a_peak_that_is_left_out_is_noted(tmp_path, outcome):
    found = read(tmp_path, outcome)
    assert "strongest signal (z = 7.0)" in found.left_out["marker9"]
    assert found.notes["strongest variant"].startswith("marker9 is left out")
