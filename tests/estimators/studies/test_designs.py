"""Studies over worlds and grids, and of every kind of question. All use one small program, or one biobank."""

import json

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import causalworld as cw
from causalworld.estimators import (
    BUILT_IN,
    Data,
    Estimator,
    Polygenic,
    Study,
    TwoSample,
    TwoStage,
    curves,
    heat_map,
    mr,
    read_fits,
    score_estimates,
    summarise,
)


def clinic():
    """The drug's effect is 1 + age directly, and 0.5 through the marker, which also decides the second dose."""
    age = numpyro.sample("age", dist.Normal())
    hidden = numpyro.sample("hidden", dist.Normal())
    weight = numpyro.sample("weight", dist.Normal(age))
    drug = numpyro.sample("drug", dist.Bernoulli(logits=age))
    marker = numpyro.sample("marker", dist.Normal(drug + age))
    again = numpyro.sample("again", dist.Bernoulli(logits=marker - 1))
    numpyro.sample("health", dist.Normal((1 + age) * drug + 0.5 * marker))
    numpyro.sample("later", dist.Normal(drug + 0.5 * marker + 2 * again))
    numpyro.sample("risk", dist.Normal(weight**2 + age))
    numpyro.sample("x", dist.Normal(hidden))
    numpyro.sample("y", dist.Normal(hidden))


SITES = ["age", "weight", "drug", "marker", "again", "health", "later", "risk", "x", "y"]
CLINIC = cw.models.custom(function=clinic, roles={"liability": "y"}, observed=SITES, drivers=0)
BIOBANK = cw.models.cardiac(drivers=1, proteins=100, variants=512)
QUESTIONS = {
    "average": (cw.Ask("drug", "health"), 1.5),
    "subgroup": (cw.Ask("drug", "health", among={"age": (0, None)}), 1.5 + np.sqrt(2 / np.pi)),
    "treated": (cw.Ask("drug", "health", among={"drug": 1}), 1.5 + 0.4132),
    "direct": (cw.Ask("drug", "later", mediators=("marker", "again"), effect="direct"), 1),
    "indirect": (cw.Ask("drug", "health", mediators="marker", effect="indirect"), 0.5),
    "sequence": (cw.Ask(("drug", "again"), "later"), 3.5),
    "contrast": (cw.Ask("marker", "health", contrast=(-1, 3)), 2),
}


@pytest.mark.parametrize("kind", QUESTIONS)
def test_each_kind_of_question_has_its_truth_and_an_estimator_that_aims_at_it(kind):
    ask, truth = QUESTIONS[kind]
    estimators = ["g_computation", "covariate_adjustment"]
    study = Study(model=CLINIC, traps=ask, estimators=estimators, participants=4000, replicates=3)
    fits = study.fits(workers=1)
    ours, plain = (row for _, row in summarise(fits).iterrows())
    assert ours["truth"] == pytest.approx(truth, abs=5 * ours["truth_mcse"] + 1e-4)
    assert abs(ours["bias"]) < 4 * ours["model_se"] / np.sqrt(3) < 0.35
    assert ours["on_target"]
    assert plain["on_target"] == (kind in ("average", "subgroup", "contrast"))
    assert study.data().question.kind == kind.replace("contrast", "average")


def test_g_computation_is_off_target_in_a_subgroup_that_the_exposure_changes():
    ask = cw.Ask("drug", "health", among={"marker": (1, None)})
    study = Study(model=CLINIC, traps=ask, estimators="g_computation", participants=1000, replicates=2)
    assert not study.fits(workers=1)["on_target"].any()


def test_a_curve_is_scored_at_each_dose_and_a_slope_as_a_straight_line():
    ask = cw.Ask("weight", "risk", doses=(-2, 0, 2))
    estimators = ["g_computation", "covariate_adjustment"]
    summary = Study(model=CLINIC, traps=ask, estimators=estimators, participants=4000, replicates=3).run(
        workers=1
    )
    ours, line = (summary[summary["estimator"] == name] for name in estimators)
    assert ours["dose"].tolist() == [-2, 0, 2]
    assert ours["truth"].tolist() == pytest.approx([4, 0, 4], abs=0.03)
    assert (ours["bias"].abs() < 4 * ours["model_se"] / np.sqrt(3)).all()
    assert line["bias"].tolist() == pytest.approx([-2, 2, -2], abs=0.3)
    assert not line["on_target"].any()
    assert sum("†" in text.get_text() for text in heat_map(summary).axes[0].texts) == 3
    assert curves(summary).axes[0].get_xlabel() == "dose"


