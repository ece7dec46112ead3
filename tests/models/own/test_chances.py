import warnings

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import causalworld as cw


def linear_risk(people):
    with numpyro.plate("people", people):
        dose = numpyro.sample("dose", dist.Uniform(0, 1))
        numpyro.sample("certain", dist.Bernoulli(1.0 * (dose > 0.5)))
        numpyro.sample("ill", dist.Bernoulli(0.2 + 0.5 * dose))
        numpyro.sample("signs", dist.Bernoulli(dose[:, None] * np.array([0.1, 0.4])).to_event(1))


MODEL = cw.models.from_numpyro(linear_risk, size="people")


@pytest.mark.parametrize(
    ("dose", "expected"),
    [
        (1.6, {}),
        (2, {"ill": "100.0%"}),
        (3, {"ill": "100.0%", "signs": "50.0%"}),
        (-0.1, {"signs": "100.0%"}),
    ],
)
def test_a_probability_outside_0_to_1_is_named_once(dose, expected):
    world = cw.World(MODEL, seed=1)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        world.sample(10)
        assert not said
        for _ in range(2):
            world.do({"dose": dose}).sample(10)
    assert [str(each.message).partition(" of draws")[0] for each in said] == [
        f"the probability of {site!r} is outside 0 to 1 in {share}" for site, share in expected.items()
    ]


def flag_of(dose):
    return dist.Bernoulli(2 * dose)


def test_a_traps_probability_is_checked_in_the_world_left_alone():
    class Flag(cw.Trap):
        id = "flag"

        def plant(self, stage):
            stage.site("raised", flag_of, dose="dose")

    with pytest.warns(UserWarning, match=r"'flag.raised' is outside 0 to 1 in (4[4-9]|5[0-6])\.\d%"):
        cw.World(cw.compose(MODEL, Flag()), seed=1).sample(10)
