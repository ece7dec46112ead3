"""What the files do not show is refused, left out or noted, and a copy loses nothing."""

import copy
import json
import pickle
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from causalworld import InputError
from causalworld.estimators import mr

COUNT = 12
ROWS = np.arange(COUNT)
NAMES = [f"rs{row + 1}" for row in ROWS]
SIGNS = np.resize([1, 1, -1], COUNT)
LD = 0.5 ** abs(ROWS[:, None] - ROWS) * np.outer(SIGNS, SIGNS)
EFFECTS = np.linspace(0.1, 0.3, COUNT) * SIGNS
EXPOSURE = pd.DataFrame(
    {"SNP": NAMES, "chr": ROWS + 1, "pos": 10**6, "effect_allele": "A", "other_allele": "G"}
    | {"beta": EFFECTS, "se": 0.01}
)
OUTCOME = EXPOSURE.assign(beta=0.5 * EFFECTS, se=0.02)
BARE, NAMED = (pd.DataFrame(LD, columns=[name + alleles for name in NAMES]) for alleles in ("", "_A_G"))


@pytest.fixture
def saved(tmp_path):
    paths = (tmp_path / f"{number}.tsv" for number in count())

    def saved(table):
        table.to_csv(path := next(paths), sep="\t", index=False)
        return path

    return saved


@pytest.fixture
def read(saved):
    return lambda *tables, ld=None, **options: mr.read(
        *map(saved, tables), ld=None if ld is None else saved(ld), **options
    )


def only(found):
    (statistics,) = found.exposures.values()
    return statistics


def flipped(table):
    other = table.assign(effect_allele=table.other_allele, other_allele=table.effect_allele, beta=-table.beta)
    return pd.concat([other[:3], table[3:]])


def joined(exposure, outcome):
    exposure, outcome = exposure.set_index("SNP"), outcome.set_index("SNP")
    return exposure.add_suffix(".exposure").join(outcome.add_suffix(".outcome")).reset_index()


METHODS = [
    *(mr.ivw, mr.egger, mr.wald_ratio, mr.weighted_median, mr.max_likelihood, mr.debiased_ivw),
    *(mr.cochran_q, mr.steiger, mr.colocalise),
    lambda each: mr.multivariable({"x": each})["x"],
    lambda each: mr.ivw(each.clump()),
]


def answers(statistics):
    for method in METHODS:
        try:
            found = method(statistics)
            yield {name: getattr(found, name, 0) for name in ("estimate", "se")} | found.details
        except InputError:
            yield None


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("seed", "gap", "linkage"), [(0, 900, "ld"), (1, 600_000, "ld"), (2, 900, "clumped"), (3, 600_000, None)]
)
def test_every_copy_gives_every_method_the_same_answer_or_a_refusal(read, tmp_path, seed, gap, linkage):
    noise = np.random.default_rng(seed).normal(size=(2, COUNT)) @ np.linalg.cholesky(LD).T
    shared = {"chr": 1, "pos": 10**6 + gap * ROWS, "other_allele": ["T", *"G" * (COUNT - 1)]}
    exposure = EXPOSURE.assign(**shared, beta=0.01 * (20 * LD[0] + noise[0]), n=24_000, eaf=0.5)
    outcome = OUTCOME.assign(**shared, beta=0.02 * (7 * LD[0] + noise[1]), n_cases=5000, n_controls=45_000)
    outcome = flipped(outcome.assign(prevalence=0.1, units="log odds"))
    ld = NAMED if linkage == "ld" else None
    right = only(read(exposure, outcome, ld=ld, clumped=linkage == "clumped"))
    assert right.unsigned.variants == ("rs1",)
    assert mr.colocalise(right).details != pytest.approx(mr.colocalise(replace(right, unsigned=None)).details)

    right.save(tmp_path / "saved.csv")
    given = {"ld": None if ld is None else right.ld, "clumped": right.clumped}
    whole = [
        *(copy.deepcopy(right), pickle.loads(pickle.dumps(right)), replace(right)),
        *(right.take(range(len(right))), right.take(right.to_frame()["se.outcome"] > 0)),
        mr.SummaryStatistics.from_frame(right.to_frame(), **given),
    ]
    for columns, suffix in (("gwas-ssf", "tsv"), ("regenie", "regenie")):
        right.export(folder := tmp_path / columns, columns)
        paths = folder / f"exposure.{suffix}", folder / f"outcome.{suffix}"
        whole.append(only(mr.read(*paths, ld=folder / "ld.csv")))
    partial = [only(mr.read(tmp_path / "saved.csv")), mr.SummaryStatistics.from_frame(right.to_frame())]
    partial.append(only(mr.read(*paths)))
    partial.append(mr.SummaryStatistics.from_frame(partial[0].take(range(len(right))).to_frame()))
    expected = list(answers(right))
    assert None not in expected
    for each in whole + partial:
        for method, found, wanted in zip(METHODS, answers(each), expected, strict=True):
            if found is not None or each in whole or method is mr.colocalise:
                assert found == pytest.approx(wanted, rel=1e-3, abs=1e-6, nan_ok=True)
    assert right.take(right.to_frame()["SNP"] != "rs1").unsigned is None


