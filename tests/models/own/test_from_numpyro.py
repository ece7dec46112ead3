import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers, sample
from numpyro.contrib.control_flow import scan
from scipy.special import expit, ndtr
from support import tutorials

import causalworld as cw
from causalworld import traps
from causalworld.models import from_numpyro

ROWS = 60
_rng = np.random.default_rng(0)
X, Z, Y = _rng.normal(size=(3, ROWS))
GROUP, FLAG = np.arange(ROWS) % 3, np.arange(ROWS) % 2
PEOPLE = 20_000


def world_of(*arguments, seed=1, **options):
    world = cw.World(from_numpyro(*arguments, **options), seed)
    return world, world.parameters


def assert_effect(world, expected, *question, **options):
    effect = world.effect(cw.Ask(*question, **options), people=PEOPLE)
    assert abs(effect.value - expected) < 5 * effect.mcse + 1e-4 < abs(expected) / 2  # 5 SE


@pytest.fixture(scope="module")
def regression():
    return from_numpyro(
        tutorials.regression, pd.DataFrame({"age": X, "income": Z, "spending": Y, "town": "A"})
    )


def test_a_regression_has_one_coefficient_for_everyone(regression):
    world = cw.World(regression, seed=1)
    drawn, people = world.parameters, world.sample(PEOPLE)
    assert set(drawn) == {"a", "b_age", "b_income", "sigma"}
    assert world.released == ("age", "income", "obs") and not world.proteins and not world.truth.drivers
    rows = set(zip(X.astype("f4"), Z.astype("f4"), strict=True))
    assert set(zip(people.age.to_numpy(), people.income.to_numpy(), strict=True)) == rows
    assert np.allclose(
        people.mu, drawn["a"] + drawn["b_age"] * people.age + drawn["b_income"] * people.income, atol=1e-5
    )
    assert (people.obs - people.mu).std() == pytest.approx(
        drawn["sigma"], rel=5 / (2 * PEOPLE) ** 0.5
    )  # 5 SE
    assert_effect(world, drawn["b_age"], "age", "obs")
    assert pickle.loads(pickle.dumps(world)).sample(50).equals(people[:50])


def test_an_observed_column_is_simulated_wherever_it_is_read():
    world, drawn = world_of(tutorials.mediation, {"A": X, "M": Z, "D": Y})
    assert_effect(world, drawn["bA"] + drawn["bM"] * drawn["bAM"], "A", "D")
    assert_effect(world, drawn["bM"], "M", "D")


def test_groups_have_parameters_and_people_have_groups():
    world, drawn = world_of(tutorials.varying_slopes, {"clinic": GROUP, "weeks": X})
    assert np.allclose(drawn["slope"], drawn["mean"] + drawn["spread"] * drawn["slope_decentered"])
    assert_effect(world, drawn["slope"].mean(), "weeks", "volume")
    assert_effect(world, drawn["slope"][2], "weeks", "volume", among={"clinic": 2})


def test_each_column_of_a_design_matrix_can_be_set():
    world, drawn = world_of(tutorials.logistic, {"X": np.c_[FLAG, Z], "y": FLAG})
    treated, other = drawn["weights"]
    assert_effect(world, np.mean(expit(treated + other * Z) - expit(other * Z)), "X[0]", "y")


def test_a_poisson_regression():
    world, drawn = world_of(tutorials.counts, {"contact": FLAG, "days": GROUP + 1.0})
    assert_effect(world, 2 * np.diff(np.exp(drawn["a"]))[0], "contact", "tools")


def test_an_ordinal_regression():
    world, drawn = world_of(tutorials.ordinal, {"action": FLAG.astype(float)})
    expected = np.sum(expit(drawn["b"] - drawn["cutpoints"]) - expit(-drawn["cutpoints"]))
    assert_effect(world, expected, "action", "response")


def test_a_model_without_data():
    world, drawn = world_of(tutorials.instrument, size="n", genotypes=["quarter"])
    assert world.released == ("wage", "quarter")
    assert_effect(world, drawn["b"], "school", "wage")
    errors = world.draw(PEOPLE)["errors"]
    assert abs(np.corrcoef(errors.T)[0, 1] - drawn["factor"][1, 0]) < 5 / PEOPLE**0.5  # 5 SE


