"""Certified experiments, against what the oracle really answers."""

import numpy as np
import pytest
from support.expert_oracle import shows

import causalworld as cw
from causalworld import models, traps
from causalworld.core.plan.questions import Question
from causalworld.identification.certificates.settling import cheapest_experiment

DISEASE = models.kidney(drivers=1, proteins=100, variants=512)


def world_of(seed, pair_strength=1.0):
    planted = traps.SharedCisVariant(strength=pair_strength), traps.Confounding(), traps.HarmfulSurrogate()
    return cw.World(cw.compose(DISEASE, *planted), seed)


def experiment_on(world, protein):
    return cheapest_experiment(world, Question(None, protein, "liability"))


def test_nothing_settles_a_protein_that_moves_the_readouts_by_another_route():
    world = world_of(1)
    (surrogate,) = world.truth.surrogates
    assert shows(world.knockdown(surrogate)) and shows(world.cell_perturbation(surrogate))
    assert experiment_on(world, surrogate) is None


@pytest.mark.parametrize(("strength", "kind"), [(1, "cell_perturbation"), (1e-3, "knockdown"), (1e-7, None)])
def test_a_fainter_driver_needs_a_dearer_experiment_and_at_last_has_none(strength, kind):
    world = world_of(1, strength)
    driver = world.truth.pairs[0].causal
    purchase = experiment_on(world, driver)
    assert (purchase and purchase.kind) == kind
    assert shows(world.cell_perturbation(driver)) == (kind == "cell_perturbation")
    assert shows(world.knockdown(driver)) == (kind is not None)


@pytest.mark.slow
def test_cells_are_right_as_often_as_certified():
    """Within 4 SE, on drivers so faint that the certified power is seldom 1."""
    powers, hits, false_alarms = [], [], []
    for seed in range(60):
        world = world_of(seed, pair_strength=0.04)
        pair = world.truth.pairs[0]
        purchase = experiment_on(world, pair.causal)
        if purchase.kind == "cell_perturbation":
            powers.append(purchase.power)
            hits.append(shows(world.cell_perturbation(pair.causal)))
        innocent = pair.partner, world.truth.decoys[0].molecule
        false_alarms += [shows(world.cell_perturbation(protein)) for protein in innocent]
    powers = np.array(powers)
    assert len(powers) >= 20
    assert abs(sum(hits) - powers.sum()) < 4 * np.sqrt(powers @ (1 - powers))
    assert abs(np.mean(false_alarms) - 0.05) < 4 * np.sqrt(0.05 * 0.95 / len(false_alarms))
