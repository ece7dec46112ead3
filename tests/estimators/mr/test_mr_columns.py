"""Each column is read, checks another, is harmless, or is refused by name."""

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
EXPOSURE, FREQUENCY = np.array([0.1, 0.2, -0.15, 0.3, 0.25]), np.array([0.2, 0.3, 0.7, 0.15, 0.8])
PLACES = 10**6 * np.arange(1, 6)
Z = 0.5 * EXPOSURE / 0.0201
P = 2 * stats.norm.sf(abs(Z))
CLEAN = pd.DataFrame(
    {"SNP": list("abcde"), "beta.exposure": EXPOSURE, "se.exposure": 0.0101, "beta.outcome": 0.5 * EXPOSURE}
    | {"se.outcome": 0.0201, "effect_allele.exposure": "A", "other_allele.exposure": "G"}
    | {"effect_allele.outcome": "A", "other_allele.outcome": "G", "eaf.exposure": FREQUENCY}
)
# What each tool writes beside an effect and its error.
TOOLS = {
    "GWAS-SSF": {
        "chromosome": 1,
        "base_pair_location": PLACES,
        "effect_allele_frequency": FREQUENCY,
        "p_value": P,
    }
    | {"neg_log_10_p_value": -np.log10(P), "rsid": "rs1", "odds_ratio": np.exp(0.5 * EXPOSURE), "n": 5000},
    "PLINK": {
        "#CHROM": 1,
        "POS": PLACES,
        "ID": "a",
        "REF": "G",
        "ALT": "A",
        "PROVISIONAL_REF?": "Y",
        "A1": "A",
    }
    | {
        "OMITTED": "G",
        "A1_FREQ": FREQUENCY,
        "TEST": "ADD",
        "OBS_CT": 5000,
        "T_STAT": Z,
        "P": P,
        "ERRCODE": ".",
    },
    "regenie": {"GENPOS": PLACES, "ALLELE0": "G", "ALLELE1": "A", "A1FREQ": FREQUENCY, "INFO": 1, "N": 5000}
    | {"TEST": "ADD", "CHISQ": Z**2, "LOG10P": -np.log10(P), "EXTRA": "NA"},
    "METAL": {"MarkerName": "a", "Allele1": "a", "Allele2": "g", "Freq1": FREQUENCY, "FreqSE": 0.01}
    | {"MinFreq": 0.1, "P-value": P, "Direction": "+?", "HetISq": 0, "HetPVal": 1, "TotalSampleSize": 5000},
    "TwoSampleMR": {"eaf": FREQUENCY, "samplesize": 5000, "pval": P, "pval_origin": "reported", "proxy": True}
    | {"originalname": "x", "data_source": "igd", "target_snp": "a", "proxy_a1": "C", "mr_keep": True},
}


def only(name):
    (statistics,) = mr.read(FAULTS / name).exposures.values()
    return statistics


def changed(**columns):
    return CLEAN.assign(**{f"{name}.outcome": values for name, values in columns.items()})


@pytest.mark.parametrize("tool", TOOLS)
def test_what_the_fields_tools_write_is_read(tool):
    statistics = from_frame(changed(**TOOLS[tool]).assign(Notes="lead", empty=None))
    assert mr.ivw(statistics).estimate == pytest.approx(0.5)
    assert statistics.n_outcome.tolist() == [5000] * 5
    assert statistics.traits["eaf.outcome"].tolist() == FREQUENCY.tolist()


def test_a_column_of_odds_ratios_shows_the_units():
    assert "the outcome is in log odds" in mr.colocalise(from_frame(changed(OR=np.exp(EXPOSURE / 2)))).message


def test_twosamplemr_leaves_the_outcomes_other_columns_unturned():
    frame = changed(z=-Z, OR=np.exp(-EXPOSURE / 2), allele0="A", allele1="G").assign(action=2)
    assert mr.ivw(from_frame(frame)).estimate == pytest.approx(0.5)


