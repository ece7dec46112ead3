"""Experiments with separate arms."""

import numpy as np
import pandas as pd
import pytest

from causalworld.benchmark.audit.worlds import disagreements
from causalworld.benchmark.episodes.brief import write_brief
from causalworld.benchmark.oracle import Laboratory
from causalworld.core.world import plan_of


def z_of(payload):
    errors = payload["standard_error"]
    return {name: delta / errors[name] for name, delta in payload["delta"].items() if delta is not None}


def off_target(world, kind, protein):
    plan = plan_of(world)
    return plan.layout.trials.off_target(kind, protein, plan.layout.weight_range, plan.streams)


@pytest.mark.parametrize("kind", ["cell_perturbation", pytest.param("knockdown", marks=pytest.mark.slow)])
def test_errors_are_honest_nothing_is_exactly_zero_and_some_reagents_miss(small, kind):
    idle = [protein for protein in small.proteins if protein not in small.cast]
    z = pd.DataFrame([z_of(small.experiment(kind, protein)) for protein in idle])
    missed = np.array([off_target(small, kind, protein) != 0 for protein in idle])
    chance = small.disease.tier.trials[kind].off_target
    assert (z != 0).all(axis=None)
    # Each to within 4 standard errors.
    assert missed.any() and abs(missed.mean() - chance) < 4 * np.sqrt(chance * (1 - chance) / len(idle))
    clean = z[~missed].to_numpy()
    assert abs(clean.mean()) < 4 / np.sqrt(clean.size)
    assert abs(clean.std() - 1) < 4 / np.sqrt(2 * clean.size)
    assert (z[missed].abs().max(axis="columns") > 2.5).all()


def test_a_knockdown_shows_every_driver_and_splits_every_pair(small):
    for driver in small.truth.drivers:
        z = z_of(small.knockdown(driver.molecule))
        assert max(map(abs, z.values())) > 3
        assert (z["surv5y"] > 0) == (driver.direction == "inhibit")
    assert small.truth.pairs
    for pair in small.truth.pairs:
        assert max(map(abs, z_of(small.knockdown(pair.partner)).values())) < 4


@pytest.mark.slow
def test_the_oracle_sells_them_and_they_agree_with_do(small_folder):
    assert list(disagreements(small_folder, Laboratory.of(small_folder))) == []


def test_the_brief_explains_them(small_folder, saved_world):
    assert "standard_error" in write_brief(small_folder / "release", "full-program", None)
    assert "standard_error" not in write_brief(saved_world / "release", "full-program", None)
