"""Verdicts on users' programs whose graph or numbers once misled."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

import causalworld as cw
from causalworld.identification import certify, twin_world, world_graph


def asked(program, observed, *asks):
    model = cw.models.custom(function=program, roles={"liability": "y"}, observed=observed, drivers=0)
    return cw.World(cw.compose(model, *(asks or [cw.Ask("x", "y")])), 0)


def masked():
    u = sample("u", dist.Normal())
    x = sample("x", dist.Normal(u, 1).mask(False))
    sample("y", dist.Normal(0.5 * x + u, 1))


def joint_errors():
    z = sample("z", dist.Normal())
    means = jnp.stack([z, jnp.zeros_like(z)], -1)
    pair = sample("pair", dist.MultivariateNormal(means, jnp.array([[1, 0.5], [0.5, 1]])))
    x = sample("x", dist.Delta(pair[..., 0]))
    sample("y", dist.Normal(0.2 * x + pair[..., 1], 0.1))


def zero_weight():
    z1, z2, u = (sample(name, dist.Normal()) for name in ("z1", "z2", "u"))
    x = sample("x", dist.Normal(z1 + z2 + u))
    sample("y", dist.Normal(0.1 * x + u + 0.0 * z1 + 0.2 * z2))


def never_treated(effect_where_untreated):
    def program():
        c = sample("c", dist.Bernoulli(0.5))
        x = sample("x", dist.Bernoulli(0.5 * c))
        sample("y", dist.Normal(c + x * jnp.where(c == 1, 1.0, effect_where_untreated)))

    return program


def test_a_mask_hides_no_confounder():
    world = asked(masked, ["x", "y"])
    (certificate,) = certify(world)
    assert (certificate.status, certificate.proof) == ("unidentified", "twin")
    assert certificate.witness.effect == pytest.approx(0.5) != certificate.witness.twin_effect

    twin = twin_world(world, "x on y")
    assert world.sample(3_000).equals(twin.sample(3_000))
    assert twin.effect(cw.Ask("x", "y")).value == pytest.approx(certificate.witness.twin_effect)
    assert certify(twin, "x on y")[0].proof == "twin"


def test_the_true_confounding_is_what_the_equations_give():
    (certificate,) = certify(asked(masked, ["x", "y"]))
    found = certificate.sensitivity
    # u is half of x's variance, and given x its variance is 0.5 beside y's own 1. Errors are about 0.01.
    assert found.true_confounding == pytest.approx((1 / 2, 1 / 3), abs=0.04)
    assert (found.estimate, found.true_effect) == pytest.approx((1, 0.5), abs=5 * found.se)
    assert found.bias(*found.true_confounding) == pytest.approx(0.5, abs=5 * found.se)
    assert found.bias(found.robustness_value, found.robustness_value) == pytest.approx(found.estimate)
    assert found.bias(0.7, found.curve(0.7, effect=0.5)) == pytest.approx(found.estimate - 0.5)
    mark = found.draw().axes[0].lines[-1]
    assert (mark.get_label(), *mark.get_xydata()[0]) == ("true confounding", *found.true_confounding)


@pytest.mark.parametrize(
    ("program", "observed", "instrument", "effect"),
    [(joint_errors, ["z"], "z", 0.2), (zero_weight, ["z1", "z2"], "z1", 0.1)],
)
def test_what_a_site_does_not_read_is_an_instrument(program, observed, instrument, effect):
    world = asked(program, [*observed, "x", "y"])
    (certificate,) = certify(world)
    assert (certificate.status, certificate.verdict.instrument.node) == ("instrument", instrument)
    assert world.effect(cw.Ask("x", "y")).value == pytest.approx(effect)
    assert "where do() gives" in certificate.check
    with pytest.raises(cw.InputError, match="none was found"):
        twin_world(world, "x on y")


def test_a_released_vector_has_a_node_for_each_part_that_it_plays():
    def program():
        u, alike = sample("u", dist.Normal()), sample("alike", dist.Normal().expand([2]).to_event(1))
        g = sample("g", dist.Normal().expand([3]).to_event(1))
        x = sample("x", dist.Normal(g @ np.array([1.0, 1, 0]) + u + alike.sum(-1)))
        sample("y", dist.Normal(0.3 * x + u + g @ np.array([1.0, 0, 1]) + alike.sum(-1)))

    world = asked(program, ["g", "alike", "x", "y"])
    assert set(world_graph(world).nodes) == {"u", "alike", "g[0]", "g[1]", "g[2]", "x", "y"}
    (certificate,) = certify(world)
    assert certificate.verdict.instrument.node == "g[1]"
    assert "where do() gives" in certificate.check


def test_an_effect_is_not_identified_where_nobody_is_treated():
    asks = cw.Ask("x", "y", name="all"), cw.Ask("x", "y", among={"x": 1}, name="treated")
    worlds = [asked(never_treated(effect), ["c", "x", "y"], *asks) for effect in (1.0, -3.0)]
    assert worlds[0].sample(2_000).equals(worlds[1].sample(2_000))
    for world, effect in zip(worlds, (1, -1), strict=True):
        assert world.effect(asks[0]).value == pytest.approx(effect, abs=0.03)
        of_all, of_the_treated = certify(world)
        assert of_all.status == "unidentified"
        assert "nobody with c = 0 has x = 1" in of_all.verdict.findings[0].said
        assert of_the_treated.verdict.adjustment_set == ("c",)
        needed = "positivity: x can take each value compared at all values of {c} that are found among x = 1"
        assert needed in of_the_treated.assumptions


def exposures_of_many_kinds():
    c, d = sample("c", dist.Normal()), sample("d", dist.Bernoulli(0.02))
    exposures = [
        sample("rare", dist.Bernoulli(logits=3 * c - 2)),
        sample("probit", dist.Delta((sample("score", dist.Normal(2 * c)) > 0).astype(int))),
        sample("floored", dist.Delta(jnp.maximum(sample("wish", dist.Normal(c)), 0))),
        sample("cut_off", dist.Bernoulli(jnp.where(c > 1.5, 1.0, 0.5))),
        sample("excluded", dist.Bernoulli(0.5 * (1 - d))),
        sample("stuck", dist.Normal(c, 1.0 * (c < 1))),
        sample("bounded", dist.Uniform(3 * d, 3 * d + 2)),
    ]
    sample("y", dist.Normal(sum(exposures) + c + d))


def test_positivity_tells_the_impossible_from_the_rare():
    identified = dict.fromkeys(["rare", "probit", "floored", "bounded"], True)
    identified |= dict.fromkeys(["cut_off", "excluded", "stuck"], False)
    asks = [cw.Ask(site, "y", name=site) for site in identified]
    asks.append(cw.Ask("bounded", "y", doses=(0.5, 1.5), name="doses"))
    asks.append(cw.Ask("bounded", "y", doses=(0.5, 1.5), among={"d": 0}, name="doses-within"))
    asks.append(cw.Ask("floored", "y", contrast=(-1, 1), name="below"))
    certificates = certify(asked(exposures_of_many_kinds, ["c", "d", "y", *identified], *asks))

    expected = identified | {"doses": False, "doses-within": True, "below": False}
    assert {each.trap: each.status == "identified" for each in certificates} == expected
    assert all(
        "positivity" in each.verdict.findings[0].said for each in certificates if not expected[each.trap]
    )
