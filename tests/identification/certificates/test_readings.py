"""A verdict that rests on a reading is of the stated formula, at the values that are asked about."""

import jax.numpy as jnp
import numpyro.distributions as dist
import pytest
from numpyro import deterministic, plate, sample

import causalworld as cw
from causalworld.identification.verdict import sites_used
from causalworld.traps import DetectionLimit, MeasurementError, MissingValues

X_ON_Y = cw.Ask("x", "y")


def certified(equations, ask, *traps, **settings):
    def program(n):
        with plate("people", n):
            equations()

    model = cw.models.from_numpyro(program, size="n", **settings)
    return cw.identification.certify(cw.World(cw.compose(model, *traps), 1), ask)[0]


def normal(name, mean=0.0, sd=1.0):
    return sample(name, dist.Normal(mean, sd))


def coin(name):
    return sample(name, dist.Bernoulli(0.5))


def between(*contrast):
    return cw.Ask("x", "y", contrast=contrast)


def read_by(site, error, ask, curve=0.0):
    def equations():
        x = normal("x")
        y = normal("y", x + curve * x**2, 0.3)
        deterministic("r", error({"x": x, "y": y}[site]))

    return certified(equations, ask, observed=[*{"x", "y", "r"} - {site}], readings={site: "r"})


@pytest.mark.parametrize(
    ("ask", "curve", "status"),
    [(between(-1, 1), 0.3, "unidentified"), (between(-1, 1), 0, "identified"), (X_ON_Y, 0.3, "identified")],
)
def test_an_offset_in_the_exposure_moves_a_contrast_along_the_curve(ask, curve, status):
    # With the curve, the formula gives -0.4 for 2.
    assert read_by("x", lambda x: x + 2, ask, curve).status == status


@pytest.mark.parametrize(
    ("site", "cap", "ask", "status"),
    [
        ("y", 2.8, between(2, 3), "unidentified"),
        ("y", 5, between(4, 6), "unidentified"),
        ("y", 5, cw.Ask("x", "y", doses=(0, 6)), "unidentified"),
        ("y", 5, between(0, 4), "identified"),
        ("x", 3, between(0, 4), "unidentified"),
        ("x", 3, between(2, 3), "unidentified"),
        ("x", 3, cw.Ask("x", "y", rule=4.0), "unidentified"),
        ("x", 3, between(0, 1), "identified"),
    ],
)
def test_top_coding_counts_where_the_question_reaches_it(site, cap, ask, status):
    assert read_by(site, lambda value: jnp.minimum(value, cap), ask).status == status


def test_a_count_with_many_values_is_judged_at_those_compared():
    def equations():
        x = sample("x", dist.Poisson(20))
        deterministic("r", jnp.where(x == 31, 30, x))
        normal("y", x, 0.3)

    # Two fifths of those who are read as 30 have 31, so the formula gives 1.39 for 1.
    found = certified(equations, between(29, 30), observed=["y", "r"], readings={"x": "r"})
    assert found.status == "unidentified"


def test_a_rounded_exposure_never_takes_a_value_between_its_steps():
    assert read_by("x", jnp.round, between(-0.5, 0.5)).status == "unidentified"


def test_a_mean_slope_is_not_that_of_a_line_through_the_reading():
    # The line's slope is 1. The formula's mean slope is 0.5 / 0.34 + 0.5 / 1.29, which is 1.86.
    def bent(x):
        return jnp.where(x > 0, 1.29 * x, 0.34 * x)

    assert read_by("x", bent, X_ON_Y).status == "unidentified"


def test_a_covariate_that_is_misread_in_its_tail_confounds_a_contrast_there():
    def equations():
        c = normal("c")
        deterministic("r", jnp.minimum(c, 2.8))
        normal("y", normal("x", c) + 2 * c, 0.3)

    found = certified(equations, between(5, 6), observed=["x", "y", "r"], readings={"c": "r"})
    assert found.status == "unidentified"


@pytest.mark.parametrize(
    ("time", "status"), [(4.999, "identified"), (5, "identified"), (5.1, "unidentified")]
)
def test_survival_is_known_up_to_the_end_of_follow_up(time, status):
    def trial():
        sample("y", dist.Exponential(0.5 - 0.25 * coin("x")))

    assert (
        certified(trial, cw.Ask("x", "y", survival_at=time), DetectionLimit(site="y", most=5)).status
        == status
    )


@pytest.mark.parametrize(("ask", "status"), [(X_ON_Y, "identified"), (between(0, 12), "unidentified")])
def test_a_limit_that_nobody_reaches_does_no_harm_unless_do_reaches_it(ask, status):
    found = certified(lambda: normal("y", normal("x")), ask, DetectionLimit(site="y", most=10))
    assert found.status == status and not found.counterexample


@pytest.mark.parametrize("trap", [MissingValues(site="y", on="y"), DetectionLimit(site="y", most=1)])
def test_no_counterexample_is_offered_beside_an_exact_copy(trap):
    found = certified(
        lambda: deterministic("copy", normal("y", coin("x"))), X_ON_Y, trap, observed=["x", "y", "copy"]
    )
    assert found.proof is None and "{copy} may give y exactly" in str(found)


class SeenIfStayed(cw.Trap):
    id = "seen_if_stayed"

    def plant(self, stage):
        stage.observe("y", where="stayed")


@pytest.mark.parametrize("cause", ["mediator", "confounder"])
@pytest.mark.parametrize("flags", [[], ["stayed"], ["stayed", "left"]])
def test_releasing_who_dropped_out_loses_no_identification(cause, flags):
    def equations():
        if cause == "mediator":
            x = coin("x")
            marker = sample("marker", dist.Bernoulli(0.3 + 0.4 * x))
        else:
            marker = coin("marker")
            x = sample("x", dist.Bernoulli(0.3 + 0.4 * marker))
        deterministic("stayed", 1 - sample("left", dist.Bernoulli(0.1 + 0.5 * marker)))
        normal("y", x + 2 * marker)

    found = certified(equations, X_ON_Y, SeenIfStayed(), observed=["x", "marker", "y", *flags])
    assert found.status == "identified"
    assert set(sites_used(found.verdict)) & {"marker", *flags} == {"marker"}


def test_positivity_fails_if_everyone_with_a_mediator_drops_out():
    def equations():
        x = coin("x")
        marker = sample("marker", dist.Bernoulli(0.3 + 0.4 * x))
        sample("stayed", dist.Bernoulli(0.9 * (1 - marker)))
        normal("y", x + 2 * marker)

    assert certified(equations, X_ON_Y, SeenIfStayed()).status == "unidentified"


def test_a_subgroup_on_a_misread_confounder_blames_the_reading():
    def equations():
        z = normal("z")
        x = sample("x", dist.Bernoulli(logits=z))
        sample("y", dist.Bernoulli(logits=x + z - 1))

    found = certified(equations, cw.Ask("x", "y", among={"z": (1, None)}), MeasurementError(site="z", sd=1.0))
    assert found.failed_assumptions[0].startswith("z.observed can stand for z")