def test_each_step_of_a_scan_is_a_site():
    world, drawn = world_of(tutorials.growth, {"dose": X, "heights": np.c_[X, Y, Z]})
    assert world.released == ("dose", "height[0]", "height[1]", "height[2]")
    assert_effect(world, drawn["gain"] * (1 + drawn["kept"] + drawn["kept"] ** 2), "dose", "height[2]")
    assert_effect(world, drawn["kept"] ** 2, "height[0]", "height[2]")


def test_a_cond_and_missing_outcomes():
    model = from_numpyro(
        tutorials.spike_and_slab, {"x": X, "y": np.where(FLAG, Y, np.nan), "seen": FLAG == 1}
    )
    worlds = [cw.World(model, seed) for seed in range(8)]
    assert {(int(each.parameters["is_large"]), round(each.parameters["b"] / 10)) for each in worlds} == {
        (0, 0),
        (1, 1),
    }
    world = max(worlds, key=lambda each: each.parameters["b"])
    assert "y" in world.released and world.sample(100).notna().all(axis=None)
    assert_effect(world, world.parameters["b"], "x", "y")


def test_people_may_be_any_axis():
    world, drawn = world_of(tutorials.item_response, {"hours": X})
    values = world.draw(50)
    assert values["ability"].shape == (50,) and np.array_equal(values["answers"].sum(1), values["score"])
    expected = np.sum(ndtr((drawn["b"] + drawn["ease"]) / 2**0.5) - ndtr(drawn["ease"] / 2**0.5))
    assert_effect(world, expected, "hours", "score", (0, 1))
    trace = handlers.trace(handlers.seed(world.model, 0)).get_trace(7)
    assert trace["answers"]["fn"].log_prob(trace["answers"]["value"]).shape == (7,)


def test_a_seed_picks_one_whole_draw_of_a_posterior(regression):
    import arviz

    draws = np.arange(6.0).reshape(2, 3) + 1
    chains = {
        "a": draws,
        "b_age": 10 * draws,
        "b_income": -draws,
        "sigma": draws,
        "mu": np.zeros((2, 3, ROWS)),
    }
    joined = {name: values.reshape(6, *values.shape[2:]) for name, values in chains.items()}
    models = [
        from_numpyro(tutorials.regression, regression.data, posterior=posterior)
        for posterior in (joined, chains, arviz.from_dict(posterior=chains))
    ]
    assert models[0] == models[1] == models[2] != regression
    picked = [cw.World(models[0], seed).parameters for seed in range(25)]
    assert {(each["a"], each["b_age"], each["b_income"]) for each in picked} == {
        (a, 10 * a, -a) for a in range(1, 7)
    }
    with pytest.raises(cw.InputError, match="no draws of b_income, sigma"):
        from_numpyro(tutorials.regression, regression.data, posterior={"a": draws, "b_age": draws})


def test_a_second_seed_compiles_nothing(regression, compilations):
    def use(seed):
        world = cw.World(regression, seed)
        return world.parameters["a"], world.sample(10), world.do({"age": 1}).sample(10)

    first = use(1)
    compilations.clear()
    assert use(2)[0] != first[0] and not compilations


def test_a_prior_may_read_the_data():
    def model(y):
        sample("y", dist.Normal(sample("mean", dist.Normal(y.mean(), 0.001))), obs=y)

    assert world_of(model, {"y": Y + 100})[1]["mean"] == pytest.approx(Y.mean() + 100, abs=0.005)  # 5 SD


def test_with_roles_it_takes_the_built_in_traps(regression):
    with pytest.raises(cw.NotApplicable, match="the model has no"):
        cw.World(cw.compose(regression, traps.Confounding()), seed=1)
    disease = regression.replace(roles={"liability": "obs", "risk_factor": "age"}, drivers=1)
    world = cw.World(cw.compose(disease, traps.Confounding()), seed=1)
    (driver,), (decoy,) = world.truth.drivers, world.truth.decoys
    assert_effect(world, driver.weight, driver.molecule, "obs")
    assert world.knockdown(decoy.molecule)["delta"] == {"obs": 0.0}


def centred(x, y):
    sample("y", dist.Normal(sample("b", dist.Normal()) * (x - x.mean())), obs=y)


def by_position(x, y):
    sample("y", dist.Normal(jnp.cumsum(x)), obs=y)


