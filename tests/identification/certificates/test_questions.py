"""Certificates of ratios, survival, rules and effects given covariates."""

import jax.numpy as jnp
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample

import causalworld as cw
from causalworld import Ask, Rule


def program(n):
    with plate("people", n):
        age, z, u, v, w, h = (sample(name, dist.Normal()) for name in ("age", *"zuvwh"))
        old = sample("old", dist.Bernoulli(0.5))
        a = sample("a", dist.Bernoulli(logits=age + v))
        sample("sick", dist.Bernoulli(logits=a + age - 1))
        sample("time", dist.Exponential(jnp.exp(0.5 * age - a)))
        # A collider: given it, the effect of a on y is confounded.
        sample("m", dist.Normal(v + w))
        sample("y", dist.Normal(a * (1 + old) + age + 2 * w))
        x = sample("x", dist.Normal(z + u))
        sample("cost", dist.Normal(10 + x + u))
        drug = sample("drug", dist.Bernoulli(0.5 * old))
        sample("relief", dist.Normal(drug + old))
        first = sample("first", dist.Bernoulli(logits=h))
        level = sample("level", dist.Normal(-first))
        sample("mood", dist.Normal(first + 2 * h))
        second = sample("second", dist.Bernoulli(logits=level))
        sample("last", dist.Normal(first + second * level + level))


SEEN = ["age", "z", "old", "a", "sick", "time", "m", "y", "x", "cost", "drug", "relief"]
SEEN += ["first", "level", "mood", "second", "last"]
IN_TURN = ("first", "second")


def certified(ask, *traps):
    model = cw.models.from_numpyro(program, size="n", observed=SEEN)
    return cw.identification.certify(cw.World(cw.compose(model, ask, *traps), seed=1))[0]


@pytest.mark.parametrize(
    ("ask", "adjusted"),
    [
        (Ask("a", "sick", scale="log_odds"), ("age",)),
        (Ask("a", "time", survival_at=1), ("age",)),
        (Ask("a", "time", restricted_mean=2, scale="log_ratio"), ("age",)),
        (Ask("a", "y", given="old"), ("age", "old")),
        (Ask("a", "y", rule=Rule(lambda old: old)), ("age", "old")),
        (Ask("drug", "relief", rule=Rule(lambda old: old)), ("old",)),
        (Ask(IN_TURN, "last", rule=(1, Rule(lambda level: level > 0))), ("level",)),
    ],
)
def test_an_adjustment_holds_what_the_question_reads_and_gives_the_truth(ask, adjusted):
    found = certified(ask)
    assert (found.status, tuple(found.verdict.adjustment_set)) == ("identified", adjusted)
    assert "where do() gives" in found.check and ask.label in str(found)
    assert found.model_dump_json()


@pytest.mark.parametrize(
    ("plain", "status", "ask"),
    [
        (Ask("x", "cost"), "instrument", Ask("x", "cost", scale="log_ratio")),
        (Ask("x", "cost"), "instrument", Ask("x", "cost", (0, 1), survival_at=10)),
        (Ask("a", "y"), "identified", Ask("a", "y", given="m")),
        (Ask(IN_TURN, "last"), "identified", Ask(IN_TURN, "last", rule=(1, Rule(lambda mood: mood > 0)))),
        (
            Ask("drug", "relief", among={"old": 1}),
            "identified",
            Ask("drug", "relief", rule=Rule(lambda old: 1 - old)),
        ),
    ],
)
def test_a_strategy_for_the_average_effect_is_not_lent_to_a_question_that_needs_more(plain, status, ask):
    assert certified(plain).status == status
    assert certified(ask).status == "unidentified"


@pytest.mark.parametrize(
    ("trap", "status"),
    [
        (cw.traps.Censoring(site="time", on="age", rate=0.5, weight=0.5), "identified"),
        (cw.traps.MissingValues(site="time", on="age"), "identified"),
        (cw.traps.MissingValues(site="time", on="time"), "unidentified"),
        (cw.traps.MeasurementError(site="time", sd=0.05), "unidentified"),
    ],
    ids=["censored", "missing at random", "missing by its value", "with error"],
)
def test_survival_needs_times_that_are_exact_where_they_are_seen(trap, status):
    assert certified(Ask("a", "time", survival_at=1), trap).status == status
