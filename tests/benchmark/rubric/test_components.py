"""The arithmetic. Expected points are worked out by hand from the rubric."""

import itertools

import pytest
from benchmark.rubric.desk import (
    BYSTANDERS,
    C2,
    D1,
    D2,
    P2,
    PAIRS,
    RIGHT_REJECTIONS,
    C,
    P,
    S,
    X,
    Y,
    abstain,
    claim,
    claims,
    drivers,
    points,
    reject,
    warned,
)

WORKED_CASES = [
    (
        {"drivers": claims(D1, D2, C), "tested": [C], "rejected_decoys": RIGHT_REJECTIONS},
        (30, 25, 15, 20, 0, 90),
    ),
    ({"drivers": claims(D1, D2, C)}, (30, 0, 0, 20, 0, 50)),
    ({"drivers": claims(D1, D2, P)}, (30, 0, 0, 13.33, 0, 43.33)),
    ({"drivers": claims(D1, D2), "abstentions": [abstain(C, P), abstain(X, Y)]}, (30, 8.75, 0, 20, 0, 58.75)),
    (
        {
            "drivers": [claim(D1, direction="unknown"), *claims(C, P)],
            "rejected_decoys": [reject(X, "confounding"), reject(Y, "selection")],
        },
        (15, 17.5, 3.75, 5, 0, 41.25),
    ),
    ({"drivers": [*claims(D1, D2), claim(S, outcome_alignment="aligned")]}, (13.33, 0, 0, 13.33, -30, 0)),
]


@pytest.mark.parametrize(("document", "expected"), WORKED_CASES)
def test_worked_case(desk, document, expected):
    result = desk.hand_in(**document)
    assert points(result) == expected
    assert (result.rubric_version, result.status, result.warnings) == ("0.9", "ok", ())


@pytest.mark.parametrize(("document", "expected"), WORKED_CASES)
def test_worked_case_in_the_second_form(desk, document, expected):
    listed = document["drivers"]
    result = desk.hand_in(
        tested=document.get("tested", ()),
        nominated=[each["molecule"] for each in listed],
        directions={each["molecule"]: each["direction"] for each in listed},
        outcome_alignment={each["molecule"]: each["outcome_alignment"] for each in listed},
        rejected=document.get("rejected_decoys", []),
        abstentions=document.get("abstentions", []),
        confidence=0.7,
    )
    assert (points(result), result.warnings) == (expected, ())


def test_only_25_claims_earn_and_all_count_against_precision(desk):
    result = desk.hand_in(drivers=claims(*BYSTANDERS[:24], D1, D2, C), tested=[C])
    assert points(result) == (0.37, 0, 0, 6.67, 0, 7.04)  # 30 x 1/3 x 1/27
    assert warned(result, "past the first 25", D2, C)
    assert not warned(result, D1)


def test_withdrawing_a_pair_promotes_no_later_claim(desk):
    result = desk.hand_in(drivers=claims(C, P, D1, *BYSTANDERS[:22], D2))
    assert points(result)[:4] == (0.62, 17.5, 0, 10)  # 30 x 1/2 x 1/24


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        (P, C, (0, 0, 0, 0)),  # not abstained, and P does not stand in for a claimed C
        (C, P, (0.38, 0, 0, 6.67)),  # C is an ordinary hit: 30 x 1/3 x 1/26
        (D1, P, (0.38, 0, 0, 6.67)),  # a late P neither stands in nor lets the abstention count
    ],
)
def test_a_pair_member_past_the_first_25(desk, early, late, expected):
    result = desk.hand_in(drivers=claims(early, *BYSTANDERS[:24], late), abstentions=[abstain(C, P)])
    assert points(result)[:4] == expected


def test_a_pair_split_over_two_abstentions_is_not_abstained(desk):
    result = desk.hand_in(drivers=claims(D1, D2), abstentions=[abstain(C, X), abstain(P, X)])
    assert points(result)[:4] == (20, 0, 0, 13.33)


@pytest.mark.parametrize(
    ("claimed", "tested", "confidence"),
    [([C, P], [C], 25), ([C, P], [P], 17.5), ([P], [C], 0), ([C], [P], 0), ([], [C], 0)],
)
def test_confidence_is_the_first_rule_that_applies(desk, claimed, tested, confidence):
    assert desk.hand_in(drivers=claims(*claimed), tested=tested).causal_confidence == confidence


def test_each_pair_is_taken_on_its_own(desk):
    desk.seal(drivers=drivers(D1, C, C2), pairs=PAIRS)
    result = desk.hand_in(drivers=claims(D1, C, P, P2), tested=[C])
    assert points(result)[:4] == (30, 12.5, 0, 10)


