"""Random stacks of traps on random graphs: the laws hold, truths stay, and certificates are right in numbers."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import causalworld as cw
from causalworld import testing, traps
from causalworld.identification import certify
from causalworld.testing import laws

ASK = cw.Ask("X", "Y")
XY = {"exposure": "X", "outcome": "Y"}
# These add to X and Y, so an effect that is not the same for everyone moves.
CONFOUNDERS = traps.HiddenConfounder, traps.Confounding, traps.MBias


@st.composite
def cases(draw):
    random = draw(st.randoms(use_true_random=True))
    # In half of the cases least squares can judge the certificate.
    if random.random() < 0.5:
        model = cw.models.from_graph(draw(testing.graphs(max_nodes=4, max_hidden=0)))
    else:
        model = draw(testing.graph_models(testing.graphs(max_nodes=4, max_hidden=1)))
    nodes, seen = list(model.parents), list(model.observed)
    binary = nodes if model.equations == "discrete" else model.binary
    site, other = random.choice(seen), random.choice(nodes)
    choices = [
        *(kind(**XY) for kind in (*CONFOUNDERS, traps.Selection, traps.SurvivorBias)),
        traps.MissingValues(site=random.choice(seen), on=random.choice([None, *nodes])),
        traps.MissingValues(site=random.choice(seen), on=random.choice(nodes), name="MoreGaps"),
        traps.Misclassification(site=other)
        if other in binary
        else traps.MeasurementError(site=other, sd=0.5, on=random.choice([None, *nodes])),
    ]
    if site not in binary:
        choices += [traps.DetectionLimit(site=site, least=-1), traps.Censoring(site=site, on=other)]
    return model, random.sample(choices, random.randint(1, 3)), random.randrange(2**32)


def check(case):
    model, stack, seed = case
    clean, world = (cw.World(cw.compose(model, ASK, *each), seed) for each in ((), stack))
    first, *others = stack
    laws.check_any_order(model, first, others, seed)
    laws.check_only_downstream(world, cw.World(cw.compose(model, ASK, *others), seed), first)
    np.testing.assert_array_equal(world.sample(50).iloc[20:], world.sample(30, start=20))

    truth, is_linear = world.effect(ASK, people=2**15), model.equations == "linear" and not model.binary
    if is_linear or not any(isinstance(trap, CONFOUNDERS) for trap in stack):
        assert truth.value == pytest.approx(clean.effect(ASK, people=2**15).value, abs=1e-4)

    (certificate,) = certify(world, ASK.label)
    assert bool(certificate.check) == bool(certificate.verdict.strategy)
    # Gaps and selection are all in the graph, so only a reading or a curve can defeat what it allows.
    if is_linear:
        assert all("can stand for" in each for each in certificate.failed_assumptions)
    if is_linear and certificate.verdict.strategy == "adjustment" and "weights" not in str(certificate):
        people = world.sample(60_000)
        people = people[people[list(world.enrolment)].all(axis=1)]
        sites = ["Y", "X", *certificate.verdict.adjustment_set]
        people = people[
            people[[each for site in sites if (each := f"{site}.complete") in people]].all(axis=1)
        ]
        y, *causes = (site if site in world.released else f"{site}.observed" for site in sites)
        fit = sm.OLS(people[y], sm.add_constant(people[causes])).fit()
        # A certificate lets a reading's error take up to about a tenth of the effect.
        room = 0.15 * abs(truth.value) * any(isinstance(trap, traps.MeasurementError) for trap in stack)
        assert abs(fit.params[causes[0]] - truth.value) < 5 * fit.bse[causes[0]] + room
    return certificate.verdict.strategy


@pytest.mark.parametrize("examples", [4, pytest.param(60, marks=pytest.mark.slow)])
def test_random_stacks_on_random_graphs(examples):
    def holds(case):
        check(case)

    seeded = settings(
        max_examples=examples, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
    )
    settings(seeded, phases=["generate"])(given(cases())(holds))()


def test_a_stack_that_adjustment_survives():
    model = cw.models.from_graph("dag { Z -> X -> Y; Z -> Y }")
    stack = [traps.MBias(**XY), traps.MissingValues(site="Y", on="Z"), traps.MeasurementError(site="Y")]
    assert check((model, stack, 1)) == "adjustment"
