import pickle

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import deterministic, plate, sample
from scipy import special, stats

import causalworld as cw
from causalworld.core.batches import conditional, stack
from causalworld.core.batches import effects as many
from causalworld.core.batches.conditional import ManyEffectsGiven
from causalworld.core.batches.effects import SHARE_OF_ERROR
from causalworld.core.compiling import Memo
from causalworld.core.engine.capture import tracing_once
from causalworld.core.plan.ask import question_of
from causalworld.core.world import simulator_of
from causalworld.estimators import Study
from causalworld.estimators.studies import scenario

SEEDS, PEOPLE = range(300), 1000
TABLE = {"age": np.linspace(-1, 3, 50)}


def model(age):
    a, b = sample("a", dist.Uniform(0.2, 1)), sample("b", dist.Uniform(-1, 1))
    with plate("people", len(age)):
        g = sample("g", dist.Binomial(2, 0.3).expand([3]).to_event(1))
        t = sample("t", dist.Bernoulli(logits=age + g[:, 0]))
        x = sample("x", dist.Normal(b, 1))
        m = sample("m", dist.Normal(a * t + age, 1))
        visits = sample("visits", dist.Poisson(jnp.exp(a * x / 2)))
        sample("y", dist.Normal(b * t * age + 2 * m + a * x**2 + 3 * visits, 1))
        deterministic("jump", (x + m - age - a * t > 0).astype(float))
        sample("ill", dist.Bernoulli(logits=a * t + b * age))
        sample("count", dist.Poisson(jnp.exp(a * x + age / 4)))
        sample("time", dist.Exponential(jnp.exp(a * t + b * age) / 4))
        sample("wait", dist.Uniform(0, 4 + 2 * a * t))
        sample("life", dist.LogNormal(a * x, 1))
        sample("z", dist.Normal(b * x * visits + x, 1))


MODEL = cw.models.from_numpyro(model, TABLE, observed=["age", "g", "t", "x", "visits", "y"])


def by_age(function):
    """Its mean over the ages, untreated and then treated."""
    return lambda a, b: np.array(
        [function(np.outer(b, TABLE["age"]) + a[:, None] * t).mean(1) for t in (0, 1)]
    )


def difference(means):
    return lambda a, b: np.diff(means(a, b), axis=0)[0]


def visits(a, b):
    return np.exp(a * b / 2 + a**2 / 8)


def survival(log_rate):
    return np.exp(-np.exp(log_rate) / 2)


def parameters(seeds):
    drawn = [cw.World(MODEL, seed).parameters for seed in seeds]
    return (np.array([each[name] for each in drawn]) for name in "ab")


@pytest.fixture(scope="module")
def a_and_b():
    with tracing_once():
        return tuple(parameters(SEEDS))


@pytest.fixture
def alone(monkeypatch):
    """The worlds whose truth was measured one at a time."""
    calls, effects = [], many.effects
    monkeypatch.setattr(
        many, "effects", lambda *given, **named: calls.append(given) or effects(*given, **named)
    )
    return calls


