"""Every driver can be resolved, and the rest of the product works on a frontier world."""

import numpy as np
import pytest
from report.html_page import Page

from causalworld.benchmark import policies
from causalworld.benchmark.episodes import run_policy
from causalworld.core.experiments.kinds import CLAMP, EXPERIMENTS
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build, frontier
from causalworld.report import write_report

pytestmark = pytest.mark.slow
LEAST_Z = 3


def knockdown_z(world, protein):
    """What a knockdown's readouts are expected to show together, in standard errors. Their errors are apart."""
    sites = [*world.visits[-1].readouts.values(), "surv5y"]
    arms = (each.draw(1_024, sites=sites) for each in (world, world.do({protein: CLAMP})))
    control, treated = (np.array([*arm.values()], float) for arm in arms)
    errors = world.disease.tier.trials.knockdown.standard_errors(
        EXPERIMENTS["knockdown"].people, control, treated
    )
    return np.linalg.norm((treated - control).mean(axis=1) / errors)


def instrument_z(world, regulator, people):
    """How clearly a regulator's cis variant moves the assay of the driver below it."""
    sites = [world.cast[regulator.molecule].variant, world.cast[regulator.through[0]].assay()]
    return abs(np.corrcoef([*world.draw(people, sites=sites).values()])[0, 1]) * np.sqrt(people)


@pytest.mark.parametrize(
    ("disease", "difficulty"), [("kidney", 1), ("cardiac", 2), ("kidney", 3), ("kidney", 4), ("cardiac", 5)]
)
def test_a_knockdown_shows_each_driver_unless_an_instrument_ties_it_to_one(disease, difficulty):
    recipe = frontier(difficulty, Recipe(seed=1, disease=disease))
    world = build(recipe)
    for driver in world.truth.drivers:
        by_knockdown = knockdown_z(world, driver.molecule)
        by_instrument = instrument_z(world, driver, recipe.participants) if driver.through else 0
        print(f"{driver.molecule}: knockdown z {by_knockdown:.1f}, instrument z {by_instrument:.1f}")
        assert max(by_knockdown, by_instrument) > LEAST_Z


def test_a_small_world_is_reported_and_played(tmp_path):
    recipe = frontier(1, Recipe(seed=1, disease="kidney"))
    build(recipe).save(tmp_path / "world", **recipe.presentation)
    result = run_policy(tmp_path / "world", policies.find("adaptive"))
    print(result.score)
    assert result.outcome == "finished", result.error
    write_report(tmp_path / "world", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert "certificates" in page.sections
    assert "Assays stable between visits" in page.text
