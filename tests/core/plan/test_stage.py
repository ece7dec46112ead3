"""What a verb would misread is refused when the world is built."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample

import causalworld as cw


def clinic(n):
    with plate("people", n):
        visits, x = sample("visits", dist.Categorical(jnp.ones(3) / 3)), sample("x", dist.Normal())
        sample("signed", dist.Delta(visits - 1))
        sample("high", dist.Delta(1.0 * (x > 0)))
        sample("time", dist.Delta(jnp.minimum(sample("wait", dist.Exponential()), 2.0)))
        sample("double", dist.Delta(2 * x))
        sample("y", dist.Normal(x, 1))


MODEL = cw.models.from_numpyro(clinic, size="n")


def planted(plant):
    trap = type("Own", (cw.Trap,), {"id": "own", "plant": lambda self, stage: plant(stage)})
    return cw.World(cw.compose(MODEL, trap()), 1)


@pytest.mark.parametrize(
    ("plant", "said"),
    [
        (lambda stage: stage.enrol("visits"), "'visits' must be 0 or 1 for enrolment, and someone has 2"),
        (lambda stage: stage.observe("y", where="x"), "'x' must be 0 or 1 for `where`"),
        (lambda stage: stage.observe("y", where=0.8), "`where` takes the name of a site"),
        (lambda stage: stage.observe("y", lambda value: dist.Normal(value), value="x"), "another name"),
        (lambda stage: stage.add_by("y", "time", [0, 1, 2]), "'time' must count from 0 for add_by"),
        (lambda stage: stage.add_by("y", "x", [0, 1]), "'x' must count from 0 for add_by"),
        (lambda stage: stage.scale_by("y", "signed", [1, 2, 3]), "'signed' must count from 0.*-1"),
        (lambda stage: stage.add_by("y", "visits", 2.0), "amounts must be a list"),
        (lambda stage: stage.add("y", "x", np.nan), "weight must be a finite number"),
        (lambda stage: stage.add("y", stage.moments("x"), 1), "what is added is the name of a site"),
        (lambda stage: stage.expect("y", within=0.1, otherwise="no"), "say what is expected"),
        (lambda stage: stage.add("time", "x", 1), "'time' is never negative"),
        (lambda stage: stage.add("time", "x", 1, link=True), "'time' is never negative"),
    ],
)
def test_what_would_be_misread_is_refused(plant, said):
    with pytest.raises(cw.InputError, match=said):
        planted(plant)


def test_a_flag_held_as_floats_is_a_category_and_a_signed_site_may_move():
    def plant(stage):
        stage.add_by("double", "high", [-1, 5])
        stage.enrol("high")

    people = planted(plant).sample(50)
    assert np.allclose(people.double - 2 * people.x, 6 * people.high - 1, atol=1e-5)


def test_a_yes_or_no_has_no_time_to_survive():
    with pytest.raises(cw.InputError, match="high is 0 or 1, and so no time"):
        cw.World(MODEL, 1).effect(cw.Ask("x", "high", (0, 1), survival_at=5))
