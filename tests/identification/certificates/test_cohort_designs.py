"""Ordinary designs: a study that ends, dropout, and a drug with a side effect."""

import jax.numpy as jnp
import networkx as nx
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample

import causalworld as cw
from causalworld.identification import CausalGraph, certify
from causalworld.identification.criteria.decide import find_instrument
from causalworld.traps import Censoring, DetectionLimit, MeasurementError, MissingValues


def cohort(people):
    with plate("people", people):
        severity = sample("severity", dist.Normal())
        x = sample("x", dist.Bernoulli(logits=severity))
        sample("rash", dist.Bernoulli(logits=2 * x - 1))
        sample("y", dist.Normal(0.5 * x + severity, 1))
        sample("t", dist.Exponential(0.2 * jnp.exp(-0.5 * x)))


def certificate(ask, *traps):
    model = cw.models.from_numpyro(cohort, size="people", observed=["severity", "x", "rash", "y", "t"])
    return certify(cw.World(cw.compose(model, *traps), 1), ask)[0]


@pytest.mark.parametrize(
    ("loss", "asked", "status"),
    [
        (Censoring(site="t", rate=0.1), {"survival_at": 3}, "identified"),
        (Censoring(site="t", rate=0.1), {"restricted_mean": 5}, "identified"),
        (Censoring(site="t", rate=0.1), {"survival_at": 6}, "unidentified"),
        (Censoring(site="t", rate=0.1), {}, "unidentified"),
        (Censoring(site="t", rate=0.1, on="t"), {"survival_at": 3}, "unidentified"),
        (MissingValues(site="t"), {"survival_at": 3}, "identified"),
        (MissingValues(site="t"), {"survival_at": 6}, "unidentified"),
        (MissingValues(site="t", on="t"), {"survival_at": 3}, "unidentified"),
    ],
)
def test_a_study_that_ends_tells_survival_until_then(loss, asked, status):
    found = certificate(cw.Ask("x", "t", **asked), loss, DetectionLimit(site="t", most=5.0))
    assert found.status == status


def test_a_side_effect_is_no_instrument():
    assert certificate(cw.Ask("x", "y"), DetectionLimit(site="severity", most=1.0)).status == "unidentified"


@pytest.mark.parametrize("edges", [[("x", "z")], [("x", "rash"), ("z", "rash")]])
def test_nor_is_a_node_that_is_tied_to_the_exposure_through_one(edges):
    graph = CausalGraph.from_networkx(nx.DiGraph([("c", "x"), ("c", "y"), ("x", "y"), *edges]))
    assert find_instrument([graph], "x", "y", instruments=["z"]) is None


def test_no_regression_on_true_values_is_given_for_a_misread_site():
    ask = cw.Ask("severity", "y")
    assert certificate(ask).sensitivity
    assert certificate(ask, MeasurementError(site="severity")).sensitivity is None
