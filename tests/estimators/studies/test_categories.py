"""A study of a user's model gives labels to estimators as categories, and quantities as numbers."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import deterministic, plate, sample

import causalworld as cw
from causalworld import Ask
from causalworld.estimators import Estimator, Study
from causalworld.traps import MeasurementError, MissingValues

ADJUSTING = ["covariate_adjustment", "g_computation", "weighting", "doubly_robust"]
SHARES, ON_X, ON_Y = jnp.array([0.3, 0.3, 0.4]), jnp.array([0, 1, -0.5]), jnp.array([0, 2.0, -1])


def regions(n):
    with plate("people", n):
        region = sample("region", dist.Categorical(SHARES))
        x = sample("x", dist.Bernoulli(logits=ON_X[region]))
        sample("y", dist.Normal(x + ON_Y[region]))


REGIONS = cw.models.from_numpyro(regions, size="n")


def study(model=REGIONS, ask=None, estimators=ADJUSTING, replicates=40):
    ask = ask or Ask("x", "y")
    return Study(model=model, traps=ask, estimators=estimators, participants=1000, replicates=replicates)


def is_unbiased(found):
    return (found.bias.abs() < 4 * found.bias_mcse).all() and (found.coverage > 0.95 - 4 * 0.035).all()


def with_indicators(arrays):
    terms = jnp.column_stack([arrays["exposure"], jnp.ones_like(arrays["outcome"]), arrays["covariates"]])
    return jnp.linalg.lstsq(terms, arrays["outcome"])[0][0], 0.07


def as_numbers(data):
    table = data.table
    terms = np.c_[table[data.exposure], np.ones(len(table)), table[data.covariates].to_numpy(float)]
    return np.linalg.lstsq(terms, table[data.outcome])[0][0], 0.07


def test_every_kind_of_estimator_adjusts_for_a_category():
    own = {"jax": Estimator(with_indicators, jax=True), "as numbers": as_numbers}
    found = study(estimators={name: name for name in ADJUSTING} | own).run(workers=1).set_index("estimator")
    assert is_unbiased(found.drop("as numbers"))
    assert found.bias["as numbers"] > 0.5


def test_labels_are_told_from_quantities():
    def program(school, clinic, arm, age, dose):
        with plate("people", len(age)):
            visits = sample("visits", dist.Poisson(2))
            grade = sample("grade", dist.OrderedLogistic(0.0, jnp.array([-1.0, 0, 1])))
            copy = deterministic("copy", sample("hidden", dist.Categorical(SHARES)) + 1)
            looked_up = ON_Y[school - 1] + ON_X[deterministic("index", clinic.astype(int))] + (arm == 7)
            x = sample("x", dist.Normal(looked_up + copy + (visits == 0) + grade + (age == 30) + dose))
            sample("y", dist.Normal(x))

    rng = np.random.default_rng(0)
    columns = {
        "school": pd.Categorical(rng.integers(1, 4, 300)),
        "clinic": 1.0 * rng.integers(3, size=300),
        "arm": rng.choice([2, 7, 9], 300),
        "age": rng.integers(20, 70, 300),
        "dose": rng.integers(4, size=300),
    }
    observed = [*columns, "visits", "grade", "copy", "x", "y"]
    table = study(cw.models.from_numpyro(program, data=columns, observed=observed)).data().table
    levels = {name: list(table[name].cat.categories) for name in table.select_dtypes("category")}
    assert levels == {"school": [1, 2, 3], "clinic": [0, 1, 2], "arm": [2, 7, 9], "copy": [1, 2, 3]}


def test_a_reading_with_gaps_is_a_category_and_one_with_noise_is_not(tmp_path):
    gapped = study(cw.compose(REGIONS, MissingValues(site="region")))
    column = gapped.data().table["region.observed"]
    assert list(column.cat.categories) == [0, 1, 2] and column.isna().any()
    assert is_unbiased(gapped.run(workers=1))
    gapped.replace(replicates=2).export(tmp_path / "out")
    exported = pd.read_csv(tmp_path / "out/data/1.csv")["region.observed"]
    assert set(exported.dropna()) == {f"region.observed_{level}" for level in range(3)}
    noisy = study(cw.compose(REGIONS, MeasurementError(site="region", sd=0.5)))
    assert noisy.data().table["region.observed"].dtype.kind == "f"


def stages(n):
    with plate("people", n):
        z = sample("z", dist.Normal())
        x = sample("x", dist.Categorical(logits=z[:, None] * ON_X))
        m = sample("m", dist.Categorical(logits=(x == 1)[:, None] * ON_Y))
        w = sample("w", dist.Bernoulli(logits=ON_X[x] - ON_X[m]))
        sample("y", dist.Normal(ON_Y[x] * (1 + z) + ON_Y[m] + w))
        sample("v", dist.Normal(ON_Y[x] + z + ON_Y[m] + w))


STAGES = cw.models.from_numpyro(stages, size="n")


@pytest.mark.parametrize(
    "ask, estimators",
    [
        (Ask("x", "y", contrast=(0, 1)), ADJUSTING[1:]),
        (Ask("x", "y", doses=[0, 1, 2]), ADJUSTING[1:]),
        (Ask("x", "v", contrast=(0, 1), mediators="m", effect="direct"), "g_computation"),
        (Ask(("x", "w"), "v", contrast=((0, 0), (1, 1))), ADJUSTING[1:]),
    ],
)
def test_treatments_and_mediators_may_be_categories(ask, estimators):
    assert is_unbiased(study(STAGES, ask, estimators).run(workers=1))
