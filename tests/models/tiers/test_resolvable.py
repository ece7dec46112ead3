"""Expert worlds of the default size are hard, and not merely noisy."""

import shutil

import pandas as pd
import pytest
from support.careful_analysis import scans
from support.expert_oracle import shows

import causalworld as cw
from causalworld.benchmark.oracle.laboratory import BUDGETS, Laboratory
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build
from causalworld.testing.claims import check_truth

pytestmark = pytest.mark.slow

# The analysis that each role is meant to draw in.
ANALYSES = {
    **dict.fromkeys(["driver", "T4", "X1"], "adjusted"),
    **dict.fromkeys(["T1", "T9", "X2", "X4"], "no_covariates"),
    **dict.fromkeys(["T7", "X3"], "instrument"),
    "T2": "clinical",
    "T3": "among_examined",
    "T8": "examination",
    "A9": "change",
}
LEAST_Z = 3
PROTEOME_WIDE_Z = 4.3


@pytest.fixture(
    scope="module", params=[("cardiac", False), ("kidney", True)], ids=["cardiac", "messy kidney"]
)
def saved(request, tmp_path_factory):
    disease, messy = request.param
    recipe = Recipe(seed=31, disease=disease, model={"tier": "expert"}, messy=messy)
    world, folder = build(recipe), tmp_path_factory.mktemp(disease) / "world"
    world.save(folder, **recipe.presentation)
    yield world, folder
    shutil.rmtree(folder)


def roles(world):
    kinds, truth = {trap.label: trap.id for trap in world.traps}, world.truth
    return pd.Series(
        {driver.molecule: "driver" for driver in truth.drivers}
        | {decoy.molecule: kinds[decoy.trap] for decoy in truth.decoys}
        | {protein: kinds[pair.trap] for pair in truth.pairs for protein in (pair.causal, pair.partner)}
        | dict.fromkeys(truth.surrogates, "T8")
    )


def test_every_planted_protein_stands_out_in_the_release(saved):
    """Each passes |z| = 3, and 99% of the proteins that have no role, in the analysis that it is meant for."""
    world, folder = saved
    role = roles(world)
    assert set(role.index) == set(world.cast)
    z = scans(cw.Release(folder)).abs()
    unplanted = z.drop(role.index)
    seen = pd.Series({protein: z.loc[protein, ANALYSES[kind]] for protein, kind in role.items()})
    bar = role.map(ANALYSES).map(unplanted.quantile(0.99)).clip(lower=LEAST_Z)
    ordinary = seen[role == "driver"]
    print(seen.groupby(role).agg(["min", "median", "max"]).assign(bar=bar.groupby(role).max()).round(1))
    chance = (unplanted["adjusted"] > PROTEOME_WIDE_Z).sum()
    print(f"{(ordinary > PROTEOME_WIDE_Z).sum()} of {len(ordinary)} drivers pass, and {chance} with no role")
    assert role[~(seen > bar)].to_dict() == {}
    assert ordinary.median() > PROTEOME_WIDE_Z and chance <= 2


def test_the_truth_agrees_with_interventions(saved):
    check_truth(saved[0])


def test_the_certified_experiments_tell_who_drives_and_cost_more_than_the_budget(saved):
    world, folder = saved
    truth, answer = world.truth, Laboratory.of(folder).answer
    certificates = {each.exposure: each for each in cw.identification.certify(world)}
    purchases = {protein: each.experiment for protein, each in certificates.items() if protein in world.cast}
    # What settles a pair's driver settles its partner.
    purchases |= {pair.partner: purchases[pair.causal] for pair in truth.pairs}
    assert purchases.keys() == world.cast.keys() and all(purchases.values())

    payloads = {protein: answer(purchase.kind, protein) for protein, purchase in purchases.items()}
    acting = {driver.molecule for driver in truth.drivers} | set(truth.surrogates)
    wrong = [protein for protein, payload in payloads.items() if shows(payload) != (protein in acting)]
    in_cells = [protein for protein, purchase in purchases.items() if purchase.kind == "cell_perturbation"]
    print(f"{len(wrong)} of {len(payloads)} payloads mislead; {len(in_cells)} are from cells")
    # A knockdown is never wrong. Cells may be, one time in ten at most, and this allows 3 SE more.
    assert set(wrong) <= set(in_cells)
    assert len(wrong) <= 0.1 * len(in_cells) + 3 * (0.09 * len(in_cells)) ** 0.5
    for driver in truth.drivers:
        survival = answer("knockdown", driver.molecule)["delta"]["surv5y"]
        assert survival > 0 if driver.direction == "inhibit" else survival < 0

    unidentified = {protein for protein, each in certificates.items() if each.status == "unidentified"}
    assert unidentified == {pair.causal for pair in truth.pairs}
    assert all(certificates[protein].witness for protein in unidentified)
    role = roles(world)
    alike = role.index[role.isin(["driver", "X1"])]
    pairs, singles = (sum(purchases[protein].price for protein in each) for each in (unidentified, alike))
    print(f"the pairs cost ${pairs:,}, and the drivers and their look-alikes ${singles:,}")
    assert singles > BUDGETS["full-program"]
    # Cells read eGFR so precisely that they settle a slow pair too.
    assert pairs > BUDGETS["full-program"] or world.disease.id == "kidney"
