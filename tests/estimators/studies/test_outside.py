import pytest

from causalworld import InputError
from causalworld.estimators import Study, score_estimates, summarise


@pytest.fixture(scope="module")
def score(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    Study(traps=["T1"], participants=300, replicates=4).export(folder / "datasets")

    def score(header, *rows):
        lines = [f"{number},{row}" for number, row in enumerate(rows * (4 // len(rows)), 1)]
        (folder / "r.csv").write_text("\n".join([f"dataset,{header}", *lines]))
        return score_estimates(folder / "datasets", folder / "r.csv")

    return score


@pytest.mark.parametrize(
    ("column", "good", "bad"), [("status", "ok", "error"), ("converged", "TRUE", "FALSE")]
)
def test_a_fit_that_is_marked_as_failed_is_a_failure(score, column, good, bad):
    fits = score(
        f"estimate,se,{column}", f"0.01,0.02,{good}", f"-0.01,0.02,{good}", f"18.4,2400,{bad}", "0,0.02,"
    )
    assert summarise(fits)["failures"].item() == 0.25


@pytest.mark.parametrize(
    "header", ["se,conf.low,conf.high", "Std. Error,2.5 %,97.5 %", "stderr,ci_lower,ci_upper"]
)
def test_an_interval_is_used_under_other_tools_names(score, header):
    fits = score(f"estimate,{header},method,note on it", "0.05,0.02,-0.01,0.11,mine,x")
    assert summarise(fits)[["estimator", "coverage"]].values.tolist() == [["mine", 1]]


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("estimate,se,lo,hi", "0,1,-3,3", "unknown column 'lo'"),
        ("estimate,se,estimator", "0,1,\x1b[32mivw", "has a control character"),
        ("estimate,se,lower", "0,1,-3", "both the columns lower and upper"),
        ("estimate,se,status", "0,1,warning", "line 2: status is 'warning', not ok, failed"),
        ("estimate,se,lower,upper", "0,-1,-2,2", "se is '-1', which is below 0"),
        ("estimate,lower,upper", "0.05,1.01,1.09", "estimate is '0.05', outside its interval"),
        ("estimate,se,lower,upper", "0,0.0004,-0.04,0.04", "se is '0.0004', far from"),
        ("estimate,se,p.value", "1.01,0.02,0.6", "p_value is '0.6', far from"),
    ],
)
def test_what_is_unknown_or_contradicted_is_refused_by_name(score, header, row, cause):
    with pytest.raises(InputError, match=cause):
        score(header, row)
