import os

import numpy as np
import pytest
from benchmark.rubric.desk import (
    D1,
    D2,
    RIGHT_REJECTIONS,
    C,
    claims,
    warned,
)

from causalworld.benchmark.rubric import score


def assert_fails_alone(result, cause):
    assert (result.status, result.phenotype_construction, result.TOTAL) == ("ok", 0, 50)
    assert result.phenotype_correlation is None
    assert cause in result.phenotype_cause


@pytest.mark.parametrize(
    ("baseline", "r", "expected"),
    [
        (0.4, 0.625, 5),
        (0.4, -0.625, 5),
        (0.4, 0.3, 0),
        (0.4, 0.95, 10),
        (0.85, 0.851, 10),
        (0.9, 0.89, 0),
        (0.9, 0.91, 10),
        (0.8499995, 0.8499996, 10),
        (None, 0.425, 5),
        (None, -0.9, 10),
    ],
)
def test_points_follow_r_over_the_evaluation_mask(desk, baseline, r, expected):
    desk.seal(baseline=baseline)
    result = desk.hand_in_phenotype(desk.table(desk.correlated(r)))
    assert result.phenotype_correlation == pytest.approx(r, abs=1e-12)
    assert (result.phenotype_construction, result.TOTAL) == (expected, 50 + expected)
    assert (result.phenotype_coverage, result.phenotype_cause, result.warnings) == (1, None, ())


def test_a_world_with_no_baseline_file(desk):
    (desk.sealed / "phenotype_baseline.json").unlink()
    assert desk.hand_in_phenotype(desk.table(desk.correlated(0.425))).phenotype_construction == 5


def test_a_perfect_answer_scores_100(desk):
    desk.hand_in_phenotype(desk.table(desk.liability))
    assert desk.hand_in(drivers=claims(D1, D2, C), rejected_decoys=RIGHT_REJECTIONS, tested=[C]).TOTAL == 100


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("\ufeffsubject_id,phenotype\r\n", "{id},{value}\r\n"),
        ("\ufeff", "{id},{value}\n"),
        ("", "{id},{value}\r"),
        ("ID;Wert\n", "{id};{comma}\n"),
        ("id;value\n", "{id};{value}\n"),
        ("id\tvalue\n", "{id}\t{comma}\n"),
        ("id value\n", "  {id}   {value} \n"),
        ("id , value\n", " {id} , {value} \n"),
        ("\n,,\nid,value,\n", "{id},{value},\n\n,,\n"),
        (",subject_id,phenotype\n", "{n},{id},{value}\n"),
        ('"id","value"\n', '"{n}","{id}","{value}"\n'),
        ('id,"wrapped\nheader"\n', '{id}, "{comma}"\n'),
        ("FID IID value\n", "{id} {id} {value}\n"),
        (",0\n", "{id},{value:.17E}\n"),
    ],
)
def test_another_layout_scores_as_the_clean_file(desk, header, row):
    values = desk.correlated(0.625)
    clean = desk.hand_in_phenotype(desk.table(values))
    assert clean.phenotype_construction == 5
    assert desk.hand_in_phenotype(desk.table(values, row, header)) == clean


def test_case_order_and_the_headers_encoding_do_not_matter(desk):
    rows = desk.table(desk.correlated(0.625), header="").lower().splitlines()
    result = desk.hand_in_phenotype("\n".join(["id,Größe", *reversed(rows)]), encoding="cp1252")
    assert result.phenotype_correlation == pytest.approx(0.625)


@pytest.mark.parametrize("gap", ["", "NA", "nan", "inf", "-1e999", "#DIV/0!", "n/a", "."])
def test_it_needs_more_than_50_finite_values(desk, gap):
    def with_values_for(count):
        first = len(desk.mask) - 4 * count
        return desk.hand_in_phenotype(desk.table([gap] * first + list(desk.liability[first:])))

    enough, too_few = with_values_for(51), with_values_for(50)
    assert (enough.phenotype_construction, enough.phenotype_coverage) == (10, 0.51)
    assert warned(enough, "no finite value", "SUBJ_00001")
    assert_fails_alone(too_few, "has 50 finite values")
    assert too_few.phenotype_coverage == 0.5


def test_sending_only_the_extremes_raises_r_and_shows_in_the_coverage(desk):
    values = desk.correlated(0.625)
    sent = np.abs(values) > np.quantile(np.abs(values[desk.mask]), 0.4)
    result = desk.hand_in_phenotype(desk.table(np.where(sent, values, np.nan)))
    assert result.phenotype_construction > 5
    assert result.phenotype_coverage == 0.6


@pytest.mark.parametrize("scale", [1e308, 1e-300])
def test_the_scale_of_the_values_does_not_matter(desk, scale):
    values = desk.correlated(0.625) * desk.mask * scale
    assert desk.hand_in_phenotype(desk.table(values)).phenotype_correlation == pytest.approx(0.625)


def test_true_and_false_are_1_and_0(desk):
    cases = desk.liability > 0
    result = desk.hand_in_phenotype(desk.table(cases).upper())
    assert result == desk.hand_in_phenotype(desk.table(cases.astype(int)))
    assert result.phenotype_construction > 0


