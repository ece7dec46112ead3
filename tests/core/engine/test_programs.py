"""A world runs a program as NumPyro would, or refuses it with the site, the cause and a remedy."""

import pickle
import random
import tracemalloc

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers, plate, sample
from numpyro.infer.reparam import LocScaleReparam

import causalworld as cw

X_ON_Y = cw.Ask("x", "y")
CARDIAC = cw.models.cardiac(drivers=1, proteins=100, variants=512)


def world(program, data=None, **settings):
    return cw.World(
        cw.models.from_numpyro(program, data, size=None if data is not None else "n", **settings), seed=1
    )


def x_then(y_given, x=None):
    def program(n):
        with plate("people", n):
            sample("y", y_given(sample("x", x or dist.Normal())))

    return program


def test_a_world_is_fixed_when_it_is_built():
    worlds = []
    for slope in 0.5, 2.0:
        worlds.append(world(x_then(lambda x: dist.Normal(slope * x))))  # noqa: B023
    assert [each.effect(X_ON_Y).value for each in worlds] == pytest.approx([0.5, 2], abs=1e-3)
    replayed = handlers.seed(handlers.do(worlds[0].model, {"x": 100.0}), 0)(1_000)
    assert abs(replayed["y"].mean() - 50) < 5 / 1_000**0.5  # 5 SE
    with pytest.raises(cw.InputError, match="has changed since the world was built"):
        pickle.loads(cloudpickle.dumps(worlds[0]))


def test_a_worlds_code_is_never_called_again_and_its_arrays_are_its_own():
    calls, slope = [], np.array([0.5, 0])
    fixed = world(x_then(lambda x: calls.append(x) or dist.Normal(x[:, None] * slope).to_event(1)))
    calls.clear()
    slope[0] = 9
    drawn = fixed.do({"x": 100}).draw(1_000)
    assert abs(drawn["y"][:, 0].mean() - 50) < 5 / 1_000**0.5  # 5 SE
    (
        handlers.seed(fixed.model, 0)(3),
        cw.identification.world_graph(fixed),
        fixed.infer({"y": [[1.0, 0]]}, draws=50),
    )
    assert not calls


def test_a_function_for_do_is_fixed_when_it_is_given():
    plain, shifted = world(x_then(dist.Normal)), []
    for step in 1, 2:
        shifted.append(plain.do({"x": lambda x: x + step}))  # noqa: B023
    assert [(each.sample(9).x - plain.sample(9).x).mean() for each in shifted] == pytest.approx([1, 2])


TABLE = jnp.array([[0, 1.0], [0, 2], [0, 3]])
LOOKUPS = {
    "plain": lambda group: TABLE[group, 1],
    "computed": lambda group: TABLE[:, 1][2 * group - 2],
    "too far back": lambda group: TABLE[:, 1][-1 - group],
    "take": lambda group: jnp.nan_to_num(jnp.take(TABLE[:, 1], group)),
    "mapped": jax.vmap(lambda group: TABLE[:, 1][group]),
    "sliced": jax.vmap(lambda group: jax.lax.dynamic_index_in_dim(TABLE[:, 1], group, keepdims=False)),
    "written": lambda group: jnp.zeros((len(group), 3)).at[jnp.arange(len(group)), group].set(1).sum(-1),
    "in a scan": lambda group: jax.lax.scan(
        lambda sum, by: (sum + TABLE[group - by, 1], None), 0.0 * group, jnp.arange(2)
    )[0],
    "in a cond": lambda group: jax.lax.cond(TABLE[0, 1] > 0, lambda: TABLE[group, 1], lambda: 0.0 * group),
    "in a loop": lambda group: jax.lax.while_loop(
        lambda at: at[0] < 2, lambda at: (at[0] + 1, TABLE[group, 1]), (0, 0.0 * group)
    )[1],
}


def by_group(lookup, groups):
    return world(lambda group: sample("y", dist.Normal(lookup(group), 0)), {"group": groups})


