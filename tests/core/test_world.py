import pickle
import re

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer import Predictive

import causalworld as cw
from causalworld import models, traps
from causalworld.core.world import plan_of

SMALL = models.cardiac(drivers=1, proteins=100, variants=512)

STEP = 1.0


@pytest.fixture
def driver(world):
    return world.truth.drivers[0]


def test_stock_trace_do_and_predictive_work_on_the_model():
    world = cw.World(cw.compose(SMALL, traps.Confounding()), seed=1)
    (driver,) = world.truth.drivers

    def run(model):
        return handlers.seed(model, 0)(4_000)

    trace = handlers.trace(handlers.seed(world.model, 0)).get_trace(4_000)
    assert [name for name, site in trace.items() if site["type"] == "sample"] == list(world.sites)

    low, high = (
        run(handlers.do(world.model, {driver.molecule: np.full(4_000, level)})) for level in (0.0, 1.0)
    )
    assert np.asarray(high["liability"] - low["liability"]) == pytest.approx(driver.weight, abs=1e-5)

    # Stock `do` traces the natural value, which must have been shifted once and not twice.
    decoy = world.truth.decoys[0].molecule
    forced = handlers.trace(handlers.seed(handlers.do(world.model, {decoy: np.zeros(4_000)}), 0)).get_trace(
        4_000
    )
    assert np.array_equal(forced[decoy]["value"], trace[decoy]["value"])

    liability = Predictive(world.model, num_samples=1)(jax.random.key(0), 4_000)["liability"]
    assert abs(liability.mean()) < 5 / 4_000**0.5 and abs(liability.std() - 1) < 5 / 8_000**0.5  # 5 SE


@pytest.mark.parametrize("handler", [handlers.do, handlers.condition])
def test_stock_handlers_take_a_single_number(world, handler):
    values = handlers.seed(handler(world.model, {"age": 50.0, "centre": 1}), 0)(4_000)
    assert np.array_equal(values["age"], np.full(4_000, 50)) and values["liability"].shape == (4_000,)


def test_predictive_has_a_few_samplers_to_compile_and_not_one_for_each_site():
    model = cw.World(cw.compose(SMALL, traps.Confounding()), seed=2).model  # not calibrated yet
    lowered = jax.jit(lambda key: Predictive(model, num_samples=2)(key, 100)).lower(jax.random.key(0))
    assert 0 < len(re.findall(r"call @_(normal|uniform|bernoulli)", lowered.as_text())) < 10


@pytest.mark.slow
def test_predictive_draws_several_cohorts():
    model = cw.World(cw.compose(SMALL, traps.Confounding()), seed=2).model
    first, second = Predictive(model, num_samples=2)(jax.random.key(0), 4_000)["liability"]
    assert (
        abs(np.corrcoef(first, second)[0, 1]) < 5 / 4_000**0.5 and abs(first.std() - 1) < 5 / 8_000**0.5
    )  # 5 SE


def test_the_model_of_a_world_under_do_has_the_intervention(world, driver):
    values = handlers.seed(world.do({driver.molecule: 2.0, "bmi": lambda bmi: bmi + 1}).model, 0)(4_000)
    assert np.all(values[driver.molecule] == 2)
    assert np.array_equal(values["bmi"], values["bmi.natural"] + 1)


def test_neither_a_protein_nor_a_seed_nor_a_strength_recompiles(world, compilations):
    world.knockdown(world.proteins[0])
    world.sample(1)
    compilations.clear()
    other = cw.World(cw.compose(world.disease, *(trap.replace(strength=1.5) for trap in world.traps)), seed=8)
    for protein in [*other.cast, other.proteins[0]]:
        other.knockdown(protein)
        other.do({protein: lambda level: level + 1}).sample(3_000)
    assert not compilations
    jax.jit(lambda x: x + 1)(1)
    assert compilations


def test_a_shared_compiled_program_does_not_carry_one_worlds_numbers_to_another(world):
    other = cw.World(plan_of(world).model, seed=9)
    assert other.cast.keys() != world.cast.keys()
    for each in other.truth.drivers:
        moved = other.do({each.molecule: lambda level: level + 1}).draw(100)["liability"]
        assert moved - other.draw(100)["liability"] == pytest.approx(each.weight, abs=1e-5)


