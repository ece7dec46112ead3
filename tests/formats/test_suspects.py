"""What a world seals for rubric 1.0."""

from pathlib import Path

import pandas as pd
import pytest

import causalworld as cw
from causalworld.benchmark import policies
from causalworld.benchmark.episodes import run_policy
from causalworld.formats.sealed import AnswerKey
from causalworld.models.release import writing

STORED = Path(__file__).parents[1] / "compatibility" / "format-1"


@pytest.fixture(scope="module")
def key(saved_world):
    return AnswerKey.read(saved_world)


def test_the_suspects_hold_the_top_of_a_plain_association_and_no_target(saved_world, key):
    truth, assays = key.manifest, cw.Release(saved_world).table("proteomics")
    spared = [each.molecule for each in truth.drivers] + [pair.partner for pair in truth.pairs]
    spared += truth.surrogates
    ranking = assays.drop(columns=spared).corrwith(pd.Series(key.liability, assays.index)).abs()
    assert set(ranking.nlargest(4).index) <= key.suspects.keys()
    assert not key.suspects.keys() & set(spared)
    tempting = ranking.index[ranking > 4.5 / len(assays) ** 0.5]
    assert set() < {each.molecule for each in truth.decoys} & set(tempting) <= key.suspects.keys()


def test_their_mechanisms_are_those_that_the_world_explains(world, key):
    planted = {decoy.molecule: decoy.mechanism for decoy in world.truth.decoys}
    for protein, mechanisms in key.suspects.items():
        explained = world.explain(protein).mechanisms
        assert set(explained) <= set(mechanisms) <= {*explained, planted.get(protein)}
        assert mechanisms[0] == (planted.get(protein) or explained[0])
    assert {"confounding", "reverse_causation", "pleiotropy"} <= {each[0] for each in key.suspects.values()}


def test_they_do_not_depend_on_how_the_people_are_grouped(world, key, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_PEOPLE_AT_ONCE", 1500)
    world.save(tmp_path / "again", participants=len(key.liability))
    assert AnswerKey.read(tmp_path / "again").suspects == key.suspects


@pytest.mark.parametrize("stored", [False, True])
def test_omniscient_earns_everything_with_no_budget(saved_world, stored):
    folder = STORED / "cardiac" if stored else saved_world
    result = run_policy(folder, policies.find("omniscient", rubric="1.0"), "observational", rubric="1.0")
    assert result.score.TOTAL == 100 and bool(result.score.warnings) == stored
