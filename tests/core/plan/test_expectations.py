"""A setting that a user gives is met or refused, and a stored world opens all the same."""

import json
import pickle

import numpyro.distributions as dist
import pytest
from numpyro import sample

import causalworld as cw
from causalworld import traps
from causalworld.core.world import plan_of
from causalworld.recipes import Recipe, build, frontier

SMALL = cw.models.cardiac(drivers=0, proteins=100, variants=512)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"tier": {"name": "hrad"}}, "unknown tier 'hrad'"),
        ({"tier": {"name": "hard", "weight_range": (0.3, 0.1)}}, "tier.weight_range goes from low to high"),
        ({"population": {"bmi_range": (40, 20)}}, "population.bmi_range goes from low to high"),
        ({"population": {"age_mean": 30}}, "age has a mean of 4.*not 30: widen population.age_range"),
        ({"population": {"bmi_sd": 30}}, "bmi has an SD of 1.*not 30"),
        ({"participation": {"per_age": 0, "per_bmi": 0, "ancestry_spread": 50}}, "imaged has a mean of 0.0"),
        ({"genetics": {"polygenic_variants": 100}}, "have room for 8"),
        ({"genetics": {"block_variants": 64}}, "cut into at least 64 blocks"),
        ({"genetics": {"fewest_blocks": 400}}, "twice as many variants"),
        ({"genetics": {"least_frequency": 0.001}}, "raise genetics.pool_size"),
        ({"genetics": {"least_frequency": 0.9}}, "add up to more than 1"),
        ({"omics": {"paired_share": 0.9}}, "paired_share is 0.9, and .. of 100"),
        ({"omics": {"paired_share": 0.001}}, "and 8 of 100"),
        ({"tier": {"name": "frontier", "realism": {"paired_share": 0.9}}}, "paired_share is 0.9"),
        ({"omics": {"metabolite_variance": (0.8, 0.8)}}, "add up to more than 1"),
        ({"omics": {"proteins_missing": 0.9}}, "only 0.72 would be missing"),
        ({"heart": {"body_size_loadings": (0.99,) * 6}, "archetype": "dcm"}, "has 0.99 for edv"),
        ({"heart": {"esv_ml": (150, 0.2)}}, "must be under heart.edv_ml"),
    ],
)
def test_a_models_setting_that_cannot_be_met_is_refused(settings, said):
    with pytest.raises(cw.InputError, match=said):
        cw.World(SMALL.replace(**settings), seed=1)


def test_ordinary_settings_are_not_refused():
    disease = SMALL.replace(
        population={"age_mean": 30, "age_range": (0, 60), "bmi_mean": 24},
        participation={"share": 0.02},
        genetics={"polygenic_variants": 4, "block_variants": 4},
        omics={"paired_share": 0.2, "proteins_missing": 0.3},
    )
    people = cw.World(cw.compose(disease, traps.IndexEvent(cases=0.05)), seed=1).sample(20_000)
    # Five standard errors.
    assert people.age.mean() == pytest.approx(30, abs=0.35)
    assert people[["imaged", "X7.case"]].mean().tolist() == pytest.approx([0.02, 0.05], abs=0.008)


def skewed():
    sample("severity", dist.LogNormal(0, 2))


@pytest.mark.parametrize(
    ("trap", "said"),
    [
        (traps.IndexEvent(cases=0.1, strength=5, decoy_on_event=0), "X7.case has a mean .* `cases`"),
        (traps.SurvivorBias(survivors=0.9, strength=5, decoy_on_death=0), "X6.survived has a mean"),
        (traps.Linkage(correlation=0.3), "within 0.05 of 0.3"),
        (traps.Linkage().replace(correlation=-0.7), "within 0.05 of -0.7"),
        (traps.Linkage(on_liability=0.5), "more than most_on_liability"),
    ],
)
def test_a_traps_setting_that_cannot_be_met_is_refused(trap, said):
    model = cw.models.custom(function=skewed, roles={"liability": "severity"}, observed=[], drivers=0)
    with pytest.raises(cw.InputError, match=said):
        cw.World(cw.compose(model, trap), seed=1)


def test_a_stack_of_an_unknown_tier_is_refused():
    with pytest.raises(cw.InputError, match="unknown tier 'exprt'"):
        traps.stack("exprt")


@pytest.mark.parametrize("correlation", [0.3, 0.7, 0.8])
def test_linkage_has_the_correlation_that_was_asked_for(correlation):
    disease = SMALL.replace(
        proteins=1_000, variants=2_048, population={"ancestry_shares": [1], "ancestry_bmi": [0]}
    )
    world = cw.World(cw.compose(disease, traps.Linkage(correlation=correlation)), seed=1)
    variants = [site for site in world.sites if site.startswith("VAR_")]
    found = world.sample(20_000)[variants].corr().abs().iloc[0, 1]
    assert abs(found - correlation) < 0.05 + 5 / 20_000**0.5


def test_a_stored_world_opens_with_what_it_drew(tmp_path):
    disease = SMALL.replace(population={"age_mean": 30})
    disease._stored_seed = 1
    world = cw.World(cw.compose(disease, traps.Linkage(correlation=0.95, tolerance=None)), seed=1)
    world.save(tmp_path / "w", participants=300)
    file = tmp_path / "w/sealed/recipe.json"
    recipe = json.loads(file.read_text())
    del recipe["traps"][0]["tolerance"]
    file.write_text(json.dumps(recipe))
    loaded = cw.load(tmp_path / "w")
    assert pickle.loads(pickle.dumps(loaded)).sample(5).equals(world.sample(5))
    with pytest.raises(cw.InputError, match="age has a mean"):
        cw.World(loaded.disease, seed=2)


def test_a_ninth_pair_gets_a_block_of_its_own():
    counts = []
    for seed in range(4):
        plan = plan_of(build(frontier(5, Recipe(seed=seed, traps="all,T4"))))
        variants = {protein.variant for protein in plan.cast.values()}
        genome = plan.layout.proteome.genome
        blocks = {
            block for block, name in zip(genome.block_of, genome.variants.id, strict=True) if name in variants
        }
        assert len(blocks) == len(variants)
        counts.append(len(plan.cast) - len(variants))
    assert max(counts) == 9
