"""Files that once gave a confident wrong answer, and the other members of their kinds."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from causalworld import InputError
from causalworld.cli import app
from causalworld.estimators import mr

FAULTS = Path(__file__).with_name("faults")
from_frame = mr.SummaryStatistics.from_frame


def only(name, **options):
    (statistics,) = mr.read(FAULTS / name, **options).exposures.values()
    return statistics


def frame(name):
    return pd.read_csv(FAULTS / name)


def read(folder, table, **options):
    table.to_csv(folder / "table.csv", index=False)
    return mr.read(folder / "table.csv", **options)


@pytest.mark.parametrize(
    ("name", "effect", "used", "left_out", "noted"),
    [
        ("keep_as_number.csv", 0.3, 2, ["rs2"], ["alleles"]),
        ("dash_allele.csv", 0.3, 3, [], ["rs2"]),
        ("hash_in_a_cell.csv", 0.3, 3, [], ["alleles"]),
        ("hash_in_the_header.csv", 0.3, 3, [], ["alleles"]),
        ("palindrome.csv", 0.5, 3, [], ["v3"]),
    ],
)
def test_a_file_and_its_frame_give_the_right_value(name, effect, used, left_out, noted, recwarn):
    done = CliRunner().invoke(app, ["mr", str(FAULTS / name), "--json"])
    found = json.loads(done.stdout)
    assert found["ivw"]["estimate"] == pytest.approx(effect)
    assert (found["variants"], list(found["left_out"]), list(found["notes"])) == (
        used,
        left_out,
        ["independence", *noted],
    )
    assert from_frame(frame(name)).to_frame().equals(only(name).to_frame())
    warning = str(recwarn.pop(UserWarning).message)
    for variant in left_out + noted:
        assert variant in done.stderr and variant in warning


def test_an_open_quote_names_its_line():
    with pytest.raises(InputError, match="line 3 opens a quote"):
        only("open_quote.tsv")


def test_a_row_that_is_commented_out_or_not_known_to_be_kept_is_named(tmp_path):
    table = frame("keep_as_number.csv").assign(SNP=["#rs1", "rs2", "rs3"], mr_keep=[1, None, 1])
    assert list(read(tmp_path, table).left_out) == ["line 2", "rs2"]
    table = frame("keep_as_number.csv").rename(columns={"mr_keep": "mr_keep.outcome"})
    assert read(tmp_path, table).left_out == {"rs2": "mr_keep.outcome is false"}


@pytest.mark.parametrize(
    ("alleles", "frequencies", "beta"),
    [
        ("AT", (0.1, 0.1), -0.1),
        ("AT", (0.1, 0.9), 0.1),
        ("TA", (0.1, 0.9), 0.1),
        ("TA", (0.1, 0.1), -0.1),
        ("AT", (0.49, 0.51), None),
        ("TA", (0.49, 0.51), None),
        ("AT", (0.1, 0.55), None),
    ],
)
def test_frequencies_decide_a_palindromes_strand(tmp_path, alleles, frequencies, beta):
    table = frame("palindrome.csv")
    table.loc[2, ["effect_allele.outcome", "other_allele.outcome"]] = list(alleles)
    table.loc[2, ["eaf.exposure", "eaf.outcome"]] = frequencies
    found = read(tmp_path, table)
    assert found.exposures["exposure"].beta_outcome[2:].tolist() == ([beta] if beta else [])
    assert ("v3" in found.left_out) == (beta is None)


@pytest.mark.parametrize("frequencies", [(None, None), (0.1, None), (0.49, 0.51)])
def test_a_palindrome_of_unknown_strand_is_noted_or_left_out_if_other_alleles_differ(tmp_path, frequencies):
    table = frame("palindrome.csv")
    alleles = ["effect_allele.outcome", "other_allele.outcome"]
    table[alleles] = table[["effect_allele.exposure", "other_allele.exposure"]].to_numpy()
    table[["eaf.exposure", "eaf.outcome"]] = np.nan
    table.loc[2, ["eaf.exposure", "eaf.outcome"]] = np.array(frequencies, float)
    assert list(read(tmp_path, table).notes) == ["independence", "v3"]
    table.loc[0, alleles] = table.loc[0, alleles].to_numpy()[::-1]
    assert list(read(tmp_path, table).left_out) == ["v3"]


def test_once_strands_differ_no_palindrome_is_taken_on_trust(tmp_path):
    table = (
        frame("palindrome.csv").iloc[[0, 2, 2]].assign(SNP=list("abc"), **{"eaf.outcome": [0.7, 0.9, None]})
    )
    found = read(tmp_path, table)
    assert list(found.left_out) == ["b", "c"] and "check its effect allele" in found.notes["a"]
    assert list(read(tmp_path, table.assign(**{"eaf.outcome": [0.3, 0.9, None]})).left_out) == ["c"]


@pytest.mark.parametrize("role", ["exposure", "outcome"])
def test_studies_that_share_a_name_are_not_pooled(tmp_path, role):
    table = frame("two_ids.csv")
    table = table.assign(**{"id.exposure": "one"} | {f"id.{role}": table["id.exposure"]})
    with pytest.raises(InputError, match=f"2 {role}s; choose with --{role}, from .'studyA', 'studyB'"):
        read(tmp_path, table)
    with pytest.raises(InputError, match=f"2 {role}s"):
        from_frame(table)
    for study, effect in {"studyA": 0.5, "studyB": -0.5}.items():
        choice = {"exposures": [study]} if role == "exposure" else {"exposures": ["one"], "outcome": study}
        (statistics,) = read(tmp_path, table, **choice).exposures.values()
        assert mr.ivw(statistics).estimate == pytest.approx(effect)


def test_ld_is_turned_to_the_effect_alleles():
    path = FAULTS / "ld_with_alleles.txt"
    reversed_frame = pd.read_csv(path, sep=" ").iloc[::-1, ::-1]
    for statistics in (only("for_ld.csv", ld=path), from_frame(frame("for_ld.csv"), ld=reversed_frame)):
        found = mr.ivw(statistics)
        assert (found.estimate, found.se) == pytest.approx((0.483, 0.0983), rel=1e-3)
    with pytest.raises(InputError, match="v2_T_C, and the statistics A/C"):
        from_frame(frame("for_ld.csv").replace({"C": "A", "T": "C"}), ld=reversed_frame)


def test_a_frames_ld_loses_the_rows_that_the_frame_loses():
    with pytest.warns(UserWarning, match="left out rs2"):
        statistics = from_frame(frame("keep_as_number.csv"), ld=[[1, 0.1, 0.2], [0.1, 1, 0.3], [0.2, 0.3, 1]])
    assert statistics.ld.tolist() == [[1, 0.2], [0.2, 1]]


def test_steiger_takes_a_disease_on_the_liability_scale(tmp_path):
    statistics = only("rare_disease.csv")
    check = mr.steiger(statistics)
    assert check.message == "the effect runs from outcome to exposure"
    assert (check.details["r2_outcome"], check.details["r2_exposure"]) == pytest.approx(
        (0.02, 0.005), rel=0.01
    )
    statistics.take(range(len(statistics))).save(tmp_path / "again.csv")
    assert mr.steiger(mr.read(tmp_path / "again.csv").exposures["exposure"]) == check
    no_prevalence = from_frame(frame("rare_disease.csv").drop(columns="prevalence.outcome"))
    assert mr.steiger(no_prevalence).message == "needs prevalence.outcome"


def test_steiger_asks_whether_a_trait_is_a_disease_if_that_would_turn_it():
    se, traits = (0.42 * 400_000 * 0.0099) ** -0.5, {"eaf.outcome": 0.3}
    statistics = mr.SummaryStatistics(["v"], [0.1], [0.01], [10 * se], [se], 100_000, 400_000, traits=traits)
    assert mr.steiger(statistics).message.startswith("needs units.outcome")
    for each in (
        replace(statistics, traits=traits | {"units.outcome": "mg"}),
        replace(statistics, n_exposure=5000),
    ):
        assert mr.steiger(each).message == "the effect runs from exposure to outcome"


def test_the_liability_scale_undoes_the_sampling_of_cases():
    random = np.random.default_rng(0)
    dosage = random.binomial(2, 0.3, 1_000_000)
    ill = np.sqrt(0.005 / 0.42) * (dosage - 0.6) + random.normal(0, np.sqrt(0.995), len(dosage)) > 1.645
    sampled = ill | (random.random(len(ill)) < 0.05)
    fit = stats.linregress(dosage[sampled], ill[sampled])
    traits = {
        "ncase.outcome": ill.sum(),
        "ncontrol.outcome": (sampled & ~ill).sum(),
        "prevalence.outcome": 0.05,
    }
    statistics = mr.SummaryStatistics(["v"], [1], [1], [fit.slope], [fit.stderr], [1000], traits=traits)
    # To 4 standard errors: r² is z² over a constant, and z has an error of 1.
    assert mr.steiger(statistics).details["r2_outcome"] == pytest.approx(
        0.005, rel=8 * fit.stderr / fit.slope
    )


def test_colocalisation_takes_its_prior_from_the_units():
    region = only("case_control_region.csv")
    assert mr.colocalise(region).details["h4"] == pytest.approx(0.5736, abs=1e-4)
    counted = replace(region, traits={"ncase.outcome": 100, "ncontrol.outcome": 900})
    assert mr.colocalise(counted) == mr.colocalise(region)
    plain = replace(region, traits={})
    with pytest.raises(InputError, match="the outcome's scale is unclear"):
        mr.colocalise(plain)
    plain = replace(region, traits={"units.outcome": "SD"})
    assert mr.colocalise(plain).details["h4"] == pytest.approx(0.4245, abs=1e-4)
    # With this frequency and sample size, an error of 0.03 means an SD of 1.
    in_mg = replace(
        plain,
        beta_exposure=40 * plain.beta_exposure,
        se_exposure=40 * plain.se_exposure,
        n_exposure=2 / 0.03**2,
        traits=plain.traits | {"units.exposure": "mg/dL", "eaf.exposure": 0.5},
    )
    assert mr.colocalise(in_mg).details == pytest.approx(mr.colocalise(plain).details)
    unsized = replace(in_mg, n_exposure=None)
    with pytest.raises(InputError, match=r"exposure's scale is unclear: units.exposure is 'mg/dL'"):
        mr.colocalise(unsized)
    assert mr.colocalise(unsized, sd_exposure=40).details == pytest.approx(mr.colocalise(plain).details)


@pytest.mark.parametrize("name", ["A1", "ALT", "Allele1"])
@pytest.mark.parametrize("letter", "AG")
def test_alleles_of_no_known_tool_are_refused_even_if_alike(name, letter):
    effects = {"beta.exposure": 0.2, "se.exposure": 0.01, "beta.outcome": 0.1, "se.outcome": 0.01}
    frame = pd.DataFrame({"SNP": ["rs1"], **effects, f"{name}.exposure": "A"})
    assert mr.ivw(from_frame(frame)).estimate == pytest.approx(0.5)
    with pytest.raises(InputError, match=f"{name}.outcome may be the effect allele or the other"):
        from_frame(frame.assign(**{f"{name}.outcome": letter}))