@pytest.mark.parametrize(
    ("question", "closed_form"),
    [
        (cw.Ask("t", "y"), lambda a, b: b + 2 * a),
        (cw.Ask("t", "y", among={"age": (1, None)}), lambda a, b: b * TABLE["age"][25:].mean() + 2 * a),
        (cw.Ask("t", "y", mediators="m", effect="direct"), lambda a, b: b),
        (cw.Ask("x", "y"), lambda a, b: 2 * a * b + 1.5 * a * visits(a, b)),
        (cw.Ask("t", "m", doses=[0, 1]), lambda a, b: 1 + np.outer(a, [0, 1])),
        (cw.Ask("x", "jump"), lambda a, b: np.exp(-(b**2) / 4) / np.sqrt(4 * np.pi)),
        (cw.Ask("x", "z", mediators="visits", effect="direct"), lambda a, b: 1 + b * visits(a, b)),
        (
            cw.Ask("x", "z", mediators="visits", effect="indirect"),
            lambda a, b: a * b / 2 * (b + a / 2) * visits(a, b),
        ),
        (
            cw.Ask("t", "ill", scale="log_odds"),
            difference(lambda a, b: special.logit(by_age(special.expit)(a, b))),
        ),
        (cw.Ask("t", "time", survival_at=2), difference(by_age(survival))),
        (cw.Ask("t", "wait", survival_at=3), lambda a, b: 3 / 4 - 3 / (4 + 2 * a)),
        (cw.Ask("t", "wait", restricted_mean=3), lambda a, b: 9 / 8 - 9 / (8 + 4 * a)),
        (cw.Ask("x", "life", survival_at=1), lambda a, b: a * stats.norm.pdf(a * b, scale=np.hypot(1, a))),
        (
            cw.Ask("x", "life", survival_at=1, scale="log_ratio"),
            lambda a, b: (
                a * stats.norm.pdf(a * b, scale=np.hypot(1, a)) / special.ndtr(a * b / np.hypot(1, a))
            ),
        ),
        (cw.Ask("t", "m", rule=cw.Rule(lambda age: np.where(age > 1, 1, 0))), lambda a, b: 1 + a / 2),
        (
            cw.Ask(["m", "t"], "y", rule=[cw.Rule(lambda m, t: jnp.add(m, t)), cw.Rule(lambda age: age > 1)]),
            lambda a, b: b * TABLE["age"][25:].mean() / 2 + 3 + a * (2 + b**2) + 3 * visits(a, b),
        ),
    ],
)
def test_truths_are_unbiased_and_their_errors_are_right(monkeypatch, a_and_b, alone, question, closed_form):
    monkeypatch.setattr(
        many, "_FEWEST_ON_A_LATTICE", np.inf
    )  # Its errors are upper bounds, and have their own test.
    drawn = cw.Worlds(MODEL, question, people=PEOPLE, sites=["t"])[SEEDS]
    scores = ((drawn.truth - closed_form(*a_and_b)) / drawn.truth_mcse).reshape(len(SEEDS), -1)
    assert not alone
    assert np.all(np.abs(scores.mean(0)) < 4 / len(SEEDS) ** 0.5)  # 4 SE
    assert np.all(np.abs(scores.std(0) - 1) < 4 / (2 * len(SEEDS)) ** 0.5)  # 4 SE


@pytest.mark.parametrize(
    ("outcome", "among", "closed_form"),
    [
        (lambda x, z, u: dist.LogNormal(x + z), None, lambda b: b * np.exp(((1 + b) ** 2 + b**2 + 1) / 2)),
        (
            lambda x, z, u: dist.Normal(x * (u + z) + jnp.sin(x), 0.1),
            None,
            lambda b: b * (0.5 + np.exp(-(b**2))),
        ),
        (lambda x, z, u: dist.Normal(x * z, 0.1), {"z": (0, None)}, lambda b: b * (2 / np.pi) ** 0.5),
        (
            lambda x, z, u: dist.Normal(x * (z + 100 * (z > 4)), 0.1),
            None,
            lambda b: 100 * b * special.ndtr(-4),
        ),
    ],
)
def test_a_lattice_measures_skewed_and_varied_effects_on_few_people(
    monkeypatch, alone, outcome, among, closed_form
):
    def program(n):
        b = sample("b", dist.Uniform(0.3, 1))
        with plate("people", n):
            z, u = sample("z", dist.Normal()), sample("u", dist.Uniform())
            sample("y", outcome(b * sample("x", dist.Normal(z)), z, u))

    model, groups, sums = cw.models.from_numpyro(program, size="n"), [], many.ManyEffects._sums
    monkeypatch.setattr(
        many.ManyEffects, "_sums", lambda *given: groups.append(given[4].sum()) or sums(*given)
    )
    drawn = cw.Worlds(model, cw.Ask("x", "y", among=among), people=5000, sites=["x"])[range(200)]
    with tracing_once():
        b = np.array([cw.World(model, seed).parameters["b"] for seed in range(200)])
    scores = (drawn.truth - closed_form(b)) / drawn.truth_mcse
    # Independent people would take about 490 groups a world. The errors also allow for people who were not drawn.
    assert not alone and sum(groups) < 200 * 100
    assert abs(scores.mean()) < 4 * scores.std() / 200**0.5  # 4 SE
    assert scores.std() < 1 + 4 / 400**0.5  # 4 SE


