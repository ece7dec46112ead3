"""A journal never loses finished fits, and never mixes those of two designs."""

import shutil
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import causalworld as cw
from causalworld.estimators import Study, read_fits

X_ON_Y, W_ON_Y = cw.Ask("x", "y"), cw.Ask("w", "y")


def model_with(read_confounding):
    def program(n):
        with numpyro.plate("people", n):
            w = numpyro.sample("w", dist.Normal())
            numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal(w)) + read_confounding() * w))

    return cw.models.from_numpyro(program, size="n", observed=["w", "x", "y"])


MODEL = model_with(lambda: 1.0)


def study(**settings):
    usual = {
        "model": MODEL,
        "traps": X_ON_Y,
        "estimators": "association",
        "participants": 100,
        "replicates": 30,
    }
    return Study(**usual | settings)


def contents(folder):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.glob("*.parquet")}


def test_finished_batches_are_not_fitted_again_but_for_one_cohort(tmp_path):
    calls = []

    def counted(data):
        calls.append(1)
        return 0.0, 1.0

    whole = study(estimators=counted).fits(tmp_path, workers=1)
    next(tmp_path.glob("*-from00025.parquet")).unlink()
    calls.clear()
    assert study(estimators=counted).fits(tmp_path, workers=1).equals(whole)
    assert len(calls) == 5 + 1
    assert read_fits(tmp_path).equals(whole)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"estimators": {"association": lambda data: (0, 1)}},
        {"traps": W_ON_Y},
        {"replicates": 31},
    ],
)
def test_another_design_is_refused_and_deletes_nothing(tmp_path, change):
    fits, before = study().fits(tmp_path, workers=1), contents(tmp_path)
    with pytest.raises(cw.InputError, match=f"with other {min(change)}"):
        study(**change).fits(tmp_path, workers=1)
    assert contents(tmp_path) == before
    assert read_fits(tmp_path).equals(fits)


def test_a_second_study_is_refused_before_the_first_has_written(tmp_path):
    def open_another(done, total):
        with pytest.raises(cw.InputError, match="another study is running"):
            study(seed=1).fits(tmp_path / "journal", workers=1)

    fits = study().fits(tmp_path / "journal", workers=1, progress=open_another)
    assert read_fits(tmp_path / "journal").equals(fits)


def test_a_corrected_typo_keeps_the_finished_cells_wherever_they_now_stand(tmp_path):
    with pytest.raises(cw.InputError, match="ww"):
        study(traps=[X_ON_Y, cw.Ask("ww", "y")]).fits(tmp_path, workers=1)
    before = contents(tmp_path)
    with pytest.raises(cw.InputError, match="with other traps"):
        study(traps=W_ON_Y).fits(tmp_path, workers=1)
    mended = study(traps=[W_ON_Y, X_ON_Y], participants=[200, 100])
    fits = mended.fits(tmp_path, workers=1)
    assert len(before) == 1
    assert before.items() < contents(tmp_path).items()
    assert fits.equals(mended.fits(workers=1))
    assert fits.equals(read_fits(tmp_path))


def test_a_study_that_never_starts_leaves_nothing(tmp_path):
    with pytest.raises(cw.InputError, match="at least 1"):
        study().fits(tmp_path / "journal", workers=0)
    assert not list(tmp_path.iterdir())


def random_guess(data):
    return np.random.default_rng().normal(), 1


@pytest.mark.parametrize("reader", ["model", "model of a random estimator", "estimator"])
def test_a_changed_data_file_is_noticed(tmp_path, reader):
    (file := tmp_path / "number.txt").write_text("1")
    settings = {
        "model": {"model": model_with(lambda: float(file.read_text()))},
        "estimator": {"estimators": lambda data: (float(file.read_text()), 1)},
    }[reader.split()[0]] | ({"estimators": random_guess} if "random" in reader else {})
    fits = study(**settings).fits(tmp_path / "journal", workers=1)
    file.write_text("1.1")
    with pytest.raises(cw.InputError, match="something that your code reads has changed"):
        study(**settings).fits(tmp_path / "journal", workers=1)
    file.write_text("1")
    assert study(**settings).fits(tmp_path / "journal", workers=1).equals(fits)


def test_an_earlier_releases_journal_is_left_whole(tmp_path):
    stored = Path(__file__).parents[2] / "compatibility/format-2/curve/journal"
    journal = shutil.copytree(stored, tmp_path / "journal")
    (journal / "refused").touch()  # That release took this as leave to delete the fits.
    with pytest.raises(cw.InputError, match="read_fits opens what it has"):
        study().fits(journal, workers=1)
    assert read_fits(journal).equals(read_fits(stored))
