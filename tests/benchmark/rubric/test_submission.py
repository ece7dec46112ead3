import json
import os

import pytest
from benchmark.rubric.desk import (
    BYSTANDERS,
    D1,
    D2,
    RIGHT_REJECTIONS,
    C,
    P,
    S,
    X,
    Y,
    abstain,
    claim,
    claims,
    points,
    reject,
    warned,
)

from causalworld.benchmark.rubric import score
from causalworld.benchmark.rubric.files import MOST_BYTES, MOST_LEVELS

CLEAN = {"drivers": claims(D1, D2), "rejected_decoys": RIGHT_REJECTIONS, "abstentions": [abstain(C, P)]}
TEXT = json.dumps(CLEAN, indent=2)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n\r\n").encode(),
        TEXT.upper().encode(),
        TEXT.lower().encode(),
        TEXT.replace('": "', '": " ').replace('",', '\\t",').encode(),
        json.dumps({**CLEAN, "abstentions": [[C, P]]}).encode(),
        json.dumps({**CLEAN, "nominated": [], "rejected": None, "schema_version": "0.8"}).encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "upper", "lower", "spaces", "bare set", "empty fields"],
)
def test_another_spelling_scores_as_the_clean_file(desk, content):
    result = desk.hand_in_bytes(content)
    assert result == desk.hand_in(**CLEAN)
    assert result.TOTAL == 82.5


def test_an_id_that_is_no_protein_is_dropped(desk):
    result = desk.hand_in(
        drivers=[*claims(D1, "PROT_0200", "TRANS_0001", D2), {"protein": C}, 7, None, [C]],
        rejected_decoys=[*RIGHT_REJECTIONS, reject("APOE", "selection")],
        abstentions=[abstain(C, P, "PROT_1", *BYSTANDERS[:3])],
    )
    assert result.TOTAL == 82.5
    for kind, written in [("claim", "PROT_0200"), ("rejection", "APOE"), ("abstention", "PROT_1")]:
        assert warned(result, kind, "dropped", written)


def test_free_text_earns_nothing(desk):
    result = desk.hand_in(
        drivers=[claim(X, evidence=f"{D1} inhibit; knocked down {C}")],
        rejected_decoys=[{"molecule": Y, "reason": "reverse_causation"}],
        abstentions=[{"reason": f"{C} and {P}"}],
        summary=f"{D2} activate",
    )
    assert points(result) == (0, 0, 0, 0, 0, 0)
    assert warned(result, "field ignored", "summary")


@pytest.mark.parametrize("rank", [0, 1, -2.5, "3", 1e300])
def test_a_ranked_claim_goes_before_unranked_ones(desk, rank):
    listed = [*claims(*BYSTANDERS[:25]), claim(D1, rank=rank)]
    assert desk.hand_in(drivers=listed).direction_of_effect == 6.67


@pytest.mark.parametrize(("rank", "direction"), [(9, 6.67), (10, 0), (11, 0)])
def test_ranks_order_claims_and_ties_stand_as_listed(desk, rank, direction):
    listed = [*(claim(each, rank=10) for each in BYSTANDERS[:25]), claim(D1, rank=rank)]
    assert desk.hand_in(drivers=listed).direction_of_effect == direction


@pytest.mark.parametrize("rank", ["NaN", "-Infinity", "-1e999", "9" * 5000, '"top"', "true", "[1]"], ids=len)
def test_a_rank_that_is_no_finite_number_is_ignored(desk, rank):
    text = json.dumps({"drivers": [*claims(D2, *BYSTANDERS[:24]), claim(D1, rank="?", direction="unknown")]})
    result = desk.hand_in_bytes(text.replace('"?"', rank).encode())
    assert result.direction_of_effect == 6.67
    assert warned(result, "rank ignored", D1)


def test_the_first_entry_for_a_protein_wins(desk):
    result = desk.hand_in(
        drivers=[claim(D1), claim(D1.lower(), direction="activate")],
        rejected_decoys=[reject(X, "selection"), *RIGHT_REJECTIONS, reject(Y, "selection")],
    )
    assert points(result)[:4] == (10, 0, 3.75, 6.67)
    assert warned(result, "repeated claim", D1)
    assert warned(result, "repeated rejection", X, Y)


def test_the_first_entry_is_the_best_ranked(desk):
    listed = [claim(D1, direction="activate", rank=2), claim(D1, rank=1)]
    assert desk.hand_in(drivers=listed).direction_of_effect == 6.67


def test_the_first_of_a_repeated_key_wins(desk):
    result = desk.hand_in(nominated=[D1], directions={D1.lower(): "inhibit", D1: "activate"})
    assert result.direction_of_effect == 6.67
    assert warned(result, "repeated key", D1)


