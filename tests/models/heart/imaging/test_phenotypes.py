"""The built-in phenotype leaves room for an analyst, in every archetype. Run with -s to see the figures."""

import shutil

import numpy as np
import pandas as pd
import pytest

import causalworld as cw
from causalworld.models.heart.imaging import read_scans
from causalworld.models.heart.traits import ARCHETYPES
from causalworld.models.release.phenotype import built_in_phenotype


def standardised(values):
    return ((values - values.mean()) / values.std()).fillna(0)


def fitted(target, features):
    design = standardised(features.astype(float)).assign(constant=1.0)
    return design @ np.linalg.lstsq(design, target[features.index], rcond=None)[0]


def analysts_phenotype(release):
    """With no label: the ECG and events find the proteins, and the proteins teach how to read the scans."""
    ecg, people = release.table("ecg_features"), release.table("covariates")
    signs = [ecg.hr, ecg.qrs, ecg.qt * ecg.hr**0.5, release.table("mace_events").event]
    illness = sum(map(standardised, signs))
    illness = standardised(illness - fitted(illness, people[["p31_i0"]]))
    proteins = standardised(release.table("proteomics"))
    associated = proteins.loc[:, proteins.corrwith(illness).abs() * len(people) ** 0.5 > 4]
    by_proteins = fitted(illness, associated)

    has_table = "mri_measurements" in release.tables
    scans = release.table("mri_measurements") if has_table else read_scans(release.path)
    by_scans = fitted(by_proteins + illness / 4, scans.join(people[["p31_i0", "p21001_i0"]]))
    return (standardised(by_scans) + 0.6 * standardised(by_proteins) + 0.2 * illness).dropna()


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "world"
    shutil.rmtree(tmp_path)  # with pixels, 6 GB


@pytest.mark.parametrize("imaging", ["measurements", pytest.param("pixels", marks=pytest.mark.slow)])
@pytest.mark.parametrize("archetype", ARCHETYPES)
def test_released_data_alone_beats_the_built_in_phenotype(world, folder, archetype, imaging):
    world = cw.World(cw.compose(world.disease.replace(archetype=archetype), *world.traps), seed=1)
    world.save(folder, participants=10_000, imaging=imaging)
    release = cw.Release(folder / "release")
    liability = pd.Series(np.load(folder / "sealed/latent_L.npy"), release.table("covariates").index)
    built_in = abs(liability.corr(built_in_phenotype(release, cw.models.cardiac.tables)))
    ours = abs(liability.corr(analysts_phenotype(release)))
    print(f"\n{archetype}, {imaging}: built-in {built_in:.2f}, analyst's {ours:.2f}")
    assert ours >= built_in + 0.05
