import ast
import re
import runpy
from pathlib import Path

import pytest

import causalworld as cw
from causalworld import models, traps
from causalworld.core.world import plan_of
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build

ROOT = Path(__file__).parents[2]
SMALL = {"drivers": 1, "proteins": 100, "variants": 512}
NEW = {"X1": "HiddenConfounder", "X2": "Epitope", "X3": "Linkage", "X4": "Stratification", "X5": "Treatment"}


@pytest.fixture(scope="module")
def page():
    return runpy.run_path(str(ROOT / "scripts/trap_catalogue.py"))["catalogue"]()[0]


def test_the_page_is_what_the_code_gives(page):
    stale = "docs/traps.md is stale: run python scripts/trap_catalogue.py"
    assert (ROOT / "docs/traps.md").read_text(encoding="utf-8") == page, stale
    assert "no strategy found" not in page
    drawings = re.findall(r"\((graphs/\w+\.svg)\)", page)
    assert len(drawings) == 20 and all((ROOT / "docs" / each).is_file() for each in drawings)


@pytest.mark.parametrize(
    ("trap", "mechanism", "verdict"),
    [
        ("X1", "confounding", "needs an instrument"),
        ("X2", "measurement_artifact", "identified"),
        ("X3", "pleiotropy", "identified"),
        ("X4", "confounding", "identified"),
        ("X5", "reverse_causation", "needs an instrument"),
        ("X6", "selection", "unidentified"),
        ("X7", "selection", "unidentified"),
        ("X10", "mixed", "identified"),
    ],
)
def test_mechanisms_and_computed_verdicts(page, trap, mechanism, verdict):
    assert re.search(rf"^\| \[{trap}\].*`{mechanism}` \| {verdict}", page, re.MULTILINE)


def test_they_are_chosen_by_name_and_all_is_the_papers():
    def planted(names):
        return {trap.id for trap in build(Recipe(seed=1, model=SMALL, traps=names)).traps}

    assert planted(",".join(NEW)) == planted(",".join(NEW.values()).lower()) == set(NEW)
    assert planted("all").isdisjoint(NEW)


def test_each_keeps_its_protein_whichever_others_are_present():
    def decoys(*kinds):
        world = cw.World(cw.compose(models.kidney(**SMALL), *(kind() for kind in kinds)), seed=3)
        return {decoy.trap: decoy.molecule for decoy in plan_of(world).decoys}

    together = decoys(traps.Confounding, traps.Pleiotropy, *map(traps.find, NEW))
    assert len(set(together.values())) == 7
    for trap in NEW:
        assert decoys(traps.find(trap)) == {trap: together[trap]}


@pytest.mark.parametrize(
    ("trap", "settings", "cause"),
    [
        (traps.Linkage, {"genetics": {"block_variants": 1}}, "alone in its LD block"),
        (
            traps.Stratification,
            {"population": {"ancestry_shares": [0.999999], "ancestry_bmi": [0]}},
            "ancestries",
        ),
    ],
)
def test_a_genome_that_lacks_what_a_trap_needs(trap, settings, cause):
    with pytest.raises(cw.NotApplicable, match=cause):
        cw.World(cw.compose(models.kidney(**SMALL, **settings), trap()), seed=1)


@pytest.mark.parametrize("file", sorted((ROOT / "traps").glob("*.py")), ids=lambda file: file.name)
def test_no_trap_file_knows_a_disease(file):
    source = file.read_text(encoding="utf-8")
    diseases = r"cardi|heart|kidney|renal|egfr|albumin|\b(dcm|hcm|hfpef|ischemic|ecg)\b"
    assert not re.search(diseases, source, re.IGNORECASE)
    if file.stem not in ("registry", "frontier", "__init__"):  # These define no trap.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module == "causalworld":
                assert {alias.name for alias in node.names} <= set(cw.__all__) - {"models"}
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("causalworld"):
                assert node.module.startswith("causalworld.traps")
