"""A function for `do` gives what it would give on the user's own table, or is refused."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import causalworld as cw

TABLE = pd.DataFrame(
    {
        "ill": [True, True, False, True, False],
        "income": [20_000, 45_000, 60_000, 90_000, 70_000],
        "ph": [6.1, 5.6, 5.1, 7.1, 6.6],
        "dose": [0.0, 50, 100, 50, 20],
    }
)


@pytest.fixture(scope="module")
def world():
    def model(ill, income, ph, dose):
        numpyro.sample("y", dist.Normal(dose + ill + income / 1e5 + ph))

    return cw.World(cw.models.from_numpyro(model, TABLE), 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda ill: np.where(~ill, 10.0, 0.0),
        lambda ill, ph: 10 * ~(ill & (ph > 6)),
        lambda income: income**2 / 400_000,
        lambda ph: np.select([ph < 5.6, ph < 6.6], [150.0, 100], 0),
        lambda ph: np.digitize(ph, [5.3, 6.3]),
    ],
)
def test_a_rule_gives_what_it_gives_on_the_table(world, function):
    rule = cw.Rule(function)
    wanted = function(**{name: TABLE[name].to_numpy() for name in rule.sites})
    found = world.do({"dose": rule}).sample(300).groupby("income")["dose"].first()
    assert found[TABLE["income"]].tolist() == pytest.approx(wanted)


@pytest.mark.parametrize("function", [lambda ph: np.digitize(ph, [5.6, 6.6]), lambda ph: np.isin(ph, [5.1])])
def test_a_cut_that_rounding_would_move_is_refused(world, function):
    with pytest.raises(cw.InputError, match="another value in single precision"):
        world.effect(cw.Ask("dose", "y", rule=cw.Rule(function)))
