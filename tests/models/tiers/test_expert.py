from collections import Counter

import pytest

import causalworld as cw
from causalworld import traps
from causalworld.core.world import plan_of
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build

SIZE = {"tier": "expert", "proteins": 500, "variants": 1280}

# The tier's stack is older than these, and what a recipe draws never changes.
IDS = {each.id for each in traps.registry.BUILT_IN}
LATER = {"X6", "X7", "X8", "X9", "X10"}


def expert(seed=1, model=None, **options):
    return build(Recipe(seed=seed, model=SIZE | (model or {}), **options))


def kinds(world):
    return Counter(trap.id for trap in world.traps)


def test_all_means_the_tiers_stack():
    world = expert(messy=True)
    assert IDS - set(kinds(world)) == {"X5", *LATER}
    assert [kinds(world)[kind] for kind in ("T2", "X1", "T4", "A9")] == [16, 18, 3, 5]
    pairs = len(plan_of(world).pairs)
    assert 7 <= len(plan_of(world).drivers) - pairs <= 9
    assert len({protein.variant for protein in world.cast.values()}) == len(world.cast) - pairs


def test_what_does_not_apply_is_left_out():
    assert IDS - set(kinds(expert(disease="kidney"))) == {"T5", "T6", "T9", "X5", *LATER}
    assert not plan_of(expert(model={"null": True})).drivers
    assert kinds(expert(traps="T1")) == {"T1": 1}


def test_a_world_too_small_for_the_cast_says_so():
    with pytest.raises(cw.InputError, match="ask for more proteins and variants"):
        expert(model={"proteins": 100, "variants": 512})
