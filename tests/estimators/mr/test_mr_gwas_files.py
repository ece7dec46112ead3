"""Files as GWAS tools write them, and what their positions rule out."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from causalworld import InputError
from causalworld.estimators import mr

COUNT = 12
ROWS = np.arange(COUNT)
EFFECTS = np.linspace(0.1, 0.3, COUNT) * np.resize([1, -1], COUNT)
EXPOSURE = pd.DataFrame(
    {"chromosome": ROWS + 12, "base_pair_location": 10**6 * (ROWS + 1), "effect_allele": "A"}
    | {"other_allele": "G", "beta": EFFECTS, "standard_error": 0.01, "rsid": [f"rs{row}" for row in ROWS]}
)
OUTCOME = EXPOSURE.assign(beta=0.5 * EFFECTS)
SWAPPED = OUTCOME.assign(effect_allele="G", other_allele="A", beta=-OUTCOME["beta"])
CLOSE = {"chromosome": 1, "base_pair_location": 10**6 + 10**4 * ROWS}
NOWHERE = {"chromosome": None, "base_pair_location": None}


def written_by(tool, table):
    chromosome, position, ea, oa, beta, se, name = (table[column] for column in EXPOSURE)
    ref, alt = ea.where(ROWS % 2 == 0, oa), oa.where(ROWS % 2 == 0, ea)
    plink = {
        "#CHROM": chromosome,
        "POS": position,
        "ID": name,
        "REF": ref,
        "ALT": alt,
        "A1": ea,
        "OBS_CT": 9000,
    }
    catalog = {"hm_rsid": name, "hm_effect_allele": ea, "hm_other_allele": oa, "hm_beta": beta, "hm_code": 11}
    columns = {
        "GWAS-SSF": dict(table),
        "odds ratios": dict(table) | {"beta": None, "odds_ratio": np.exp(beta)},
        "harmonised": catalog
        | {"effect_allele": oa, "other_allele": ea, "beta": -beta, "standard_error": se},
        "only harmonised": catalog | {"effect_allele": oa, "beta": None, "standard_error": se},
        "PLINK": plink | {"TEST": "ADD", "BETA": beta, "SE": se},
        "PLINK logistic": plink
        | {"OMITTED": oa, "FIRTH?": "N", "CASE_ALLELE_CT": 600, "OR": np.exp(beta), "LOG(OR)_SE": se},
        "PLINK 1": {
            "CHR": chromosome,
            "SNP": name,
            "BP": position,
            "A1": ea,
            "NMISS": 9000,
            "BETA": beta,
            "SE": se,
        },
        "regenie": {"CHROM": chromosome, "GENPOS": position, "ID": name, "ALLELE0": oa, "ALLELE1": ea}
        | {"BETA": beta, "SE": se},
        "BOLT-LMM": {
            "SNP": name,
            "CHR": chromosome,
            "BP": position,
            "GENPOS": 0.5,
            "ALLELE1": ea,
            "ALLELE0": oa,
        }
        | {"CHISQ_LINREG": 1, "P_LINREG": 0.3, "BETA": beta, "SE": se},
        "METAL": {"MarkerName": name, "Allele1": ea.str.lower(), "Allele2": oa.str.lower(), "Effect": beta}
        | {
            "StdErr": se,
            "log(P)": stats.chi2.logsf((beta / se) ** 2, 1) / np.log(10),
            "Direction": "+-",
            "logHetP": -1,
        },
        "SAIGE": {"CHR": chromosome, "POS": position, "MarkerID": name, "Allele1": oa, "Allele2": ea}
        | {"AC_Allele2": 900, "BETA": beta, "SE": se, "Tstat": beta / se**2, "varT": se**-2, "varTstar": 1},
        "FinnGen": {"#chrom": chromosome, "pos": position, "ref": oa, "alt": ea, "rsids": name, "beta": beta}
        | {"sebeta": se, "af_alt": 0.5, "af_alt_cases": 0.5},
    }
    return pd.DataFrame(columns[tool]) if tool else list(columns)


@pytest.fixture
def saved(tmp_path):
    def save(*tables, suffix="tsv"):
        paths = [tmp_path / f"{number}.{suffix}" for number in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            table.to_csv(path, sep="\t", index=False, na_rep="NA")
        return paths

    return save


def joined(exposure, outcome):
    parts = EXPOSURE["rsid"].rename("SNP"), exposure.add_suffix(".exposure"), outcome.add_suffix(".outcome")
    return pd.concat(parts, axis=1)


def only(*paths, **options):
    return mr.read(*paths, **options).exposures["exposure"]


def assert_whole(*paths):
    found = mr.read(*paths)
    statistics = found.exposures["exposure"]
    assert found.left_out == {}
    assert statistics.beta_outcome / statistics.beta_exposure == pytest.approx([0.5] * COUNT)


def named_by_place(table):
    return table.assign(rsid=[f"chr{c}_{p}_{o}_{e}" for c, p, e, o in table.iloc[:, :4].to_numpy()])


@pytest.mark.parametrize("tool", written_by(None, OUTCOME))
def test_each_tools_effect_allele_is_known_in_one_file_and_in_two(saved, tool):
    for outcome in (OUTCOME, SWAPPED):
        tables = written_by("METAL", EXPOSURE), written_by(tool, outcome)
        assert_whole(*saved(*tables))
        assert_whole(*saved(joined(*tables)))
    assert_whole(*saved(written_by(tool, EXPOSURE), SWAPPED))
    by_r = written_by(tool, SWAPPED).rename(columns=lambda name: re.sub(r"\W", ".", name.replace("#", "X#")))
    assert_whole(*saved(EXPOSURE, by_r))


@pytest.mark.parametrize("marks", [{"AC_Allele2": None}, {"Direction": "+", "AC_Allele2": 900}])
def test_an_effect_allele_in_doubt_is_refused(saved, marks):
    outcome = written_by("SAIGE", SWAPPED).assign(**marks).dropna(axis=1)
    with pytest.raises(InputError, match=r"Allele1\.outcome may be the effect allele or the other"):
        only(*saved(joined(written_by("METAL", EXPOSURE), outcome)))
    with pytest.raises(InputError, match="do not show which tool wrote it"):
        only(*saved(EXPOSURE, outcome))


def test_only_a_variants_additive_test_is_read(saved):
    plink = written_by("PLINK", OUTCOME)
    assert_whole(*saved(EXPOSURE, pd.concat([plink.assign(TEST="ADD-INT_SNP", BETA=9), plink])))
    assert_whole(*saved(pd.concat(joined(EXPOSURE, each) for each in (plink, plink.assign(TEST="age")))))
    with pytest.raises(InputError, match="ADD is not the whole effect"):
        only(*saved(EXPOSURE, pd.concat([plink, plink.assign(TEST="ADDxage")])))


@pytest.mark.parametrize(
    ("exposure", "outcome"),
    [
        (EXPOSURE, OUTCOME.assign(rsid=OUTCOME["rsid"].where(ROWS > 4))),
        (EXPOSURE, pd.concat([OUTCOME[:3], named_by_place(OUTCOME)[3:].assign(**NOWHERE)])),
        (named_by_place(EXPOSURE), named_by_place(pd.concat([OUTCOME[:6], SWAPPED[6:]]))),
        (EXPOSURE, OUTCOME.assign(rsid=None, chromosome=[*range(12, 23), "chrX"])),
        (EXPOSURE, OUTCOME.assign(rsid=None, base_pair_location=[f"{row + 1},000,000" for row in ROWS])),
        (EXPOSURE, pd.concat([OUTCOME.assign(effect_allele="C", beta=9), SWAPPED])),
        (EXPOSURE.assign(**NOWHERE), OUTCOME.assign(SNP=ROWS, rsid="rs99," + OUTCOME["rsid"])),
    ],
    ids=["no rsID", "mixed names", "allele order", "23 and X", "thousands", "third alleles", "several names"],
)
def test_each_variant_is_matched_by_name_or_else_by_position(saved, exposure, outcome):
    assert_whole(*saved(exposure, outcome))


@pytest.mark.parametrize(
    ("outcome", "reason"),
    [
        (OUTCOME[1:], "has no row for it"),
        (pd.concat([OUTCOME, OUTCOME[:1]]), "several rows for it"),
        (OUTCOME.replace("rs0", "rs99"), "but another rsID at its position"),
        (OUTCOME.replace("rs0", "").assign(base_pair_location=10**6), "of another build"),
    ],
)
def test_a_variant_that_is_not_matched_gets_the_true_reason(saved, outcome, reason):
    ((variant, found),) = mr.read(*saved(EXPOSURE, outcome)).left_out.items()
    assert variant == "rs0" and found.endswith(reason)


def test_several_traits_and_chance_matches_of_position_are_refused(saved):
    with pytest.raises(InputError, match="several traits or genes"):
        only(*saved(pd.concat([EXPOSURE.assign(gene="A"), EXPOSURE[:4].assign(gene="B", beta=1)]), OUTCOME))
    ours = pd.concat([EXPOSURE] * 5).assign(rsid=None, base_pair_location=10**6 * np.arange(1, 61))
    theirs = ours.assign(base_pair_location=ours["base_pair_location"] + np.arange(60))
    with pytest.raises(InputError, match="builds may differ"):
        only(*saved(ours, theirs))


def test_a_long_outcome_is_searched(saved):
    others = OUTCOME.sample(50_000, replace=True, random_state=0).assign(
        rsid=[f"rs{row}" for row in range(99, 50_099)], base_pair_location=np.arange(50_000) + 10**8
    )
    wanted = pd.concat([SWAPPED[:4].assign(**NOWHERE), named_by_place(OUTCOME)[4:].assign(**NOWHERE)])
    assert_whole(*saved(EXPOSURE, pd.concat([others, wanted]), suffix="tsv.gz"))
    with pytest.raises(InputError, match="line 50013: 8 fields"):
        paths = saved(EXPOSURE, pd.concat([others, wanted]))
        paths[1].write_text(paths[1].read_text().rstrip() + "\tmore")
        only(*paths)


@pytest.mark.parametrize("form", ["two files", "one file", "names", "saved"])
def test_close_variants_are_not_taken_to_be_independent(saved, cli, tmp_path, form):
    exposure, outcome = EXPOSURE.assign(**CLOSE), OUTCOME.assign(**CLOSE)
    paths = saved(exposure, outcome) if form == "two files" else saved(joined(exposure, outcome))
    if form == "names":
        names = [f"1:{position}:A:G" for position in CLOSE["base_pair_location"]]
        paths = saved(only(*paths).to_frame().assign(SNP=names))
    elif form == "saved":
        only(*paths).save(tmp_path / "again.csv")
        paths = [tmp_path / "again.csv"]
    close, clumped = only(*paths), only(*paths, clumped=True)
    methods = mr.ivw, mr.egger, mr.weighted_median, mr.max_likelihood, mr.debiased_ivw, mr.cochran_q
    for method in (*methods, mr.SummaryStatistics.clump, lambda each: mr.multivariable({"x": each})):
        with pytest.raises(InputError, match=r"10,000 bases apart.* --clumped"):
            method(close)
        method(clumped)
    assert mr.wald_ratio(close).estimate == pytest.approx(0.5) and mr.colocalise(close).status == "ok"
    assert mr.ivw(replace(close, ld=np.eye(COUNT)).clump()) == mr.ivw(clumped)
    assert "give --ld" in cli("mr", *paths).stderr
    assert json.loads(cli("mr", *paths, "--clumped", "--json").stdout)["variants"] == COUNT


def test_close_variants_that_cannot_matter_are_noted(saved):
    exposure, outcome = EXPOSURE.copy(), OUTCOME.copy()
    exposure.loc[1, list(CLOSE)] = outcome.loc[1, list(CLOSE)] = 12, 10**6 + 500
    found = mr.read(*saved(exposure, outcome))
    assert found.notes == {"rs1": "taken as independent of rs0, 500 bases away"}
    assert mr.ivw(found.exposures["exposure"]).estimate == pytest.approx(0.5)


def test_the_command_clumps_a_few_variants_that_copy_each_other(saved, cli):
    ld = pd.DataFrame(np.kron(np.eye(6), [[1, -1], [-1, 1]]), columns=EXPOSURE["rsid"])
    *pair, matrix = saved(EXPOSURE, OUTCOME, ld)
    done = cli("mr", *pair, "--ld", matrix, "--json")
    assert json.loads(done.stdout)["variants"] == 6 and "singular" in done.stderr


@pytest.mark.parametrize(
    ("places", "cause"), [({}, "on 12 chromosomes"), ({"chromosome": 1}, "span 11.0 Mb")]
)
def test_colocalisation_takes_one_region(saved, places, cause):
    with pytest.raises(InputError, match=cause):
        mr.colocalise(only(*saved(EXPOSURE.assign(**places), OUTCOME.assign(**places))))


@pytest.mark.parametrize("effects", [EFFECTS, abs(EFFECTS)])
@pytest.mark.parametrize("alleles", ["", "_A_G", np.resize(["_A_G", "_G_A"], COUNT)])
def test_weak_squared_correlations_are_refused(saved, effects, alleles):
    ld = pd.DataFrame(np.corrcoef(np.random.default_rng(0).normal(size=(COUNT, 40))))
    ld.columns = EXPOSURE["rsid"] + alleles
    *pair, signed, squared, unsigned = saved(EXPOSURE.assign(beta=effects), OUTCOME, ld, ld**2, ld.abs())
    signs = np.where(ld.columns.str.endswith("G_A"), -1, 1)
    assert only(*pair, ld=signed).ld == pytest.approx(ld.to_numpy() * np.outer(signs, signs))
    for path in (squared, unsigned):
        with pytest.raises(InputError, match="give r, not r²"):
            only(*pair, ld=path)


def test_ld_must_fit_the_effects_of_a_region(saved):
    ld = pd.DataFrame(0.9 ** abs(ROWS - ROWS[:, None]), columns=EXPOSURE["rsid"] + "_A_G")
    exposure, signs = EXPOSURE.assign(beta=0.3 * 0.9**ROWS), np.where(ROWS % 4 == 2, -1, 1)
    *pair, right, squared, miscounted = saved(exposure, OUTCOME, ld, ld**2, ld * np.outer(signs, signs))
    assert only(*pair, ld=right).ld == pytest.approx(ld.to_numpy())
    for path, cause in (
        (squared, "fit the square roots"),
        (miscounted, "effects on the exposure contradict"),
    ):
        with pytest.raises(InputError, match=cause):
            only(*pair, ld=path)
    with pytest.raises(InputError, match="fit the square roots"):
        mr.SummaryStatistics.from_frame(joined(exposure, OUTCOME), ld=ld.to_numpy() ** 2)
