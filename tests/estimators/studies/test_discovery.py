"""Discovery studies, on small worlds of one structure."""

import json
import os
import subprocess
import sys
import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import causalworld as cw
from causalworld.cli.studies import model_of
from causalworld.core.truth.explanation import Explanation, Measured, Route
from causalworld.estimators import DiscoveryStudy, Screen, curves, heat_map, read_fits, summarise
from causalworld.estimators.studies.discoveries import _read, _why
from causalworld.estimators.studies.grid import world_of
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build, frontier

DISEASE = cw.models.cardiac(drivers=1, proteins=100, variants=512)
MODEL = cw.compose(DISEASE, cw.traps.Pleiotropy(strength=2))


def by_number(release):
    """It ranks the proteins by their number, and discovers the first fifty."""
    assert not (release.path.parent / "sealed").exists()
    proteins = release.columns("proteomics")
    return pd.DataFrame({"discovered": np.arange(100) < 50, "score": -np.arange(100)}, proteins)


@pytest.fixture(scope="module")
def fits():
    methods = {name: name for name in ("association", "cis_mr", "cis_mr_coloc")}
    methods |= {"by_number": by_number, "broken": Screen(lambda release: pd.Series({"PROT_1": 0.01}))}
    return DiscoveryStudy(model=MODEL, methods=methods, participants=10_000, worlds=2, seed=1).fits(workers=1)


def test_the_measures_are_those_of_the_true_drivers(fits):
    row = summarise(fits).set_index("estimator").loc["by_number"]
    drivers = [cw.World(MODEL, int(seed)).truth.drivers[0].molecule for seed in fits["seed"].unique()]
    is_driver = [np.arange(100) == int(driver[-4:]) for driver in drivers]
    assert row["auc"] == pytest.approx(np.mean([roc_auc_score(each, -np.arange(100)) for each in is_driver]))
    assert row["power"] == np.mean([each[:50].any() for each in is_driver])
    assert row["false_discovery_rate"] == pytest.approx(1 - row["power"] / 50)


def test_cis_mr_finds_the_driver_and_its_false_discovery_is_put_down_to_pleiotropy(fits):
    summary = summarise(fits).set_index("estimator")
    assert (
        summary.at["association", "false_discovery_rate"] > summary.at["cis_mr_coloc", "false_discovery_rate"]
    )
    assert summary.loc[["association", "cis_mr"], "power"].tolist() == [1, 1]
    decoys = fits.query("estimator == 'cis_mr' and role == 'decoy of T7'")
    assert decoys["mechanism"].tolist() == ["pleiotropy"] * 2
    bystanders = fits.query("estimator == 'association' and role == 'background'")
    assert bystanders["through"].mode().item() == "factors"


def test_a_method_that_fails_discovers_nothing_and_says_why(fits):
    row = summarise(fits).set_index("estimator").loc["broken"]
    assert (row["failures"], row["power"], row["auc"]) == (1, 0, 0.5)
    assert "'PROT_1' is not one" in fits.query("estimator == 'broken'")["message"].iloc[0]


def test_the_figures_draw_a_discovery_study(fits):
    summary = summarise(fits)
    assert heat_map(summary).axes[0].images[0].get_array()[:, 0].tolist() == list(
        summary["false_discovery_rate"]
    )
    drawn = [line[0].get_ydata()[0] for line in curves(summary, "power").axes[0].containers]
    assert sorted(drawn) == sorted(summary["power"])
    with pytest.raises(cw.InputError, match="known: false_discovery_rate"):
        curves(summary, "bias")


def test_a_strong_false_discovery_is_not_chance():
    """The lead variant of the first two worlds is not the protein's own cis variant, and in no LD with it."""
    model = cw.compose(DISEASE.replace(variants=2048), cw.traps.Epitope())
    methods = {"cis_mr": "cis_mr", "sure": Screen(lambda release: {"PROT_0000": 1e-30}, evidence="cis")}
    fits = DiscoveryStudy(model=model, methods=methods, participants=10_000, worlds=2).fits(workers=1)
    assert fits.query("role == 'decoy of X2'")["mechanism"].tolist() == ["measurement_artifact"] * 2
    assert "unexplained" in set(fits.query("estimator == 'sure'")["mechanism"])
    assert "chance" not in set(fits["mechanism"])


