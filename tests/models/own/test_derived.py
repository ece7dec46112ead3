import warnings

import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

from causalworld.models import from_numpyro
from causalworld.models.own.derived import warn_of_derived

X, Z = np.random.default_rng(0).normal(size=(2, 60)).astype(np.float32)
FLAG = np.arange(60) % 2


def test_a_model_that_is_given_a_square_is_told_that_do_will_not_move_it():
    with pytest.warns(UserWarning, match="'square' is a function of 'x'"):
        from_numpyro(lambda x, square: sample("y", dist.Normal(x + square)), {"x": X, "square": X**2})


@pytest.mark.parametrize("derived", [np.exp(X), (X - 1) ** 2, 3 - X, X > 0, 1 - FLAG, X * Z, X * FLAG])
def test_derived_columns_are_named(derived):
    with pytest.warns(UserWarning, match="'derived'"):
        warn_of_derived({"x": X, "z": Z, "flag": FLAG, "derived": derived})


@pytest.mark.parametrize("rows", [1, 4, 30, 3000])
def test_columns_that_only_go_together_pass(rows):
    rng = np.random.default_rng(rows)
    x, z = rng.normal(size=(2, rows))
    columns = {"x": x, "near": x + z / 5, "rare": z > 2, "likely": x + z > 0, "one": np.ones(rows)}
    with warnings.catch_warnings(action="error"):
        warn_of_derived(columns)
        warn_of_derived({})
