"""The graph is read from what each value is computed from, and `do` agrees with it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import sample
from testing.toy import TOY

import causalworld as cw
from causalworld.core.world import dependence_of


def world_of(program, outcome):
    return cw.World(
        cw.models.custom(function=program, roles={"liability": outcome}, observed=[], drivers=0), 0
    )


def stacked(*values):
    return jnp.stack(values, -1)


def looped(a, b, c):
    # Two rounds carry b to the front. It would take a third to carry c there.
    def rotate(three, _):
        return (three[1], three[2], three[3], three[0]), None

    return jax.lax.scan(rotate, (a, a, b, c), length=2)[0][0]


def doubled_until_large(a, b, c):
    def one(a, b):
        return jax.lax.while_loop(lambda x: x < jnp.abs(b), lambda x: 2 * x + 0.1, jnp.abs(a))

    return jax.vmap(one)(a, b)


@jax.custom_jvp
def first_of(a, b):
    return a


first_of.defjvp(lambda primals, tangents: (primals[0], tangents[0]))

# Each computes a number from three, and is followed by those that it uses.
FORMS: dict[str, tuple[Any, str]] = {
    "zero weight": (lambda a, b, c: a + 0.0 * b + (1.5 - jnp.sqrt(2.25)) * c, "a"),
    "zero over": (lambda a, b, c: a + 0.0 / (1 + b**2) * c, "a"),
    "product": (lambda a, b, c: a * jnp.tanh(c), "ac"),
    "where": (lambda a, b, c: jnp.where(a > 0, b, 1.0), "ab"),
    "where, alike": (lambda a, b, c: jnp.where(a > 0, 2.0, 2.0) * b, "b"),
    "mask": (lambda a, b, c: jnp.where(np.array([True, False, True]), stacked(a, b, c), 0).sum(-1), "ac"),
    "component": (lambda a, b, c: jnp.exp(stacked(a, b, c) / 3)[..., ::-1][..., 0], "c"),
    "fixed gather": (lambda a, b, c: stacked(a, b, c)[..., np.array([2, 0])].sum(-1), "ac"),
    "table": (lambda a, b, c: jnp.array([1.0, -2.0])[(b > 0).astype(int)], "b"),
    "flat column": (
        lambda a, b, c: jnp.array([[1.0, 3.0], [2.0, 3.0]])[(a > 0).astype(int)][..., 1] * c,
        "c",
    ),
    "chosen": (
        lambda a, b, c: jnp.take_along_axis(stacked(b, c), (a > 0).astype(int)[..., None], -1)[..., 0],
        "abc",
    ),
    "matrix": (lambda a, b, c: (stacked(a, b, c) @ np.array([[1.0, 0], [0, 2], [1, 1]]))[..., 1], "bc"),
    "einsum": (lambda a, b, c: jnp.einsum("...i,i,...->...", stacked(a, b), np.array([0.0, 1]), c), "bc"),
    "overwritten": (lambda a, b, c: stacked(a, b).at[..., 0].set(c).sum(-1), "bc"),
    "scattered": (lambda a, b, c: stacked(a, b).at[..., np.array([1])].add(c[..., None])[..., 0], "a"),
    "cumulative": (lambda a, b, c: jnp.cumsum(stacked(a, b, c), -1)[..., 1], "ab"),
    "split": (lambda a, b, c: jnp.split(stacked(a, b, c), 3, -1)[1][..., 0], "b"),
    "scan": (looped, "b"),
    "scan backwards": (
        lambda a, b, c: jax.lax.scan(
            lambda sum, x: (sum + x * c, sum), 0 * a, jnp.stack([a, a, b]), reverse=True
        )[1][1],
        "bc",
    ),
    "while": (doubled_until_large, "ab"),
    "fixed cond": (lambda a, b, c: jax.lax.cond(jnp.sqrt(2.0) > 1, lambda: a, lambda: b), "a"),
    "cond": (lambda a, b, c: jax.vmap(lambda a, c: jax.lax.cond(a > 0, lambda: c, lambda: -c))(a, c), "ac"),
    "custom derivative": (lambda a, b, c: first_of(a, b), "a"),
    "no rule": (lambda a, b, c: jnp.sort(stacked(a, c), -1)[..., 0], "ac"),
}


def moved_by_do(world, cause, effects):
    """Those that follow the cause when all else is held, so that only an edge can carry it."""
    natural = world.draw(256)
    moved = set()
    for effect in effects:
        held = {site: natural[site] for site in world.sites if site != effect}
        after = world.do(held | {cause: natural[cause][::-1]}).draw(256, sites=[effect])[effect]
        moved |= set() if np.array_equal(after, natural[effect]) else {effect}
    return moved


def test_each_way_of_computing_has_the_edges_that_do_finds():
    def program():
        a, b, c = (sample(name, dist.Normal()) for name in "abc")
        for name, (form, _) in FORMS.items():
            sample(name, dist.Normal(form(a, b, c)))

    world = world_of(program, "product")
    graph = dependence_of(world).graph
    assert {name: "".join(graph.pred[name]) for name in FORMS} == {name: FORMS[name][1] for name in FORMS}
    for cause in "abc":
        assert moved_by_do(world, cause, FORMS) == set(graph.succ[cause])


LAWS = [
    dist.Normal,
    lambda value: dist.Normal(value).mask(False),
    lambda value: dist.Uniform(value, value + 1),
    lambda value: dist.Laplace(0, 1 + jax.nn.sigmoid(value)),
]
STEPS = st.tuples(st.sampled_from(list(FORMS)), st.sampled_from(LAWS), st.randoms(use_true_random=False))


def check_random_program(steps):
    inputs = [random.sample(range(3 + place), 3) for place, (_, _, random) in enumerate(steps)]

    def program():
        values = [sample(f"s{place}", dist.Normal()) for place in range(3)]
        for (form, law, _), places in zip(steps, inputs, strict=True):
            value = jnp.tanh(FORMS[form][0](*(values[place] for place in places)) / 4)
            # Centred in rank, so that every site takes both signs and every branch is taken.
            values.append(jnp.sin(5 * sample(f"s{len(values)}", law(value))))

    world = world_of(program, "s0")
    graph = dependence_of(world).graph
    for place, cause in enumerate(world.sites):
        assert moved_by_do(world, cause, world.sites[place + 1 :]) == set(graph.succ[cause])


@settings(max_examples=4)
@given(st.lists(STEPS, min_size=4, max_size=6))
def test_a_random_program_has_an_edge_exactly_where_do_finds_one(steps):
    check_random_program(steps)


@pytest.mark.slow
@settings(max_examples=30)
@given(st.lists(STEPS, min_size=4, max_size=8))
def test_many_random_programs_have_an_edge_exactly_where_do_finds_one(steps):
    check_random_program(steps)


def test_a_primitive_with_no_rule_errs_towards_an_edge():
    def program():
        a, b = sample("a", dist.Normal()), sample("b", dist.Normal())
        numpyro.deterministic("mean", jnp.fft.fft(stacked(a, b)[..., None]).real[..., 0, 0])
        sample("y", dist.Normal())

    assert set(dependence_of(world_of(program, "y")).graph.pred["mean"]) == {"a", "b"}


class Weighted(cw.Trap):
    id = "Z1"
    weight: float

    def plant(self, stage):
        stage.add("score", "weight", self.weight)


def test_worlds_of_one_structure_differ_by_the_weights_that_are_0():
    worlds = [cw.World(cw.compose(TOY, Weighted(weight=weight)), 0) for weight in (1, 0, 1e-6)]
    assert [dependence_of(each).graph.has_edge("weight", "score") for each in worlds] == [True, False, True]


def test_a_protein_follows_treatment_only_if_it_responds_to_drugs(world):
    graph, untreated, treated = (
        dependence_of(world).graph,
        *(world.do({"treated": x}).draw(8) for x in (0, 1)),
    )
    responds = {site for site in world.sites if not np.array_equal(untreated[site], treated[site])}
    assert responds == {"treated", *graph.succ["treated"]}
    assert {protein.assay() for protein in world.cast.values()} - responds
