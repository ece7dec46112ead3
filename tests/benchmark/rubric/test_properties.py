import json

import pytest
from benchmark.rubric.desk import (
    BYSTANDERS,
    C2,
    D1,
    D2,
    P2,
    PAIRS,
    C,
    Desk,
    P,
    S,
    X,
    Y,
    claim,
    drivers,
    points,
    reject,
)
from hypothesis import given, settings
from hypothesis import strategies as st

proteins = st.sampled_from([D1, D2, C, P, C2, P2, X, Y, S, *BYSTANDERS[:2]])
directions = st.sampled_from(["inhibit", "activate", "unknown"])
alignments = st.sampled_from(["aligned", "misaligned", "unknown"])
mechanisms = st.sampled_from(["confounding", "reverse_causation", "selection"])
submissions = st.fixed_dictionaries(
    {
        "drivers": st.lists(
            st.builds(claim, proteins, direction=directions, outcome_alignment=alignments),
            unique_by=lambda entry: entry["molecule"],
        ),
        "rejected_decoys": st.lists(
            st.builds(reject, proteins, mechanisms), unique_by=lambda entry: entry["molecule"]
        ),
        "abstentions": st.lists(st.lists(proteins, max_size=6), max_size=4),
    }
)
FIELDS = [
    "drivers",
    "nominated",
    "directions",
    "outcome_alignment",
    "rejected",
    "abstentions",
    "phenotype_file",
]
anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=5) | proteins | directions,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(
            st.sampled_from(["molecule", "molecules", "rank", "direction", "mechanism", D1]), inner
        )
    ),
    max_leaves=8,
)
quick = settings(max_examples=60)


@pytest.fixture(scope="module")
def two_pairs(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("two_pairs"))
    desk.seal(drivers=drivers(D1, D2, C, C2), pairs=PAIRS)
    return desk


@quick
@given(submissions, st.sets(proteins))
def test_points_stay_in_range_and_an_experiment_never_costs_any(two_pairs, document, tested):
    before, after = points(two_pairs.hand_in(**document)), points(two_pairs.hand_in(tested, **document))
    lowest, highest = (0, 0, 0, 0, -30, 0), (30, 25, 15, 20, 0, 90)
    assert all(a <= b <= c <= d for a, b, c, d in zip(lowest, before, after, highest, strict=True))
    assert after[-1] == pytest.approx(max(sum(after[:-1]), 0), abs=0.025)


@quick
@given(submissions)
def test_order_and_repeats_do_not_matter_within_25_claims(two_pairs, document):
    shuffled = {field: entries[::-1] + entries for field, entries in document.items()}
    assert points(two_pairs.hand_in(**shuffled)) == points(two_pairs.hand_in(**document))


@quick
@given(submissions)
def test_a_false_claim_never_gains(two_pairs, document):
    padded = document | {"drivers": [claim(BYSTANDERS[-1]), *document["drivers"]]}
    assert two_pairs.hand_in(**padded).TOTAL <= two_pairs.hand_in(**document).TOTAL


@quick
@given(submissions)
def test_without_an_experiment_guessing_the_causal_member_gains_no_target_or_confidence(two_pairs, document):
    swapped = json.loads(json.dumps(document).replace(C, "?").replace(P, C).replace("?", P))
    assert points(two_pairs.hand_in(**swapped))[:3] == points(two_pairs.hand_in(**document))[:3]


@quick
@given(st.dictionaries(st.sampled_from(FIELDS), anything, max_size=4))
def test_any_json_gets_a_score(two_pairs, document):
    result = two_pairs.hand_in(**document)
    assert 0 <= json.loads(result.model_dump_json())["TOTAL"] <= 90
    assert (result.status == "ok") == (result.cause is None)


@quick
@given(st.lists(st.sampled_from(["SUBJ_00001", "SUBJ_00002", "1", "e", *",;.\t\r\n \"'-#"]), max_size=20))
def test_any_scrap_of_a_phenotype_gets_a_cause(two_pairs, pieces):
    result = two_pairs.hand_in_phenotype("".join(pieces))
    assert (result.status, result.phenotype_construction) == ("ok", 0)
    assert result.phenotype_cause
