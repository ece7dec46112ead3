import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

import causalworld as cw
from causalworld.models import from_numpyro
from causalworld.models.own.derived import derived_columns

X, Z = np.random.default_rng(0).normal(size=(2, 60)).astype(np.float32)
FLAG = np.arange(60) % 2


def test_a_column_cannot_be_set_without_its_square():
    model = from_numpyro(lambda x, square: sample("y", dist.Normal(x + square)), {"x": X, "square": X**2})
    world = cw.World(model, seed=1)
    with pytest.raises(cw.InputError, match="'square' is a function of 'x', so 'x' cannot be set alone"):
        world.effect(cw.Ask("x", "y"))
    assert world.effect(cw.Ask(("x", "square"), "y", contrast=((0, 0), (2, 4)))).value == pytest.approx(6)


@pytest.mark.parametrize("derived", [np.exp(X), (X - 1) ** 2, 3 - X, X > 0, 1 - FLAG, X * Z, X * FLAG])
def test_derived_columns_are_named(derived):
    found = derived_columns({"x": X, "z": Z, "flag": FLAG, "derived": derived})
    assert "derived" in {column for columns in found.values() for each in columns for column in each}


@pytest.mark.parametrize("rows", [1, 4, 30, 3000])
def test_columns_that_only_go_together_pass(rows):
    rng = np.random.default_rng(rows)
    x, z = rng.normal(size=(2, rows))
    columns = {"x": x, "near": x + z / 5, "rare": z > 2, "likely": x + z > 0, "one": np.ones(rows)}
    assert derived_columns(columns) == derived_columns({}) == {}


def test_columns_that_were_each_sorted_are_related_only_by_a_formula():
    x = np.linspace(1, 9, 60)
    assert derived_columns({"x": x, "group": np.repeat([0, 1, 2], 20), "other": np.arange(60)}) == {}
    assert set(derived_columns({"x": x, "square": x**2, "log": np.log(x)})["x"]) == {("square",), ("log",)}


def table(rows):
    rng = np.random.default_rng(rows)
    age, height = rng.uniform(40, 80, rows), rng.normal(1.7, 0.09, rows)
    return {
        "t": rng.random(rows) < 0.5,
        "sex": rng.random(rows) < 0.5,
        "age": age,
        "height": height,
        "weight": rng.normal(26 + age / 40, 4) * height**2,
        "income": rng.lognormal(10, 2, rows),
        "debt": rng.lognormal(8, 2, rows),
    }


FORMULAS = {
    "centred": lambda t, age, **_: t * (age - age.mean()),
    "cut": lambda t, age, **_: t * (age > 60),
    "hinge": lambda t, age, **_: (t - 0.5) * np.maximum(age - 55, 0),
    "flags": lambda t, sex, **_: (t - 0.5) * (sex - 0.3),
    "bmi": lambda weight, height, **_: np.round(weight / height**2, 1),
    "both centred": lambda age, height, **_: (age - 60) * (height - 1.7),
    "ratio": lambda debt, income, **_: debt / income,
    "three": lambda t, sex, age, **_: t * sex * (age - 50),
    "score": lambda t, sex, age, height, **_: t + 2 * sex + age / 10 + 9 * height,
    "cubic": lambda age, **_: (age - 45) * (age - 60) * (age - 75),
}


@pytest.mark.parametrize("rows", [300, 5_000])
@pytest.mark.parametrize("name", FORMULAS)
def test_the_sources_of_any_formula_are_found_and_no_others(name, rows):
    columns, formula = table(rows), FORMULAS[name]
    found = derived_columns(columns | {"new": formula(**columns).astype(np.float32)})
    assert found.keys() - {"new"} == columns.keys() & set(formula.__code__.co_varnames)


def test_a_rare_flag_in_a_long_table_is_seen():
    columns = table(100_000)
    flag = columns["height"] + np.random.default_rng(0).normal(size=100_000) > 5
    assert "flag" in derived_columns(columns | {"flag": flag, "new": flag * (columns["age"] - 50)})


@pytest.mark.parametrize("rows", [20, 50, 300, 5_000])
def test_sound_tables_pass(rows):
    rng, columns = np.random.default_rng(rows), table(rows)
    centre = rng.integers(20, size=rows)
    columns |= {
        "weight_again": rng.normal(columns["weight"], 1),
        "spent": columns["income"] * rng.lognormal(-1, 0.2, rows),
        "sick": rng.logistic(columns["age"] / 10 - 6 + columns["t"]) > 0,
        "visits": rng.poisson(0.1, rows),
        "second": centre == 1,
        "third": centre == 2,
        "row": np.arange(rows),
    }
    assert derived_columns(columns) == {}


@pytest.mark.parametrize("gaps", [0, 5])
def test_a_simulated_column_cannot_be_moved_without_its_copy(gaps):
    def mediated(x, m, m_z):
        sample("M", dist.Normal(x), obs=m)
        sample("y", dist.Normal(2 * m_z))

    m = np.where(np.arange(len(Z)) < gaps, np.nan, Z)
    world = cw.World(from_numpyro(mediated, {"x": X, "m": m, "m_z": (Z - 1) / 3}), seed=1)
    for exposure, verb in ("x", "moved"), ("M", "set"):
        with pytest.raises(cw.InputError, match=f"'m_z' is a function of 'M', so 'M' cannot be {verb} alone"):
            world.effect(cw.Ask(exposure, "y"))
    assert world.effect(cw.Ask("m_z", "y")).value == pytest.approx(2)


def test_an_outcome_may_have_been_computed_from_its_cause():
    model = from_numpyro(lambda x, y: sample("Y", dist.Normal(2 * x), obs=y), {"x": X, "y": 2 * X})
    world = cw.World(model, seed=1)
    assert world.effect(cw.Ask("x", "Y")).value == pytest.approx(2)
    assert (world.do({"Y": 1}).sample(3).Y == 1).all()