def test_other_names_of_the_effects_and_alleles():
    names = {"beta.exposure": "exposure.beta", "se.outcome": "StdErr.outcome"}
    names |= {"effect_allele.outcome": "NEA.outcome", "other_allele.outcome": "EA.outcome"}
    assert mr.ivw(from_frame(CLEAN.rename(columns=names))).estimate == pytest.approx(-0.5)


@pytest.mark.parametrize(
    "columns",
    [
        {"pval": P.round(3)},
        {"pval": np.maximum(P**9, 2.2e-16), "se": 0.0201 / 3.3},
        {"pval": ["0.01", "<1e-5", "< 0.001", "0", "NA"]},
        {"pval": 2 * stats.norm.sf(abs(Z) / np.sqrt(1.4))},
        {"L95": [None, *(0.5 * EXPOSURE[1:] - 0.04)], "U95": 0.5 * EXPOSURE + 0.04},
        {
            "ci_lower": np.exp(0.5 * EXPOSURE - 0.004).round(1),
            "ci_upper": np.exp(0.5 * EXPOSURE + 0.004).round(1),
        },
    ],
    ids=["rounded", "floored", "bounded", "genomic control", "interval", "rounded interval of the ratio"],
)
def test_a_test_may_differ_as_real_ones_do(columns):
    assert mr.ivw(from_frame(changed(**columns))).estimate == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (CLEAN.assign(flipped=True), "unknown column 'flipped'"),
        (changed(weight_kg=1), "unknown column 'weight_kg.outcome'"),
        (CLEAN.assign(SNP=[*"abcd", "Total"]), "row 4: SNP is 'Total', not a variant"),
        (
            CLEAN.assign(Phenotype=["LDL"] * 3 + ["HDL"] * 2),
            "row 3: phenotype is 'HDL', unlike the rows above",
        ),
        (
            changed(A1=list("AAGAA")),
            "row 2: a1.outcome is 'G', unlike effect_allele.outcome in only some rows",
        ),
        (
            changed(ALT="A", A1="G").filter(regex="^(?!.*allele)").assign(**{"ALT.exposure": "A"}),
            "ALT.outcome may be the effect allele or the other",
        ),
        (changed(test="DOM"), "only additive effects"),
        (CLEAN.assign(action=4), "action is '4'"),
        (changed(pval=-np.log10(P)), "not a p-value; call a log of it log10p.outcome"),
        (changed(pval=P, se=0.0201**2), "pval.outcome is .* but beta.outcome over se.outcome"),
        (changed(pval=P, se=0.0201 * 1.96), "pval.outcome is"),
        (changed(pval=P[[3, 1, 2, 0, 4]]), "row 0: pval.outcome is"),
        (changed(z=Z, beta=abs(EXPOSURE) / 2), "row 2: z.outcome is"),
        (changed(STAT=-Z), "row 0: stat.outcome is"),
        (changed(OR=np.exp(-EXPOSURE / 2)), "row 0: or.outcome is"),
        (changed(L95=-0.04 - EXPOSURE / 2, U95=0.04 - EXPOSURE / 2), "row 0: l95.outcome .* outside"),
        (changed(ALLELE1="G", ALLELE0="A"), "allele1.outcome is 'G', unlike effect_allele.outcome"),
        (changed(A1="G", OBS_CT=5000), "a1.outcome is 'G', unlike effect_allele.outcome"),
        (changed(z=Z, beta=Z), "z.outcome is"),
        (changed(OR=np.exp(EXPOSURE / 2), beta=np.exp(EXPOSURE / 2)), "or.outcome is"),
        (changed(beta=np.exp(EXPOSURE / 2)), "every beta.outcome is near 1"),
        (changed(eaf=FREQUENCY, n=5000, se=[0.02, 0.02, 0.002, 0.02, 0.02]), "row 2: se.outcome .* a fifth"),
        (changed(eaf=1 - FREQUENCY), "suggests the other allele"),
        (changed(eaf=[0.2, 0.7, 0.7, 0.15, 0.8]).filter(regex="^(?!.*allele)"), "row 1: eaf.outcome"),
        (CLEAN.filter(regex="^(?!.*allele.exp)").assign(A1="G"), "A1 may be the effect allele or the other"),
    ],
)
def test_what_is_unknown_or_contradicted_is_refused_by_name(frame, cause):
    with pytest.raises(InputError, match=cause):
        from_frame(frame)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("other_allele_names.csv", "A1.outcome may be"),
        ("odds_ratios.csv", "line 2: pval.outcome is '0.0124'"),
    ],
)
def test_a_column_that_contradicts_the_reading(name, cause):
    with pytest.raises(InputError, match=cause):
        only(name)