def test_do_takes_functions_and_several_proteins_and_reports_the_forced_value(world, driver):
    reactive = next(decoy.molecule for decoy in world.truth.decoys if decoy.trap == "T2")
    bystander = next(protein for protein in world.proteins if protein not in world.cast)
    once = world.do({driver.molecule: 2.0}).sample(500, proteins=[bystander])
    both = world.do({reactive: np.negative, bystander: lambda level: 2 * level, driver.molecule: 2.0}).sample(
        500
    )
    assert (both[[driver.molecule, f"{driver.molecule}.visit2"]] == 2).all(axis=None)
    assert both[reactive].equals(-once[reactive])  # its natural value, once the driver has been set
    assert both[bystander].equals(2 * once[bystander])


def test_do_takes_a_value_for_each_person(world):
    bystander = next(protein for protein in world.proteins if protein not in world.cast)
    heavier = world.do({"bmi": lambda bmi: bmi + 1}).sample(1_500, start=700)
    assert world.do({"bmi": heavier.bmi[::-1]}).sample(1_500, start=700).equals(heavier)
    values = np.arange(1_100.0)
    forced = world.do({"bmi": values, bystander: values}).sample(100, start=1_000)
    assert forced.bmi.tolist() == forced[bystander].tolist() == values[1_000:].tolist()
    with pytest.raises(cw.InputError, match="others are asked for"):
        world.do({"bmi": values}).knockdown(bystander)


def test_a_rule_reads_earlier_sites_as_they_were_set(world):
    bystander = next(protein for protein in world.proteins if protein not in world.cast)
    rule = cw.Rule(lambda mass, treated: (mass > 30) | treated, mass="bmi")
    heavier = world.do({"bmi": lambda age: age + 1})  # a bare function gets the natural value, by any name
    ruled = heavier.do({"treated": rule, bystander: cw.Rule(lambda age: age)})
    before, after = heavier.sample(2_000), pickle.loads(pickle.dumps(ruled)).sample(2_000)
    assert after.bmi.equals(world.sample(2_000).bmi + 1)
    assert after.treated.tolist() == ((before.bmi > 30) | before.treated).tolist() != before.treated.tolist()
    assert after[bystander].equals(after.age)
    values = handlers.seed(ruled.model, 0)(4_000)
    assert np.array_equal(values["treated"], (values["bmi"] > 30) | values["treated.natural"])


def test_the_later_do_wins_and_the_world_is_left_as_it_was(world, driver):
    assert (world.do({driver.molecule: 1}).do({driver.molecule: 2}).sample(5)[driver.molecule] == 2).all()
    assert not world.interventions


def test_do_sets_other_sites_too(world):
    assert set(world.do({"centre": 2}).draw(50)["centre"]) == {2}


@pytest.mark.parametrize(
    ("interventions", "message"),
    [
        ({"PROT_9999": 1}, "unknown protein or site 'PROT_9999'; known: PROT_0000"),
        ({"PROT_0001": float("nan")}, "not finite"),
        ({"PROT_0001": 1e300}, "not finite"),
        ({"PROT_0001": "low"}, "a number or a function"),
        ({"PROT_0001": np.zeros((10, 2))}, "a number or a function"),
        ({"PROT_0001": np.zeros(3)}, "for people 0 to 2, and others are asked for"),
        ({"bmi": [20.0, np.nan]}, "not finite"),
        ({"bmi": lambda bmi, age: age}, "write cw.Rule"),
        ({"bmi": cw.Rule(lambda liability: liability)}, "'liability', which is drawn after it"),
        ({"bmi": cw.Rule(lambda agee: agee)}, "unknown site 'agee'"),
        ({"bmi": lambda bmi: bmi[:3]}, "one value for each person"),
        ({"bmi": lambda bmi: bmi * np.inf}, "not finite"),
        ({"bmi": lambda bmi: min(bmi, 30)}, "must work on an array"),
        ({"bmi": lambda bmi: bmi - bmi.mean()}, "reads across people"),
        ({"bmi": lambda bmi: np.minimum(bmi, np.quantile(bmi, 0.9))}, "reads across people"),
        ({"bmi": lambda bmi: bmi[::-1]}, "reads across people"),
        ({"treated": cw.Rule(lambda age: age > np.median(age))}, "reads across people"),
        ({"PROT_0001": lambda level: level / abs(level).max()}, "reads across people"),
        ({"bmi": lambda bmi: bmi + np.arange(len(bmi)) % 2}, "or their places"),
        ({"bmi": lambda bmi: bmi + np.random.default_rng(0).random(len(bmi))}, "or their places"),
        ({"bmi": lambda bmi: bmi + np.random.default_rng().random(len(bmi))}, "draws noise of its own"),
        ({"centre": 6}, r"one of \[0, 1, 2, 3, 4, 5\]"),
        ({"factors": 0}, "one number a person"),
        (["PROT_0001"], "takes a mapping"),
    ],
)
def test_do_refuses(world, interventions, message):
    with pytest.raises(cw.InputError, match=message):
        world.do(interventions).sample(10)


