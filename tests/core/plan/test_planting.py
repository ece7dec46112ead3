import dataclasses
import json

import pytest

import causalworld as cw
from causalworld.core.world import plan_of
from causalworld.estimators import ManyInstruments

DISEASE = cw.models.cardiac(drivers=1, proteins=100, variants=1024)


class ShiftWork(cw.Trap):
    id = "shift-work"

    def plant(self, stage):
        stage.decoy(stage.protein(), "confounding")


class Census(cw.Trap):
    id = "a-census"
    after_casting = True

    def plant(self, stage):
        for protein in stage.cast:
            stage.ask(protein.level(), stage["liability"])


def instruments(world):
    (decoy,) = plan_of(world).decoys
    terms = [term for term in plan_of(world).terms if term.site == f"{decoy.molecule}.basal" and term.owner]
    return sum(len(term.inputs) for term in terms)


@pytest.mark.parametrize("name", ["leak", None, "Zebra"])
def test_a_decoy_gets_its_instruments_whatever_its_trap_is_called(name):
    assert instruments(cw.World(cw.compose(DISEASE, ShiftWork(name=name), ManyInstruments()), 1)) == 6


def test_a_world_stored_before_the_phases_loads_as_it_was(tmp_path):
    then = cw.World(cw.compose(DISEASE, ShiftWork(), ManyInstruments(whole_cast=False)), 1)
    then.save(tmp_path / "world", 50)
    path = tmp_path / "world" / "sealed" / "recipe.json"
    recipe = json.loads(path.read_text())
    del recipe["traps"][0]["whole_cast"]
    path.write_text(json.dumps(recipe))
    assert instruments(cw.load(tmp_path / "world", [ShiftWork, ManyInstruments])) == 0


def test_a_late_trap_sees_the_whole_cast():
    world = cw.World(cw.compose(DISEASE, Census(), ShiftWork(), cw.traps.Confounding()), 1)
    assert [each.exposure for each in world.questions if each.trap == "a-census"] == sorted(world.cast)
    assert len(world.cast) == 3


def test_each_phase_refuses_the_others_verbs():
    early, late = (
        type("Early", (Census,), {"after_casting": False}),
        type("Late", (ShiftWork,), {"after_casting": True}),
    )
    with pytest.raises(cw.InputError, match="after_casting = True"):
        cw.World(cw.compose(DISEASE, early()), 1)
    with pytest.raises(cw.InputError, match="no protein of its own"):
        cw.World(cw.compose(DISEASE, late()), 1)


def test_a_plan_cannot_change_once_planted():
    stages = []

    class Keeper(cw.Trap):
        id = "keeper"

        def plant(self, stage):
            stages.append(stage)

    plan = plan_of(cw.World(cw.compose(DISEASE, Keeper()), 1))
    terms, cast = len(plan.terms), len(plan.cast)
    stages[0].protein()
    assert (len(plan.terms), len(plan.cast)) == (terms, cast)
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.terms = ()
    assert not any(isinstance(value, list | dict | set) for value in vars(plan).values())
