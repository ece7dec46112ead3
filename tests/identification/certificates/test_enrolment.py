"""With enrolment and gaps, every strategy is judged by integration over what the analyst has.

The judge reads only the program's equations and the certificate's fields, and shares no code with its check.
"""

from collections import Counter
from dataclasses import dataclass, replace
from math import prod

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from marks import slow
from numpyro import plate, sample
from scipy import special, stats

import causalworld as cw
from causalworld.identification import certify
from causalworld.identification.certificates import certifier

AXES = "u", "z", "g", "x", "y", "enrolled", "complete"
X_ON_Y = cw.Ask("x", "y")
SHARE, ERROR = 0.07, 0.01


@pytest.fixture(autouse=True)
def no_counterexamples(monkeypatch):
    """The search for one takes seconds, and changes no status."""
    monkeypatch.setattr(certifier, "counterexample_for", lambda *_: None)


def kept(value, other, hard):
    """The probability of being enrolled, or of having no gap."""
    score = 0.45 - value * other
    return dist.Bernoulli(jnp.where(hard, 1.0 * (score > 0), 1 / (1 + jnp.exp(-2 * score))))


class Keep(cw.Trap):
    """By a site, or by the product of two. Without a site that has `gaps` it enrols."""

    id = "keep"

    on: str
    hard: bool = False
    gaps: str | None = None

    def plant(self, stage):
        site = stage.site("kept", kept, value=self.on[0], other=self.on[1:] or 1.0, hard=self.hard)
        stage.observe(self.gaps, where=site) if self.gaps else stage.enrol(site)


@dataclass(frozen=True)
class Program:
    """u is hidden, z is a covariate, and g may be an instrument."""

    continuous: bool = True
    u_on_x: float = 0
    z_on_x: float = 0
    u_on_y: float = 0
    square: float = 0
    by_z: float = 0
    by_u: float = 0

    def score(self, u, z, g):
        return self.u_on_x * u + self.z_on_x * z + g - 1

    def mean(self, u, z, x):
        return x * (1 + self.by_z * z + self.by_u * u) + self.square * x**2 + z + self.u_on_y * u - 1

    def __call__(self, n):
        with plate("people", n):
            u, z, g = (sample(name, dist.Bernoulli(0.5)) for name in "uzg")
            score = self.score(u, z, g)
            x = sample("x", dist.Normal(score) if self.continuous else dist.Bernoulli(logits=score))
            sample("y", dist.Normal(self.mean(u, z, x)))


def certified(program, ask, *traps):
    model = cw.models.from_numpyro(lambda n: program(n), size="n", observed=list("zgxy"))
    return certify(cw.World(cw.compose(model, *traps), 1), ask)[0]