def test_an_effect_that_everyone_shares_is_exact_and_no_path_is_zero(a_and_b):
    drawn = cw.Worlds(MODEL, cw.Ask("t", "m"), people=10, sites=["t"])[SEEDS]
    assert np.all(np.abs(drawn.truth - a_and_b[0]) <= drawn.truth_mcse) and drawn.truth_mcse.max() < 1e-5
    none = cw.Worlds(MODEL, cw.Ask("x", "m"), people=10, sites=["t"])[range(5)]
    assert not none.truth.any() and not none.truth_mcse.any()


def test_a_ratio_that_everyone_shares_is_nearly_exact(a_and_b, alone):
    drawn = cw.Worlds(MODEL, cw.Ask("x", "count", scale="log_ratio"), people=PEOPLE, sites=["t"])[SEEDS]
    assert not alone and drawn.truth_mcse.max() < 1e-3
    assert np.all(np.abs(drawn.truth - a_and_b[0]) <= 4 * drawn.truth_mcse)  # 4 SE


@pytest.mark.parametrize(
    ("question", "truth"),
    [
        (cw.Ask("even", "y"), 0.5),
        (cw.Ask("x", "y", among={"x": (0, None)}), 2 * stats.norm.pdf(1)),
    ],
)
def test_a_slope_that_has_no_quick_way_is_measured_in_each_world(alone, question, truth):
    def steps(n):
        with plate("people", n):
            x, even = sample("x", dist.Normal()), sample("even", dist.Uniform(0, 2))
            sample("y", dist.Normal(1.0 * (x > 1) + (even > 1), 1))
            sample("z", dist.Normal(sample("event", dist.Bernoulli(logits=x)), 1))

    model = cw.models.from_numpyro(steps, size="n")
    drawn = cw.Worlds(model, question, people=PEOPLE, sites=["x"])[range(3)]
    assert len(alone) == 3
    assert np.all(np.abs(drawn.truth - truth) < 4 * drawn.truth_mcse)  # 4 SE
    # Among those who have the event, a rise in x changes nothing and a fall does.
    with pytest.raises(cw.InputError, match="one rate upward and another downward"):
        cw.Worlds(model, cw.Ask("x", "z", among={"event": 1}), people=PEOPLE, sites=["x"])


@pytest.mark.parametrize("given", [("z",), ("z", "hidden")])
def test_effects_given_covariates_are_those_of_each_world(monkeypatch, given):
    def modified(n):
        b = sample("b", dist.Uniform(0, 1))
        with plate("people", n):
            z, hidden = sample("z", dist.Normal(sample("u", dist.Normal()))), sample("hidden", dist.Normal())
            sample("y", dist.Normal(sample("t", dist.Bernoulli(0.5)) * (b * z + hidden**2), 1))

    model, question = cw.models.from_numpyro(modified, size="n"), cw.Ask("t", "y", given=given)
    worlds = [cw.World(model, seed) for seed in range(3)]
    simulators = list(map(simulator_of, worlds))
    measure = ManyEffectsGiven(simulators[0], question_of(question), {"y": 1.0})
    monkeypatch.delattr(conditional, "effects")
    found = measure(stack.Stack(simulators[0], simulators.__getitem__, range(3)), np.array([2, 1]))
    for effect, world in zip(found, worlds[:0:-1], strict=True):
        gaps = effect.value - world.parameters["b"] * effect.given["z"] - effect.given.get("hidden", 1) ** 2
        if "hidden" in given:
            assert np.abs(gaps).max() < 1e-5 and not effect.mcse.any()
        else:
            assert abs(gaps.mean()) < 4 * np.linalg.norm(effect.mcse) / len(gaps)  # 4 SE
            squares = gaps**2 - effect.mcse**2
            assert abs(squares.mean()) < 4 * squares.std() / len(gaps) ** 0.5  # 4 SE


