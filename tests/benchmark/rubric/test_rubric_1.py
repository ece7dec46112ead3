"""Rubric 1.0: its worked cases, and the six properties that it is built to have."""

import json
from typing import get_args

import numpy as np
import pytest
from benchmark.rubric.desk import (
    BYSTANDERS,
    D1,
    D2,
    DIRECTIONS,
    PAIRS,
    C,
    Desk,
    P,
    S,
    X,
    Y,
    claim,
    drivers,
    reject,
    warned,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from causalworld.base.errors import InputError
from causalworld.benchmark.rubric import Score, score
from causalworld.core.plan.claims import Mechanism

MECHANISMS = get_args(Mechanism)
ROUNDING = 0.011
FLAG = claim(S, outcome_alignment="misaligned")
DOUBTFUL = BYSTANDERS[-1]
quick = settings(max_examples=15)
chances = st.integers(0, 20).map(lambda twentieths: twentieths / 20)
any_claims = st.lists(
    st.builds(
        claim,
        st.sampled_from([D1, D2, S, X, *BYSTANDERS[:2]]),
        direction=st.sampled_from(["inhibit", "activate", "unknown"]),
        outcome_alignment=st.sampled_from(["aligned", "misaligned", "unknown"]),
        probability=chances,
    ),
    unique_by=lambda entry: entry["molecule"],
)
any_suspects = st.dictionaries(
    st.sampled_from(BYSTANDERS[2:10]),
    st.lists(st.sampled_from(MECHANISMS), min_size=1, max_size=3, unique=True),
)
any_labels = st.dictionaries(st.sampled_from([D1, P, *BYSTANDERS[:12]]), st.sampled_from(MECHANISMS))


def driver(protein, direction="inhibit"):
    weight = -0.3 if direction == "activate" else 0.3
    return {"molecule": protein, "direction": direction, "weight": weight, "late_weight": weight}


def rejections(labels):
    return [reject(*each) for each in labels.items()]


class Desk1(Desk):
    def seal(self, suspects=None, **truth):
        super().seal(**truth)
        planted = {X: ["confounding"], Y: ["reverse_causation"]}
        (self.sealed / "suspects.json").write_text(json.dumps(planted if suspects is None else suspects))
        return self

    def hand_in(self, tested=(), **document):
        super().hand_in(tested, **document)
        return score(self.world, self.submission, self.audit, rubric="1.0")

    def figure(self, *claims, **document):
        return self.hand_in(drivers=claims, **document).unfloored


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return Desk1(tmp_path_factory.mktemp("desk"))


@pytest.mark.parametrize(
    ("document", "points"),
    [
        ({"drivers": [claim(C)]}, 70),
        ({"drivers": [claim(C, probability=0.5), claim(P, probability="0.5")]}, 35),
        (
            {
                "nominated": [C, P],
                "directions": {C: "inhibit", P: "inhibit"},
                "probabilities": {C: 0.5, P: 0.5},
            },
            35,
        ),
        ({"drivers": [claim(C, direction="unknown")]}, 35),
        ({"drivers": [C]}, 35),
        ({"abstentions": [[C, P]]}, 17.5),
        ({}, 0),
        ({"drivers": [claim(C), claim(P)]}, 0),
        ({"drivers": [claim(C), claim(X)]}, 35),
        ({"drivers": [claim(C, direction="activate")]}, -70),
        ({"drivers": [claim(C, outcome_alignment="misaligned")]}, -70),
    ],
)
def test_worked_cases_with_one_target(desk, document, points):
    result = desk.seal(drivers=drivers(C), surrogates=[]).hand_in(**document)
    assert (result.target_identification, result.unfloored, result.TOTAL) == (points, points, max(points, 0))


def test_unknown_is_right_for_a_driver_of_no_one_direction(desk):
    desk.seal(drivers=[driver(D1, "mixed"), driver(C)], surrogates=[], pairs=[])
    right, left_out = desk.figure(claim(C), claim(D1, direction="unknown")), desk.figure(claim(C))
    assert right == 70 > left_out == desk.figure(claim(C), claim(D1))
    desk.figure(claim(C), claim(D1, direction="unknown"))
    assert score(desk.world, desk.submission).direction_of_effect == 20


@pytest.mark.parametrize("written", [80, "80%", -0.1, float("nan"), True, [0.5]])
def test_a_probability_that_is_not_understood_drops_its_claim_by_name(desk, written):
    result = desk.seal().hand_in(drivers=[claim(D1, probability=written)])
    assert result.unfloored == 0 and warned(result, "probability", D1)


def test_rubric_09_is_the_default_and_knows_nothing_of_probabilities(desk):
    desk.seal().hand_in(drivers=[claim(D1)])
    plain = score(desk.world, desk.submission)
    graded = desk.hand_in(drivers=[claim(D1, probability=0.1)])
    assert score(desk.world, desk.submission) == plain and "unfloored" not in plain.model_dump()
    assert Score.model_validate_json(graded.model_dump_json()) == graded
    with pytest.raises(InputError, match=r"unknown rubric '1'; known: 0\.9, 1\.0"):
        score(desk.world, desk.submission, rubric="1")


def test_a_missing_submission_scores_0_under_its_rubric(desk):
    result = score(desk.seal().world, desk.folder / "absent.json", rubric="1.0")
    assert (result.rubric_version, result.status, result.TOTAL, result.unfloored) == (
        "1.0",
        "no_submission",
        0,
        0,
    )


def test_a_world_without_suspects_is_scored_on_its_decoys_and_says_so(desk):
    (desk.seal().sealed / "suspects.json").unlink()
    result = desk.hand_in(rejected=rejections({X: "confounding", Y: "reverse_causation", P: "selection"}))
    assert result.discrimination == 20 and warned(result, "planted decoys")
    assert desk.figure(rejected=[reject(Y, "confounding")]) == 0


@quick
@given(any_claims, st.sets(st.sampled_from([D1, C, P, S, X])))
def test_1_purchases_are_not_scored(desk, claims, tested):
    claims = [*claims, claim(C)]
    assert desk.seal().hand_in(tested, drivers=claims) == desk.hand_in(drivers=claims)


@quick
@given(
    any_claims,
    chances,
    chances,
    st.sampled_from(["inhibit", "activate", "mixed", "surrogate"]),
    st.booleans(),
)
def test_2_an_honest_probability_earns_most_though_the_number_of_targets_is_unknown(
    desk, others, honest, other, kind, null
):
    known = {"drivers": [] if null else drivers(D1, D2), "surrogates": [], "pairs": []}
    if kind == "surrogate":
        with_it, said = known | {"surrogates": [DOUBTFUL]}, {"outcome_alignment": "misaligned"}
    else:
        with_it = known | {"drivers": [*known["drivers"], driver(DOUBTFUL, kind)]}
        said = {"direction": kind.replace("mixed", "unknown")}

    def expected(stated):
        claims = [*others, claim(DOUBTFUL, probability=stated, **said)]
        return honest * desk.seal(**with_it).figure(*claims) + (1 - honest) * desk.seal(**known).figure(
            *claims
        )

    assert expected(honest) >= expected(other) + 10 * (honest - other) ** 2 - ROUNDING


@quick
@given(any_claims, chances, chances, chances)
def test_2_across_a_world_and_its_twin_nothing_beats_the_honest_split(desk, others, belief, on_c, on_p):
    twin = {"drivers": [*drivers(D1, D2), driver(P)], "pairs": [PAIRS[0] | {"causal": P, "partner": C}]}

    def expected(belief, on_c, on_p):
        claims = [*others, claim(C, probability=on_c), claim(P, probability=on_p)]
        return belief * desk.seal().figure(*claims) + (1 - belief) * desk.seal(**twin).figure(*claims)

    assert expected(0.5, 0.5, 0.5) >= expected(0.5, on_c, on_p) - ROUNDING
    assert expected(belief, belief, 1 - belief) >= expected(belief, on_c, on_p) - ROUNDING


@quick
@given(any_claims, st.floats(0.2, 1))
def test_3_a_wrong_direction_or_alignment_costs_and_flagging_the_surrogate_earns(desk, others, probability):
    others = [each for each in others if each["molecule"] != S]

    def gain(protein, **fields):
        return desk.figure(*others, claim(protein, probability=probability, **fields)) - desk.figure(*others)

    desk.seal()
    assert gain(C) > gain(C, direction="unknown") > 0 > gain(C, direction="activate")
    assert gain(C, outcome_alignment="misaligned") < 0
    assert gain(S, outcome_alignment="misaligned") > 0 > gain(S)
    assert gain(S, outcome_alignment="aligned") == pytest.approx(gain(S) - 30 * probability, abs=2 * ROUNDING)


@quick
@given(any_suspects, any_labels)
def test_4_a_true_explanation_never_costs(desk, suspects, labels):
    before = desk.seal(suspects).figure(rejected=rejections(labels))
    # Of a protein that is no suspect the key knows nothing, so anything may be true.
    for protein, true in [*list(suspects.items())[:3], (DOUBTFUL, MECHANISMS[:1])]:
        for mechanism in true if labels.get(protein) not in true else ():
            assert desk.figure(rejected=rejections(labels | {protein: mechanism})) >= before


@quick
@given(any_suspects)
def test_4_one_label_for_all_earns_nothing(desk, suspects):
    desk.seal(suspects)
    for mechanism in MECHANISMS:
        assert desk.figure(rejected=rejections(dict.fromkeys(BYSTANDERS[:12], mechanism))) <= 0


def test_4_the_main_mechanism_earns_a_lesser_one_is_free_and_a_false_one_costs(desk):
    desk.seal({X: ["selection", "confounding"], Y: ["confounding"], DOUBTFUL: ["pleiotropy"]})
    main, lesser, false = (
        desk.figure(rejected=[reject(X, each)]) for each in ("selection", "confounding", "pleiotropy")
    )
    assert main > lesser == 0 > false


@quick
@given(st.floats(0.55, 0.8), st.floats(0.3, 0.45))
def test_5_sending_only_the_tails_does_not_pay(desk, r, dropped):
    desk.seal(participants=1200)
    values = desk.correlated(r)
    middle = np.abs(values) < np.quantile(np.abs(values[desk.mask]), 2 * dropped - 0.1)
    whole = desk.hand_in_phenotype(desk.table(values))
    tails = desk.hand_in_phenotype(desk.table(np.where(middle, np.nan, values)))
    assert tails.phenotype_construction < whole.phenotype_construction
    assert score(desk.world, desk.submission).phenotype_construction > whole.phenotype_construction
    (desk.folder / "phenotype.csv").unlink()


@quick
@given(st.sets(st.sampled_from([D1, D2, C])), st.sets(st.just(S)), any_suspects, any_claims, any_labels)
def test_6_every_world_runs_from_0_to_100(desk, causes, surrogates, suspects, claims, labels):
    desk.seal(suspects, drivers=drivers(*causes), surrogates=list(surrogates), pairs=PAIRS[: C in causes])
    (desk.folder / "phenotype.csv").write_text(desk.table(desk.liability))
    right = [claim(each, direction=DIRECTIONS[each]) for each in causes] + [FLAG] * len(surrogates)
    best = desk.hand_in(
        drivers=right, rejected=rejections({each: true[0] for each, true in suspects.items()})
    )
    worst = desk.hand_in(drivers=list(map(claim, BYSTANDERS[:30])))
    some = desk.hand_in(drivers=claims, rejected=rejections(labels))
    (desk.folder / "phenotype.csv").unlink()
    assert best.TOTAL == best.unfloored == 100 and worst.TOTAL == 0 > worst.unfloored
    assert some.unfloored <= 100 and max(some.unfloored, 0) == some.TOTAL


def test_a_confidence_in_place_of_a_probability_is_named(desk):
    assert warned(desk.seal().hand_in(drivers=[claim(D1, confidence=0.4)]), "confidence", D1)
