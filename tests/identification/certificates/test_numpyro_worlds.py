"""Graphs and certificates of models as people write them, which have no roles and no proteins."""

import types

import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import deterministic, plate, sample
from support import tutorials

import causalworld as cw
from causalworld.core.world import dependence_of, simulator_of
from causalworld.identification import certify, world_graph
from causalworld.models import from_numpyro

ROWS = 400
X, Z, Y = np.random.default_rng(0).normal(size=(3, ROWS))
FLAG = np.arange(ROWS) % 2


def certified(model, *ask, seed=1, **options):
    (certificate,) = certify(cw.World(cw.compose(model, cw.Ask(*ask, **options)), seed))
    return certificate


def test_the_columns_of_a_table_go_together_and_still_vary_apart():
    data = {"age": X, "income": X + Z, "spending": Y}
    assert certified(from_numpyro(tutorials.regression, data), "age", "obs").verdict.adjustment_set == (
        "income",
    )

    unseen = certified(from_numpyro(tutorials.regression, data, observed=["age", "obs"]), "age", "obs")
    assert (unseen.status, unseen.proof) == ("unidentified", "twin")
    found = unseen.sensitivity
    assert found.bias(*found.true_confounding) == pytest.approx(
        abs(found.estimate - found.true_effect), abs=5 * found.se
    )

    short = certified(
        from_numpyro(tutorials.regression, {name: data[name][:30] for name in data}), "age", "obs"
    )
    assert short.status == "identified"
    found = short.sensitivity
    assert found.estimate == pytest.approx(found.true_effect, abs=5 * found.se)

    copied = certified(from_numpyro(tutorials.regression, data | {"income": 2 * X}), "age", "obs")
    assert "leaves age nothing to vary by" in copied.verdict.findings[0].said


def test_positivity_counts_each_row_of_a_table_once():
    by_chance, by_rule = (
        certified(
            from_numpyro(tutorials.regression, {"age": treated, "income": Z, "spending": Y}), "age", "obs"
        )
        for treated in (FLAG, FLAG * (Z > 0))
    )
    assert (by_chance.status, by_rule.status) == ("identified", "unidentified")


def test_positivity_of_a_simulated_exposure_needs_no_long_table():
    def model(x, z, most):
        treated = sample("treated", dist.Bernoulli(jnp.where(x > 0.5, most, 0.5)))
        sample("y", dist.Normal(treated + x + z))

    worlds = (from_numpyro(model, {"x": X[:30], "z": Z[:30], "most": most}) for most in (0.95, 1.0))
    assert [certified(each, "treated", "y").status for each in worlds] == ["identified", "unidentified"]


def test_a_parameter_of_0_is_no_edge():
    def model(n):
        direct = sample("direct", dist.Bernoulli(0.5).expand([2]))
        with plate("people", n):
            z, u = sample("z", dist.Normal()), sample("u", dist.Normal())
            sample("y", dist.Normal(sample("x", dist.Normal(z + u)) + u + direct[0] * z))

    asked = cw.compose(from_numpyro(model, size="n", observed=["x", "y", "z"]), cw.Ask("x", "y"))
    worlds = {
        int(world.parameters["direct"][0]): world for world in (cw.World(asked, seed) for seed in range(8))
    }
    assert [certify(worlds[direct])[0].status for direct in (0, 1)] == ["instrument", "unidentified"]


def test_each_step_of_a_scan_reads_the_one_before():
    model = from_numpyro(tutorials.growth, {"dose": X, "heights": np.c_[X, Y, Z]})
    assert {cause for cause, effect in world_graph(cw.World(model, 1)).edges if effect == "height[2]"} == {
        "dose",
        "height[1]",
    }
    direct = certified(model, "dose", "height[2]", mediators="height[1]", effect="direct")
    assert direct.verdict.strategy == "mediation_formula"


def test_a_graph_is_never_read_from_code_that_has_changed_since_the_world_was_built():
    config = types.SimpleNamespace(weight=1.0)

    def model(n):
        with plate("people", n):
            sample("y", dist.Normal(config.weight * sample("x", dist.Normal())))

    world = cw.World(from_numpyro(model, size="n"), 0)
    config.weight = 0.0
    assert ("x", "y") in world_graph(world).to_networkx().edges


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (tutorials.mediation, {"A": X, "M": Z, "D": Y}),
        (tutorials.varying_slopes, {"clinic": FLAG, "weeks": X}),
        (tutorials.logistic, {"X": np.c_[FLAG, Z], "y": FLAG}),
        (tutorials.counts, {"contact": FLAG, "days": np.exp(X)}),
        (tutorials.ordinal, {"action": X}),
        (tutorials.spike_and_slab, {"x": X, "y": Y, "seen": FLAG == 1}),
        (tutorials.item_response, {"hours": X}),
    ],
)
def test_no_effect_that_do_finds_lacks_a_path(model, data):
    world = cw.World(from_numpyro(model, data), 1)
    graph, natural = dependence_of(world).graph, world.draw(512)
    for cause in [site for site in world.sites if simulator_of(world).site(site).can_be_set]:
        after = world.do({cause: natural[cause][::-1]}).draw(512)
        moved = {site for site in natural if not np.array_equal(natural[site], after[site])}
        assert moved - {cause} == nx.descendants(graph, cause)


def with_a_column(formula):
    def model(n):
        with plate("people", n):
            age, c, d = (sample(name, dist.Normal()) for name in ("age", "c", "d"))
            twice = deterministic("twice", 2 * c)
            t = sample("t", dist.Bernoulli(logits=c))
            deterministic("column", formula(c=twice / 2, d=d, age=age, t=t))
            sample("y", dist.Normal(twice / 2 + t))

    return certified(from_numpyro(model, size="n", observed=["age", "column", "t", "y"]), "t", "y")


@pytest.mark.parametrize(
    ("formula", "adjusted"),
    [
        (lambda c, **_: 10 * c + 3, {"column"}),
        (lambda c, **_: jnp.exp(c / 2), {"column"}),
        (lambda c, age, **_: c + age, {"column", "age"}),
    ],
)
def test_a_confounder_that_columns_give_exactly_is_adjusted_for_through_them(formula, adjusted):
    assert set(with_a_column(formula).verdict.adjustment_set) == adjusted


def test_no_proof_is_claimed_where_a_column_may_give_the_confounder():
    found = with_a_column(lambda c, t, **_: c + t)
    assert (found.status, found.proof, found.verdict.complete) == ("unidentified", None, False)
    assert with_a_column(lambda c, **_: c > 0).proof == "twin"


def test_the_summary_names_a_want_of_positivity():
    def model(n):
        with plate("people", n):
            age = sample("age", dist.Normal())
            sample("y", dist.Normal(age + sample("t", dist.Bernoulli(0.5 * (age > 0)))))

    assert certified(from_numpyro(model, size="n"), "t", "y").how == "none holds: positivity fails"
