"""What users stored in format 3 opens in every later release, under any JAX. Never write format-3/ again.

`flares` has a user's trap with a Poisson and a Gamma site. `draws.json` has four people from each distribution.
"""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpyro import sample
from support.distributions import EXAMPLES

import causalworld as cw
from causalworld.benchmark.episodes import run_policy
from causalworld.benchmark.oracle import Laboratory
from causalworld.core.world import plan_of

STORED = Path(__file__).with_name("format-3")
FLARES = runpy.run_path(str(STORED / "own_code.py"))["Flares"]


def drawn(names):
    def model(m):
        for name in names:
            sample(name, EXAMPLES[name](m))

    return cw.World(cw.models.from_numpyro(model, {"m": [1.1, 1.5, 1.9]}), seed=1).draw(4, sites=names)


def test_a_world_answers_as_it_did_and_keeps_its_format(tmp_path):
    world = cw.load(STORED / "flares", [FLARES])
    for then in json.loads((STORED / "flares-experiments.json").read_text()):
        assert world.knockdown(then["protein"])["delta"] == pytest.approx(then["delta"], abs=1.01e-4)
    assert not plan_of(world).is_of_format_2
    world.save(tmp_path / "again", 50, imaging="none")
    assert json.loads((tmp_path / "again/sealed/manifest.json").read_text())["format_version"] == 3


def test_a_world_whose_trap_is_not_installed_plays_as_its_refusals_say():
    world = STORED / "flares"
    for wrong in (world, cw.load(world, [FLARES])):
        for call in (Laboratory.of, lambda world: run_policy(world, print)):
            with pytest.raises(cw.InputError, match=r"laboratory=Laboratory.of\(folder, traps="):
                call(wrong)
    laboratory = Laboratory.of(world, traps=[FLARES])
    result = run_policy(world, lambda _, client, __: client.knockdown("PROT_0001"), laboratory=laboratory)
    assert (result.outcome, result.spent) == ("finished", 400_000)


@pytest.mark.parametrize("every", [8, pytest.param(1, marks=pytest.mark.slow)])
def test_each_distribution_draws_what_it_did(every):
    then = json.loads((STORED / "draws.json").read_text())
    for name, values in drawn(list(then)[::every]).items():
        np.testing.assert_allclose(values, then[name], rtol=1e-3, atol=1e-3, err_msg=name)
