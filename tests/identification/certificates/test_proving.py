"""With gaps, limits and censoring, a certificate says what `identify` says of the same data."""

from functools import cache

import jax.numpy as jnp
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample

import causalworld as cw
from causalworld import Ask
from causalworld.identification import CausalGraph, certify, identify, twin_world
from causalworld.traps import Censoring, DetectionLimit, MissingValues, Selection


def program(n):
    with plate("people", n):
        u, z = sample("u", dist.Bernoulli(0.5)), sample("z", dist.Bernoulli(0.5))
        x = sample("x", dist.Bernoulli(0.3 + 0.4 * z))
        sample("y", dist.Bernoulli(0.1 + 0.5 * x * z + 0.1 * z + 0.2 * u))
        dose = sample("dose", dist.Normal(u))
        sample("pain", dist.Normal(dose + u))
        level = sample("level", dist.Normal())
        sample("cost", dist.Normal(jnp.maximum(level, -1)))
        arm = sample("arm", dist.Bernoulli(0.5))
        sample("time", dist.Exponential(1.0 + arm))
        sample("faint", dist.Exponential(1 + 0.02 * arm))
        sample("end", dist.Uniform(1, 2))


@cache
def model():
    observed = "z x y dose pain level cost arm time faint end"
    return cw.models.from_numpyro(program, size="n", observed=observed.split())


def certified(ask, *traps):
    (found,) = certify(cw.World(cw.compose(model(), *traps), 1), ask)
    return found


@pytest.mark.parametrize("on", "zxyu")
@pytest.mark.parametrize("site", "zxy")
def test_gaps_get_the_verdict_of_the_bare_graph(site, on):
    graph = CausalGraph(["zx", "zy", "xy", "uy", (on, "r")], hidden="u")
    bare = identify(graph, "x", "y", missing={site: "r"})
    found = certified(Ask("x", "y"), MissingValues(site=site, on=on))
    assert (found.status, found.proof) == (bare.status, "formula" if bare.formula else "counterexample")
    assert not bare.formula or ("where do() gives 0.2" in found.check and not found.failed_assumptions)
    assert not any("distribution of" in each for each in found.assumptions)


def test_a_formula_may_need_both_a_census_and_the_incomplete_rows():
    traps = MissingValues(site="z", on="y"), Selection(exposure="z", outcome="arm")
    found = certified(Ask("x", "y"), *traps)
    assert found.verdict.strategy == "do_calculus" and "where do() gives" in found.check
    assert "the distribution of {z} is known in the population asked about" in found.assumptions


@pytest.mark.parametrize(
    ("ask", "trap", "holds"),
    [
        (Ask("arm", "time", restricted_mean=1.5), Censoring(site="time", by="end"), True),
        (Ask("arm", "time", restricted_mean=1.5), DetectionLimit(site="time", most=2), True),
        (Ask("arm", "faint"), Censoring(site="faint", by="end"), False),
        (Ask("arm", "faint", survival_at=2.5), Censoring(site="faint", by="end"), False),
        (Ask("level", "cost", (0, 1)), DetectionLimit(site="level", least=-1), True),
        (Ask("level", "cost", (-2, 1)), DetectionLimit(site="level", least=-1), False),
        (Ask("level", "cost"), DetectionLimit(site="level", least=-1), False),
    ],
)
def test_a_limit_matters_only_if_the_question_reaches_past_it(ask, trap, holds):
    found = certified(ask, trap)
    assert found.status == "identified" if holds else found.how == "none holds: positivity fails"


def test_an_ask_need_not_be_composed_into_the_world():
    world, ask = cw.World(model(), 1), Ask("dose", "pain")
    (alone,), (composed,) = certify(world, ask), certify(cw.World(cw.compose(model(), ask), 1), ask)
    assert alone.proof == "twin" and alone.model_dump() == composed.model_dump()
    assert twin_world(world, ask).effect(ask).value == pytest.approx(alone.witness.twin_effect, abs=0.01)
    with pytest.raises(cw.InputError, match="'u', which is no site that is released"):
        certify(world, Ask("u", "pain"))
    with pytest.raises(cw.InputError, match="does not hold"):
        certify(world, Censoring(site="time"))
