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
    assert "derived" in {column for columns in found.values() for column in columns}


@pytest.mark.parametrize("rows", [1, 4, 30, 3000])
def test_columns_that_only_go_together_pass(rows):
    rng = np.random.default_rng(rows)
    x, z = rng.normal(size=(2, rows))
    columns = {"x": x, "near": x + z / 5, "rare": z > 2, "likely": x + z > 0, "one": np.ones(rows)}
    assert derived_columns(columns) == derived_columns({}) == {}


def test_columns_that_were_each_sorted_are_related_only_by_a_formula():
    x = np.linspace(1, 9, 60)
    assert derived_columns({"x": x, "group": np.repeat([0, 1, 2], 20), "other": np.arange(60)}) == {}
    assert set(derived_columns({"x": x, "square": x**2, "log": np.log(x)})["x"]) == {"square", "log"}
