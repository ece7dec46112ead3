"""The naive analysis and the truth answer the question that was asked, and a trap that is off changes nothing."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample

import causalworld as cw
from causalworld.core.plan.trap import VANISHING
from causalworld.estimators import Estimator
from causalworld.testing import TrapError, check_trap
from causalworld.testing.bait import best_bait

PEOPLE = 20_000


def trial(people):
    with plate("people", people):
        old = sample("old", dist.Bernoulli(0.5))
        x, dose = sample("x", dist.Bernoulli(0.5)), sample("dose", dist.Normal())
        then = sample("then", dist.Bernoulli(0.5))
        sample("ill", dist.Bernoulli(0.1 + 0.2 * x + 0.1 * then))
        sample("t", dist.Exponential(0.2 * jnp.exp(-0.5 * x)))
        sign = sample("sign", dist.Normal(x, 1))
        sample("y", dist.Normal(5 + x * (1 + old) + 0.5 * dose + 0.5 * sign, 1))


TRIAL = cw.models.from_numpyro(
    trial, size="people", observed=["old", "x", "dose", "then", "ill", "t", "sign", "y"]
)
CLEAN = cw.World(TRIAL, 0)


def halved(value, k):
    return dist.Bernoulli(value / (1 + k))


def raised(value, k):
    return dist.Delta(value + k)


def crossed(value, x, old, k):
    return dist.Delta(value + k * x * (2 * old - 1))


def dated_late(value, x, k):
    return dist.Delta(jnp.maximum(value, 0.6 * k * x))


def flipped(value, k):
    return dist.Bernoulli(value + 0.3 * k * (1 - 2 * value))


def joined(ill, k):
    return dist.Bernoulli(jnp.where(ill == 1, 1.0, 0.2 / (1 + k)))


def dropout(x, k):
    return dist.Exponential(0.2 * jnp.exp(-0.5 * k * x))


WAYS = {
    "half of cases": lambda s, k: s.observe("ill", halved, k=k),
    "raised": lambda s, k: s.observe("y", raised, k=k),
    "crossed": lambda s, k: s.observe("y", crossed, x="x", old="old", k=k),
    "dated late": lambda s, k: s.observe("t", dated_late, x="x", k=k),
    "age misread": lambda s, k: s.observe("old", flipped, k=k),
    "ends": lambda s, k: s.observe("t", most=3.5),
    "case-control": lambda s, k: s.enrol(s.site("joined", joined, ill="ill", k=k)),
    "dropout": lambda s, k: s.observe("t", most=s.site("time", dropout, x="x", k=k)),
    "unscaled": lambda s, k: s.add("y", "x", 1 + k),
}
RULE = cw.Rule(lambda old: old)


def trap_of(way, *sites, **options):
    class Tried(cw.Trap):
        id = "tried"

        def plant(self, stage):
            WAYS[way](stage, self.strength)
            stage.ask(*sites, **options)

    return Tried()


def bait_of(way, *sites, **options):
    world = cw.World(cw.compose(TRIAL, trap_of(way, *sites, **options)), 0)
    return best_bait(world, CLEAN, world.questions[0], PEOPLE)


@pytest.mark.parametrize(
    ("way", "sites", "options", "misleads"),
    [
        ("half of cases", ("x", "ill"), {}, True),
        ("half of cases", ("x", "ill"), {"scale": "log_ratio"}, False),
        ("half of cases", (["x", "then"], "ill"), {"scale": "log_ratio"}, False),
        ("half of cases", (["x", "then"], "ill"), {}, True),
        ("case-control", ("x", "ill"), {"scale": "log_odds"}, False),
        ("case-control", ("x", "ill"), {"scale": "log_ratio"}, True),
        ("ends", ("x", "t"), {"survival_at": 3}, False),
        ("ends", ("x", "t"), {"restricted_mean": 3}, False),
        ("ends", ("x", "t"), {"restricted_mean": 10}, True),
        ("dated late", ("x", "t"), {"survival_at": 0.5}, True),
        ("raised", ("x", "y"), {}, False),
        ("raised", ("x", "y"), {"rule": RULE}, True),
        ("raised", ("dose", "y"), {"rule": RULE}, True),
        ("raised", ("x", "y"), {"doses": [0, 1]}, True),
        ("raised", ("dose", "y"), {"doses": [0, 1]}, True),
        ("raised", ("dose", "y"), {"scale": "log_ratio", "contrast": (0, 2)}, True),
        ("raised", ("dose", "y"), {"scale": "log_ratio"}, True),
        ("raised", ("x", "y"), {"mediators": "sign", "effect": "indirect"}, False),
        ("raised", ("x", "y"), {"given": "old"}, False),
        ("crossed", ("x", "y"), {}, False),
        ("crossed", ("x", "y"), {"given": "old"}, True),
        ("age misread", ("x", "y"), {"among": {"old": 1}}, True),
        ("age misread", ("x", "y"), {"given": "old"}, True),
        ("dropout", ("x", "t"), {}, True),
    ],
    ids=str,
)
def test_the_bait_is_of_the_question_asked(way, sites, options, misleads):
    bait = bait_of(way, *sites, **options)
    assert bait.works == misleads, bait
    # The trial is randomised, so without the trap only noise is left. A trap may shrink the standard error.
    assert bait.error_without < (10 if way == "dropout" else 5) * bait.found.se, bait


def test_an_estimator_of_something_else_is_refused():
    with pytest.raises(TrapError, match=r'does not estimate .* in log odds(.|\n)*"weighting"'):
        bait_of("case-control", "x", "ill", naive="g_computation", scale="log_odds")


def by_age(data):
    means = data.table.groupby(["old", data.exposure], observed=True)[data.outcome].mean().unstack()
    return lambda people: (means[1] - means[0]).to_numpy()[people["old"].to_numpy(int)]


def test_a_learner_is_judged_in_each_stratum():
    assert bait_of("crossed", "x", "y", naive=Estimator(by_age, answers="conditional"), given="old").works


def test_a_trap_may_make_its_rule_as_it_is_planted():
    class Ruled(cw.Trap):
        id = "ruled"

        def plant(self, stage):
            WAYS["raised"](stage, self.strength)
            stage.ask("x", "y", rule=cw.Rule(lambda old: old))

    assert "under the rule" in check_trap(Ruled(), disease=TRIAL, participants=2_000)["bait"]


@pytest.mark.parametrize("way", ["dropout", "case-control", "unscaled"])
def test_a_study_at_strength_0_sees_the_model_alone(way):
    def table(trap):
        study = cw.estimators.Study(model=TRIAL, traps=[trap], strengths=[0], participants=500)
        return study.data().table

    assert table(trap_of(way, "x", "y")).equals(table(cw.Ask("x", "y")))


def test_a_hidden_site_that_is_asked_about_is_then_read_exactly():
    hidden = cw.models.from_numpyro(trial, size="people", observed=["x"])
    trap = trap_of("half of cases", "x", "ill").replace(strength=VANISHING)
    people = cw.World(cw.compose(hidden, trap), 0).draw(500)
    assert np.array_equal(people["ill.observed"], people["ill"])


def test_m_bias_that_is_off_leaves_the_exposure_and_the_outcome_alone():
    off = cw.traps.MBias(exposure="x", outcome="y", strength=VANISHING)
    people, clean = cw.World(cw.compose(TRIAL, off), 0).draw(500), CLEAN.draw(500)
    assert np.allclose(people["y"], clean["y"], atol=1e-5)


def test_a_bad_control_is_told_that_studies_never_adjust_for_a_consequence():
    class BadControl(cw.Trap):
        id = "bad"

        def plant(self, stage):
            stage.release(stage.site("job", lambda y, k: dist.Normal(k * y, 1), y="y", k=self.strength))
            stage.ask("dose", "y", "covariate_adjustment")

    with pytest.raises(TrapError, match=r"never adjust for a consequence .* such as bad\.job"):
        check_trap(BadControl(), disease=TRIAL, participants=1_000)


def test_gaps_that_follow_their_own_reading_are_blamed_on_the_trap_that_plants_them():
    traps = cw.traps.Misclassification(site="ill"), cw.traps.MissingValues(site="ill", on="ill.observed")
    with pytest.raises(cw.NotApplicable, match="MissingValues: how 'ill' is observed cannot follow"):
        cw.World(cw.compose(TRIAL, *traps), 0).sample(10)
