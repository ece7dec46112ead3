import pytest

import causalworld as cw
from causalworld.cli.commands.traps import twin

DISEASE = cw.models.cardiac(drivers=1, proteins=100, variants=512)


def test_a_twin_whose_data_differ_is_refused_and_not_kept(tmp_path, monkeypatch):
    cw.World(DISEASE, seed=1).save(tmp_path / "world", participants=100)
    monkeypatch.setattr("causalworld.identification.twin_world", lambda *_: cw.World(DISEASE, seed=2))
    with pytest.raises(cw.InputError, match=r"T4 has no twin in this cohort: release/"):
        twin(tmp_path / "world", tmp_path / "twin", "T4")
    assert [path.name for path in tmp_path.iterdir()] == ["world"]
