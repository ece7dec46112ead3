"""A certificate assumes nothing that the program shows to be false, and a sound model keeps its verdict."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from marks import slow
from numpyro import deterministic, handlers, plate, sample
from testing.toy import TOY

import causalworld as cw
from causalworld.identification import certify
from causalworld.testing import check_trap

X_ON_Y = cw.Ask("x", "y")


def certified(equations, *asks, **settings):
    def program(n):
        with plate("people", n):
            equations()

    model = cw.models.from_numpyro(program, size="n", **settings)
    return certify(cw.World(cw.compose(model, *(asks or [X_ON_Y])), 1))


def normal(name, mean=0.0, sd=1.0):
    return sample(name, dist.Normal(mean, sd))


def coin(name, logits=0.0):
    return sample(name, dist.Bernoulli(logits=logits))


# Readings


def misclassified():
    x = coin("x")
    sample("r", dist.Bernoulli(sample("y", dist.Bernoulli(0.3 + 0.1 * x)) * (0.9 - 0.6 * x)))


def shifted():
    x = coin("x")
    normal("r", normal("y", 0.3 * x) + x, 0.1)


def missing_not_at_random():
    y = normal("y", 1.0 * coin("x"))
    deterministic("r", jnp.where(coin("seen", 2 * y) == 1, y, jnp.nan))


def insensitive():
    sample("r", dist.Bernoulli(0.7 * sample("y", dist.Bernoulli(0.3 + 0.2 * coin("x")))))


def insensitive_to_a_rare_event():
    sample("r", dist.Bernoulli(0.5 * sample("y", dist.Bernoulli(0.004 + 0.001 * coin("x")))))


def blind_where_there_is_no_effect():
    coin("x")
    normal("r", 0.1 * normal("y"))


def top_coded():
    deterministic("r", jnp.minimum(normal("y", normal("x")), 1))


@pytest.mark.parametrize(
    "equations",
    [
        misclassified,
        shifted,
        missing_not_at_random,
        insensitive,
        insensitive_to_a_rare_event,
        blind_where_there_is_no_effect,
        top_coded,
    ],
)
def test_a_distorted_reading_of_the_outcome_is_not_assumed_away(equations):
    (found,) = certified(equations, observed=["x", "r"], readings={"y": "r"})
    assert (found.status, found.check) == ("unidentified", None)
    if equations not in (misclassified, shifted):  # The graph alone shows those.
        assert "it is false here that r can stand for y" in found.how


def test_a_reading_that_is_only_noisy_or_missing_by_chance_will_do():
    def equations():
        y = normal("y", 0.5 * normal("x"))
        deterministic("r", jnp.where(coin("seen") == 1, y + normal("error"), jnp.nan))

    (found,) = certified(equations, observed=["x", "r"], readings={"y": "r"})
    assert (found.status, found.failed_assumptions) == ("identified", ())
    assert found.check.endswith("where do() gives 0.500")


@pytest.mark.parametrize("noisy", ["x", "c"])
def test_an_instrument_stands_in_where_a_reading_is_too_noisy(noisy):
    def equations():
        c = normal("c")
        x = normal("x", c + normal("z"))
        normal("y", 0.5 * x + c)
        normal("r", {"x": x, "c": c}[noisy])

    (found,) = certified(equations, observed=[*{"x", "y", "z", "c", "r"} - {noisy}], readings={noisy: "r"})
    assert (found.status, found.verdict.instrument.node) == ("instrument", "z")
    assert found.failed_assumptions[0].startswith(f"r can stand for {noisy} (adjust for {{c}}: ")
    assert "false here" in str(found)


def test_a_reading_of_the_exposure_must_follow_it_even_if_it_does_nothing():
    def equations():
        normal("r", normal("x"), 10)
        normal("y")

    (found,) = certified(equations, observed=["y", "r"], readings={"x": "r"})
    assert found.failed_assumptions == ("r can stand for x (their correlation is at most 0.5)",)


def test_a_covariate_that_shifts_the_outcomes_reading_is_adjusted_for():
    def equations():
        c = normal("c")
        normal("r", normal("y", coin("x", c) + c) + 2 * c, 0.1)

    (found,) = certified(equations, observed=["x", "c", "r"], readings={"y": "r"})
    assert (found.status, found.verdict.adjustment_set) == ("identified", ("c",))


def test_a_reading_that_has_effects_of_its_own_can_be_adjusted_for():
    def equations():
        r = normal("r", normal("c"))
        normal("y", coin("x", r) + r)

    (found,) = certified(equations, observed=["x", "y", "r"], readings={"c": "r"})
    assert found.verdict.adjustment_set == ("r",)


def floored(level):
    return jnp.maximum(6 - level, 0)


class Floor(cw.Trap):
    id = "floor"

    def plant(self, stage):
        protein = stage.protein()
        stage.add(stage["drive"], protein.level(), 0.3)
        stage.shift(protein.assay(), floored, level=protein.level())
        stage.driver(protein)
        stage.ask(protein.level(), stage["liability"])


def test_an_assay_below_its_limit_is_not_assumed_away():
    (found,) = certify(cw.World(cw.compose(TOY, Floor()), 1), "floor")
    assert found.status == "unidentified" and ".assay can stand for" in found.how


def test_an_assay_that_responds_to_drugs_needs_its_instrument():
    disease = cw.models.cardiac(drivers=1, proteins=100, variants=512, omics={"drug_responsive_share": 1})
    (found,) = certify(cw.World(disease, 1))
    assert found.status == "instrument" and any("depends on {treated}" in each for each in found.assumptions)


# No effect


def test_the_analyst_does_not_know_that_an_effect_is_absent():
    def equations():
        hidden, c = normal("hidden"), normal("c")
        coin("x", hidden)
        normal("w", c)
        normal("after", normal("y", hidden + c))
        normal("cost", normal("m", coin("a")))

    asks = {
        "confounded": cw.Ask("x", "y"),
        "adjustable": cw.Ask("w", "y"),
        "reversed": cw.Ask("after", "y", among={"c": (0, None)}),
        "direct": cw.Ask("a", "cost", mediators="m", effect="direct"),
        "indirect": cw.Ask("a", "y", mediators="x", effect="indirect"),
    }
    observed = ["x", "y", "w", "c", "after", "cost", "m", "a"]
    found = certified(equations, *(ask.replace(name=name) for name, ask in asks.items()), observed=observed)
    assert {each.trap: each.verdict.strategy or each.proof for each in found} == {
        "confounded": "twin",
        "adjustable": "adjustment",
        "reversed": None,
        "direct": "mediation_formula",
        "indirect": "adjustment",
    }


# Instruments


def trial(effect, outcome=normal):
    """Half comply. The instrument `tag` only shares a cause with the exposure."""

    def equations():
        z, complies, u = coin("z"), coin("complies"), normal("u")
        coin("tag", 4 * z - 2)
        x = sample("x", dist.Delta(jnp.where(complies == 1, z, (u > 0).astype(int))))
        outcome("y", x * effect(complies) + u)

    return equations


@pytest.mark.parametrize(
    ("size", "outcome", "instrument"),
    [(2.0, normal, "z"), (0.04, normal, "z"), (0.02, normal, "tag"), (0.04, coin, "z")],
)
def test_an_instrument_is_withdrawn_where_it_finds_another_effect_however_small(size, outcome, instrument):
    (found,) = certified(trial(lambda complies: size * complies, outcome), observed=["x", "y", instrument])
    assert found.status == "unidentified" and "the same for everyone" in found.failed_assumptions[0]


def test_an_instrument_stands_for_a_small_effect_that_all_share():
    (found,) = certified(trial(lambda _: 0.01), observed=["x", "y", "z"])
    assert found.status == "instrument" and "tends to 0.010" in found.check


def test_an_instrument_is_withdrawn_if_twice_the_effect_cannot_be_ruled_out():
    (found,) = certified(
        trial(lambda complies: 0.04 * complies + normal("own", 0, 3)), observed=["x", "y", "z"]
    )
    assert found.status == "unidentified" and "the numbers show, to within" in found.failed_assumptions[0]


def noisy_exposure():
    x = normal("x")
    normal("r", x)
    normal("y", 0.004 * x)


def noisy_confounder():
    c = normal("c")
    normal("r", c)
    normal("y", 0.004 * normal("x", c) + 0.012 * c)


def top_coded_where_it_acts():
    x, c = coin("x"), normal("c")
    deterministic("r", jnp.minimum(normal("y", c + 0.2 * x * (c > 2), 0.1), 2))


@pytest.mark.parametrize(
    ("equations", "misread"), [(noisy_exposure, "x"), (noisy_confounder, "c"), (top_coded_where_it_acts, "y")]
)
def test_a_reading_may_not_halve_or_double_a_small_effect(equations, misread):
    (found,) = certified(equations, observed=[*{"x", "y", "r"} - {misread}], readings={misread: "r"})
    assert found.status == "unidentified" and found.failed_assumptions


def when_low(level):
    return jnp.minimum(level + 0.5, 0)


def standard():
    return dist.Normal()


class Deficiency(cw.Trap):
    id = "deficiency"

    def plant(self, stage):
        protein, hidden = stage.protein(), stage.site("hidden", standard)
        for visit in stage.visits:
            stage.add(protein.level(visit), hidden, 0.6 * self.strength)
            stage.standardise(protein.level(visit))
            stage.shift(visit["drive"], when_low, level=protein.level(visit))
        stage.add(stage["drive"], hidden, -0.4 * self.strength)
        stage.driver(protein)
        stage.ask(protein.level(), stage["liability"])


@pytest.mark.parametrize("disease", [TOY, slow(None)])
def test_a_sound_trap_is_not_blamed_for_its_certificate(disease):
    assert "holds with" in check_trap(Deficiency(), disease=disease)["composition"]


# Sound models that no line fits


def binary_outcome():
    c = normal("c")
    coin("y", 1.5 * coin("x", 1.5 * c) + 2 * c - 1)


def multiplied():
    score = normal("a") * normal("b")
    normal("y", normal("x", score) * (1 + score) + 2 * score)


def wavy():
    wave = jnp.sin(3 * normal("c"))
    normal("y", 0.3 * coin("x", 2 * wave) + 2 * wave)


def three_way():
    odd = (coin("a") + coin("b") + coin("c")) % 2
    normal("y", 0.2 * coin("x", 3 * odd - 1.5) + 2 * odd)


def counts():
    c = normal("c")
    sample("y", dist.Poisson(jnp.exp(0.4 * normal("x", 0.7 * c) + 0.5 * c)))


def skewed_exposure():
    c = normal("c")
    normal("y", jnp.log(sample("x", dist.LogNormal(0.3 * c, 0.5))) + c)


def in_a_corner():
    corner = 1.0 * ((normal("a") > 0.3) & (normal("b") < -0.2))
    normal("y", 0.2 * normal("x", 2 * corner) + 3 * corner)


def many_curves():
    score = sum(jnp.abs(normal(f"c{number}")) for number in range(6)) - 4.8
    coin("y", coin("x", score) + score)


def rare_event():
    sample("y", dist.Bernoulli(1e-6 * (1 + 2 * coin("x"))))


def front_door():
    u = normal("u")
    m = normal("m", 1.5 * coin("x", 2 * u))
    sample("y", dist.Bernoulli(jax.nn.sigmoid(m * u + m - 1)))


def curved_front_door():
    u = normal("u")
    m = normal("m", jnp.tanh(normal("x", u)))
    normal("y", m + 0.3 * m**2 * u + u)


def napkin(node):
    def equations():
        u, v = node("u"), node("v")
        x = node("x", 1.5 * node("z", 1.5 * node("w", 2 * u + 2 * v - 2) - 1) + 2 * u - 2)
        normal("y", x + 2 * v)

    return equations


@pytest.mark.parametrize(
    ("equations", "strategy"),
    [
        *((each, "adjustment") for each in (binary_outcome, multiplied, wavy, rare_event)),
        *(
            slow(each, "adjustment")
            for each in (three_way, counts, skewed_exposure, in_a_corner, many_curves)
        ),
        (front_door, "front_door"),
        slow(curved_front_door, "front_door"),
        (napkin(coin), "id_algorithm"),
        (napkin(normal), "id_algorithm"),
    ],
)
def test_a_sound_model_stays_identified(equations, strategy):
    observed = set(sites_of(equations)) - {"u", "v"}
    (found,) = certified(equations, observed=sorted(observed))
    assert (found.verdict.strategy, found.failed_assumptions) == (strategy, ())


def sites_of(equations):
    return jax.eval_shape(lambda: dict.fromkeys(handlers.trace(handlers.seed(equations, 0)).get_trace(), 0))


# Positivity


def test_positivity_in_many_dimensions():
    def equations():
        risk = sum(normal(f"z{number}") for number in range(12))
        exposures = [
            sample("by_rule", dist.Delta((risk > 0).astype(int))),
            sample("always_if_worst", dist.Bernoulli(jnp.where(risk > 10, 1.0, 0.5))),
            sample("by_chance", dist.Delta((0.3 * risk + normal("whim") > 0).astype(int))),
        ]
        for number, exposure in enumerate(exposures):
            normal(f"y{number}", exposure + risk)

    names = "by_rule", "always_if_worst", "by_chance"
    found = certified(
        equations,
        *(cw.Ask(name, f"y{number}", name=name) for number, name in enumerate(names)),
        observed=[*names, "y0", "y1", "y2", *(f"z{number}" for number in range(12))],
    )
    assert {each.trap for each in found if each.status == "identified"} == {"by_chance"}
    assert all("positivity" in each.verdict.findings[0].said for each in found if each.trap != "by_chance")


def test_positivity_through_a_hidden_cause_that_a_covariate_pins_down():
    def equations():
        u = coin("u")
        normal("y", sample("x", dist.Delta(u)) + sample("c", dist.Bernoulli(0.5 * u)))

    (found,) = certified(equations, observed=["x", "y", "c"])
    assert "nobody with c = 1 has x = 0" in found.verdict.findings[0].said


def of_table(**columns):
    def program(z, x, y=None):
        sample("y", dist.Normal(x + z.sum(-1)), obs=y)

    return certify(cw.World(cw.compose(cw.models.from_numpyro(program, columns), X_ON_Y), 1))[0]


def test_positivity_among_columns():
    z, luck = np.random.default_rng(0).normal(size=(400, 8)), np.random.default_rng(1).logistic(size=400)
    assert of_table(z=z, x=(0.3 * z.sum(1) + luck > 0).astype(int)).status == "identified"
    assert of_table(z=z, x=(z.sum(1) > 0).astype(int)).status == "unidentified"
    assert of_table(z=z, x=(z.sum(1) > 0) * (luck > 0) * 1).status == "unidentified"
    dummies = of_table(z=np.array([[0, 0], [1, 0], [0, 1], [0, 0]] * 20), x=[0, 0, 1, 1] * 20)
    assert "positivity" in dummies.verdict.findings[0].said


# Whose effect


def test_a_verdict_says_whose_effect_it_is():
    def equations():
        c = normal("c")
        normal("y", coin("x", c) * c)

    asks = X_ON_Y.replace(name="all"), cw.Ask("x", "y", among={"x": 1}, name="treated")
    of_all, of_the_treated = certified(equations, *asks)
    assert of_all.verdict.population == "everyone" and "effect in    everyone" in str(of_all)
    assert of_the_treated.verdict.population == "those selected by {x = 1}"
