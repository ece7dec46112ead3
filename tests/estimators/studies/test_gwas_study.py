import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import causalworld as cw
from causalworld.base.errors import InputError
from causalworld.estimators import GwasStudy, mr, score_estimates, summarise

SIZES = {"n_exposure": 30_000, "n_outcome": 100_000}
CASES = SIZES | {"cases": 5_000}


@pytest.fixture(scope="module")
def disease():
    return cw.models.cardiac(haplotypes="simulated", regions={"length_bp": 100_000}, drivers=1)


def test_the_wald_ratio_covers_a_log_odds_ratio_unless_the_variant_is_pleiotropic(disease):
    study = GwasStudy(
        model=disease,
        samples=CASES,
        outcome="prevalent",
        estimators="wald_ratio",
        traps=["none", "T7"],
        replicates=400,
    )
    driver, decoy = (row for _, row in study.run(workers=1).iterrows())
    assert "log odds" in driver["estimand"] and abs(driver["truth"]) > 0.1
    assert abs(driver["coverage"] - 0.95) < 4 * (0.95 * 0.05 / 400) ** 0.5
    assert abs(driver["bias"]) < 4 * driver["bias_mcse"]
    assert decoy["truth"] == 0 and decoy["coverage"] < 0.5


def test_each_value_of_an_option_is_a_cell_and_a_journal_keeps_them_apart(disease, tmp_path):
    def variants(statistics):
        return len(statistics), 1.0

    def broken(statistics):
        raise ValueError("no")

    samples = SIZES | {"n_panel": [None, 10], "overlap": [0, 0.5]}
    study = GwasStudy(model=disease, samples=samples, estimators=[variants, broken], replicates=3)
    fits = study.fits(tmp_path / "journal", workers=1)
    assert fits["settings"].nunique() == 4 and (fits["hypothesis"] == "H4").all()
    counts = fits[fits["estimator"] == "variants"].groupby("n_panel")["estimate"].mean()
    assert counts["10"] < counts["None"]
    assert (fits.loc[fits["estimator"] == "broken", "message"] == "ValueError: no").all()
    pd.testing.assert_frame_equal(study.run(tmp_path / "journal", workers=1), summarise(fits))


def test_exported_files_are_scored_as_the_study_scores_them(disease, tmp_path):
    samples = CASES | {"n_panel": [None, 500]}
    study = GwasStudy(model=disease, samples=samples, outcome="prevalent", estimators="ivw", replicates=2)
    study.export(folder := tmp_path / "datasets", "regenie")
    datasets, rows = pd.read_csv(folder / "datasets.csv"), []
    assert datasets["ld"].tolist() == [f"data/{number}/ld.csv" for number in (1, 1, 3, 4)]
    for each in datasets.itertuples():
        (found,) = mr.read(
            folder / each.exposure, folder / each.outcome, ld=folder / each.ld
        ).exposures.values()
        fit = mr.ivw(found.clump())
        rows.append({"dataset": each.dataset, "estimate": fit.estimate, "se": fit.se})
    pd.DataFrame(rows).to_csv(tmp_path / "ivw.csv", index=False)
    outside, inside = summarise(score_estimates(folder, tmp_path / "ivw.csv")), study.run(workers=1)
    pd.testing.assert_frame_equal(outside, inside, rtol=1e-3)


def test_an_ask_names_its_own_protein_and_outcome(disease):
    ask = cw.Ask("PROT_0001", "prevalent", scale="log_odds")
    fits = GwasStudy(model=disease, samples=CASES, traps=ask, replicates=2).fits(workers=1)
    assert fits["estimand"].str.contains("PROT_0001.*prevalent").all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"traps": cw.Ask("bmi", "liability")}, "asks about no protein"),
        ({"traps": cw.Ask("PROT_0001", "prevalent")}, 'scale="log_odds"'),
        ({"traps": cw.Ask("PROT_0001", "liability", among={"male": 1})}, "plain slope"),
        ({"samples": SIZES | {"panel": 500}}, "known: n_exposure"),
        ({"samples": SIZES | {"overlap": []}}, "no value for overlap"),
        ({"estimators": "egger"}, "known: wald_ratio, ivw"),
        ({"model": cw.models.cardiac(proteins=100, variants=512)}, "no dense regions"),
    ],
)
def test_what_statistics_cannot_answer_is_refused(disease, settings, message):
    with pytest.raises(InputError, match=message):
        GwasStudy(**{"model": disease, "samples": SIZES, "replicates": 2} | settings).run(workers=1)


def has_r_packages():
    command = ["Rscript", "-e", "library(coloc); library(MendelianRandomization)"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


@pytest.mark.slow
def test_rs_own_methods_find_the_truth_in_exported_files(tmp_path):
    if not has_r_packages():
        pytest.skip("it needs Rscript, with conda-forge's r-coloc, r-susier and r-mendelianrandomization")
    disease = cw.models.cardiac(
        haplotypes="simulated", regions={"length_bp": 200_000}, signals={"counts": 2}, drivers=1
    )
    study = GwasStudy(
        model=disease,
        samples={"n_exposure": 10_000, "n_outcome": 200_000, "cases": 20_000},
        outcome="prevalent",
        traps=["none", cw.traps.Confounding(), cw.traps.Linkage(correlation=0.5)],
        replicates=40,
    )
    study.export(folder := tmp_path / "datasets")
    script = Path(__file__).with_name("fit_regions.R")
    subprocess.run(["Rscript", script, tmp_path], cwd=folder, check=True, capture_output=True)

    scored = summarise(score_estimates(folder, tmp_path / "pcgmm.csv")).set_index("trap")
    truths = pd.DataFrame(json.loads((folder / "truth.json").read_text()))
    verdicts = truths.merge(pd.read_csv(tmp_path / "coloc.csv"), on="dataset")
    right = (verdicts["verdict"] == verdicts["hypothesis"]).groupby(verdicts["hypothesis"]).mean()
    print(scored[["truth", "bias", "bias_mcse", "coverage", "failures"]], right, sep="\n")
    valid = scored.loc[["none", "T1"]]
    assert (valid["coverage"] > 0.95 - 4 * (0.95 * 0.05 / 40) ** 0.5).all()
    assert (valid["bias"].abs() < 4 * valid["bias_mcse"]).all()
    assert abs(scored.at["X3", "bias"]) > 4 * scored.at["X3", "bias_mcse"]
    assert right.index.tolist() == ["H1", "H3", "H4"] and (right > 0.8).all()