def gaussian_process(x, y):
    sample("y", dist.MultivariateNormal(0, jnp.exp(-((x - x[:, None]) ** 2)) + jnp.eye(len(x))), obs=y)


def time_series(x, y):
    scan(lambda last, now: (sample("y", dist.Normal(last), obs=now), None), 0.0, y)


def with_a_factor(x, y):
    numpyro.factor("likelihood", -((y - sample("b", dist.Normal()) * x) ** 2).sum())


def pooled(x, y):
    sample("y", dist.Normal(sample("mean", dist.Normal(sample("u", dist.Normal(x)).mean()))), obs=y)


def reads_what_it_changed(x, y):
    sample("log_x", dist.Normal(), obs=jnp.log(x))
    sample("y", dist.Normal(x), obs=y)


def flat(x, y):
    sample("y", dist.Normal(sample("b", dist.ImproperUniform(dist.constraints.real, (), ())) * x), obs=y)


def own_key(x, y):
    sample("y", dist.Normal(x + jax.random.normal(jax.random.key(0), x.shape)), obs=y)


@pytest.mark.parametrize(
    ("function", "data", "cause"),
    [
        (centred, {}, "'y' depends on other people"),
        (by_position, {}, "'y' depends on other people"),
        (lambda x, y: sample("y", dist.Normal(x - x.min()), obs=y), {"x": GROUP + 1}, "on other people"),
        (lambda x, y: sample("y", dist.Normal(x / x.max()), obs=y), {"x": FLAG}, "on other people"),
        (gaussian_process, {}, "'y' draws people together"),
        (lambda x, y: sample("y", dist.Normal(x), obs=y), {"x": FLAG[:, None]}, "shape (N, 1)"),
        (time_series, {}, "more sites for more people"),
        (with_a_factor, {}, "'likelihood' is a factor"),
        (pooled, {}, "'mean' is shared by everyone"),
        (reads_what_it_changed, {}, "'y' reads the column 'x', which also goes to `obs`"),
        (flat, {}, "'b' has an improper prior"),
        (own_key, {}, "noise outside any site"),
        (lambda x, y: sample("y", dist.Normal(y), obs=y), {}, "reads the column that it observes"),
        (lambda x, y: sample("x", dist.Normal(x), obs=y), {}, "both a column and a site"),
        (lambda x, y: sample("y", dist.Normal(np.log(x)), obs=y), {}, "in place of np"),
        (lambda x, y: sample("b", dist.Normal()), {}, "no site is drawn for each person"),
        (centred, {"x": X[:5]}, "their lengths are {'x': 5, 'y': 60}"),
        (centred, {"x": np.where(FLAG, X, np.nan)}, "'x' has 30 missing"),
        (centred, {"x": ["a"] * ROWS}, "'x' must hold numbers"),
        (centred, {"z": Z}, "unknown argument 'z'; known: x, y"),
        (centred, {"x": pd.Series(X), "y": pd.Series(Y)[::-1]}, "different indexes"),
    ],
)
def test_what_cannot_be_a_world_is_refused(function, data, cause):
    with pytest.raises(cw.InputError, match=re.escape(cause)):
        from_numpyro(function, {"x": X, "y": Y} | data)


def test_do_says_what_it_can_set():
    world, _ = world_of(tutorials.regression, {"age": X, "income": Z, "spending": Y})
    with pytest.raises(cw.InputError, match="is a parameter that everyone shares"):
        world.do({next(iter(world.parameters)): 0})
    with pytest.raises(cw.InputError, match=r"unknown site 'agee'; known: .*age, income"):
        world.do({"agee": 0})


@pytest.mark.parametrize("options", [{"arguments": {"z": 1}}, {"size": "z"}])
def test_a_misspelt_argument_is_named(options):
    with pytest.raises(cw.InputError, match="unknown argument 'z'; known: x, y"):
        from_numpyro(centred, {"x": X, "y": Y}, **options)


def test_a_bare_name_observes_every_step_of_a_scan():
    def visits(n):
        def step(level, _):
            with numpyro.plate("people", n):
                return sample("level", dist.Normal(level)), None

        scan(step, jnp.zeros(n), None, length=2)

    world = cw.World(from_numpyro(visits, size="n", observed=["level"]), seed=1)
    assert world.released == ("level[0]", "level[1]")