def test_export_refuses_to_lose_a_settled_strand(read, tmp_path):
    frame = joined(EXPOSURE.assign(other_allele="T", eaf=0.2), OUTCOME.assign(other_allele="T", eaf=0.8))
    with pytest.raises(InputError, match="rs1 is palindromic"):
        only(read(frame.assign(action=1))).export(tmp_path / "pair")


def test_ld_without_alleles_is_noted_or_refused(read):
    assert list(read(EXPOSURE, OUTCOME, ld=BARE).notes) == ["LD alleles"]
    assert not read(EXPOSURE, flipped(OUTCOME), ld=NAMED).notes
    with pytest.warns(UserWarning, match="LD alleles"):
        mr.SummaryStatistics.from_frame(joined(EXPOSURE, OUTCOME), ld=LD)
    with pytest.raises(InputError, match="names no allele of rs1"):
        read(EXPOSURE, flipped(OUTCOME), ld=BARE)
    for ld in (LD, BARE):
        with pytest.raises(InputError, match="names no allele of rs1"):
            mr.SummaryStatistics.from_frame(joined(EXPOSURE, flipped(OUTCOME)), ld=ld)


@pytest.mark.parametrize("order", [["a", "b"], ["b", "a"]])
def test_exposures_that_count_different_alleles_need_ld_that_names_them(read, order):
    other = EXPOSURE.assign(beta=EFFECTS[::-1] * SIGNS * SIGNS[::-1], gene="b")
    both = pd.concat([EXPOSURE.assign(gene="a"), flipped(other)])
    rows = pd.concat([joined(EXPOSURE, OUTCOME).assign(exposure="a")])
    rows = pd.concat(
        [rows, joined(flipped(other.drop(columns="gene")), flipped(OUTCOME)).assign(exposure="b")]
    )
    for tables in ((both, OUTCOME), (rows,)):
        with pytest.raises(InputError, match="signs of its LD are unknown"):
            read(*tables, ld=BARE, exposures=order)
        found = mr.multivariable(read(*tables, ld=NAMED, exposures=order).exposures)
        assert (found["a"].estimate, found["b"].estimate) == pytest.approx((0.5, 0), abs=1e-9)


def test_a_matrix_without_a_negative_entry_is_not_known_to_be_r(read):
    tables = EXPOSURE.assign(beta=abs(EFFECTS)), OUTCOME
    assert "may be r²" in read(*tables, ld=NAMED**2).notes["LD signs"]
    with pytest.warns(UserWarning, match="may be r²"):
        replace(only(read(*tables)), ld=LD**2)


def test_nearly_singular_ld_is_noted(read):
    ld = NAMED * 0 + (0.995 + 0.005 * np.eye(COUNT)) * np.outer(SIGNS, SIGNS)
    assert list(read(EXPOSURE, OUTCOME, ld=ld).notes) == ["singular LD"]


RATIOS = np.exp(OUTCOME.beta)
P = 2 * stats.norm.sf(abs(OUTCOME.beta / OUTCOME.se))
INTERVAL = {"ci_lower": RATIOS * np.exp(-1.96 * 0.02), "ci_upper": RATIOS * np.exp(1.96 * 0.02)}
AS_RATIOS = OUTCOME.drop(columns=["beta", "se"]).assign(odds_ratio=RATIOS)


@pytest.mark.parametrize("check", [{"p": P}, {"p": [f"{each:.2g}" for each in P]}, INTERVAL])
def test_the_error_of_an_odds_ratio_is_refused(read, check):
    assert not read(EXPOSURE, AS_RATIOS.assign(se=0.02, **check)).notes
    with pytest.raises(InputError, match="error of the ratio"):
        read(EXPOSURE, AS_RATIOS.assign(se=0.02 * RATIOS, **check))