@pytest.mark.parametrize("lookup", LOOKUPS.values(), ids=LOOKUPS)
def test_an_index_out_of_range_is_refused(lookup):
    with pytest.raises(
        cw.InputError, match=r"'y' reads past the end of an array of 3 elements.*number the groups from 0"
    ):
        by_group(lookup, [1, 2, 3]).sample(100)
    people = by_group(lookup, [1, 2, 2]).sample(100)
    assert np.array_equal(people.y, lookup(jnp.asarray(people.group)))


def test_an_index_whose_author_says_what_happens_passes():
    def lookup(group):
        return TABLE[:, 1].at[group].get(mode="clip") + TABLE[:, 1].at[group].get(mode="fill", fill_value=9)

    assert set(by_group(lookup, [1, 3]).sample(100).y) == {4, 12}


def test_too_few_amounts_are_refused():
    class Short(cw.Trap):
        id = "short"

        def plant(self, stage):
            stage.add_by("bmi", stage["centre"], [0.0, 10.0])

    with pytest.raises(cw.InputError, match="'bmi' reads past the end of an array of 2"):
        cw.World(cw.compose(CARDIAC, Short()), seed=1).sample(100)


def test_a_trap_that_reads_a_neighbour_is_refused():
    def neighbours(level):
        return 0.3 * jnp.roll(level, 1)

    class Spillover(cw.Trap):
        id = "spillover"

        def plant(self, stage):
            protein = stage.protein()
            stage.shift(stage["liability"], neighbours, level=protein.level())
            stage.driver(protein)

    with pytest.raises(cw.InputError, match="'liability' depends on other people"):
        cw.World(cw.compose(CARDIAC, Spillover()), seed=1)


@pytest.mark.parametrize(
    ("distribution", "cause"),
    [
        (dist.Poisson, "the `rate` of its Poisson must be a number of at least 0"),
        (lambda x: dist.Bernoulli(x / 2), "the `probs` of its BernoulliProbs must be a number from 0 to 1"),
        (lambda x: dist.Normal(0, x), "the `scale` of its Normal"),
        (lambda x: dist.Bernoulli(logits=jnp.log(x)), "must be a number, and not NaN"),
        (
            lambda x: dist.Categorical(jnp.stack([abs(x) / 2, 1 - x / 2], -1)),
            "probabilities that add up to 1",
        ),
        (lambda x: dist.Binomial(jnp.where(x > 0, 3, 2.5), 0.5), "`total_count` .* a whole number"),
        (lambda x: dist.Uniform(0, x), "`high - low`"),
        (lambda x: dist.ZeroInflatedPoisson(0.5, x), "the `rate`"),
        (
            lambda x: dist.MultivariateNormal(0, x[:, None, None] * jnp.eye(2)),
            "must be a number, and not NaN",
        ),
        (lambda x: dist.Poisson(jnp.exp(25 - 20 * x)), "a count past two thousand million"),
    ],
)
def test_an_impossible_parameter_is_refused(distribution, cause):
    sound = world(x_then(distribution, dist.Uniform(1, 2)))
    assert np.isfinite(sound.draw(100)["y"]).all()
    with pytest.raises(cw.InputError, match=f"with x set, 'y' has .*{cause}"):
        sound.do({"x": -1}).draw(100)


def test_an_impossible_probability_is_refused_in_the_world_left_alone_unless_the_site_is_set():
    unsound = world(x_then(lambda x: dist.Bernoulli(0.5 + x)))
    with pytest.raises(cw.InputError, match=r"^'y' has an impossible parameter"):
        unsound.sample(1000)
    assert unsound.do({"y": 1}).sample(10).y.all()


def test_an_impossible_prior_is_refused():
    def program(x):
        sample("y", dist.Normal(x * sample("b", dist.Normal(0, sample("scale", dist.Uniform(-2, -1))))))

    with pytest.raises(cw.InputError, match="'b' has an impossible parameter: the `scale`"):
        world(program, {"x": [1.0, 2.0]})


