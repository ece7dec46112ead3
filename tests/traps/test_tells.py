"""What X1 to X5 must not give away, and what X5 does to proteins that are not its own."""

import numpy as np
import pandas as pd
import pytest

import causalworld as cw
from causalworld import models, traps
from causalworld.core.world import plan_of
from causalworld.estimators.scans import scan

PEOPLE = 54_000
NEW = [traps.find(f"X{number}")() for number in range(1, 6)]


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3, 4))])
def test_no_decoy_stands_out_by_its_mean_spread_or_gaps(seed, tmp_path):
    """Each is within 4 SE of the median protein. A decoy is standardised on 32,768 other people, who add error."""
    world, people = cw.World(cw.compose(models.kidney(proteins=100, variants=512), *NEW), seed), 20_000
    world.save(tmp_path / "world", people)
    assays = cw.Release(tmp_path / "world").table("proteomics")
    seen = pd.DataFrame({"mean": assays.mean(), "sd": assays.std(), "gaps": assays.isna().mean()})
    of_a_mean = np.sqrt(1 / people + 1 / 32_768)
    errors = [of_a_mean, of_a_mean / np.sqrt(2), np.sqrt(seen["gaps"].median() / people)]
    z = ((seen - seen.median()) / errors).loc[[decoy.molecule for decoy in world.truth.decoys]]
    # Drugs shift one assay in twenty, whatever its role. What that does to X5's decoy is in docs/traps.md.
    responds = plan_of(world).layout.proteome.drug_effect != 0
    z.loc[z.index.isin(assays.columns[responds]), ["mean", "sd"]] = 0
    assert (z["sd"] != 0).sum() >= 4 and (z.abs() < 4).all(axis=None), z


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_x5s_decoy_stands_out_from_other_assays_that_respond_to_drugs(seed):
    disease = models.cardiac(drivers=3, proteins=600, variants=1024)
    world = cw.World(cw.compose(disease, traps.Treatment()), seed)
    responds = plan_of(world).layout.proteome.drug_effect != 0
    others = [protein for protein in np.array(world.proteins)[responds].tolist() if protein not in world.cast]
    people = world.sample(PEOPLE, proteins=others)
    factors = pd.DataFrame(world.draw(PEOPLE, sites=["factors"])["factors"]).add_prefix("factor")
    assays = people[[f"{protein}.assay" for protein in (world.truth.decoys[0].molecule, *others)]]

    def z_given(*more):
        covariates = people[["age", "male", "bmi", "smoking", *more]].join(factors)
        return scan(assays, people["liability"], covariates).z["liability"].abs().to_numpy()

    z = z_given()
    r = z / np.sqrt(z**2 + PEOPLE)
    print(
        f"{(z[1:] > 4.3).sum()} of {len(others)} pass; r is at most {r[1:].max():.3f}, and the decoy's {r[0]:.3f}"
    )
    assert z[0] > 1.5 * z[1:].max()
    assert z_given("treated").max() < 4.3