def test_an_estimator_gets_a_subgroups_people_unless_it_answers_for_subgroups():
    def count(data):
        return len(data.table), 1

    data = Study(model=CLINIC, traps=QUESTIONS["subgroup"][0], participants=500).data()
    assert Estimator(count)(data).estimate == (data.table["age"] >= 0).sum()
    assert Estimator(count, answers="subgroup")(data).estimate == 500


def test_an_exported_dataset_says_what_was_asked(tmp_path):
    study = Study(
        model=CLINIC, traps=QUESTIONS["sequence"][0], estimators="g_computation", participants=500, worlds=2
    )
    study.export(tmp_path / "out")
    lines = ["dataset,estimate,lower,upper"]
    for number in (1, 2):
        stem = tmp_path / f"out/data/{number}"
        data = Data(pd.read_csv(f"{stem}.csv"), **json.loads(stem.with_suffix(".json").read_text()))
        found = BUILT_IN["g_computation"](data)
        lines.append(f"{number},{found.estimate},{found.lower},{found.upper}")
    (tmp_path / "g_computation.csv").write_text("\n".join(lines))
    columns = ["world", "truth", "estimate", "lower"]
    theirs = score_estimates(tmp_path / "out", tmp_path / "g_computation.csv")
    pd.testing.assert_frame_equal(theirs[columns], study.fits(workers=1)[columns], rtol=1e-4)


def test_an_exported_name_is_never_a_formula_and_no_digit_is_lost(tmp_path):
    def program():
        before = numpyro.sample("=1+1", dist.Normal()) + numpyro.sample("âge {0}", dist.Bernoulli(0.5))
        numpyro.sample("y", dist.Normal(before + numpyro.sample("x", dist.Normal(before))))

    model = cw.models.custom(
        function=program,
        roles={"liability": "y", "centre": "âge {0}"},
        observed=["=1+1", "âge {0}", "x", "y"],
        drivers=0,
    )
    study = Study(model=model, traps=cw.Ask("x", "y"), participants=100, replicates=2)
    study.export(tmp_path / "out")
    roles = json.loads((tmp_path / "out/data/1.json").read_text())
    data = Data(pd.read_csv(tmp_path / "out/data/1.csv"), **roles)
    assert data.covariates == ["'=1+1", "âge {0}"]
    assert not any(name.startswith("=") for name in data.table)
    assert data.table["x"].astype("float32").tolist() == study.data().table["x"].tolist()


def test_a_biobank_takes_a_question_and_leaves_what_follows_out_of_the_covariates():
    study = Study(model=BIOBANK, traps=cw.Ask("male", "bmi"), estimators="covariate_adjustment", replicates=2)
    row = study.run(workers=1).iloc[0]
    assert row["truth"] == pytest.approx(BIOBANK.population.bmi_if_male, rel=0.03)
    assert abs(row["bias"]) < 4 * row["model_se"] / np.sqrt(2)
    assert study.data().covariates == ["age", "smoking", "centre"]


@pytest.mark.slow
def test_the_g_formula_is_given_the_confounder_between_two_treatments():
    estimators = ["g_computation", "covariate_adjustment"]
    summary = Study(model=BIOBANK, traps=["X8", "X9"], estimators=estimators, replicates=3).run(workers=1)
    print(summary[["trap", "estimator", "truth", "bias", "model_se"]])
    is_misled = summary["bias"].abs() > 4 * summary["model_se"] / np.sqrt(3)
    assert is_misled[summary["trap"] == "X9"].tolist() == [False, True]


@pytest.mark.slow
def test_only_the_enrolled_are_in_the_data():
    study = Study(model=BIOBANK, traps="X6", participants=1000)
    (site,) = study.world().enrolment
    assert study.data().table.index.tolist() == np.flatnonzero(study.world().draw(1000)[site]).tolist()