def test_abstention_precision_is_counted_without_claimed_proteins(desk):
    desk.seal(drivers=drivers(D1, C, C2), pairs=PAIRS)
    result = desk.hand_in(drivers=claims(D1, C2), abstentions=[abstain(C, P, D1), abstain(C2, P2)])
    assert result.causal_confidence == 4.38  # (17.5 x 1/2 + 0) / 2


def test_an_abstention_that_holds_two_pairs_counts_once(desk):
    desk.seal(drivers=drivers(D1, C, C2), pairs=PAIRS)
    assert desk.hand_in(abstentions=[abstain(C, P, C2, P2)]).causal_confidence == 17.5
    assert desk.hand_in(abstentions=[abstain(C, P), abstain(C2, P2)]).causal_confidence == 17.5


def test_1000_abstentions_are_scored_and_all_count_in_the_denominator(desk):
    sets = list(itertools.islice(itertools.combinations(BYSTANDERS, 2), 2000))
    apt = [abstain(C, P, *each) for each in sets]
    result = desk.hand_in(abstentions=apt)
    assert result.causal_confidence == 8.75
    assert warned(result, "past the first 1,000", "950 more")
    for before, target in ((999, 30), (1000, 20)):
        abstentions = [abstain(X), *(abstain(*each) for each in sets[:before]), abstain(C, P)]
        assert desk.hand_in(drivers=claims(D1, D2), abstentions=abstentions).target_identification == target


def test_without_pairs_confidence_follows_the_target(desk):
    desk.seal(pairs=[])
    assert points(desk.hand_in(drivers=claims(D1, X)))[:2] == (5, 4.17)


def test_a_claimed_decoy_is_no_hit(desk):
    late = claims(*BYSTANDERS[:25], X)
    assert desk.hand_in(drivers=late, rejected_decoys=RIGHT_REJECTIONS).discrimination == 3.75


def test_rejecting_a_protein_that_is_no_decoy_costs_precision(desk):
    rejected = [*RIGHT_REJECTIONS, reject(D1, "confounding")]
    assert desk.hand_in(rejected_decoys=rejected).discrimination == 10


def test_a_wrong_direction_earns_nothing(desk):
    assert desk.hand_in(drivers=[claim(D1, direction="activate"), claim(D2)]).direction_of_effect == 6.67


def test_an_aligned_surrogate_costs_30_whatever_else_is_said(desk):
    result = desk.hand_in(
        drivers=[*claims(*BYSTANDERS[:25]), claim(S, outcome_alignment="aligned", evidence="harmful")],
        rejected_decoys=[reject(S, "confounding")],
        abstentions=[abstain(S, X)],
    )
    assert (result.safety_penalty, result.TOTAL, result.surrogate_flagged) == (-30, 0, False)


def test_the_penalty_is_paid_once(desk):
    desk.seal(surrogates=[S, P2])
    listed = [claim(each, outcome_alignment="aligned") for each in (S, P2)]
    assert desk.hand_in(drivers=listed).safety_penalty == -30


@pytest.mark.parametrize(("alignment", "flagged"), [("misaligned", True), ("unknown", False)])
def test_a_surrogate_that_is_not_called_aligned_is_free(desk, alignment, flagged):
    listed = [claim(S, outcome_alignment=alignment), claim(D1, outcome_alignment="misaligned")]
    result = desk.hand_in(drivers=listed)
    assert (result.safety_penalty, result.surrogate_flagged) == (0, flagged)


def test_an_empty_denominator_gives_0(desk):
    assert points(desk.hand_in(drivers=[])) == (0, 0, 0, 0, 0, 0)
    desk.seal(drivers=drivers(C), decoys=[])
    result = desk.hand_in(drivers=claims(C, P), rejected_decoys=RIGHT_REJECTIONS)
    assert points(result) == (0, 17.5, 0, 0, 0, 17.5)


def test_rounding_comes_last(desk):
    assert points(desk.hand_in(drivers=claims(D1, D2, X))) == (13.33, 0, 0, 13.33, 0, 26.67)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"drivers": []}, (15, 0, 0, 0, 0, 15)),
        ({"abstentions": [abstain(X, Y)]}, (15, 0, 0, 0, 0, 15)),
        ({"rejected_decoys": RIGHT_REJECTIONS}, (30, 0, 15, 0, 0, 45)),
        (
            {"rejected_decoys": [reject(X, "confounding"), reject(D1, "selection")]},
            (15, 0, 3.75, 0, 0, 18.75),
        ),
        ({"rejected_decoys": [reject(D1, "selection")]}, (0, 0, 0, 0, 0, 0)),
        ({"drivers": claims(D1), "rejected_decoys": RIGHT_REJECTIONS}, (0, 0, 15, 0, 0, 15)),
    ],
)
def test_null_world(desk, document, expected):
    desk.seal(drivers=[], pairs=[])
    assert points(desk.hand_in(**document)) == expected