class Judge:
    def __init__(self, program, traps):
        x = np.linspace(-6, 7, 66) if program.continuous else (0.0, 1.0)
        grids = np.ix_((0, 1), (0, 1), (0, 1), x, np.linspace(-22, 42, 129), (0, 1), (0, 1))
        self.at = dict(zip(AXES, grids, strict=True))
        u, z, g, x, y = grids[:5]
        score, self.mean = program.score(u, z, g), program.mean(u, z, x)
        given = stats.norm.pdf(x, score) if program.continuous else special.expit((2 * x - 1) * score)
        self.joint, self.gaps = given * (stats.norm.pdf(y, self.mean) + 1e-99), {trap.gaps for trap in traps}
        rules = {"complete" if trap.gaps else "enrolled": trap for trap in traps}
        for flag in AXES[-2:]:
            one = 1.0
            if trap := rules.get(flag):
                score = 0.45 - prod(self.at[site] for site in trap.on)
                one = 1.0 * (score > 0) if trap.hard else special.expit(2 * score)
            self.joint = self.joint * np.where(self.at[flag], one, 1 - one)

    def share(self, nodes, held=()):
        """Of each combination of the nodes' values, with the flags that are `held` at 1."""
        others = tuple(place for place, axis in enumerate(AXES) if axis not in nodes or axis in held)
        return (self.joint * prod(self.at[flag] for flag in held)).sum(others, keepdims=True)

    def seen(self, nodes, census=False):
        return self.share(nodes, ["enrolled"] * (not census) + ["complete"] * bool(self.gaps & {*nodes}))

    def effect(self, curve, weights):
        """A stratum that holds nobody gives NaN, unless it has no weight."""
        x = self.at["x"].ravel()
        change = np.diff(curve, axis=3) if len(x) == 2 else np.gradient(curve, x, axis=3)
        return np.where(weights > 1e-9 * weights.sum(), change * weights, 0).sum() / weights.sum()

    def members(self, among):
        return prod(self.at[site] == value for site, value in among)

    def truth(self, among):
        return self.effect(self.mean, self.share("uzx") * self.members(among))

    def analysis(self, found):
        verdict, among, y = found.verdict, found.asked.among, self.at["y"]
        if verdict.instrument:
            nodes = {"x", "y", "g", *verdict.instrument.given, *dict(among)}
            table = self.seen(nodes) * self.members(each for each in among if each[0] != "x")
            within = tuple(AXES.index(node) for node in nodes - {*verdict.instrument.given})
            moved = self.at["g"] - np.nan_to_num(total(table * self.at["g"], within) / total(table, within))
            assert verdict.instrument.node == "g" and found.assumptions
            return (table * moved * y).sum() / (table * moved * self.at["x"]).sum()
        if verdict.strategy == "adjustment":
            strata = {*verdict.adjustment_set, *dict(among)}
            table = self.seen({*strata, "x", "y"})
            curve, known = total(table * y, 4) / total(table, 4), self.seen({*strata, "x"})
            census = any("is known in the population" in each for each in found.assumptions)
            weights = self.seen(strata, census) * self.members(among)
            if "x" not in strata:
                weights = np.where(weights > 0, weights * known / total(known, 3), 0)
        else:
            curve, weights = total(self.formula(verdict.formula.steps) * y, 4), self.seen("x")
        # The curve must be known wherever people are, and not only where the analyst's are.
        assert np.isfinite(self.effect(curve, self.share("zgx") * self.members(among)))
        return self.effect(curve, weights)

    def formula(self, steps):
        def axes(nodes):
            return {
                node if node in AXES else "complete" if "complete" in node else "enrolled" for node in nodes
            }

        values = []
        for step in steps:
            if step.kind == "probability":
                held, nodes, given = axes(dict(step.held)), axes(step.nodes), axes(step.given)
                assert "complete" in held or not self.gaps & nodes
                values.append(self.share(nodes, held) / self.share(given, held & given))
            elif step.kind == "quotient":
                values.append(values[step.numerator] / values[step.denominator])
            else:
                factors = np.broadcast_arrays(*(values[each] for each in step.factors))
                product = np.where(np.any(np.equal(factors, 0), 0), 0, np.prod(factors, 0))
                values.append(total(product, tuple(map(AXES.index, axes(step.over)))))
        return values[-1]


def total(table, axes):
    return table.sum(axes, keepdims=True)


def judged(program, ask, *traps):
    found, judge = certified(program, ask, *traps), Judge(program, traps)
    if found.verdict.strategy:
        with np.errstate(divide="ignore", invalid="ignore"):
            limit, truth = judge.analysis(found), judge.truth(found.asked.among)
        assert limit == pytest.approx(truth, rel=SHARE, abs=ERROR), (program, traps, found)
    return found


def drawn(seed):
    rng = np.random.default_rng(seed)
    sizes, shares = np.array([1, 1, 1, 0.3, 1, 1]), [0.4, 0.6, 0.25, 0.5, 0.5, 0.2]
    program = Program(bool(rng.random() < 0.6), *(sizes * (rng.random(6) < shares)).tolist())
    gaps = [[None], [rng.choice(list("xyz"))], [None, rng.choice(list("xyz"))]][rng.integers(3)]
    causes = ["x", "x", "z", "z", "u", "y", "g", "xz"]
    traps = [
        Keep(
            on=str(rng.choice(causes)),
            hard=bool(rng.random() < 0.35),
            gaps=site and str(site),
            name=f"K{place}",
        )
        for place, site in enumerate(gaps)
    ]
    groups = [None, None, {"z": 0}, None if program.continuous else {"x": 1}]
    return program, cw.Ask("x", "y", among=groups[rng.integers(4)]), *traps