def test_each_world_has_its_own_truth_and_the_first_is_that_of_the_seed():
    study = Study(model=BIOBANK, estimators="association", participants=500, worlds=3, seed=4)
    fits = study.fits(workers=1)
    weights = [study.world(world=number).truth.drivers[0].weight for number in range(3)]
    assert fits["truth"].tolist() == pytest.approx(weights, rel=0.08)
    assert fits["truth"].nunique() == 3
    assert study.world().seed == 4 != study.replace(seed=3).world(world=1).seed
    assert "the protein" in summarise(fits)["estimand"].item()


def test_a_grid_varies_the_model_and_only_the_traps_that_it_names():
    grid = {"model.omics.assay_noise_sd": [0.1, 0.2], "T7.on_liability": np.array([0, 0.5])}
    study = Study(model=BIOBANK, traps=["T1", "T7"], grid=grid)
    assert [cell.keys["trap"] for cell in study._cells()] == ["T1"] * 2 + ["T7"] * 4
    world = study.world("T7", settings={"model.omics.assay_noise_sd": 0.2, "T7.on_liability": 0.5})
    assert (world.disease.omics.assay_noise_sd, world.traps[0].on_liability) == (0.2, 0.5)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"grid": {"T2.strength": [1]}}, "known: model., T1."),
        ({"grid": {"model.omics.noise": [1]}}, "unknown setting 'noise'"),
        ({"grid": {"model.drivers": [-1]}}, "drivers"),
        ({"grid": {"model.drivers": []}}, "at least 1"),
        ({"grid": {"model.drivers": [1, 1]}}, "given twice"),
        ({"grid": {"T1.strength": [1]}, "strengths": [2]}, "not both"),
        # Its first value is bad too, and the grid is counted before any value is looked at.
        ({"grid": {"model.drivers": list(range(-1, 10_000))}}, "at most 10,000 variations"),
        ({"replicates": 1}, "at least 2"),
    ],
)
def test_a_bad_grid_is_refused_before_any_work(settings, cause):
    with pytest.raises(cw.InputError, match=cause):
        Study(model=BIOBANK, traps="T1", **settings)


def with_priors(n, effect_sd=1.0):
    effect = effect_sd * numpyro.sample("effect", dist.Normal())
    confounding = numpyro.sample("confounding", dist.Normal())
    with numpyro.plate("people", n):
        hidden = numpyro.sample("hidden", dist.Normal())
        x = numpyro.sample("x", dist.Normal(hidden))
        numpyro.sample("y", dist.Normal(effect * x + confounding * hidden))


def study_with_priors(**settings):
    model = cw.models.from_numpyro(with_priors, size="n", observed=["x", "y"])
    return Study(model=model, traps=cw.Ask("x", "y"), estimators="association", participants=100, **settings)


def test_a_quick_study_starts_no_process_and_its_replicates_are_the_worlds_people(monkeypatch):
    monkeypatch.setattr("joblib.externals.loky.process_executor.ProcessPoolExecutor.submit", None)
    study = study_with_priors(replicates=20)
    fits, people = study.fits(), study.world().draw(100, start=13 * 1024)
    assert fits["estimate"][13] == pytest.approx(np.polyfit(people["x"], people["y"], 1)[0], rel=1e-5)


def test_a_studys_table_picks_columns_as_any_other_does():
    table = study_with_priors().data().table
    plain = pd.DataFrame(table)
    for key in ["y", "x"], ["x", "x"], [], [True, False] * 50:
        pd.testing.assert_frame_equal(table[key], plain[key])
    with pytest.raises(KeyError, match="z"):
        table[["x", "z"]]


def test_worlds_of_a_model_with_priors_have_their_own_effects_and_resume(tmp_path):
    # An argument that was left at its default may be varied too.
    study = study_with_priors(worlds=530, grid={"model.arguments.effect_sd": [0.0, 2.0]})
    fits = study.fits(tmp_path, workers=1)
    effects = [float(study.world(world=number).parameters["effect"]) for number in (0, 529)]
    assert fits["truth"][[0, 529, 530, 1059]].tolist() == pytest.approx(
        [0, 0, *2 * np.array(effects)], abs=1e-4
    )
    next(tmp_path.glob("*-from00512.parquet")).unlink()
    assert study.fits(tmp_path, workers=1).equals(fits)


@pytest.mark.slow
def test_intervals_for_the_bias_cover_over_repeated_studies():
    """Each world's bias is half its confounding, which is 0 on average. Every six worlds are a study."""
    studies = 200
    fits = study_with_priors(worlds=6 * studies, replicates=2).fits(workers=1)
    summary = summarise(fits.assign(participants=fits["world"] // 6))
    covered = (summary["bias_lower"] <= 0) & (summary["bias_upper"] >= 0)
    print(covered.mean())
    assert covered.mean() == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / studies))