def test_an_effect_given_too_little_is_refused_in_any_world():
    def modified(n):
        b = sample("b", dist.Bernoulli(0.2))
        with plate("people", n):
            sample("z", dist.Normal(u := sample("u", dist.Normal())))
            sample("y", dist.Normal(sample("t", dist.Bernoulli(0.5)) * (1 + b * u), 1))

    model, question = cw.models.from_numpyro(modified, size="n"), cw.Ask("t", "y", given="z")
    seed = next(seed for seed in range(9) if not cw.World(model, seed).parameters["b"])
    study = Study(
        model=model, traps=question, estimators="association", worlds=40, participants=100, seed=seed
    )
    with pytest.raises(cw.InputError, match="varies with 'u' too"):
        study.fits(workers=1)


def test_a_rare_cause_that_changes_the_effect_is_not_missed():
    def rare(n):
        with plate("people", n):
            allergic, t = sample("allergic", dist.Bernoulli(0.002)), sample("t", dist.Bernoulli(0.5))
            sample("y", dist.Normal(t * (1 - 500 * allergic) / 100, 1))

    drawn = cw.Worlds(cw.models.from_numpyro(rare, size="n"), cw.Ask("t", "y"), people=100)[range(40)]
    assert np.all(np.abs(drawn.truth) < 4.5 * drawn.truth_mcse + 1e-7)  # 4.5 SE, and the rounding of 0.002


def test_a_few_people_in_a_tail_do_not_make_the_effect_seem_exact():
    def tail(n):
        with plate("people", n):
            z, t = sample("z", dist.Normal()), sample("t", dist.Bernoulli(0.5))
            sample("y", dist.Normal(t * (1 + 200 * (z > 3)), 1))

    drawn = cw.Worlds(cw.models.from_numpyro(tail, size="n"), cw.Ask("t", "y"), people=100)[range(8)]
    assert np.all(np.abs(drawn.truth - (1 + 200 * special.ndtr(-3))) < 4 * drawn.truth_mcse)  # 4 SE


@pytest.mark.parametrize(("is_binary", "worlds"), [(True, 200), (False, 40)])
def test_a_threshold_that_only_some_worlds_have_in_a_tail_is_not_lost(is_binary, worlds):
    def step(n):
        cut = sample("cut", dist.Uniform(1, 3.6))
        with plate("people", n):
            x = sample("x", dist.Bernoulli(0.5) if is_binary else dist.Normal())
            level = sample("level", dist.Normal(x / 2)) if is_binary else x
            sample("y", dist.Normal((level > cut) + 0.2 * x, 0.5))

    model = cw.models.from_numpyro(step, size="n")
    drawn = cw.Worlds(model, cw.Ask("x", "y"), people=200)[range(worlds)]
    with tracing_once():
        cut = np.array([cw.World(model, seed).parameters["cut"] for seed in range(worlds)])
    jump = special.ndtr(0.5 - cut) - special.ndtr(-cut) if is_binary else stats.norm.pdf(cut)
    gaps = drawn.truth - 0.2 - jump
    assert np.all(np.abs(gaps) < 5 * drawn.truth_mcse)  # 5 SE
    assert abs(gaps.sum()) < 4 * np.linalg.norm(drawn.truth_mcse)  # 4 SE