@pytest.mark.parametrize("seeds", [(1, 6, 18, 25), slow([*range(60), 107, 115, 165])], ids=["few", "many"])
def test_no_strategy_misses_on_the_analysts_own_columns(seeds):
    seen = Counter(judged(*drawn(seed)).status for seed in seeds)
    assert min(seen["identified"], seen["unidentified"]) >= len(seeds) / 6


LINE, CURVE, TRIAL = Program(), Program(square=0.3), Program(continuous=False, by_z=1)


@pytest.mark.parametrize(
    ("program", "trap", "how"),
    [
        (LINE, Keep(on="x", hard=True), "for want of positivity"),
        slow(LINE, Keep(on="x", hard=True, gaps="y"), "for want of positivity"),
        (CURVE, Keep(on="x"), "the same mean slope"),
        slow(CURVE, Keep(on="x", gaps="x"), "the same mean slope"),
        slow(replace(CURVE, u_on_x=2), Keep(on="u"), "the same mean slope"),
        (TRIAL, Keep(on="z", hard=True), "for want of positivity"),
        slow(TRIAL, Keep(on="xz", hard=True), "for want of positivity"),
    ],
)
def test_those_left_out_may_have_another_effect(program, trap, how):
    found = certified(program, X_ON_Y, trap)
    assert found.status == "unidentified" and how in str(found)


@pytest.mark.parametrize(
    ("program", "trap", "assumes"),
    [
        (LINE, Keep(on="x"), True),
        (replace(CURVE, z_on_x=1, by_z=1), Keep(on="z"), False),
        slow(replace(CURVE, z_on_x=1, by_z=1), Keep(on="z", gaps="x"), False),
        slow(CURVE, Keep(on="x", gaps="y"), False),
        slow(CURVE, Keep(on="g"), False),
    ],
)
def test_a_slope_stands_if_the_exposures_distribution_is_known_or_does_not_matter(program, trap, assumes):
    found = judged(program, X_ON_Y, trap)
    assert found.status == "identified"
    assert any("the same mean slope" in each for each in found.assumptions) == assumes


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("on", ["y", slow("x")])
def test_a_formula_needs_someone_complete_in_each_stratum(on, hard):
    found = judged(replace(TRIAL, z_on_x=1), X_ON_Y, Keep(on=on, hard=hard, gaps="z"))
    assert found.status != "identified" if hard else found.verdict.strategy == "do_calculus"


def test_a_slope_stands_in_a_range_of_the_exposure_where_all_are_enrolled():
    found = certified(CURVE, cw.Ask("x", "y", among={"x": (None, 0)}), Keep(on="x", hard=True))
    assert found.status == "identified" and "where do() gives" in found.check


def test_an_effect_given_a_covariate_needs_no_distribution_of_it():
    found = certified(TRIAL, cw.Ask("x", "y", given="z"), Keep(on="z", gaps="z"))
    assert found.status == "identified" and not any("distribution of" in each for each in found.assumptions)


def test_biases_may_not_cancel_between_the_strata_that_are_asked_about():
    def program(n):
        with plate("people", n):
            z, x = sample("z", dist.Bernoulli(0.5)), sample("x", dist.Normal())
            sample("r", dist.Normal(x, 0.75 * z + 0.01))
            sample("y", dist.Normal(x * (2 - 1.9 * z)))

    model = cw.models.from_numpyro(program, size="n", observed=list("zry"), readings={"x": "r"})
    (found,) = certify(cw.World(model, 1), cw.Ask("x", "y", given="z"))
    assert found.status == "unidentified" and "r can stand for x" in found.how


def test_cases_and_controls_give_the_odds_ratio_within_a_stratum_of_the_confounder():
    def program(n):
        with plate("people", n):
            z, _ = (sample(name, dist.Bernoulli(0.5)) for name in "zg")
            sample("y", dist.Bernoulli(0.1 + 0.2 * sample("x", dist.Bernoulli(0.2 + 0.4 * z)) + 0.2 * z))

    found = certified(program, cw.Ask("x", "y", scale="log_odds", among={"z": 1}), Keep(on="y"))
    assert found.status == "identified" and "where do() gives 0.8" in found.check
    assert not any("distribution of" in each for each in found.assumptions)