def two_traits():
    hidden = numpyro.sample("hidden", dist.Normal())
    numpyro.sample("x", dist.Normal(hidden))
    numpyro.sample("y", dist.Normal(hidden))


TWO_TRAITS = cw.models.custom(function=two_traits, roles={"liability": "y"}, observed=["x", "y"], drivers=0)
ALL = {name: TwoSample(getattr(mr, name), instruments="all") for name in ("ivw", "egger")}


def test_each_kind_of_pleiotropy_misleads_the_methods_that_it_should():
    strong = Polygenic(exposure="x", effects=(0.1, 0.6), invalid=0.5, pleiotropic_effects=(0.1, 0.4))
    traps = [strong.replace(pleiotropy=kind) for kind in ("balanced", "directional", "correlated")]
    summary = Study(model=TWO_TRAITS, traps=traps, estimators=ALL, participants=8000, worlds=30).run(
        workers=1
    )
    misled = summary[summary["bias"] > 4 * summary["bias_mcse"]]
    assert misled[["Polygenic.pleiotropy", "estimator"]].values.tolist() == [
        ["directional", "ivw"],
        ["correlated", "ivw"],
        ["correlated", "egger"],
    ]
    assert (summary["truth"] == 0).all()


@pytest.mark.slow
def test_polygenic_instruments_fit_a_biobank_and_a_binary_outcome():
    # Prevalent disease is rare, so it takes large log odds to move its mean.
    trap = Polygenic(effects=(0.2, 0.3), count=10, pleiotropic_effects=(0.4, 0.6))
    traps = [trap, trap.replace(name="binary", outcome="prevalent", binary=["outcome"], invalid=1)]
    study = Study(model=BIOBANK, traps=traps, estimators={"all": TwoStage(instruments="all")}, replicates=4)
    valid, invalid = (row for _, row in study.run(workers=1).iterrows())
    assert len(study.data().genotypes) == 10
    assert valid["truth"] == invalid["truth"] == 0
    assert abs(valid["bias"]) < 4 * valid["model_se"] / 2
    assert invalid["bias"] > 4 * invalid["model_se"] / 2


def test_all_instruments_skips_the_selection_and_notices_ld():
    data = Study(model=TWO_TRAITS, traps=Polygenic(exposure="x"), participants=1000).data()
    assert TwoStage()(data).status == "not_applicable"
    assert TwoStage(instruments="all")(data).status == "ok"
    seen = TwoSample(lambda statistics: (len(statistics), statistics.ld is None), instruments="all")
    assert seen(data) == (25, True)
    data.table[data.genotypes[0]] += data.table[data.genotypes[1]]
    assert seen(data) == (25, False)


@pytest.mark.slow
def test_the_command_runs_worlds_and_a_grid_of_a_users_model_on_a_cluster(tmp_path, cli, scheduler):
    (tmp_path / "mine.py").write_text(
        "import numpyro, numpyro.distributions as dist, causalworld as cw\n"
        "def program(): numpyro.sample('y', dist.Normal(numpyro.sample('x', dist.Normal())))\n"
        "model = cw.models.custom(function=program, roles={'liability': 'y'}, observed=['x', 'y'], drivers=0)\n"
        "traps = [cw.estimators.Polygenic(exposure='x', count=3), cw.Ask('x', 'y', doses=[0, 2])]\n"
    )
    flags = f"--model {tmp_path}/mine.py:model --traps {tmp_path}/mine.py:traps --estimators association --worlds 3"
    grid = "--grid Polygenic.effects=[0,0],[1,2] --grid Polygenic.pleiotropy=balanced --participants 200"
    run = cli("study", tmp_path / "out", *flags.split(), *grid.split(), "--scheduler", scheduler)
    assert run.returncode == 0, run.stderr
    assert "Polygenic.effects=[1, 2]" in run.stdout
    assert "† The estimator aims at another" in run.stdout
    summary = summarise(read_fits(tmp_path / "out"))
    assert summary["worlds"].tolist() == [3] * 4
    assert summary["truth"].tolist() == pytest.approx([1, 1, 0, 2], abs=0.02)
