from collections import Counter

import pytest

from causalworld.benchmark.panel.composition import compose_panel
from causalworld.core.world import plan_of
from causalworld.recipes import build


def drivers(recipe):
    return recipe.model["drivers"] + len({"T4", "A9"} & set(recipe.traps))


@pytest.mark.parametrize("seed", range(25))
def test_the_papers_counts_hold_for_any_seed(seed):
    members, recipes = zip(*compose_panel(seed, None, {}), strict=True)
    assert Counter(member.split for member in members) == {"development": 12, "held-out": 8}
    assert Counter(each.model["archetype"] for each in recipes) == {
        "dcm": 6,
        "hcm": 6,
        "hfpef": 6,
        "ischemic": 2,
    }
    kinds = Counter((each.model["tier"], each.messy) for each in recipes)
    assert kinds == {("hard", True): 3, ("hard", False): 5, ("standard", True): 2, ("standard", False): 10}
    traps = Counter(trap for each in recipes for trap in each.traps)
    assert traps == {
        "T1": 18,
        "T2": 14,
        "T3": 12,
        "T4": 6,
        "T5": 20,
        "T6": 20,
        "T7": 8,
        "T8": 20,
        "T9": 5,
        "A9": 15,
    }
    assert sum(each.model["null"] for each in recipes) == 1
    for recipe in recipes:
        assert drivers(recipe) == 0 if recipe.model["null"] else 2 <= drivers(recipe) <= 6
        assert ("A9" in recipe.traps) == (drivers(recipe) >= 3)
        assert ("T9" in recipe.traps) == recipe.messy
        assert {"T1", "T2"} & set(recipe.traps)
        assert recipe.participants == 54_000


def test_names_and_seeds_are_all_different_and_follow_from_the_master_seed():
    one, other = compose_panel(1, None, {}), compose_panel(2, None, {})
    assert one == compose_panel(1, None, {})
    everyone = [*one, *other, *compose_panel(1, 20, {})]
    assert len({member.name for member, _ in everyone}) == len({recipe.seed for _, recipe in everyone}) == 60
    assert min(recipe.seed for _, recipe in everyone) > 2**100


def test_a_random_panel_grows_at_its_end_with_the_papers_frequencies():
    large = compose_panel(1, 400, {})
    assert large[:7] == compose_panel(1, 7, {})
    for trap, share in {"A9": 0.75, "T7": 0.4, "T4": 0.3}.items():
        standard_error = (share * (1 - share) / 400) ** 0.5
        assert abs(sum(trap in recipe.traps for _, recipe in large) / 400 - share) < 4 * standard_error


@pytest.mark.parametrize("disease", ["cardiac", "kidney"])
def test_every_recipe_plants_what_it_says(disease):
    for _, recipe in compose_panel(
        1, None, {"disease": disease, "model": {"proteins": 100, "variants": 256}}
    ):
        world = build(recipe)
        assert (world.disease.id, len(world.proteins), len(plan_of(world).drivers)) == (
            disease,
            100,
            drivers(recipe),
        )