@pytest.mark.parametrize(
    ("frame", "remark"),
    [
        (CLEAN.assign(remove=[True, *[False] * 4]), "remove is true"),
        (CLEAN.assign(ambiguous=[True, *[False] * 4]), "its strand is marked as ambiguous"),
        (CLEAN.assign(palindromic=[True, *[False] * 4], action=3), "its strand is marked as ambiguous"),
        (changed(EXTRA=["TEST_FAIL", *["DF=1"] * 4]), "extra.outcome is TEST_FAIL"),
        (
            changed(effect_allele=list("TAAAA"), other_allele=list("AGGGG")).assign(
                **{"other_allele.exposure": list("TGGGG")}
            ),
            "palindromic, and its frequencies do not show",
        ),
        (
            changed(effect_allele=list("ATTTT"), other_allele=list("TCCCC")).assign(
                **{"other_allele.exposure": list("TGGGG")}
            ),
            "palindromic, and its frequencies do not show",
        ),
        (
            changed(effect_allele=["AT", *"AAAA"], other_allele=list("AGGGG"), eaf=FREQUENCY).assign(
                **{"other_allele.exposure": ["AT", *"GGGG"]}
            ),
            "it may be two indels",
        ),
        (changed(errcode=["UNFINISHED", *"...."]), "errcode.outcome is UNFINISHED"),
        (changed(effect_allele=[None, *"GAAA"], other_allele=[None, *"AGGG"]), "its alleles are missing"),
        # The outcome has the rarer allele's frequency, which says nothing of a strand.
        (
            changed(eaf=0.2, other_allele=list("TGGGG")).assign(
                **{"other_allele.exposure": list("TGGGG"), "eaf.exposure": [0.8, 0.2, 0.2, 0.2, 0.8]}
            ),
            "palindromic, and its frequencies do not show",
        ),
    ],
)
def test_a_variant_in_doubt_is_left_out(frame, remark):
    with pytest.warns(UserWarning, match=f"left out a: {remark}"):
        assert from_frame(frame).variants == tuple("bcde")


def test_harmonised_rows_are_not_turned_again(tmp_path):
    only("action_1.csv").save(tmp_path / "saved.csv")
    for path in ("action_1.csv", tmp_path / "saved.csv"):
        assert mr.ivw(only(path)).estimate == pytest.approx(0.5)


def test_exposures_that_count_different_alleles(tmp_path):
    with pytest.raises(InputError, match="height and fat disagree on the alleles of v1"):
        mr.read(FAULTS / "two_exposures.csv", exposures=["fat", "height"])
    table, path = pd.read_csv(FAULTS / "two_exposures.csv"), tmp_path / "both.csv"
    table.assign(**{"effect_allele.outcome": "A", "other_allele.outcome": "G"}).to_csv(path)
    fits = mr.multivariable(mr.read(path, exposures=["fat", "height"]).exposures)
    assert [fit.estimate for fit in fits.values()] == pytest.approx([0.5, 0.2])
    table.rename(columns={"effect_allele.exposure": "A1", "other_allele.exposure": "A2"}).to_csv(path)
    with pytest.raises(InputError, match="a1 is 'G', unlike that of the variant's first row"):
        mr.read(path, exposures=["fat", "height"])


def test_ld_is_checked_against_frequencies_effects_and_names():
    three = CLEAN[:3]
    signed = pd.DataFrame([[1, 0.7, -0.7], [0.7, 1, -0.8], [-0.7, -0.8, 1]], list("abc"), list("abc"))
    assert from_frame(three, ld=signed).ld.tolist() == signed.values.tolist()
    by_rows = signed.iloc[::-1, ::-1].set_axis(["V1", "V2", "V3"], axis=1)
    assert from_frame(three, ld=by_rows).ld.tolist() == signed.values.tolist()
    for frame, matrix, cause in [
        (three, signed.abs(), "a and c is 0.7, which their eaf.exposure does not allow"),
        (three.drop(columns="eaf.exposure"), signed**2, "b and c is 0.64, though their effects are opposite"),
        (three, signed.add_prefix("1:"), "no column called a, b, c"),
    ]:
        with pytest.raises(InputError, match=cause):
            from_frame(frame, ld=matrix)


