"""Directly drawn statistics beside those that PLINK 2 finds in drawn people."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from marks import slow

import causalworld as cw
from causalworld.core.world import plan_of
from causalworld.formats.genotypes import Variants, write_genotypes

pytestmark = pytest.mark.skipif(not shutil.which("plink2"), reason="plink2 is not installed")

PEOPLE, CASES, ERRORS = 3_000, 1_000, 4.5


@pytest.fixture(scope="module")
def world():
    """Its one driver has strong signals and a strong effect, where a covariance of plain LD would be wrong."""
    disease = cw.models.cardiac(
        haplotypes="simulated",
        regions={"count": 2, "length_bp": 30_000},
        signals={"counts": 2},
        drivers=1,
        tier={"weight_range": (0.6, 0.7)},
        omics={"cis_variance": (0.25, 0.3)},
        outcomes={"prevalent": {"base": 0.2}, "event": {"base": 0.03}},
    )
    return cw.World(disease, seed=1)


def scanned(world, protein, outcome, variants, overlap, replicate, folder):
    """PLINK's estimates and errors, for the exposure and then the outcome."""
    genome, assay = plan_of(world).layout.proteome.genome, world.cast[protein].assay()
    size = 3 * PEOPLE
    drawn = world.do({"ancestry": 0}).draw(size, start=replicate * size, sites=[assay, outcome, "ancestry"])
    row, y = np.arange(size), drawn[outcome].astype(float)
    eligible = (row < overlap * PEOPLE) | (row >= PEOPLE)
    if outcome == "liability":
        chosen = np.flatnonzero(eligible)[:PEOPLE]
    else:
        cases, controls = (np.flatnonzero(eligible & (y == each)) for each in (1, 0))
        chosen, y = np.r_[cases[:CASES], controls[: PEOPLE - CASES]], y + 1
    assert len(chosen) == PEOPLE
    columns = {
        "x": np.where(row < PEOPLE, drawn[assay], np.nan),
        "y": np.where(np.isin(row, chosen), y, np.nan),
    }
    ids = [f"p{each}" for each in row]
    folder.mkdir()
    pd.DataFrame({"FID": ids, "IID": ids, **columns}).to_csv(
        folder / "traits", sep="\t", na_rep="NA", index=False
    )
    places = np.flatnonzero(np.isin(genome.variants.id, variants))
    write_genotypes(
        folder,
        Variants(*(column[places] for column in genome.variants)),
        pd.DataFrame({"family": ids, "father": None, "mother": None, "male": 1}, ids),
        lambda some: genome.dosages(places[some], replicate * size + row, drawn["ancestry"]),
    )
    command = "plink2 --bfile genotypes --pheno traits --glm allow-no-covars omit-ref no-firth cols=+beta"
    subprocess.run(
        [*command.split(), "--threads", "1", "--memory", "640"], cwd=folder, check=True, capture_output=True
    )
    found = pd.concat(pd.read_csv(path, sep="\t") for path in sorted(folder.glob("plink2.*.glm.*")))
    shutil.rmtree(folder)
    return found["BETA"].to_numpy(), found["SE"].to_numpy()


@pytest.mark.parametrize(
    ("outcome", "overlap", "replicates"),
    [
        ("liability", 0.8, 80),
        ("prevalent", 0.8, 80),
        slow("liability", 0.0, 500),
        slow("liability", 0.8, 500),
        slow("prevalent", 0.8, 800),
        slow("event", 0.8, 800),
    ],
)
def test_they_agree_in_mean_and_covariance(world, tmp_path, outcome, overlap, replicates):
    protein = world.truth.drivers[0].molecule
    options = {"n_exposure": PEOPLE, "n_outcome": PEOPLE, "overlap": overlap}
    options["cases"] = None if outcome == "liability" else CASES
    drawn = [world.gwas(protein, outcome, seed=seed, **options) for seed in range(20_000)]
    ours = np.array([np.r_[each.beta_exposure, each.beta_outcome] for each in drawn])
    theirs, errors = np.array(
        [
            scanned(world, protein, outcome, drawn[0].variants, overlap, replicate, tmp_path / "scan")
            for replicate in range(replicates)
        ]
    ).transpose(1, 0, 2)

    means = (theirs.mean(0) - ours.mean(0)) / ours.std(0) * replicates**0.5
    sds = np.log(theirs.std(0, ddof=1) / ours.std(0)) * (2 * replicates) ** 0.5
    expected, found = np.corrcoef(ours.T), np.corrcoef(theirs.T)
    # Two variants that differ on a haplotype or two have a correlation whose error is far from normal.
    apart = np.abs(expected) < 0.95
    correlations = (np.arctanh(found[apart]) - np.arctanh(expected[apart])) * (replicates - 3) ** 0.5
    reported = errors.mean(0) / np.r_[drawn[0].se_exposure, drawn[0].se_outcome]
    # What the overlap does: the mean over variants of the product of the two traits' standardised errors.
    ours_shared, shared = (
        np.prod(np.hsplit((each - ours.mean(0)) / ours.std(0), 2), 0).mean(1) for each in (ours, theirs)
    )
    error = shared.std() / replicates**0.5
    print(
        *(np.abs(each).max() for each in (means, sds, correlations, reported - 1)),
        ours_shared.mean(),
        shared.mean(),
        error,
    )
    assert np.abs(means).max() < ERRORS
    assert np.abs(sds).max() < ERRORS
    assert np.abs(correlations).max() < ERRORS + 0.5  # of thousands of pairs
    assert abs(shared.mean() - ours_shared.mean()) < ERRORS * error
    # A rare variant's error is 2% larger on average than at its expected frequency.
    assert (np.abs(reported - 1) < 0.02 + ERRORS * errors.std(0) / errors.mean(0) / replicates**0.5).all()
    # There is something to get wrong.
    assert np.abs(ours.mean(0) / ours.std(0))[len(drawn[0]) :].max() > ERRORS
    assert not overlap or replicates < 100 or abs(ours_shared.mean()) > ERRORS * error