def test_a_written_reference_is_refused():
    def doubled(x):
        total = jax.new_ref(jnp.zeros_like(x))
        total[...] += 2 * x
        return dist.Normal(total[...], 0.1)

    with pytest.raises(cw.InputError, match="'y' is computed by an operation that a world has no rule for"):
        world(x_then(doubled))


def test_a_filled_lookup_keeps_its_edge():
    program = x_then(
        lambda x: dist.Normal(jnp.full(2, 2.0).at[x].get(mode="fill", fill_value=0)),
        dist.Categorical(jnp.ones(4) / 4),
    )
    assert ("x", "y") in cw.identification.world_graph(world(program)).to_networkx().edges


def clock(x, y=None):
    sample("y", dist.Normal((x - 1.7e9) / 60), obs=y)


def test_double_precision_is_honoured():
    with jax.enable_x64():
        assert world(clock, {"x": 1.7e9 + np.arange(60.0)}).effect(X_ON_Y).value == pytest.approx(
            1 / 60, rel=0.02
        )


@pytest.mark.parametrize("column", [1.7e9 + np.arange(60.0), 1_700_000_000 + np.arange(60)])
def test_a_column_that_single_precision_ruins_is_refused(column):
    with pytest.raises(cw.InputError, match=r"'x' has numbers too large or too close together .*enable_x64"):
        world(clock, {"x": column})


def test_a_param_that_the_posterior_lacks_is_refused():
    def program(x, y=None):
        sample("y", dist.Normal(numpyro.param("slope", 0.0) * x, sample("noise", dist.HalfNormal(1))), obs=y)

    with pytest.raises(cw.InputError, match="slope"):
        world(program, {"x": np.linspace(-1, 1, 40)}, posterior={"noise": np.full(20, 0.3)})
    fitted = world(
        program, {"x": np.linspace(-1, 1, 40)}, posterior={"noise": np.full(20, 0.3), "slope": 2.0}
    )
    assert fitted.effect(X_ON_Y).value == pytest.approx(2, abs=1e-3)


def test_a_censored_distribution_is_refused():
    def program(x, censored, y=None):
        sample(
            "y", dist.RightCensoredDistribution(dist.Exponential(jnp.exp(0 * x)), censored=censored), obs=y
        )

    with pytest.raises(cw.InputError, match="'y' has a censored distribution"):
        world(program, {"x": np.linspace(0, 1, 100), "censored": np.arange(100) < 30})


def test_everyone_keeps_their_noise():
    """The gate is open for these people, so the effect is a Poisson's."""
    zero_inflated = world(x_then(lambda x: dist.ZeroInflatedPoisson(0.3, 20.0 + x), dist.Bernoulli(0.5)))
    effect = zero_inflated.effect(cw.Ask("x", "y", among={"x": 0, "y": (25, None)}))
    assert abs(effect.value - 1.158) < 5 * effect.mcse + 1e-3  # 5 SE


class Triangle(dist.Distribution):
    support = dist.constraints.real

    def __init__(self, centre):
        self.centre = centre
        super().__init__(jnp.shape(centre))

    def sample(self, key, sample_shape=()):
        return self.centre + jax.random.triangular(key, -1, 0, 1, self.shape(sample_shape))


def test_a_distribution_with_no_rule_is_drawn_but_has_no_counterfactual_of_one_person():
    own = world(x_then(Triangle, dist.Bernoulli(0.5)))
    people = own.sample(4_000)
    assert abs((people.y - people.x).var() - 1 / 6) < 5 * 0.2 / 4_000**0.5  # 5 SE
    assert own.sample(5, start=2_000).equals(people[2_000:2_005])
    assert own.effect(X_ON_Y).value == pytest.approx(1)
    with pytest.raises(
        cw.InputError, match="one person's 'y' under two interventions, and its Triangle has no rule"
    ):
        own.effect(cw.Ask("x", "y", among={"y": (1, None)}))


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (
            lambda frame: sample("y", dist.Normal(frame["x"].values)),
            "nothing is given for the model's argument 'frame'",
        ),
        (
            lambda x: sample("y", dist.Normal(x.values)),
            "at `.*x.values.*; sites and columns are JAX's arrays",
        ),
        (lambda x: sample("y", dist.Normal(x * len(jnp.unique(x)))), "count groups with np.unique"),
        (lambda x: sample("y", dist.Normal(x / len(x))), "'y' depends on other people, on their number"),
        (lambda x: sample("y", dist.Normal(x[:, None].squeeze()[:, None][:, 0])), "give squeeze an axis"),
        (lambda x: jax.jit(lambda: sample("y", dist.Normal(x)))(), "outside jit"),
        (
            lambda x: sample("y", dist.Normal(x * sample("b", dist.Normal(random.random())))),
            "'b' depends on noise outside",
        ),
    ],
)
def test_a_refusal_names_its_own_cause(program, cause):
    with pytest.raises(cw.InputError, match=cause):
        world(program, pd.DataFrame({"x": np.linspace(0, 1, 20), "y": 0.0}))