@pytest.mark.parametrize(
    ("corrected_p", "why"), [(1e-9, ("confounding", "PROT_0007")), (0.04, ("chance", ""))]
)
def test_a_regulators_variant_explains_a_cis_discovery_that_chance_cannot(corrected_p, why):
    paths = [
        Route(site, "confounding", None, size, size, 0.0) for site, size in [("bmi", 0.2), ("PROT_0007", 0.1)]
    ]
    explanation = Explanation("PROT_0001", 0.0, Measured(0.3, 0.01), None, None, tuple(paths))
    assert _why(explanation, Screen(by_number, evidence="cis"), corrected_p) == why


def test_each_world_of_a_frontier_recipe_has_the_traps_of_its_own_seed():
    recipe = frontier(3, Recipe(model={"proteins": 200, "variants": 1024}))
    model, seeds = model_of(recipe), (0, 2**64, 2 * 2**64)
    traps = [world_of(model, seed).traps for seed in seeds]
    assert traps == [build(recipe.replace(seed=seed)).traps for seed in seeds]
    assert len({repr(each) for each in traps}) == 3
    added = traps[0][0].replace(strength=0.123)
    assert world_of(model, 0, added).traps == (added, *traps[0][1:])


def test_what_a_killed_study_left_is_gone_after_the_next(tmp_path, monkeypatch):
    script = (
        "import os; from causalworld.base.output import scratch_folder\n"
        "with scratch_folder() as scratch: (scratch / 'world').mkdir(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert list(tmp_path.iterdir())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    DiscoveryStudy(model=MODEL, methods=lambda release: {}, participants=100, worlds=2).fits(workers=1)
    assert not list(tmp_path.iterdir())


def test_ten_million_worlds_take_no_memory_before_they_run():
    def stop(done, total):
        if done:
            raise InterruptedError(total, tracemalloc.get_traced_memory()[1])

    class Unfitted(DiscoveryStudy):
        def _fit(self):
            return lambda cell, worlds: pd.DataFrame()

    study = Unfitted(model=MODEL, participants=list(range(100, 200)), worlds=100_000)
    tracemalloc.start()
    with pytest.raises(InterruptedError) as stopped:
        study.fits(workers=1, progress=stop)
    tracemalloc.stop()
    total, peak = stopped.value.args
    assert total == 10**7 > peak


FLAGS = pd.Series({"a": True, "b": False})


@pytest.mark.parametrize(
    "answer",
    [
        FLAGS.reindex(["a", "b", "c"]),
        FLAGS.astype(int).rename("discovered"),
        dict(FLAGS),
        {"a": 1e-9, "b": 0.5},
    ],
    ids=["flags with a gap", "named numbers", "dict of flags", "dict of p-values"],
)
def test_flags_are_never_read_as_p_values(answer):
    assert _read(answer, pd.Index(["a", "b", "c"]), 0.05)["discovered"].tolist() == [True, False, False]


def test_bare_zeros_and_ones_are_refused():
    with pytest.raises(ValueError, match="p-values or flags"):
        _read(FLAGS.astype(int), FLAGS.index, 0.05)


@pytest.mark.slow
def test_the_command_runs_on_a_cluster_and_a_null_world_has_no_power(tmp_path, cli, scheduler):
    (tmp_path / "null.toml").write_text("[model]\nnull = true\nproteins = 100\nvariants = 512\n")
    flags = (
        f"--recipe {tmp_path}/null.toml --traps none --participants 500 --worlds 2 --scheduler {scheduler}"
    )
    run = cli("discover", tmp_path / "out", *flags.split(), "--json")
    assert run.returncode == 0, run.stderr
    assert [(row["worlds"], row["power"], row["failures"]) for row in json.loads(run.stdout)] == [
        (2, None, 0)
    ] * 3
    assert not read_fits(tmp_path / "out")["is_cause"].any()


def test_a_screen_adjusts_only_for_sites_that_exist():
    def study(*sites):
        screen = Screen(by_number, adjusts_for=sites)
        return DiscoveryStudy(model=MODEL, methods=screen, participants=100, worlds=2)

    class Begun(Exception):
        pass

    def stop(done, total):
        raise Begun

    with pytest.raises(cw.InputError, match=r"adjusts for 'smokng', .* such as 'smoking'"):
        study("age", "smokng").fits(workers=1, progress=stop)
    with pytest.raises(Begun):
        study("age", "factors").fits(workers=1, progress=stop)
