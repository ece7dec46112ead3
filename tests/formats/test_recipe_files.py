import json

import pytest

import causalworld as cw
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build, read_recipe

RECIPE = """\
seed = 7
participants = 200

[model]
archetype = "hcm"  # épaisse
drivers = 3
proteins = 100
variants = 512

[model.outcomes.event]
base = 0.012

[[traps]]
trap = "T1"
strength = 1.5

[[traps]]
trap = "Confounding"
name = "second"
"""


def read(tmp_path, content):
    (tmp_path / "recipe.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_recipe(tmp_path / "recipe.toml")


def test_a_recipe_sets_what_it_names_and_nothing_else(tmp_path):
    world = build(read(tmp_path, RECIPE))
    assert world.seed == 7
    assert [(trap.label, trap.strength) for trap in world.traps] == [("T1", 1.5), ("second", 1)]
    usual = cw.models.cardiac().outcomes
    assert world.disease.outcomes == usual.replace(event=usual.event.replace(base=0.012))


def test_a_recipe_saved_on_windows_reads_the_same(tmp_path):
    assert read(tmp_path, RECIPE.replace("\n", "\r\n").encode("utf-8-sig")) == read(tmp_path, RECIPE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RECIPE.encode("utf-16"), "in UTF-8"),
        ("seed = 7\nmessy = yes", "line 2"),
        ("proteins = 100", "'proteins'; known: .*model"),
        ("participants = 0", "participants = 0"),
        ("[model.outcomes.event]\nbsae = 1", "'bsae'; known: base"),
        ("[[traps]]\nstrength = 2", "needs its id"),
        ('traps = "T11"', "unknown trap 'T11'"),
        ("#" * 1_000_001, "limit of 1,000,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_recipe_names_its_fault(tmp_path, content, message):
    with pytest.raises(cw.InputError, match=message):
        build(read(tmp_path, content))


@pytest.mark.slow
def test_flags_override_a_recipe(cli, tmp_path):
    (tmp_path / "recipe.toml").write_text(RECIPE, encoding="utf-8")
    done = cli("generate", "w", "--recipe", "recipe.toml", "--archetype", "dcm", "--messy", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    sealed = json.loads((tmp_path / "w" / "sealed" / "recipe.json").read_text())
    assert (sealed["participants"], sealed["messy"], sealed["model"]["archetype"]) == (200, True, "dcm")
    assert cw.load(tmp_path / "w").disease.outcomes.event.base == 0.012


def test_a_list_of_two_values_is_a_range_only_in_a_recipe():
    with pytest.raises(cw.InputError, match=r"Write a range as \(40, 60\)"):
        cw.Ask("male", "bmi", among={"age": [40, 60]})
    asked = {"trap": "Ask", "exposure": "male", "outcome": "bmi", "among": {"age": [40, 60]}}
    recipe = Recipe(seed=1, model={"drivers": 1, "proteins": 100, "variants": 512}, traps=[asked])
    assert build(recipe).traps[0].among == {"age": (40, 60)}