def test_np_unique_counts_the_datas_groups_and_is_left_as_it_is():
    def program(group):
        assert np.unique is unique
        sample("y", dist.Normal(sample("a", dist.Normal().expand([len(np.unique(group))]))[group]))

    unique = np.unique
    assert world(program, {"group": [0, 1, 2, 1]}).parameters["a"].shape == (3,)


def regression(x, y=None):
    slope = sample("slope", dist.Normal(sample("centre", dist.Normal(2, 0.1)), 0.1))
    with plate("rows", len(x)):
        sample("y", dist.Normal(sample("u", dist.Normal(slope * x, 0.5))), obs=y)


@pytest.mark.parametrize(
    "wrapped",
    [
        handlers.condition(regression, {"slope": 2.0}),
        handlers.reparam(regression, {"slope": LocScaleReparam(0)}),
        handlers.reparam(regression, {"slope": LocScaleReparam(), "u": LocScaleReparam()}),
        handlers.scale(handlers.mask(regression, False), 3.0),
    ],
)
def test_stock_handlers_around_a_model(wrapped):
    handled = world(wrapped, {"x": np.linspace(0, 1, 9), "y": np.zeros(9)})
    assert handled.effect(X_ON_Y).value == pytest.approx(handled.parameters["slope"], abs=1e-3)


def test_a_key_may_be_asked_for_if_no_site_depends_on_it():
    def program(x):
        first_weights = jax.random.normal(numpyro.prng_key(), (2,))
        sample("y", dist.Normal(sample("w", dist.Normal().expand(first_weights.shape)).sum() * x))

    network = world(program, {"x": np.linspace(0, 1, 9)})
    assert network.effect(X_ON_Y).value == pytest.approx(network.parameters["w"].sum(), abs=1e-3)


def test_a_callback_is_certified():
    def called(x):
        return dist.Normal(jax.pure_callback(lambda x: 2 * np.asarray(x), x, x, vmap_method="broadcast_all"))

    model = cw.compose(cw.models.from_numpyro(x_then(called, dist.Bernoulli(0.5)), size="n"), X_ON_Y)
    assert cw.identification.certify(cw.World(model, seed=1))[0].status == "identified"


def test_a_callback_that_knows_no_extra_axis_gets_one_person_at_a_time():
    def called(x):
        return dist.Delta(
            jax.pure_callback(lambda both: np.asarray(both)[:, 1], x, jnp.stack([x, 2 * x], -1))
        )

    people = world(x_then(called)).sample(3)
    assert people.y.equals(2 * people.x)


def test_a_wide_site_takes_little_memory_and_too_many_people_are_refused():
    wide = world(x_then(lambda x: dist.Normal(x[:, None], 1).expand([len(x), 100_000]).to_event(1)))
    tracemalloc.start()
    drawn = wide.draw(10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * drawn["y"].nbytes and np.allclose(
        drawn["y"].mean(1), drawn["x"], atol=5 / 100_000**0.5
    )  # 5 SE
    assert np.array_equal(wide.draw(1, start=7)["y"], drawn["y"][7:8])
    with pytest.raises(cw.InputError, match="2,000,000,000 people would take"):
        wide.sample(2_000_000_000)
