import json
import multiprocessing
import threading
from statistics import stdev

import pytest
from benchmark.episodes.providers import BLOCKS
from benchmark.episodes.scripted import Raw, completion, fenced, serve
from typer.testing import CliRunner

from causalworld.base.errors import InputError
from causalworld.benchmark import panel
from causalworld.benchmark.episodes import Endpoint, Limits, Player, Result, Usage
from causalworld.benchmark.episodes.record import write_result
from causalworld.benchmark.rubric import Score
from causalworld.cli import app
from causalworld.formats.sealed import read_manifest
from causalworld.formats.sums import world_id

BUDGET = "full-program"
SUBMIT = fenced("open('submission.json', 'w').write('{}')")
EMPTY_WALLET = Raw({"error": {"message": "Your credit balance is too low"}}, 400)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve(lambda request: SUBMIT) as server:
        yield server


@pytest.fixture
def run(server, copied):
    def run(model="maker/small:1b", settings=(), **options):
        endpoint = Endpoint(server.url, model, settings=dict(settings), retry_seconds=())
        return panel.run_model(copied.path, endpoint, [BUDGET], isolated=False, **options)

    return run


def command(*arguments):
    return CliRunner().invoke(app, ["panel", *map(str, arguments)], catch_exceptions=False).stdout


def record(built, entrant, world, repeat, total, budget=BUDGET, tokens=1_000):
    folder = built.record(entrant, budget, built.worlds()[world], repeat=repeat)
    folder.mkdir(parents=True)
    result = Result(
        world_id=world_id(built.worlds()[world]),
        budget=budget,
        outcome="finished",
        score=Score(status="no_submission", TOTAL=total),
        player=Player(model=entrant),
        usage=Usage(completion_tokens=tokens),
    )
    write_result(folder, result)


def test_episodes_run_at_once_and_a_later_run_adds_only_the_new_repeats(run, server, copied):
    together = threading.Barrier(3)
    server.script = lambda request: (together.wait(120), SUBMIT)[1]
    assert [result.outcome for result in run(concurrency=3)] == ["finished"] * 3
    options = ["--endpoint", server.url, "--model", "maker/small:1b", "--budgets", BUDGET, "--unisolated"]
    said = command("run", copied.path, *options, "--repeats", 2, "--concurrency", 3)
    assert "Played 3 episodes, with 300 tokens read and 1,800 written" in said and "repeats" in said
    assert run(repeats=2) == []
    (standing,) = panel.leaderboard(copied.path)
    assert (standing.entrant, standing.rank, standing.episodes) == ("maker_small_1b", 1, 6)
    assert (standing.total.worlds, standing.repeat_sd, standing.usage["completion_tokens"]) == (3, 0, 600)

    for words, changed in {
        "other settings": {"settings": {"temperature": 1}},
        "other limits": {"limits": Limits(turns=2)},
        "another model": {"model": "big", "entrant": "maker_small_1b"},
        "is a folder's": {"entrant": "../up"},
        "at least 1": {"concurrency": 0},
    }.items():
        with pytest.raises(InputError, match=words):
            run(**changed)


def test_an_empty_wallet_stops_the_run_and_the_next_goes_on(run, server, copied):
    server.script = [SUBMIT, "Hm.", EMPTY_WALLET, EMPTY_WALLET]
    with pytest.raises(InputError, match="credit balance"):
        run(repeats=2)
    (standing,) = panel.leaderboard(copied.path)
    assert (standing.episodes, standing.faults, standing.rank, server.script) == (1, 1, None, [])
    server.script = lambda request: SUBMIT
    assert len(run()) == 2 and len(run(repeats=2)) == 3
    assert panel.leaderboard(copied.path)[0].faults == 0


def test_a_safety_block_leaves_its_episode_unscored_and_the_others_are_played(run, server, copied):
    server.script = [*[BLOCKS["400"]] * 3, *[BLOCKS["200"]] * 3, SUBMIT]
    assert [result.outcome for result in run()] == ["fault", "fault", "finished"]
    (standing,) = panel.leaderboard(copied.path)
    assert (standing.episodes, standing.faults, standing.rank) == (1, 2, None)


@pytest.mark.parametrize("flags", [["--repeats", 2], ["--model", "m"], ["--turns", 3]])
def test_a_models_flags_are_not_ignored_without_one(copied, flags):
    with pytest.raises(InputError, match="both --endpoint and --model"):
        command("run", copied.path, *flags)


def test_one_easy_world_does_not_win_and_repeats_count_within_their_world(copied):
    record(copied, "lucky", 0, 1, 99)
    repeats = [[10, 20, 30], [50, 70], [40]]
    for world, totals in enumerate(repeats):
        for repeat, total in enumerate(totals, start=1):
            record(copied, "steady", world, repeat, total, tokens=1_000 * 2**repeat)
        record(copied, "steady", world, 1, totals[0] - world, "observational")
    steady, lucky, poor = panel.leaderboard(copied.path)
    assert [(each.entrant, each.rank) for each in (steady, lucky)] == [("steady", 1), ("lucky", None)]
    assert (steady.total.mean, steady.episodes, steady.lead.mean) == (40, 6, 20 - 99)
    assert steady.repeat_sd == pytest.approx(
        ((2 * stdev(repeats[0]) ** 2 + stdev(repeats[1]) ** 2) / 3) ** 0.5
    )
    assert (steady.gains["observational"].mean, poor.gains) == (pytest.approx((10 + 11 + 2) / 3), {})
    assert (steady.points_per_doubling.mean, steady.points_per_doubling.worlds) == (pytest.approx(15), 2)
    said = command("leaderboard", copied.path)
    assert "Gain over observational" in said and "has no rank" in said


def test_claims_and_spending_are_counted_by_role(run, server, copied):
    def play(world):
        truth = read_manifest(world)
        (pair,), decoy = truth.pairs, truth.decoys[0]
        answer = {
            "drivers": [{"molecule": pair.partner}],
            "rejected_decoys": [{"molecule": decoy.molecule, "mechanism": "selection"}],
        }
        buy = f"request_experiment('knockdown', '{pair.causal}')"
        return completion(fenced(f"{buy}\nopen('submission.json', 'w').write({json.dumps(answer)!r})"))

    server.script = [play(world) for world in copied.worlds()]
    run()
    (standing,) = panel.leaderboard(copied.path)
    assert standing.spending == {"T4 driver": {"knockdown": 1_200_000}}
    verdicts = standing.verdicts
    assert (
        verdicts["T4 partner"]["claimed"]
        == verdicts["T4 driver"]["left out"]
        == verdicts["T2"]["misread"]
        == 3
    )
    assert "$1,200,000" in command("leaderboard", copied.path, "--details")
    assert json.loads(command("leaderboard", copied.path, "--json"))[0]["verdicts"] == verdicts


def test_a_run_leaves_the_start_method_of_processes_open(run, monkeypatch):
    monkeypatch.setattr(multiprocessing.context._default_context, "_actual_context", None)
    assert run(split="held-out")
    assert multiprocessing.get_start_method(allow_none=True) is None