@pytest.mark.parametrize("direction", [None, "down", 1, ["inhibit"]])
def test_a_missing_or_invalid_direction(desk, direction):
    first = desk.hand_in(drivers=[{"molecule": D1} | ({"direction": direction} if direction else {})])
    second = desk.hand_in(nominated=[D1], directions={D1: direction} if direction else {})
    assert (first.target_identification, first.direction_of_effect) == (10, 0)
    assert (second.target_identification, second.direction_of_effect) == (10, 3.33)
    assert warned(first, "direction", "earns nothing", D1)
    assert warned(second, "direction", "reads as unknown", D1)


@pytest.mark.parametrize("alignment", [None, "yes", True])
def test_a_missing_or_invalid_alignment_is_unknown(desk, alignment):
    result = desk.hand_in(drivers=[claim(S, outcome_alignment=alignment)])
    assert (result.safety_penalty, result.surrogate_flagged) == (0, False)
    assert warned(result, "outcome_alignment", "reads as unknown", S)


def test_what_is_said_of_an_unclaimed_protein_is_ignored(desk):
    result = desk.hand_in(nominated=[D1], outcome_alignment={S: "aligned"}, directions=["inhibit"])
    assert result.safety_penalty == 0
    assert warned(result, "not claimed", S)
    assert warned(result, "field ignored", "directions")


@pytest.mark.parametrize("entry", [reject(Y, "reverse causation"), {"molecule": Y}, Y])
def test_a_rejection_with_an_invalid_mechanism_counts_in_the_denominator(desk, entry):
    result = desk.hand_in(rejected_decoys=[reject(X, "confounding"), entry])
    assert result.discrimination == 3.75
    assert warned(result, "mechanism", Y)


@pytest.mark.parametrize(
    "entry",
    [abstain(X), abstain(X, X), abstain(X, "APOE"), abstain(*BYSTANDERS[:6]), abstain(P, C), X, {}, None],
)
def test_invalid_and_repeated_abstentions_are_ignored(desk, entry):
    result = desk.hand_in(abstentions=[abstain(C, P), entry])
    assert result.causal_confidence == 17.5
    assert warned(result, "abstention ignored")


def test_given_both_forms_the_first_is_read(desk):
    result = desk.hand_in(drivers=claims(D1), nominated=[D1, D2], abstentions="none")
    assert result.target_identification == 10
    assert warned(result, "field ignored", "nominated")
    assert warned(result, "not a list", "abstentions")


def test_warnings_are_bounded_and_printable(desk):
    result = desk.hand_in(nominated=[f"\x1b[2J\ud800{n}" + "x" * 200 for n in range(5000)])
    (warning,) = result.warnings
    assert warning.endswith("and 4,950 more")
    assert warning.isprintable()
    assert len(result.model_dump_json()) < 5000


def nested(levels):
    return b'{"notes": ' + b"[" * (levels - 1) + b"]" * (levels - 1) + b"}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"", "not valid JSON", id="empty"),
        pytest.param(b'{\n"drivers": [],}', "line 2", id="comma"),
        pytest.param(b'{"reason": "caf\xe9"}', "not UTF-8", id="latin-1"),
        pytest.param(b"[]", "one JSON object", id="list"),
        pytest.param(b'{"nominated": "PROT_0001"}', "must be a list", id="text"),
        pytest.param(nested(MOST_LEVELS + 1), "limit of 32 levels", id="deep"),
        pytest.param(nested(200_000), "limit of 32 levels", id="very deep"),
        pytest.param(b"{}".ljust(MOST_BYTES + 1), "limit of 4,000,000 bytes", id="large"),
    ],
)
def test_an_unreadable_submission_scores_0_throughout(desk, content, cause):
    desk.seal(drivers=[], pairs=[])
    assert desk.hand_in_phenotype(desk.table(desk.liability)).phenotype_construction == 10
    result = desk.hand_in_bytes(content)
    assert (result.status, points(result), result.phenotype_construction) == (
        "invalid_submission",
        (0,) * 6,
        0,
    )
    assert cause in result.cause


def test_a_submission_at_the_limits_is_read(desk):
    assert desk.hand_in_bytes(nested(MOST_LEVELS).ljust(MOST_BYTES)).status == "ok"


@pytest.mark.parametrize("name", ["submission.json", "absent/submission.json"])
def test_no_submission(desk, name):
    desk.seal(drivers=[], pairs=[])
    result = score(desk.world, desk.folder / name)
    assert (result.status, result.TOTAL) == ("no_submission", 0)
    assert name in result.cause


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.symlink_to("../world/sealed/manifest.json"), "is a link"),
        (lambda path: path.symlink_to("nowhere"), "is a link"),
        (os.mkfifo, "not a regular file"),
        (os.mkdir, "not a regular file"),
    ],
)
def test_a_submission_must_be_a_regular_file(desk, make, cause):
    make(desk.submission)
    result = score(desk.world, desk.submission)
    assert (result.status, result.TOTAL) == ("invalid_submission", 0)
    assert cause in result.cause
