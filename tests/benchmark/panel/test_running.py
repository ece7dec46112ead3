import json

import pytest
from benchmark.panel import small
from scipy import stats

from causalworld.base.errors import InputError
from causalworld.benchmark import panel
from causalworld.benchmark.episodes.record import Result, write_result
from causalworld.benchmark.rubric import Score
from causalworld.formats.sums import world_id

BUDGET = "full-program"


def record(built, entrant, totals):
    """Episodes as an outside agent leaves them. None is a fault, and 0 a crash."""
    for world, total in zip(built.worlds(), totals, strict=False):
        folder = built.record(entrant, BUDGET, world)
        folder.mkdir(parents=True)
        outcome = {None: "fault", 0: "crashed"}.get(total, "finished")
        score = (
            None if total is None else Score(status="no_submission", TOTAL=total, discrimination=total / 10)
        )
        write_result(folder, Result(world_id=world_id(world), budget=BUDGET, outcome=outcome, score=score))


def test_a_run_plays_only_what_has_no_score_and_faults_again(copied, cli):
    record(copied, "omniscient", [None, 0])
    assert panel.run(copied.path, ["omniscient", "random"], [BUDGET]) == 5
    assert panel.run(copied.path, ["omniscient", "random"], [BUDGET]) == 0
    best, worst = json.loads(cli("panel", "leaderboard", copied.path, "--json").stdout)
    assert (best["entrant"], best["against"], worst["against"]) == ("omniscient", "random", None)
    assert best["total"]["mean"] == pytest.approx(200 / 3)
    assert (best["crashes"], best["faults"], best["pairs_found"]) == (1, 0, {"T4": [2, 3]})
    assert worst["pairs_found"] == {"T4": [0, 3]}
    assert "66.7 ±" in cli("panel", "leaderboard", copied.path).stdout


def test_a_wrong_checksum_stops_the_run(copied):
    small.replace(copied.worlds()[0] / "release/genotypes.bim", b"")
    with pytest.raises(InputError, match=r"genotypes\.bim differs"):
        panel.run(copied.path, ["random"], [BUDGET])
    assert not (copied.path / "runs").exists()


def test_leads_are_paired_t_intervals_and_faults_are_left_out(copied):
    totals = {"a": [90, 50, 20], "b": [85, 47, 0], "c": [None, 10, 14], "d": [None]}
    for entrant, each in totals.items():
        record(copied, entrant, each)
    a, b, c, d = panel.leaderboard(copied.path)
    low, high = stats.ttest_rel(totals["a"], totals["b"]).confidence_interval()
    assert (a.lead.mean - a.lead.margin, a.lead.mean + a.lead.margin) == pytest.approx((low, high))
    assert a.total.mean + a.total.margin == pytest.approx(
        stats.ttest_1samp(totals["a"], 0).confidence_interval().high
    )
    assert a.components["discrimination"] == pytest.approx(16 / 3)
    assert (b.against, b.lead.worlds, b.lead.mean, b.crashes) == ("c", 2, 11.5, 1)
    assert (c.total.mean, c.faults, c.lead, d.total) == (12, 1, None, None)
    assert [each.against for each in panel.leaderboard(copied.path, against="b")] == ["b", None, "b", None]


@pytest.mark.parametrize(
    ("budget", "world", "said"),
    [
        ("observational", 0, "with the budget full-program"),
        (BUDGET, 1, "another world"),
        ("full", 0, "unknown budget"),
    ],
)
def test_a_record_in_the_wrong_folder_is_not_ranked(copied, budget, world, said):
    record(copied, "agent", [90])
    wrong = copied.record("agent", budget, copied.worlds()[world])
    wrong.parent.mkdir(exist_ok=True)
    copied.record("agent", BUDGET, copied.worlds()[0]).rename(wrong)
    with pytest.raises(InputError, match=f"is misplaced: .*{said}"):
        panel.leaderboard(copied.path)


@pytest.mark.parametrize(
    ("pattern", "read"),
    [
        ("panel.json", panel.Panel),
        ("secret.json", panel.build),
        ("runs/*/*/*/episode.json", panel.leaderboard),
    ],
)
def test_a_file_says_its_format_and_a_newer_one_is_refused(copied, pattern, read):
    record(copied, "agent", [90])
    (file,) = copied.path.glob(pattern)
    assert json.loads(file.read_text())["format_version"] == 1
    small.replace(file, b'{"format_version": 2}')
    with pytest.raises(InputError, match=r"has format 2, .* upgrade it"):
        read(copied.path)


def test_bad_names_are_refused_before_anything_is_played(copied):
    for said, call in {
        "unknown policy": lambda: panel.run(copied.path, ["random", "clever"]),
        "unknown budget": lambda: panel.run(copied.path, ["random"], ["lavish"]),
        "unknown split": lambda: panel.run(copied.path, split="test"),
        "unknown entrant": lambda: panel.leaderboard(copied.path, against="nobody"),
        "has no episodes": lambda: panel.leaderboard(copied.path),
        "is not a panel": lambda: panel.run(copied.worlds()[0]),
    }.items():
        with pytest.raises(InputError, match=said):
            call()
    assert not (copied.path / "runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize("on_dask", [False, True])
def test_other_processes_build_and_score_the_same(copied, tmp_path, on_dask):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=int(on_dask), threads_per_worker=1, dashboard_address="127.0.0.1:0"
    ) as cluster:
        where = {"scheduler": cluster.scheduler_address} if on_dask else {"workers": 2}
        other = small.build(tmp_path / "other", **where)
        panel.run(other.path, ["association"], [BUDGET], **where)
    panel.run(copied.path, ["association"], [BUDGET])
    assert panel.leaderboard(other.path) == panel.leaderboard(copied.path)