def test_it_needs_variance_in_the_mask(desk):
    assert_fails_alone(desk.hand_in_phenotype(desk.table(np.where(desk.mask, 0.1, 2))), "no variance")


def test_rows_that_name_nobody_are_dropped_with_a_warning(desk):
    text = desk.table(desk.correlated(0.625), header="Results\nid,value\n") + "SUBJ_99999,1\nMean,0.1\n"
    result = desk.hand_in_phenotype(text)
    assert result.phenotype_construction == 5
    assert warned(result, "row dropped", "SUBJ_99999", "Mean")
    assert warned(result, "header", "id,value")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("{id},{value}\n{id},NA\n", "line 3 repeats the id SUBJ_00001"),
        ("{id},{n},{value}\n", "line 2 has a second column"),
        ("{id},{comma}\n", "line 2 has a second column"),
        ("{value},{id},{n}\n", "before the id"),
        ("{value},{id}\n", "put ids first"),
        ("{n},{value}\n", "no row holds a subject id"),
        ("{id}\n", "has 0 finite values"),
        ('{id},"{value}\n', "line 2 opens a quote"),
        ("{id},{value}%\n", "not a plain number"),
        ("{id};1.000,5\n", "mix points and commas"),
        ("{id},{value}" + "," * 1000 + "\n", "limit of 1,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_a_table_that_cannot_be_read_safely_is_refused(desk, row, cause):
    assert_fails_alone(desk.hand_in_phenotype(desk.table(desk.liability, row)), cause)


@pytest.mark.parametrize("row", ['{id},"{comma}"\n', "{id};{value}\n"])
def test_a_mark_that_may_separate_thousands_is_refused(desk, row):
    values = np.where(desk.liability > 0, "1.250", "980")
    assert_fails_alone(desk.hand_in_phenotype(desk.table(values, row)), "decimal or thousands")


def test_one_odd_row_does_not_set_the_delimiter(desk):
    result = desk.hand_in_phenotype(desk.table(desk.liability).replace("SUBJ_00001,", "SUBJ_00001;"))
    assert (result.phenotype_construction, result.phenotype_coverage) == (10, 0.99)
    assert warned(result, "SUBJ_00001;")


def test_a_file_that_is_not_utf8_text_is_refused(desk):
    assert_fails_alone(desk.hand_in_phenotype(desk.table(desk.liability), "utf-16"), "save it as CSV UTF-8")


def test_a_file_past_the_limits_is_refused(desk):
    assert_fails_alone(desk.hand_in_phenotype("\n" * 1_200_001), "limit of 1,200,000 lines")
    os.truncate(desk.folder / "phenotype.csv", 60_000_001)
    assert_fails_alone(score(desk.world, desk.submission), "limit of 60,000,000 bytes")


@pytest.mark.slow
def test_a_cohort_of_540000_fits_the_limits(desk):
    desk.seal(participants=540_000)
    result = desk.hand_in_phenotype(desk.table(desk.liability, '"{n}","{id}","{value}"\r\n'))
    assert (result.phenotype_construction, result.phenotype_coverage) == (10, 1)


def test_phenotype_file_goes_before_the_default_name(desk):
    (desk.folder / "fits").mkdir()
    (desk.folder / "fits" / "best.csv").write_text(desk.table(desk.liability))
    assert desk.hand_in_phenotype(desk.table(desk.correlated(0.625))).phenotype_construction == 5
    assert desk.hand_in(phenotype_file="./fits/best.csv").phenotype_construction == 10
    assert desk.hand_in(phenotype_file=None).phenotype_construction == 5


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.csv", "no file 'absent.csv'"),
        ("../outside.csv", "inside the submission's folder"),
        ("folder/../phenotype.csv", "inside the submission's folder"),
        ("{folder}/phenotype.csv", "inside the submission's folder"),
        ("link.csv", "is a link"),
        ("up/outside.csv", "'up' is a link"),
        ("pipe", "not a regular file"),
        ("folder", "not a regular file"),
        (".", "not a file name"),
        ("a\0b", "not a file name"),
        pytest.param("x" * 300, "cannot be read", id="long"),
    ],
)
@pytest.mark.parametrize("supports_dir_fd", [os.supports_dir_fd, ()], ids=["unix", "windows"])
def test_it_must_be_a_regular_file_inside_the_folder(desk, name, cause, supports_dir_fd, monkeypatch):
    monkeypatch.setattr(os, "supports_dir_fd", supports_dir_fd)
    for path in (desk.root / "outside.csv", desk.folder / "phenotype.csv"):
        path.write_text(desk.table(desk.liability))
    (desk.folder / "link.csv").symlink_to("phenotype.csv")
    (desk.folder / "up").symlink_to("..")
    (desk.folder / "folder").mkdir()
    os.mkfifo(desk.folder / "pipe")
    result = desk.hand_in(drivers=claims(D1, D2, C), phenotype_file=name.format(folder=desk.folder))
    assert_fails_alone(result, cause)


def test_phenotype_file_must_be_text(desk):
    assert_fails_alone(desk.hand_in(drivers=claims(D1, D2, C), phenotype_file=[1]), "must be a file name")
