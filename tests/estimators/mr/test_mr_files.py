import gzip
import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from causalworld import InputError
from causalworld.estimators import mr

HEADER = "SNP,beta.exposure,se.exposure,beta.outcome,se.outcome"
ALLELES = "effect_allele.exposure,other_allele.exposure,effect_allele.outcome,other_allele.outcome"
SAVED_AS = {
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned with spaces": lambda text: text.replace(",", "   "),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")),
    "a BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "other letter case": lambda text: text.replace(HEADER, HEADER.title().replace(".", "_")),
    "a title and empty rows": lambda text: f"Table 1, instruments\n\n{text},,,,,,\n\n",
    "NA in a spare column": lambda text: text.replace("\n", ",NA\n").replace("NA", "eaf.exposure", 1),
    "a header behind # and a space": lambda text: "# " + text.replace(",", " "),
    "comments, one of which lists the columns": lambda text: f"##source\n# columns,{HEADER}\n{text}# end\n",
    "a wrapped note": lambda text: text.replace("\n", ',"one, two\nthree"\n').replace(
        '"one, two\nthree"', "note", 1
    ),
    "R's row names": lambda text: re.sub(r"\n(?=.)", '\n"1"\t', text.replace(",", "\t")),
}


def saved(folder, text, name="statistics.csv"):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return folder / name


def frame_of(path, **options):
    return mr.read(path, **options).exposures["exposure"].to_frame()


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, statistics, form):
    text = SAVED_AS[form](statistics.to_frame().to_csv(index=False))
    assert frame_of(saved(tmp_path, text)).equals(statistics.to_frame())


def test_gzip_reads_the_same_and_a_cut_one_is_refused(tmp_path, statistics):
    packed, path = gzip.compress(statistics.to_frame().to_csv().encode()), tmp_path / "statistics.csv.gz"
    path.write_bytes(packed)
    assert frame_of(path).equals(statistics.to_frame())
    for damaged in (packed[:-30], packed[:10] + b"\xff" * 40 + packed[50:], b"plain text"):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            mr.read(path)


def test_a_variant_with_na_or_marked_as_unwanted_is_left_out_by_name(tmp_path):
    found = mr.read(saved(tmp_path, f"{HEADER},mr_keep\na,1,1,1,1,TRUE\nb,1,1,NA,1,TRUE\nc,1,1,1,1,FALSE\n"))
    assert found.exposures["exposure"].variants == ("a",)
    assert found.left_out == {"b": "beta.outcome is missing", "c": "mr_keep is false"}


def test_an_outcome_given_for_the_other_allele_is_turned_round(tmp_path):
    path = saved(
        tmp_path,
        f"{HEADER},{ALLELES}\na,1,1,2,1,A,G,g,a\nb,1,1,3,1,T,C,TRUE,C\nc,1,1,4,1,A,G,T,C\nd,1,1,5,1,A,G,C,T",
    )
    assert frame_of(path)["beta.outcome"].tolist() == [-2, 3, 4, -5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        ("SNP,beta.exposure,se.exposure,beta.outcome\na,1,1,1", "no column called se.outcome"),
        (f"{HEADER},SNP\na,1,1,1,1,b", "more than one column is called SNP"),
        (f"{HEADER}\na,1,1,1,1\nb,1,<0.01,1,1", "line 3: se.exposure is '<0.01'"),
        (f"{HEADER}\na,0,5,1,1,1", "line 2: 6 fields"),
        (f"{HEADER}\na,1,1,1,1\na,2,1,1,1", "line 3: variant a appears more than once"),
        (f"{HEADER}\na,1,1,1,0", "variant a: se.outcome is 0"),
        (f"{HEADER}\na,NA,1,1,1", "no usable variant"),
        (f"{HEADER},samplesize.outcome\na,1,1,1,1,12.345", "ambiguous"),
        (f"{HEADER},{ALLELES}\na,1,1,1,1,A,T,T,A", "no usable variant .a: palindromic"),
        (f"{HEADER},{ALLELES}\na,1,1,1,1,A,-,A,G", "variant a is A/- .* harmonise"),
        (f"{HEADER},{ALLELES}\na,1,1,1,1,A,G,T,", "variant a is A/G .* harmonise"),
        (f"{HEADER},mr_keep\na,1,1,1,1,FALSCH", "line 2: mr_keep is 'FALSCH', not TRUE or FALSE"),
        (f"{HEADER},eaf.outcome\na,1,1,1,1,35", "line 2: eaf.outcome is '35', which is not between"),
        (f"{HEADER},units.exposure\na,1,1,1,1,SD\nb,1,1,1,1,mg/dL", "line 3: .* in one unit"),
        (f"{HEADER},units.outcome\na,1,1,1,1,odds ratio", "must be logs of ratios"),
        (f'{HEADER},note\na,1,1,1,1,"lead\nb,1,1,1,1,5"\nc,1,1,1,1,', "line 2 opens a quote"),
        (f"a,1,1,1,1\n{HEADER}\nb,1,1,1,1", "line 1: a row above the header"),
        (f"{HEADER},outcome\na,1,1,1,1,chd\na,1,1,1,1,stroke", "2 outcomes; choose with --outcome"),
        pytest.param(f"{HEADER}\n" + "a,1,1,1,1\n" * 20_001, "more than 20,000 rows", id="too long"),
    ],
)
def test_a_bad_file_gets_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        mr.read(saved(tmp_path, text))


