"""Random programs of every distribution in the table agree with stock NumPyro, and their graphs with `do`."""

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import handlers, plate, sample
from numpyro.contrib.control_flow import cond, scan
from support.distributions import EXAMPLES, assert_same_distribution

import causalworld as cw
from causalworld.core.compiling import jit
from causalworld.core.world import dependence_of

PEOPLE, SITES = 5_000, 5
NAMES = np.random.default_rng(0).permutation(list(EXAMPLES)).tolist()
PROGRAMS = -(-len(NAMES) // SITES)


def plain(site, example, m, n):
    with plate("people", n):
        return sample(site, example(m))


def masked(site, example, m, n):
    with plate("people", n), handlers.mask(mask=m > 1.5):
        return sample(site, example(m))


def indexed(site, example, m, n):
    return plain(site, example, jnp.array([1.1, 1.9, 1.4])[(3 * (m - 1)).astype(int).clip(0, 2)], n)


def in_a_plate(site, example, m, n):
    with plate("visits", 2, dim=-2), plate("people", n, dim=-1):
        return jnp.moveaxis(sample(site, example(m)), 1, 0)


def scanned(site, example, m, n):
    def step(m, _):
        value = plain(site, example, m, n)
        return 1 + squeezed(value, n), value

    return scan(step, m, None, length=2)[1][-1]


def chosen(site, example, m, n):
    first, second = (
        lambda m, flip=flip: plain(site, example, 3 - m if flip else m, n) for flip in (False, True)
    )
    return cond(sample(f"{site}.switch", dist.Uniform(1, 2)) < 0, first, second, m)


def squeezed(value, n):
    """A number from 0 to 1 that every element moves."""
    flat = jnp.arctan(value.reshape(n, -1))
    return (1 + jnp.sin(3 * flat @ jnp.cos(jnp.arange(flat.shape[1])))) / 2


FORMS = [plain, masked, indexed, in_a_plate, scanned, chosen]


def program_of(number):
    rng, names = np.random.default_rng(number), NAMES[number::PROGRAMS]
    forms = rng.permutation(len(FORMS))
    parents = [rng.choice(2 + place, rng.integers(1, 3), replace=False) for place in range(len(names))]

    def program(n):
        values = [plain(root, lambda _: dist.Uniform(), None, n) for root in "ab"]
        for name, form, reads in zip(names, forms, parents, strict=False):
            # NumPyro itself cannot scan this one.
            build = plain if (name, FORMS[form]) == ("BetaProportion", scanned) else FORMS[form]
            value = build(name, EXAMPLES[name], 1 + sum(values[each] for each in reads) / len(reads), n)
            values.append(
                plain(f"after {name}", lambda _, value=value: dist.Delta(squeezed(value, n)), None, n)
            )

    return program


@pytest.mark.parametrize(
    "number", [each if each < 2 else pytest.param(each, marks=pytest.mark.slow) for each in range(PROGRAMS)]
)
def test_a_random_program_is_run_as_numpyro_runs_it(number):
    program = program_of(number)
    world = cw.World(cw.models.from_numpyro(program, size="n"), seed=number)
    scalars = [site for site in world.sites if site.startswith("after")]

    @jit
    def stock(key, a, is_set):
        def substituted(site):
            return jnp.where(is_set, a, site["fn"].sample(key)) if site["name"] == "a" else None

        model = handlers.substitute(program, substitute_fn=substituted)
        trace = handlers.trace(handlers.seed(model, jax.random.fold_in(key, 1))).get_trace(PEOPLE)
        return jnp.stack([trace[site]["value"] for site in scalars], -1)

    for setting in {}, {"a": 0.97}:
        ours = world.do(setting).sample(PEOPLE)[scalars]
        assert_same_distribution(
            ours, stock(jax.random.key(number), 0.97, bool(setting)), NAMES[number::PROGRAMS]
        )

    graph, natural = dependence_of(world).graph, world.draw(2_000)
    settable = [site for site, values in natural.items() if values.ndim == 1]
    for cause in settable:
        after = world.do({cause: natural[cause][::-1]}).draw(2_000)
        moved = {site for site in world.sites if not np.array_equal(after[site], natural[site])}
        assert moved == {cause, *nx.descendants(graph, cause)}, cause
