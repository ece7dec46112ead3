"""Studies on one small model, so that few programs are compiled."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import causalworld as cw
from causalworld.estimators import (
    BUILT_IN,
    Estimator,
    ManyInstruments,
    Study,
    mr,
    read_fits,
    refute,
    score_estimates,
    summarise,
    summary_statistics,
)
from causalworld.estimators.regression import association, covariate_adjustment
from causalworld.traps.registry import BUILT_IN as TRAPS

SETTINGS = {"drivers": 1, "proteins": 100, "variants": 512}
MODEL = cw.models.cardiac(**SETTINGS)


def study(**settings):
    return Study(**{"model": MODEL, "traps": "T1", "participants": 2000, "replicates": 4} | settings)


def test_confounding_misleads_association_alone_and_not_at_strength_zero():
    summary = study(strengths=[0, 3], participants=10_000, replicates=10).run(workers=1)
    errors_off = (summary["bias"] / summary["bias_mcse"]).abs()
    misled = (summary["estimator"] == "association") & (summary["strength"] == 3)
    assert errors_off[misled].item() > 10
    assert errors_off[summary["estimator"] != "association"].max() < 4
    assert summary["bias"][misled].item() > 3 * abs(summary["bias"][0])
    assert (summary["truth"] == 0).all()


def test_attenuation_does_not_cancel_over_worlds_and_the_command_shows_it(tmp_path, cli):
    (tmp_path / "mine.py").write_text(
        "from causalworld import estimators, models\n"
        f"model = models.cardiac(**{SETTINGS})\n"
        "def half(data):\n"
        "    fit = estimators.BUILT_IN['covariate_adjustment'](data)\n"
        "    return fit.estimate / 2, fit.se / 2\n"
    )
    flags = f"--model {tmp_path}/mine.py:model --estimators {tmp_path}/mine.py:half --worlds 8 --workers 1"
    run = cli("study", tmp_path / "out", "--participants", 2000, *flags.split(), check=True)
    row = pd.read_csv(tmp_path / "out/summary.csv").iloc[0]
    assert row["bias_to_null"] == pytest.approx(row["abs_truth"] / 2, abs=4 * row["bias_to_null_mcse"])
    assert row["bias_to_null"] > max(0.1, abs(row["bias"]))
    assert "Toward 0" in run.stdout
    assert f"{row['bias_to_null']:.3f}±" in run.stdout


def test_the_truth_is_on_the_scale_that_each_estimator_sees():
    estimators = {"score": "association", "liability": Estimator(association, oracle=True), "hazard": "cox"}
    truth = (
        study(traps="none", estimators=estimators, replicates=2)
        .run(workers=1)
        .set_index("estimator")["truth"]
    )
    weight = cw.World(MODEL, 0).truth.drivers[0].weight
    assert truth["liability"] == pytest.approx(weight, rel=1e-4)
    assert truth["score"] == pytest.approx(weight, rel=0.05)
    # The hazard reads 0.7 of the mean of the two visits' liabilities. 0.75 carries over, and visit 2 adds 0.35.
    assert truth["hazard"] == pytest.approx(0.7 * (1 + 0.75 + 0.35) / 2 * weight, rel=1e-4)


def test_an_estimator_sees_no_hidden_variable_and_is_not_told_its_instruments():
    data, world = study().data(), cw.World(cw.compose(MODEL, cw.traps.Confounding()), 0)
    hidden = pd.DataFrame({site: world.draw(2000)[site] for site in ("liability", *world.cast)})
    assert data.verdict is None
    assert np.abs(np.corrcoef(hidden.T, data.table.astype(float).T)[:3, 3:]).max() < 0.995
    strength = np.abs(
        cw.estimators.scans.scan(data.table[data.genotypes], data.table["exposure"]).z["exposure"]
    )
    assert list(data.genotypes) == sorted(data.genotypes)
    assert (strength < 3).mean() > 0.5


def test_replicates_are_different_people_of_the_world():
    first, second = study().data().table, study().data(replicate=1).table
    assert first.index.intersection(second.index).empty
    world = cw.World(cw.compose(MODEL, cw.traps.Confounding()), 0)
    drawn = world.sample(2000, start=second.index[0]).rename(
        columns={f"{world.truth.decoys[0].molecule}.assay": "exposure"}
    )
    for column in ("bmi", "centre", "exposure", "qrs", "event_years"):
        assert second[column].to_numpy(float) == pytest.approx(drawn[column].to_numpy(), abs=1e-4)


def test_a_study_hands_over_any_cells_world_and_data():
    several = study(traps=["none", "T1"], strengths=[1, 3], participants=[2000, 300])
    world, data = several.world("T1", strength=3), several.data("T1", strength=3, participants=300)
    assert not several.world().traps
    assert world.traps == (cw.traps.Confounding(strength=3),)
    assert data.table["exposure"].equals(world.sample(300)[f"{world.truth.decoys[0].molecule}.assay"])
    with pytest.raises(cw.InputError, match="unknown trap 'T2'; known: none, T1"):
        several.world("T2")
    with pytest.raises(cw.InputError, match="from 0 to 3"):
        several.data(replicate=4)


def test_a_hazard_ratio_is_not_scored_against_a_mean_where_nobody_is_followed_up():
    def program():
        age = numpyro.sample("age", dist.Normal())
        numpyro.sample("damage", dist.Normal(age))

    model = cw.models.custom(
        function=program, roles={"liability": "damage"}, observed=["age", "damage"], drivers=1
    )
    estimators = {"mine": Estimator(lambda data: (0.0, 1.0), scale="log_hazard")}
    row = study(model=model, traps="none", estimators=estimators).run(workers=1).iloc[0]
    assert row["not_applicable"] == 1
    assert row[["truth", "power", "false_discoveries"]].isna().all()


def test_an_estimator_gets_what_it_reads_whatever_the_others_read():
    def count(data):
        return len(data.genotypes) + len(data.covariates) + (data.time is not None), 1

    few = {"few": Estimator(count, reads=["covariates"]), "wald_ratio": "wald_ratio"}
    alone = study(estimators=few).fits(workers=1)
    together = study(estimators=few | {"all": count}).fits(workers=1)
    assert together.query("estimator != 'all'").reset_index(drop=True).equals(alone)
    assert alone["estimate"][0] == 6 < together["estimate"][2]
    with pytest.raises(cw.InputError, match="unknown field to read 'genes'"):
        Estimator(count, reads=["genes"])


def test_a_built_in_estimator_sees_a_users_change_to_the_table():
    def doubled(data):
        BUILT_IN["wald_ratio"](data)
        data.table["outcome"] *= 2
        return BUILT_IN["wald_ratio"](data)

    changing = study(estimators=[Estimator(doubled, reads=["covariates", "genotypes"]), "wald_ratio"])
    twice, once = changing.fits(workers=1)["estimate"][:2]
    assert (twice, doubled(changing.data()).estimate) == pytest.approx((2 * once, 2 * once))


def test_all_traps_are_those_that_the_model_lacks():
    traps = study(model=cw.compose(MODEL, cw.traps.Confounding()), traps="all").traps
    assert [trap and trap.id for trap in traps] == [None, *(each.id for each in TRAPS if each.id != "T1")]


def test_a_long_study_has_the_same_people_but_for_rounding():
    short, long = (study(replicates=count).data(replicate=1).table for count in (2, 1000))
    pd.testing.assert_frame_equal(short, long, atol=1e-4)


def test_only_the_selected_have_the_outcome_when_so_asked():
    data = study(among="selected").data()
    assert (data.table["outcome"].notna() == data.table[data.selected]).all()


def test_many_instruments_give_summary_statistics_that_the_reader_takes_back(tmp_path):
    data = study(model=cw.compose(MODEL, ManyInstruments()), traps="none", participants=40_000).data()
    assert len(cw.estimators.find_instruments(data, r2=0.002)) >= 1 + ManyInstruments().count
    statistics = summary_statistics(data)
    statistics.save(tmp_path / "world.csv")
    assert mr.ivw(mr.read(tmp_path / "world.csv").exposures["exposure"]) == mr.ivw(statistics)


def test_dowhy_estimates_the_certified_estimand_and_survives_its_refuters():
    row = study(estimators="dowhy", replicates=10).run(workers=1).iloc[0]
    assert row["oracle"]
    assert row["failures"] == row["not_applicable"] == 0
    assert abs(row["bias"]) < 4 * row["bias_mcse"]
    data = study(oracle=True).data()
    data.table["liability"] += 0.5 * data.table["exposure"]
    refuted = refute(data, simulations=5)["refuted_estimate"]
    assert refuted.tolist() == pytest.approx([0, 0.5, 0.5], abs=0.1)


def test_a_users_failures_are_counted_and_explained():
    def every_other(data):
        return 0.0, 1 / (int(data.table.index[0]) % 4096)

    fits = study(estimators=every_other).fits(workers=1)
    assert fits["message"].tolist() == ["ZeroDivisionError: division by zero", ""] * 2
    assert summarise(fits)[["estimator", "coverage", "failures"]].values.tolist() == [
        ["every_other", 0.5, 0.5]
    ]


@pytest.mark.parametrize("name", ["wald_ratio", "two_stage_least_squares", "ivw", "multivariable_mr"])
def test_with_no_genotype_columns_mr_says_so(name):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["x", "y"])
    found = BUILT_IN[name](cw.estimators.Data(table, "x", "y"))
    assert found.status == "not_applicable"
    assert "no genotype columns" in found.message


def test_the_command_names_a_users_estimator_as_typed_even_under_the_c_locale(tmp_path, cli):
    (tmp_path / "mine.py").write_text(
        "from causalworld.estimators import Estimator\ndeviné = Estimator(lambda data: (0.25, 1), reads=())\n",
        "utf-8",
    )
    options = "--estimators mine.py:deviné --traps T1 --replicates 2 --participants 100 --workers 1"
    run = cli(
        "study", "out", *options.split(), cwd=tmp_path, env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    )
    assert "deviné  0.000  0.250±0.000" in run.stdout, run.stderr


@pytest.mark.slow
def test_a_killed_command_resumes_on_a_cluster_with_the_same_results(tmp_path, cli, scheduler):
    recipe = tmp_path / "model.toml"
    recipe.write_text("[model]\n" + "".join(f"{name} = {value}\n" for name, value in SETTINGS.items()))
    arguments = [
        "study",
        tmp_path / "out",
        "--recipe",
        recipe,
        "--traps",
        "T1",
        "--instruments",
        "0",
        "--participants",
        "2000",
        "--replicates",
        "60",
    ]
    command = [sys.executable, "-m", "causalworld", *arguments, "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as first:
        while first.poll() is None and not list(tmp_path.glob("out.unfinished/*.parquet")):
            time.sleep(0.01)
        first.kill()
    assert not (tmp_path / "out").exists()
    assert 0 < len(list(tmp_path.glob("out.unfinished/*.parquet"))) < 3

    second = cli(*arguments, "--scheduler", scheduler, "--json")
    assert second.returncode == 0, second.stderr
    expected = study(replicates=60).fits(workers=1)
    pd.testing.assert_frame_equal(read_fits(tmp_path / "out"), expected, check_exact=True)
    assert [row["bias"] for row in json.loads(second.stdout)] == summarise(expected)["bias"].tolist()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.toml", "out"]


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "datasets"
    study().export(folder)
    return folder


def test_estimates_made_elsewhere_score_like_our_own(datasets, tmp_path):
    lines = ["Dataset;Estimate;SE"]
    for number in (1, 2, 3):
        roles = json.loads((datasets / f"data/{number}.json").read_text())
        found = covariate_adjustment(
            cw.estimators.Data(pd.read_csv(datasets / f"data/{number}.csv"), **roles)
        )
        lines.append(f"{number};{found.estimate};{found.se}".replace(".", ","))
    (tmp_path / "covariate_adjustment.csv").write_text("\n".join(lines))
    theirs, ours = (
        score_estimates(datasets, tmp_path / "covariate_adjustment.csv"),
        study(estimators="covariate_adjustment").fits(workers=1),
    )
    pd.testing.assert_frame_equal(theirs[:3], ours[:3], check_dtype=False, rtol=1e-4)
    assert summarise(theirs)["failures"].item() == 0.25


def test_each_row_made_elsewhere_may_have_an_error_or_an_interval(datasets, tmp_path):
    (tmp_path / "r.csv").write_text(
        "dataset,estimate,se,lower,upper\n1,0.5,0.1,NA,NA\n2,0.5,NA,-Inf,Inf\n3,0.5,0.1,-1,2\n4,Inf,1,NA,NA\n"
    )
    fits = score_estimates(datasets, tmp_path / "r.csv")
    assert fits["status"].tolist() == ["ok", "ok", "ok", "failed"]
    assert fits["lower"][:3].tolist() == pytest.approx([0.304, -np.inf, -1], abs=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dataset,estimate\n1,0", "needs a column se"),
        ("dataset,estimate,se\n0,0,1", "line 2: there is no dataset '0'"),
        ("dataset,estimate,se\n# a note\n#REF!,0,1\n2,0,1", "line 3: dataset is '#REF!'"),
        ("dataset,estimate,se,estimator\n1,0,1,ivw\n2,0,1,IVW", "line 3: the estimator 'IVW' is 'ivw' above"),
        ("dataset,estimate,se\n1,0,1\n1,0,1", "line 3: a second row"),
        ("dataset,estimate,se,scale\n1,0,1,odds", "mean or log_hazard"),
        ("dataset,estimate,se,p_value\n1,0,1,4.2", "line 2: p_value is '4.2'"),
        ("dataset,estimate,se,estimator\n1,0,1,", "line 2: estimator is empty"),
    ],
)
def test_bad_estimates_get_their_cause(datasets, tmp_path, text, cause):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(cw.InputError, match=cause):
        score_estimates(datasets, tmp_path / "r.csv")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"estimators": "ols"}, "unknown estimator 'ols'; known: association"),
        ({"estimators": [lambda data: 0, lambda data: 1]}, "<lambda> is given twice"),
        ({"traps": "T11"}, "unknown trap 'T11'"),
        ({"strengths": [1, 1]}, "given twice"),
        ({"strengths": -1}, "strength"),
        ({"participants": 10}, "participants"),
        ({"participants": 10**6, "replicates": 10**5}, "at most"),
    ],
)
def test_a_bad_design_is_refused_before_any_work(settings, cause):
    with pytest.raises(cw.InputError, match=cause):
        study(**settings)