def test_p_may_differ_by_rounding_or_a_t_test_and_is_otherwise_noted(read):
    z = abs(OUTCOME.beta / 0.0213)
    precise = OUTCOME.assign(se=0.0213)
    assert not read(EXPOSURE, precise.assign(p=2 * stats.t.sf(z, 48), n=50)).notes
    assert not read(
        EXPOSURE, AS_RATIOS.assign(se=0.0213, p=2 * stats.norm.sf(z)).round({"odds_ratio": 2})
    ).notes
    assert (
        "does not fit"
        in read(EXPOSURE, precise.assign(p=2 * stats.norm.sf(z / 1.1), n=9000)).notes["p.outcome"]
    )
    assert "ratio's log" in read(EXPOSURE, AS_RATIOS.assign(se=0.02)).notes["se.outcome"]


def test_an_interval_stands_in_for_the_column_of_errors(read):
    outcome = AS_RATIOS.assign(**INTERVAL)
    for tables in ((EXPOSURE, outcome), (joined(EXPOSURE, outcome),)):
        assert only(read(*tables)).se_outcome == pytest.approx(0.02, rel=1e-4)


@pytest.mark.parametrize(
    ("names", "advice"),
    [
        ({"se": "slope_se"}, "its standard error se"),
        ({"SNP": "rs", "pos": "ps"}, "column of names SNP.*rs, chr"),
    ],
)
def test_a_refusal_says_what_to_rename(read, names, advice):
    with pytest.raises(InputError, match=advice):
        read(EXPOSURE, OUTCOME.rename(columns=names))


def test_swapped_indels_that_share_only_a_position_are_left_out(read):
    exposure = EXPOSURE.assign(other_allele=["AT", *"G" * (COUNT - 1)])
    outcome = flipped(OUTCOME.assign(other_allele=exposure.other_allele))
    places = {"SNP": [f"{row + 1}:1000000" for row in ROWS]}
    for name, tables in (
        ("rs1", (exposure, outcome.drop(columns="SNP"))),
        ("1:1000000", (exposure.drop(columns="SNP"), outcome.drop(columns="SNP"))),
        ("1:1000000", (joined(exposure.assign(**places), outcome.assign(**places)),)),
    ):
        found = read(*tables)
        assert list(found.left_out) == [name] and "two indels" in found.left_out[name]
        assert len(only(found)) == COUNT - 1 and only(found).unsigned is None
    assert "one indel" in read(exposure, outcome).notes["rs1"]


def test_effects_without_alleles_are_noted(read):
    assert list(read(joined(EXPOSURE, OUTCOME[["SNP", "beta", "se"]])).notes) == ["alleles"]


def test_a_region_of_only_significant_variants_gets_a_caution(read):
    for effects, is_filtered in ((EFFECTS, True), (EFFECTS * (ROWS > 0), False)):
        tables = (each.assign(chr=1, pos=ROWS + 1, beta=effects) for each in (EXPOSURE, OUTCOME))
        found = mr.colocalise(only(read(*tables)), sd_exposure=1, sd_outcome=1)
        assert ("filtered out" in found.message) == is_filtered


@pytest.mark.parametrize("ld", [None, 0.5 ** abs(np.subtract.outer(*[np.arange(400)] * 2))])
@pytest.mark.filterwarnings("ignore:LD signs")
def test_the_conditional_f_of_exposures_in_proportion_is_one(ld):
    random, errors = np.random.default_rng(0), np.full(400, 0.01)
    root, effects = np.linalg.cholesky(np.eye(400) if ld is None else ld), random.normal(0, 0.1, (2, 400))

    def strength(*truths):
        drawn = [truth + errors * (root @ random.normal(size=400)) for truth in truths]
        made = [mr.SummaryStatistics(range(400), each, errors, effects[0], errors, ld=ld) for each in drawn]
        return mr.multivariable(dict(zip("ab", made, strict=True)))["a"]

    weak, strong = strength(effects[0], 2 * effects[0]), strength(*effects)
    assert weak.details["conditional_f"] == pytest.approx(1, abs=4 * np.sqrt(2 / 399))  # 4 standard errors
    assert "weak instruments" in weak.message and not strong.message


def test_the_command_shows_f_and_weak_instruments(saved, cli):
    other = EXPOSURE.assign(beta=EFFECTS + np.resize([0.01, -0.01], COUNT), gene="b")
    pair = saved(pd.concat([EXPOSURE.assign(gene="a"), other])), saved(OUTCOME)
    assert (
        "a: weak instruments (conditional F" in cli("mr", *pair, "--exposure", "a", "--exposure", "b").stdout
    )
    strength = json.loads(cli("mr", *pair, "--exposure", "a", "--json").stdout)["ivw"]["f_statistic"]
    assert f"{strength:.1f}" in cli("mr", *pair, "--exposure", "a").stdout