def test_a_function_that_reads_across_people_is_refused_before_the_model_is_traced(world):
    with pytest.raises(cw.InputError, match="reads across people"):
        jax.jit(handlers.seed(world.do({"bmi": lambda bmi: bmi - bmi.mean()}).model, 0))()


def test_a_function_may_change_its_argument(world):
    natural = world.sample(100).bmi
    assert world.do({"bmi": lambda bmi: np.add(bmi, 1, out=bmi)}).sample(100).bmi.equals(natural + 1)


def test_a_knockdown_has_the_published_form(world, driver):
    payload = world.knockdown(driver.molecule)
    assert list(payload) == ["action", "status", "protein", "delta", "control", "knockdown"]
    assert (payload["action"], payload["status"], payload["protein"]) == ("knockdown", "ok", driver.molecule)
    assert list(payload["delta"]) == ["cavity_r", "wall_t", "ef", "surv5y"]
    for name, delta in payload["delta"].items():
        assert delta == pytest.approx(payload["knockdown"][name] - payload["control"][name], abs=1.1e-4)
    assert payload == cw.World(plan_of(world).model, world.seed).knockdown(driver.molecule)


def test_a_knockdown_is_the_cohorts_counterfactual_in_fresh_people(world, driver):
    control, treated = world.sample(20_000), world.do({driver.molecule: -1.645}).sample(20_000)
    payload = world.knockdown(driver.molecule)
    for name, site in {"wall_t": "wall_t.visit2", "surv5y": "surv5y"}.items():
        change = treated[site] - control[site]
        assert abs(payload["delta"][name] - change.mean()) < 5 * change.std() / 800**0.5 < abs(change.mean())
    assert payload["control"]["wall_t"] != round(control["wall_t.visit2"][:800].mean(), 4)


def test_a_cell_perturbation_is_noisy_and_misses_a_slow_driver(world):
    inert = [protein for protein in world.proteins if protein not in world.cast]
    deltas = [world.cell_perturbation(protein)["delta"] for protein in inert]
    assert {delta.pop("surv5y") for delta in deltas} == {None}
    noise = np.array([list(delta.values()) for delta in deltas])
    assert noise.std() == pytest.approx(0.0225, rel=5 / (2 * noise.size) ** 0.5)  # 5 SE
    slow = next(pair.causal for pair in world.truth.pairs if pair.trap == "A9")
    assert world.cell_perturbation(slow) == world.cell_perturbation(slow)
    assert abs(world.cell_perturbation(slow)["delta"]["wall_t"]) < abs(
        world.knockdown(slow)["delta"]["wall_t"]
    )


