"""`world.effect` against closed forms, for every kind of question."""

import pickle

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy.special import expit
from scipy.stats import norm

import causalworld as cw
from causalworld import Ask
from causalworld.core.truth.effects import effects
from causalworld.core.world import plan_of, simulator_of


def program():
    sex = sample("sex", dist.Bernoulli(0.3))
    age = sample("age", dist.Normal())
    grade = sample("grade", dist.Categorical(np.array([0.5, 0.3, 0.2])))
    x = sample("x", dist.Bernoulli(logits=2.0 * sex - 1))
    m = sample("m", dist.Normal(1 + 2 * x))
    sample("y", dist.Normal(x * (1 + 3 * sex + age) + 0.5 * m + 0.25 * x * m + grade**2))
    dose = sample("dose", dist.Normal(age))
    sample("bowl", dist.Normal(dose**2 + age))
    sample("sick", dist.Bernoulli(logits=x - 1.0))
    sample("rare", dist.Delta(1 * (sample("luck", dist.Uniform()) < 0.0005 * (1 + x))))
    sample("rarer", dist.Bernoulli(1e-6 * (1 + 2 * x)))
    sample("tiny", dist.Normal(0, 0.001))
    positive = sample("positive", dist.Exponential())
    sample("logged", dist.Normal(jnp.log(positive)))
    sample("pair", dist.Normal().expand([2]).to_event(1))
    between = sample("between", dist.Normal(-2.0 * x))
    again = sample("again", dist.Bernoulli(logits=between))
    sample("last", dist.Normal(x + 3 * again + 2 * x * again + 0.25 * between))
    sample("liability", dist.Normal())


MODEL = cw.models.custom(
    function=program, roles={"liability": "liability"}, observed=("sex", "age", "x", "y"), drivers=1
)
TREATED = 0.3 * expit(1) + 0.7 * expit(-1)
OWN = 1 + 3 * 0.3  # The mean of x's own coefficient.
THROUGH_M = 0.5 * 2 + 0.25 * 3


@pytest.fixture(scope="module")
def world():
    return cw.World(MODEL, seed=1)


@pytest.mark.parametrize(
    ("ask", "kind", "truth"),
    [
        (Ask("x", "y"), "average", OWN + THROUGH_M),
        (Ask("x", "y", (1, 0)), "average", -OWN - THROUGH_M),
        (Ask("m", "y"), "average", 0.5 + 0.25 * TREATED),
        (Ask("grade", "y", (1, 2)), "average", 3),
        (Ask("dose", "bowl", (0.5, 2)), "average", 3.75),
        (Ask("x", "sick"), "average", expit(0) - expit(-1)),
        (Ask("x", "y", among={"sex": 1}), "subgroup", 4 + THROUGH_M),
        (
            Ask("x", "y", among={"sex": 0, "age": (1, None)}),
            "subgroup",
            1 + norm.pdf(1) / norm.sf(1) + THROUGH_M,
        ),
        (Ask("x", "y", among={"x": 1}), "treated", 1 + 3 * 0.3 * expit(1) / TREATED + THROUGH_M),
        (Ask("x", "y", mediators="m", effect="direct"), "direct", OWN + 0.25 * 1),
        (Ask("x", "y", mediators="m", effect="indirect"), "indirect", 0.75 * 2),
        (Ask("x", "y", among={"sex": 1}, mediators=["m"], effect="direct"), "direct", 4.25),
        (Ask("age", "bowl", mediators="dose", effect="direct"), "direct", 1),
        (Ask("dose", "bowl", doses=(-2, 0, 1.5)), "dose_response", [4, 0, 2.25]),
        (Ask(("x", "again"), "last"), "sequence", 1 + 3 + 2 - 0.5),
        (Ask(("x", "again"), "last", ((1, 0), (0, 1))), "sequence", 3 - 1 + 0.5),
    ],
    ids=lambda each: each.label if isinstance(each, Ask) else "",
)
def test_an_effect_is_its_closed_form_within_five_errors(world, ask, kind, truth):
    effect = world.effect(ask, people=40_000)
    assert np.all(np.abs(effect.value - np.array(truth)) <= 5 * effect.mcse + 1e-5)
    assert np.all(effect.mcse < 0.02)
    (question,) = (each for each in plan_of(cw.World(cw.compose(MODEL, ask), 1)).questions if each.trap)
    assert (question.kind, question.trap) == (kind, ask.label)
    assert np.array_equal(world.effect(question, people=40_000).value, effect.value)


def test_the_error_is_the_spread_of_peoples_effects(world):
    spread = np.sqrt(9 * 0.3 * 0.7 + 1 + 0.25**2)
    assert world.effect(Ask("x", "y"), people=40_000).mcse == pytest.approx(spread / 200, rel=0.03)