@pytest.mark.parametrize("name", ["raw_units.csv", "palindromic_lead.csv", "linear_scale.csv"])
def test_colocalisation_finds_the_scale_and_needs_no_strand(name, tmp_path):
    assert mr.colocalise(only(name)).details["h4"] > 0.98
    only(name).save(tmp_path / name)
    found = json.loads(CliRunner().invoke(app, ["mr", str(tmp_path / name), "--coloc", "--json"]).stdout)
    assert found["coloc"]["h4"] == pytest.approx(mr.colocalise(only(name)).details["h4"])
    assert (found["variants"], found["left_out"]) == (len(pd.read_csv(FAULTS / name)), {})


def test_a_disease_fitted_by_a_linear_model_colocalises_as_its_log_odds_do():
    linear, variance = only("linear_scale.csv"), 0.01 * 0.99
    logs = replace(
        linear, beta_outcome=linear.beta_outcome / variance, se_outcome=linear.se_outcome / variance
    )
    assert mr.colocalise(linear).details == pytest.approx(mr.colocalise(logs).details)
    assert mr.colocalise(linear).details["h4"] == pytest.approx(0.986, abs=0.002)
    assert "linear model" in mr.colocalise(linear).message and "log odds" in mr.colocalise(logs).message


@pytest.mark.parametrize(
    ("name", "traits"),
    [
        ("raw_units.csv", {"units.outcome": "SD"}),
        ("raw_units.csv", {"eaf.outcome": np.nan}),
        ("linear_scale.csv", {"units.outcome": "log odds"}),
    ],
)
def test_colocalisation_refuses_a_scale_that_the_errors_contradict(name, traits):
    with pytest.raises(InputError, match="the outcome's scale is unclear"):
        mr.colocalise(replace(only(name), traits=only(name).traits | traits))


@pytest.mark.parametrize("size", [{}, {"n": 400_000}])
def test_colocalisation_asks_for_a_scale_that_could_be_log_odds(size):
    shape, se = 0.9 ** abs(np.arange(100) - 50), (0.42 * 400_000 * 0.0099) ** -0.5
    frame = pd.DataFrame({"SNP": range(100), "beta.exposure": 0.1 * shape, "se.exposure": 0.01})

    def h4(sd_outcome=None, **more):
        columns = {"beta": 3.2 * se * shape, "se": se, "eaf": 0.3} | size | more
        region = from_frame(frame.assign(**{f"{name}.outcome": each for name, each in columns.items()}))
        return mr.colocalise(region, sd_exposure=1, sd_outcome=sd_outcome).details["h4"]

    right = h4(ncase=4000, ncontrol=396_000)
    for mark in ("af_alt_cases", "A1FREQ_CASES", "AF_ctrl", "A1_CASE_FREQ", "Is.SPA"):
        assert h4(**{mark: 0.31}) == right
    assert h4(1.333) == pytest.approx(right, abs=1e-3)
    with pytest.raises(InputError, match=r"outcome's scale is unclear.* for log odds is 1\.333"):
        h4()


def test_colocalisation_of_a_large_region_lowers_its_priors():
    on_exposure, on_outcome = np.random.default_rng(0).normal(0, 0.02, (2, 20_000))
    on_exposure[0], on_outcome[0], errors = 0.2, 0.07, np.full(20_000, 0.02)
    region = mr.SummaryStatistics(list(range(20_000)), on_exposure, errors, on_outcome, errors)
    assert mr.colocalise(region).details == mr.colocalise(region, p1=1 / 20_001, p2=1 / 20_001).details
    assert mr.colocalise(region).details["h4"] == pytest.approx(0.845, abs=1e-3)
