"""What a study keeps, shares or compiles to be fast must not show in its results."""

from functools import wraps

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import causalworld as cw
from causalworld.core.engine.runner import Runner
from causalworld.estimators import BUILT_IN, Estimate, Study
from causalworld.estimators.regression import association
from causalworld.estimators.studies import batches

MODEL = cw.models.cardiac(drivers=1, proteins=100, variants=512)
AGE_EFFECT = 1.0


def study(**settings):
    return Study(**{"model": MODEL, "traps": "T1", "participants": 2000, "replicates": 2} | settings)


def ageing():
    numpyro.sample("damage", dist.Normal(AGE_EFFECT * numpyro.sample("age", dist.Normal())))


def test_a_changed_global_gives_a_new_world(monkeypatch):
    model = cw.models.custom(function=ageing, roles={"liability": "damage"}, observed=["age", "damage"])
    same_study = study(model=model, traps="none")
    assert same_study.data().table.corr().loc["age", "outcome"] > 0.5
    monkeypatch.setitem(globals(), "AGE_EFFECT", -1.0)
    assert same_study.data().table.corr().loc["age", "outcome"] < -0.5


def test_an_oracle_keeps_the_true_levels_when_it_reads_the_proteome():
    oracle = study(oracle=True)
    driver = oracle.world().truth.drivers[0].molecule
    np.testing.assert_array_equal(oracle.data().table[driver], oracle.world().draw(2000)[driver])


def test_a_wrapper_of_a_built_in_estimator_may_change_its_table():
    @wraps(association)
    def doubled(data):
        data.table[data.outcome] *= 2
        return association(data)

    fits = study(estimators={"plain": "association", "doubled": doubled}).fits(workers=1)
    estimates = fits.pivot(index="replicate", columns="estimator", values="estimate")
    assert list(estimates["doubled"]) == pytest.approx(list(2 * estimates["plain"]), rel=1e-4)


def test_a_journal_takes_an_estimator_that_names_a_class(tmp_path):
    def declines(data):
        return Estimate.not_applicable("it never tries")

    assert study(estimators=declines).run(tmp_path / "journal", workers=1)["not_applicable"].item() == 1


def test_a_long_cell_draws_the_same_people_whatever_else_is_read(monkeypatch):
    few = {"estimators": ["wald_ratio"]}
    plain = study(**few).fits(workers=1)
    monkeypatch.setattr(batches, "_WORTH_OPTIMISING", 1)
    optimised = study(**few).fits(workers=1)
    pd.testing.assert_frame_equal(optimised, plain, atol=1e-4)

    beside = study(estimators={name: BUILT_IN[name] for name in ("wald_ratio", "cox")}).fits(workers=1)
    beside = beside.query("estimator == 'wald_ratio'").reset_index(drop=True)
    pd.testing.assert_frame_equal(beside, optimised, check_exact=True)


def test_many_biobank_worlds_are_calibrated_by_optimised_code_to_the_same_fits(monkeypatch):
    many = study(estimators="association", worlds=3, replicates=1)
    plain = many.fits(workers=1)
    monkeypatch.setattr(batches, "_WORTH_OPTIMISING", 1)
    monkeypatch.setattr(batches, "_MANY_WORLDS", 1)
    monkeypatch.setattr(Runner, "moments", property(lambda _: pytest.fail("calibrated piece by piece")))
    pd.testing.assert_frame_equal(many.fits(workers=1), plain, atol=1e-4)


def test_a_null_effect_names_each_worlds_own_protein():
    decoys = study(estimators="association", worlds=3, replicates=1)
    for number, estimand in enumerate(decoys.fits(workers=1).estimand):
        assert decoys.world(world=number).truth.decoys[0].molecule in estimand


def test_a_protein_that_had_no_effect_in_one_world_has_its_own_in_the_next():
    model = cw.compose(MODEL.replace(proteins=20), cw.traps.Confounding())
    worlds = [study(model=model, traps="none", seed=seed).world() for seed in range(10)]
    protein, seeds = next(
        (decoy, (one, other))
        for one, (_, decoy) in enumerate(world.cast for world in worlds)
        for other, (driver, _) in enumerate(world.cast for world in worlds)
        if decoy == driver
    )
    asked = {"model": model, "traps": [cw.Ask(protein, "liability")], "estimators": "association"}
    as_decoy, as_driver = (study(**asked, seed=seed).fits(workers=1).truth[0] for seed in seeds)
    assert as_decoy == 0
    assert abs(as_driver) > 0.1