def test_cohorts_are_each_worlds_own_whatever_else_is_drawn():
    worlds = cw.Worlds(MODEL, cw.Ask("t", "y"), people=1500)
    many, few = worlds[SEEDS], pickle.loads(pickle.dumps(worlds))[[299, 7]]
    assert np.array_equal(many.truth[[299, 7]], few.truth)
    for site, values in cw.World(MODEL, 299).draw(1500, sites=many.sites).items():
        assert np.array_equal(many.sites[site][[299, 7]], few.sites[site])
        assert np.allclose(few.sites[site][0], values, atol=1e-4)


def test_a_series_of_counts_has_each_worlds_own_people_and_the_right_truth():
    def series(n):
        b = sample("b", dist.Uniform(0, 1))
        with plate("people", n):
            last = t = sample("t", dist.Bernoulli(0.5))
            for step in range(6):
                last = sample(f"count{step}", dist.Poisson(1 + b * t + last / 2))

    model = cw.models.from_numpyro(series, size="n")
    drawn = cw.Worlds(model, cw.Ask("t", "count5"), people=300, sites=["count5"])[range(3)]
    world = cw.World(model, 2)
    assert np.mean(drawn.sites["count5"][2] != world.draw(300)["count5"]) < 0.01
    assert abs(drawn.truth[2] - world.parameters["b"] * (2 - 2**-5) - 2**-6) < 4 * drawn.truth_mcse[2]  # 4 SE


def test_a_trap_that_reads_in_sds_gives_each_world_its_own_people():
    graph = cw.models.from_graph("dag { z -> x -> y; z -> y }")
    model = cw.compose(
        graph, cw.traps.MeasurementError(site="x"), cw.traps.HiddenConfounder(exposure="x", outcome="y")
    )
    drawn = cw.Worlds(model, cw.Ask("x", "y"), people=300)[range(5)].sites
    for seed in 0, 4:
        for site, values in cw.World(model, seed).draw(300, sites=drawn).items():
            np.testing.assert_allclose(drawn[site][seed], values, atol=1e-4)


def test_a_studys_truths_are_finer_than_its_estimates():
    study = Study(
        model=MODEL,
        traps=cw.Ask("t", "y"),
        estimators=["covariate_adjustment"],
        worlds=40,
        participants=PEOPLE,
    )
    fits = study.fits(workers=1)
    assert (fits["truth_mcse"] / fits["se"]).mean() < SHARE_OF_ERROR
    assert fits.head(3).equals(study.replace(worlds=3).fits(workers=1))


def test_a_devices_larger_batches_give_the_same_fits(monkeypatch):
    study = Study(
        model=MODEL, traps=cw.Ask("t", "y"), estimators=["association"], worlds=20, participants=300, seed=5
    )
    fits = study.fits(workers=1)
    monkeypatch.setattr(stack, "_compiled", Memo())
    for module in stack, scenario:
        monkeypatch.setattr(module, "numbers_at_once", lambda: 2**22)
    pd.testing.assert_frame_equal(
        study.replace(worlds=21).fits(workers=1).head(20), fits, rtol=1e-4, atol=1e-6
    )


def test_a_fault_in_one_world_is_named():
    def risky(n):
        p = sample("p", dist.Uniform(0, 1.02))
        with plate("people", n):
            sample("y", dist.Normal(sample("t", dist.Bernoulli(p))))

    worlds = cw.Worlds(cw.models.from_numpyro(risky, size="n"), cw.Ask("t", "y"), people=100)
    with pytest.raises(cw.InputError, match="'t' has an impossible parameter"):
        worlds[SEEDS]


def test_what_is_no_one_array_is_refused():
    with pytest.raises(cw.InputError, match="no one truth"):
        cw.Worlds(cw.models.from_graph("dag { z -> x -> y; z -> y }"), cw.Ask("x", "y", given="z"), people=10)
    with pytest.raises(cw.InputError, match="casts other proteins"):
        cw.Worlds(
            cw.models.cardiac(drivers=1, proteins=100, variants=512), cw.Ask("bmi", "liability"), people=10
        )
    with pytest.raises(cw.InputError, match="a list or a range"):
        cw.Worlds(MODEL, cw.Ask("t", "m"), people=10)[3]
