import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from benchmark.oracle import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes import Episode, Player, Result, run_policy
from causalworld.benchmark.episodes.review import Review, points_lost
from causalworld.benchmark.rubric import score
from causalworld.benchmark.rubric.rubrics import find_rubric
from causalworld.cli import app
from causalworld.core.plan.claims import Decoy, Driver, Pair
from causalworld.formats.sealed import AnswerKey, Manifest
from causalworld.report import write_explanation

MARKUP = '</pre><script>alert(1)</script><img src=x onerror="alert(2)">'
P = toy.PROTEINS[:8]
TRUTH = Manifest(
    participants=toy.PEOPLE,
    proteins=len(toy.PROTEINS),
    drivers=[Driver(molecule=each, direction="inhibit", weight=0.3, late_weight=0.3) for each in P[:2]],
    pairs=[Pair(trap="T4", causal=P[1], partner=P[2])],
    decoys=[
        Decoy(molecule=P[3], trap="T1", mechanism="confounding"),
        Decoy(molecule=P[4], trap="T3", mechanism="selection"),
    ],
    surrogates=[P[5]],
)
KEY = AnswerKey(TRUTH, np.zeros(toy.PEOPLE, np.float32), np.ones(toy.PEOPLE, bool), 0.4)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text())
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keyed")
    (folder / "work").mkdir()
    KEY.write(folder)
    return folder


def lost_by(submission, folder, rubric):
    (folder / "work/submission.json").write_text(json.dumps(submission))
    points = score(folder, folder / "work/submission.json", rubric=rubric)
    result = Result(world_id="", budget="observational", outcome="finished", score=points, rubric=rubric)
    return points, points_lost(Review.of(folder, result, TRUTH), KEY, points)


def entries(**fields):
    return st.lists(
        st.fixed_dictionaries({name: st.sampled_from(each) for name, each in fields.items()}), max_size=5
    )


@pytest.mark.parametrize("rubric", ["0.9", "1.0"])
@settings(max_examples=60)
@given(
    drivers=entries(
        molecule=P,
        direction=["inhibit", "activate", "unknown"],
        outcome_alignment=["aligned", "misaligned"],
        probability=[0.3, 1],
    ),
    rejected=entries(molecule=P, mechanism=["confounding", "selection"]),
    abstentions=st.lists(st.lists(st.sampled_from(P), min_size=2, max_size=3), max_size=2),
)
def test_the_proteins_account_for_every_point_but_the_phenotypes(
    keyed, rubric, drivers, rejected, abstentions
):
    points, lost = lost_by(
        {"drivers": drivers, "rejected": rejected, "abstentions": abstentions}, keyed, rubric
    )
    assert lost.pop(None) == {"phenotype_construction": 10}
    for component, most in find_rubric(rubric).components.items():
        if component != "phenotype_construction":
            parts = sum(each.get(component, 0) for each in lost.values())
            assert parts == pytest.approx(most - getattr(points, component), abs=0.006)


@pytest.mark.parametrize("rubric", ["0.9", "1.0"])
def test_the_blame_falls_on_the_proteins_that_were_got_wrong(keyed, rubric):
    claims = [
        {"molecule": each, "direction": "inhibit", "outcome_alignment": "aligned"} for each in (*P[:2], P[5])
    ]
    _, lost = lost_by(
        {"drivers": claims, "rejected": [{"molecule": P[3], "mechanism": "confounding"}]}, keyed, rubric
    )
    untested = {P[1]} if rubric == "0.9" else set()
    assert set(lost) == {None, P[4], P[5], *untested}
    assert lost[P[5]]["safety_penalty"] == 30 and list(lost[P[4]]) == ["discrimination"]


def test_the_page_has_turns_truth_claims_and_experiments_and_an_agents_text_stays_text(tmp_path):
    world = toy.write_world(tmp_path / "world")
    with Episode(world, isolated=False, laboratory=toy.laboratory()) as episode:
        episode.reset(tmp_path / "run", player=Player(model=MARKUP, settings={MARKUP: MARKUP}))
        buy = f"request_experiment('knockdown', '{toy.PARTNER}')\nprint({MARKUP!r})"
        episode.step(buy, remarks=MARKUP + "\ud83d", reasoning=MARKUP, finish_reason=MARKUP)
        answer = {
            "drivers": [{"molecule": toy.CAUSAL, "direction": "activate"}, MARKUP],
            "phenotype_file": MARKUP,
        }
        episode.step(f"open('submission.json', 'w').write({json.dumps(answer)!r})")
    arguments = ["explain", str(tmp_path / "run"), "--out", str(tmp_path / "page.html")]
    assert "Wrote" in CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    page = Page(tmp_path / "page.html")
    assert not page.tags & {"script", "img"} and page.text.count(MARKUP) >= 6
    for words in (
        "scored 30.0",
        "a cause to inhibit, paired with PROT_0007 by T4",
        "direction activate",
        "25.0 of causal confidence, 20.0 of direction of effect",
        "knockdown, $400,000: ef 0",
        "15.0: this world has none to give",
    ):
        assert words in page.text


def test_the_world_is_found_or_asked_for_and_a_fault_is_shown(tmp_path):
    world = toy.write_world(tmp_path / "world")
    broken = toy.laboratory(lambda kind, protein: 1 / 0)
    run = tmp_path / "runs/one"
    run_policy(world, lambda release, client, work: client.knockdown(toy.CAUSAL), out=run, laboratory=broken)
    moved = shutil.move(world, tmp_path / "moved")
    with pytest.raises(InputError, match="give --world"):
        write_explanation(run, tmp_path / "page.html")
    with pytest.raises(InputError, match="is not an episode's record"):
        write_explanation(moved, tmp_path / "page.html")
    write_explanation(run, tmp_path / "page.html", world=moved)
    assert "has no score" in Page(tmp_path / "page.html").text


def test_a_record_of_format_1_is_explained_from_the_world_beside_it(tmp_path):
    stored = Path(__file__).parents[1] / "compatibility/format-1"
    write_explanation(stored / "episode", tmp_path / "page.html")
    assert "cell perturbation, $150,000" in Page(tmp_path / "page.html").text
    with pytest.raises(InputError, match="was not played in"):
        write_explanation(stored / "episode", tmp_path / "other.html", world=stored / "kidney")