def test_a_world_survives_pickling_and_hides_its_seed(world):
    copy = pickle.loads(pickle.dumps(world.do({"PROT_0001": 1.0})))
    assert copy.truth == world.truth and copy.interventions["PROT_0001"] == 1
    unseeded = cw.World(SMALL)
    assert unseeded.seed > 2**64 and str(unseeded.seed) not in repr(unseeded)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cw.compose(SMALL, traps.Confounding(), traps.Confounding()), "2 traps are called T1"),
        (lambda: cw.compose(SMALL, traps.Confounding), "expected a trap"),
        (lambda: cw.compose(models.cardiac), "expected a disease model"),
        (lambda: traps.Confounding(strength=-1), "strength = -1"),
        (lambda: traps.Confounding(strenght=1), "unknown Confounding setting 'strenght'; known: strength"),
        (lambda: models.cardiac(archetype="arvc"), "unknown archetype 'arvc'; known: dcm"),
        (lambda: traps.SlowEffect(early_share=(-0.1, -0.04)), "early_share"),
        (lambda: traps.HarmfulSurrogate(on_hazard=-0.4), "on_hazard"),
        (lambda: models.cardiac(tier={"cis_scale": 4}), "cis_scale"),
        (lambda: models.cardiac(tier="easy"), "unknown tier 'easy'; known: standard"),
        (lambda: models.cardiac(null=True, drivers=2), "a null world has no drivers"),
        (lambda: cw.World(SMALL, seed=-1), "seed must be a whole number"),
        (lambda: cw.World(SMALL, seed=1).sample(0), "people must be a whole number"),
        (lambda: cw.World(SMALL, seed=1).knockdown("TP53"), "unknown protein 'TP53'"),
        (lambda: cw.World(SMALL, seed=1).experiment("trial", "PROT_0001"), "known: knockdown"),
        (lambda: cw.World(SMALL.replace(proteins=8, drivers=4), seed=1), "too few proteins for the cast"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(cw.InputError, match=message):
        make()


def trap_that(plant):
    return type(
        "Trial", (cw.Trap,), {"id": "Z1", "plant": lambda self, stage: plant(stage), "__module__": __name__}
    )()


@pytest.mark.parametrize(
    ("plant", "message"),
    [
        (lambda stage: stage.add("liabilty", "bmi", 1), "'liabilty', which is no sample site"),
        (lambda stage: stage.add("bmi", "liability", 1), "Z1 makes 'bmi' depend on 'liability'"),
        (lambda stage: stage.add("centre", "ancestry", 1), "'centre' is discrete"),
        (lambda stage: stage.shift("bmi", lambda: stage.rng.rand()), "no captured variable"),
        (
            lambda stage: stage.driver(stage.protein(), 0.1, -0.2),
            "a driver, yet do.. on it moves no liability",
        ),
        (lambda stage: stage["pancreas"], "cannot plant Z1: the model has no 'pancreas' role"),
    ],
)
def test_a_traps_mistake_is_named(plant, message):
    with pytest.raises(cw.InputError, match=message):
        world = cw.World(cw.compose(SMALL, trap_that(plant)), seed=1)
        print(world.sample(1), world.truth)


def test_a_trap_may_draw_from_any_distribution():
    trap = trap_that(lambda stage: stage.site("count", lambda rate: dist.Poisson(rate), rate=3.0))
    world = cw.World(cw.compose(SMALL, trap), seed=1)
    counts = world.draw(4_000)["Z1.count"]
    assert abs(counts.mean() - 3) < 5 * (3 / 4_000) ** 0.5  # 5 SE
    assert np.array_equal(world.draw(10, start=2_000)["Z1.count"], counts[2_000:2_010])
    assert not np.array_equal(counts[:1024], counts[1024:2048])


def test_a_handler_that_is_open_while_compiling_does_not_reach_the_truth():
    disease = SMALL.replace(proteins=101)  # a structure that nothing has compiled yet
    fresh = cw.World(disease, seed=1)
    with handlers.do(data={plan_of(fresh).drivers[0].protein: -1.645}):
        (driver,) = fresh.truth.drivers
    assert fresh.sample(100)[driver.molecule].nunique() == 100


def test_a_global_that_changes_between_worlds_is_not_served_stale(monkeypatch):
    trap = trap_that(lambda stage: stage.site("step", lambda: dist.Delta(STEP)))
    for step in (1.0, -1.0):
        monkeypatch.setitem(globals(), "STEP", step)
        assert cw.World(cw.compose(SMALL, trap), seed=1).draw(1)["Z1.step"] == step


def test_a_partial_group_of_settings_keeps_the_rest():
    event = models.cardiac(outcomes={"event": {"base": 0.01}}).outcomes.event
    assert (event.base, event.per_liability) == (0.01, 0.70)
    tier = models.cardiac(tier={"name": "hard", "noise_sd": 0.8}).tier
    assert (tier.noise_sd, tier.saturation) == (0.8, 1.6)


def test_a_subclass_is_not_saved_under_its_parents_id(tmp_path):
    class Mine(traps.Confounding):
        pass

    with pytest.raises(cw.InputError, match="Mine needs an id of its own"):
        cw.World(cw.compose(SMALL, Mine()), seed=1).save(tmp_path / "world")


def test_the_truth_prints_a_line_for_each_role(world):
    lines = str(world.truth).splitlines()
    assert {line.split()[0] for line in lines} == set(world.cast)
    assert sum("driver" in line for line in lines) == len(world.truth.drivers)
