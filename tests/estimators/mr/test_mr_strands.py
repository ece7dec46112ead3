import numpy as np
import pandas as pd
import pytest

import causalworld as cw
from causalworld.estimators import mr

LD = np.array([[1, 0.15, 0.3], [0.15, 1, 0.25], [0.3, 0.25, 1]])
ALLELES = {"rs1": "AG", "rs2": "CT", "rs3": "AT"}
OTHER_STRAND = str.maketrans("ACGT", "TGCA")


def read(folder, turned, variants=3):
    """The outcome and the matrix are on one strand, and the exposure has the `turned` variants on the other."""
    for name, effects, others in ("x", [0.2, 0.15, 0.22], turned), ("y", [0.09, 0.05, 0.09], ()):
        pairs = [each.translate(OTHER_STRAND) if rs in others else each for rs, each in ALLELES.items()]
        table = pd.DataFrame(map(list, pairs), columns=["effect_allele", "other_allele"])
        table = table.assign(rsid=list(ALLELES), beta=effects, se=0.02, eaf=[0.2, 0.25, 0.22])
        table[:variants].to_csv(folder / name, index=False)
    names = [f"{rs}_{one}_{other}" for rs, (one, other) in ALLELES.items()]
    pd.DataFrame(LD, columns=names).to_csv(folder / "ld", index=False)
    (statistics,) = mr.read(folder / "x", folder / "y", ld=folder / "ld").exposures.values()
    return statistics


@pytest.mark.parametrize(("turned", "variants"), [((), 3), (["rs1", "rs2"], 2)])
def test_ld_keeps_its_sign_where_the_letters_tell(tmp_path, turned, variants):
    assert np.array_equal(read(tmp_path, turned, variants).ld, LD[:variants, :variants])


@pytest.mark.parametrize("turned", [["rs3"], ["rs1"], ["rs1", "rs2", "rs3"]])
def test_a_palindrome_has_no_sign_in_a_matrix_of_another_strand(tmp_path, turned):
    with pytest.raises(cw.InputError, match="unknown for the palindromic rs3"):
        read(tmp_path, turned)