@pytest.mark.parametrize("row_names", [True, False])
def test_ld_is_matched_to_the_variants_by_name(tmp_path, statistics, row_names):
    ld = np.corrcoef(np.random.default_rng(0).standard_normal((13, 50)))
    names = [*statistics.variants, "spare"]
    matrix = pd.DataFrame(ld, names, names).iloc[::-1, ::-1].to_csv(index=row_names)
    found = mr.read(saved(tmp_path, statistics.to_frame().to_csv()), ld=saved(tmp_path, matrix, "ld.csv"))
    assert found.exposures["exposure"].ld == pytest.approx(ld[:12, :12])


TWO = f"{HEADER}\na,1,1,1,1\nb,2,1,1,1\n"


@pytest.mark.parametrize(
    "matrix",
    [
        "b,a,SNP,note\n0.3,1,a,lead\n1,0.3,b,\n1.3,1.3,Total,",
        ",a,b\n0,1,0.3\n1,0.3,1",
        '"";"a";"b"\n"1";1;0,3\n"2";0,3;1',
    ],
)
def test_ld_may_have_other_rows_and_columns_or_numbered_rows(tmp_path, matrix):
    found = mr.read(saved(tmp_path, TWO), ld=saved(tmp_path, matrix, "ld.csv"))
    assert found.exposures["exposure"].ld.tolist() == [[1, 0.3], [0.3, 1]]


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ("a,b\n1,NA\n0.3,1", "line 2: the LD with b is missing"),
        ("a,b\n#DIV/0!,0.3\n0.3,1", "line 2: a is '#DIV/0!'"),
        ("SNP,a,b\na,1,0.3\nc,0.3,1", "must be square, or have a column that names every"),
        ("SNP,a,b\na,1,0.3\nb,0.3,1\nb,0.2,1", "line 4: a second row"),
        ("a,b\n1,0.3\n0.2,1", "must be symmetric"),
        ("a_A_G,b_C_T\n1,0.3\n0.3,1", "the statistics do not say which they count"),
    ],
)
def test_a_bad_ld_matrix_gets_its_cause(tmp_path, matrix, cause):
    with pytest.raises(InputError, match=cause):
        mr.read(saved(tmp_path, TWO), ld=saved(tmp_path, matrix, "ld.csv"))


def test_the_command_prints_json_without_loading_jax(tmp_path, statistics):
    path = saved(tmp_path, statistics.take([0, 1]).to_frame().to_csv())
    command = [sys.executable, "-X", "importtime", "-m", "causalworld", "mr", path, "--json"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    document = json.loads(run.stdout)
    assert document["ivw"]["estimate"] == mr.ivw(statistics.take([0, 1])).estimate
    assert (document["egger"]["status"], document["egger"]["estimate"]) == ("not_applicable", None)
    assert "pandas" in run.stderr
    assert not re.search(r"\| +jax$", run.stderr, re.MULTILINE)


def test_the_command_does_multivariable_mr_when_asked(tmp_path, statistics, cli):
    exposures = {"ldl": statistics, "hdl": replace(statistics, beta_exposure=np.linspace(-0.1, 0.1, 12))}
    table = pd.concat(each.to_frame().assign(exposure=name) for name, each in exposures.items())
    path = saved(tmp_path, table.to_csv())
    assert "2 exposures; choose with --exposure" in cli("mr", path).stderr
    printed = cli("mr", path, "--exposure", "ldl", "--exposure", "hdl").stdout
    assert re.search(rf"ldl +{mr.multivariable(exposures)['ldl'].estimate:.4g}", printed)