def test_direct_and_indirect_add_up_to_the_total(world):
    asks = [Ask("x", "y", mediators="m", effect=effect) for effect in ("direct", "indirect")]
    parts = [world.effect(ask, people=2_000).value for ask in asks]
    assert sum(parts) == pytest.approx(world.effect(Ask("x", "y"), people=2_000).value)


def test_no_path_is_exactly_nothing(world):
    outside = next(protein for protein in world.proteins if protein not in world.cast)
    for exposure in "dose", "tiny", outside:
        effect = world.effect(Ask(exposure, "y"))
        assert (effect.value, effect.mcse) == (0, 0)


def test_one_block_serves_an_effect_that_everyone_shares_but_not_a_rare_one(world):
    (shared,) = effects(simulator_of(world), world.questions[0])
    assert shared.people == 1_024
    assert shared.value == pytest.approx(world.truth.drivers[0].weight, abs=1e-5)
    (rare,) = effects(simulator_of(world), cw.World(cw.compose(MODEL, Ask("x", "rare")), 1).questions[-1])
    assert rare.people == 2**17
    assert abs(rare.value - 0.0005) < 5 * rare.mcse < 0.0005


def test_an_outcome_with_a_conditional_mean_need_befall_nobody(world):
    effect = world.effect(Ask("x", "rarer"), people=100)
    assert abs(effect.value - 2e-6) < 5 * effect.mcse < 1e-10


def test_an_effect_is_measured_under_the_worlds_interventions(world):
    effect = world.do({"sex": 1, "age": 0, "m": 0}).effect(Ask("x", "y"), people=100)
    assert effect.value == pytest.approx(4)
    assert (effect.contrast, effect.estimand) == ((0, 1), "effect of x = 1 against 0 on y")


def test_questions_compose_and_change_nothing(world):
    asks = Ask("x", "y"), Ask("x", "y", among={"age": (0, 1)}), Ask("x", "y", name="again")
    asked = cw.World(cw.compose(MODEL, *asks), seed=1)
    assert [each.trap for each in asked.questions[1:]] == [
        "again",
        "x on y",
        "x on y among age >= 0 and age < 1",
    ]
    assert asked.sample(50).equals(world.sample(50))


def test_a_question_survives_storage():
    for ask in (
        Ask(("a", "b"), "y", ((0, 0), (1, 2.5)), among={"age": (None, 3)}),
        Ask("a", "y", doses=np.arange(3)),
    ):
        for copy in Ask(**ask.model_dump(mode="json")), pickle.loads(pickle.dumps(ask)), ask.replace():
            assert (copy, hash(copy)) == (ask, hash(ask))


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: Ask("x", "x"), "different sites"),
        (lambda: Ask(3, "y"), "name of a site"),
        (lambda: Ask("x", "y", (1, 1)), "two different values"),
        (lambda: Ask("x", "y", (0, 1, 2)), "two values to compare"),
        (lambda: Ask("x", "y", (0, np.nan)), "finite"),
        (lambda: Ask("x", "y", ("a", "b")), "numbers"),
        (lambda: Ask("x", "y", mediators="m"), "go together"),
        (lambda: Ask("x", "y", (0, 1), doses=(1, 2)), "not both"),
        (lambda: Ask("x", "y", among="treated"), '{"x": 1}'),
        (lambda: Ask("x", "y", among={"age": (2, 1)}), "low, high"),
        (lambda: Ask("x", "y", subgroup={"sex": 1}), "known: .*among"),
        (lambda: Ask("agee", "y"), "may name any of `world.sites`: age,"),
        (lambda: Ask("grade", "y"), "which two to compare"),
        (lambda: Ask("grade", "y", (0, 7)), "only to one of"),
        (lambda: Ask("x", "pair"), "several numbers"),
        (lambda: Ask("x", "y", among={"age": 0.5}), "give a continuous site a range"),
        (lambda: Ask("positive", "logged"), "not finite .* give a contrast"),
        (
            lambda: Ask("positive", "logged", (-1, 1)),
            "with positive set, 'logged' has an impossible parameter",
        ),
        (lambda: "x", "expected a question"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(world, make, said):
    with pytest.raises(cw.InputError, match=said):
        world.effect(make(), people=1_000)


def test_a_protein_means_the_same_in_a_question_as_in_do():
    disease = cw.models.cardiac(drivers=1, proteins=100, variants=512)
    world = cw.World(cw.compose(disease, cw.traps.SlowEffect()), seed=1)
    for driver in world.truth.drivers:
        low, high = (world.do({driver.molecule: at}).draw(1)["log_hazard"][0] for at in (0, 1))
        for contrast in (0, 1), None:
            effect = world.effect(Ask(driver.molecule, "log_hazard", contrast), people=100)
            assert effect.value == pytest.approx(high - low, abs=1e-4)
