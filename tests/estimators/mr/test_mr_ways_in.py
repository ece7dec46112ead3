"""Every way of giving statistics gets the same checks, and keeps what is known of the variants."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from causalworld import InputError
from causalworld.estimators import mr

ROWS = np.arange(8)
NAMES = [f"rs{row}" for row in ROWS]
RNG = np.random.default_rng(0)
LD = np.corrcoef(RNG.normal(size=(8, 30)))
ORDER = RNG.permutation(8)
EFFECTS = np.linspace(0.1, 0.3, 8) * np.resize([1, -1], 8)
ARRAYS = {
    "beta_exposure": EFFECTS,
    "se_exposure": 0.01 + ROWS / 1000,
    "beta_outcome": 0.5 * EFFECTS,
    "se_outcome": 0.02 + ROWS / 1000,
    "n_outcome": 9000 + ROWS,
}
LOCI = pd.DataFrame({"chromosome": 1, "position": 10**6 + ROWS, "effect_allele": "A", "other_allele": "G"})
EXPOSURE = pd.DataFrame(
    {"SNP": NAMES, "chr": ROWS + 1, "pos": 10**6, "effect_allele": "A", "other_allele": "G"}
    | {"beta": EFFECTS, "se": 0.01}
)
OUTCOME = EXPOSURE.assign(beta=0.5 * EFFECTS)


def made(variants=NAMES, **given):
    return mr.SummaryStatistics(variants, **ARRAYS | given)


def shuffled(values):
    return pd.Series(values, NAMES).iloc[ORDER]


@pytest.fixture
def read(tmp_path):
    def read(*tables, **options):
        paths = [tmp_path / f"{number}.tsv" for number in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            table.to_csv(path, sep="\t", index=False, na_rep="NA")
        return mr.read(*paths, **options)

    return read


def test_what_is_labelled_by_variant_is_aligned():
    right = made(ld=LD, loci=LOCI, traits={"eaf.outcome": 0.3 + ROWS / 50})
    labelled = {name: shuffled(values) for name, values in ARRAYS.items()} | {
        "se_outcome": shuffled(ARRAYS["se_outcome"]).to_dict(),
        "traits": {"eaf.outcome": shuffled(0.3 + ROWS / 50)},
        "ld": pd.DataFrame(LD, NAMES, NAMES).iloc[ORDER, ORDER[::-1]],
    }
    for loci in (LOCI.set_axis(NAMES).iloc[ORDER], LOCI.assign(SNP=NAMES).iloc[ORDER]):
        for found in (made(**labelled, loci=loci), replace(right, **labelled, loci=loci)):
            assert found.to_frame().equals(right.to_frame()) and found.ld == pytest.approx(LD)
    assert right.take(shuffled(ROWS < 3)).variants == ("rs0", "rs1", "rs2")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"beta_outcome": shuffled(EFFECTS).rename({"rs2": "rs9"})}, "one entry for rs2"),
        ({"beta_outcome": shuffled(EFFECTS).rename(str.upper)}, "none is one of the variants"),
        ({"variants": pd.Series(NAMES), "beta_outcome": pd.Series(EFFECTS)[ORDER]}, "different indexes"),
        ({"variants": set(NAMES)}, "no order"),
        ({"ld": LD**2}, "give r, not r²"),
        ({"ld": pd.DataFrame(LD, columns=[f"{name}_A_G" for name in NAMES])}, "do not say which they count"),
        ({"beta_outcome": np.exp(0.5 * EFFECTS)}, "as odds ratios are"),
        ({"beta_outcome": EFFECTS, "traits": {"eaf.exposure": 0.2, "eaf.outcome": 0.8}}, "the other allele"),
        ({"traits": {"units.outcome": "OR"}}, "logs of ratios"),
    ],
)
def test_the_constructor_and_replace_refuse_what_may_be_wrong(given, cause):
    for make in (made, lambda **given: replace(made(ld=LD), **given)):
        with pytest.raises(InputError, match=cause):
            make(**given)


def test_the_constructor_turns_ld_that_counts_the_other_allele():
    signs = np.where(ROWS < 3, -1, 1)
    names = [name + ("_G_A" if sign < 0 else "_A_G") for name, sign in zip(NAMES, signs, strict=True)]
    assert made(loci=LOCI, ld=pd.DataFrame(LD * np.outer(signs, signs), names, names)).ld == pytest.approx(LD)


def test_a_frame_and_a_subset_keep_positions_alleles_and_settled_strands():
    traits = {"eaf.exposure": 0.2, "eaf.outcome": 0.8}
    close = made(loci=LOCI.assign(other_allele="T"), traits=traits)
    with pytest.warns(UserWarning, match="check its effect allele"):
        back = mr.SummaryStatistics.from_frame(close.to_frame())
    assert back.beta_outcome == pytest.approx(close.beta_outcome)
    for each in (back, back.take([5, 1, 2])):
        assert set(each.loci.other_allele) == {"T"}
        with pytest.raises(InputError, match="1 bases apart"):
            mr.ivw(each)


@pytest.mark.parametrize(
    "form",
    [
        *("1-{}-A-G", "chr1.{}.A.G", "X1.{}.A.G", "1:{}A>G", "1:{:,}", "1|{}", "X-{}", "chrXY:{}"),
        *("rs7:1:{}:A:G", "GSA-1:{}", "NC_000001.11:g.{}A>G", "chr1_{}_A_G_b38", "21_{}"),
    ],
)
def test_a_position_is_read_from_any_name_that_has_one(form):
    with pytest.raises(InputError, match="are 1,000 bases apart"):
        mr.ivw(made([form.format(55_000_000 + 1000 * row) for row in ROWS]))


@pytest.mark.parametrize("form", ["M-{}", "1.{}", "AX-1000{}", "VAR_0000{}", "rs1_{}"])
def test_a_serial_number_is_no_position(form):
    assert mr.ivw(made([form.format(row + 1) for row in ROWS])).estimate == pytest.approx(0.5)


def test_independence_that_nothing_shows_is_noted(read):
    frame = made().to_frame()
    assert "8 of 8 variants have no position" in read(frame).notes["independence"]
    assert list(read(frame, clumped=True).notes) == ["alleles"] and read(EXPOSURE, OUTCOME).notes == {}
    with pytest.warns(UserWarning, match="independence: assumed"):
        mr.SummaryStatistics.from_frame(frame)


def test_multivariable_uses_the_ld_of_any_exposure():
    noisy = {"beta_outcome": 0.5 * EFFECTS + ROWS / 100}
    one, other = made(**noisy), made(**noisy, beta_exposure=ROWS / 200, ld=LD)
    assert mr.multivariable({"a": one, "b": other}) == mr.multivariable(
        {"a": replace(one, ld=LD), "b": other}
    )


@pytest.mark.parametrize("column", ["gene", "gene.exposure", "Phenotype", "exposure", "protein"])
def test_proteins_are_not_pooled_and_can_be_chosen(read, column):
    proteins = EXPOSURE.assign(
        **{column: np.where(ROWS < 4, "A", "B")}, beta=np.where(ROWS < 4, 1, -1) * EFFECTS
    )
    shared = pd.concat([EXPOSURE.assign(**{column: "A"}), EXPOSURE.assign(**{column: "B"}, beta=-EFFECTS)])
    one_file = made(beta_exposure=proteins["beta"]).to_frame().assign(**{column: proteins[column]})
    for tables in ((proteins, OUTCOME), (shared, OUTCOME), (one_file,)):
        with pytest.raises(InputError, match="--exposure"):
            read(*tables)
        for name, effect in (("A", 0.5), ("B", -0.5)):
            assert mr.ivw(read(*tables, exposures=[name]).exposures[name]).estimate == pytest.approx(effect)


def test_a_gene_for_each_variant_is_noted(read):
    assert "its 8 genes" in read(EXPOSURE.assign(gene=list("ABCDEFGH")), OUTCOME).notes["gene.exposure"]


def two_sample_mr(table, role):
    marked = table.assign(id="ieu-a-2", mr_keep=True, pval_origin="reported").add_suffix(f".{role}")
    return marked.rename(columns={f"SNP.{role}": "SNP"}).assign(**{role: "a trait"})


FAST_GWA = OUTCOME.rename(columns={"effect_allele": "A1", "other_allele": "A2"}).assign(AF1=0.3, N=9000)
ENDS = {"ci_lower": OUTCOME["beta"] - 0.0196, "ci_upper": OUTCOME["beta"] + 0.0196}


@pytest.mark.parametrize(
    "outcome",
    [
        two_sample_mr(OUTCOME, "outcome"),
        FAST_GWA,
        FAST_GWA.assign(T=OUTCOME["beta"] * 1e4, SE_T=100, P_noSPA=0.1, CONVERGE=1),
        OUTCOME.rename(
            columns={"SNP": "rsids", "effect_allele": "effectAllele", "other_allele": "otherAllele"}
        )
        .assign(Name=[f"chr{row + 1}:1000000:A:G" for row in ROWS], ImpMAF=0.3)
        .assign(minus_log10_pval=(50 * EFFECTS) ** 2 / 4.6 + 1),
        OUTCOME.assign(se=None, **ENDS),
        OUTCOME.assign(se=None, beta=None, odds_ratio=np.exp(OUTCOME["beta"]), **np.exp(pd.DataFrame(ENDS))),
    ],
    ids=["TwoSampleMR", "fastGWA", "fastGWA-GLMM", "deCODE", "an interval", "a ratio's interval"],
)
def test_sound_files_are_read(read, outcome):
    (found,) = read(two_sample_mr(EXPOSURE, "exposure"), outcome).exposures.values()
    assert found.beta_outcome == pytest.approx(0.5 * EFFECTS)
    assert found.se_outcome == pytest.approx([0.01] * 8, rel=1e-4)


def test_unknown_columns_are_named_at_once(read):
    with pytest.raises(InputError, match="unknown column 'this', 'that'"):
        read(EXPOSURE.assign(this=1), OUTCOME.assign(that=1))


def test_a_simulations_positive_ld_is_not_taken_for_squares():
    ld = 0.3 ** abs(ROWS - ROWS[:, None])
    assert made(ld=ld).ld == pytest.approx(ld)
