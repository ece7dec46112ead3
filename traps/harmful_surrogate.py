from pydantic import NegativeFloat, PositiveFloat

from causalworld import NotApplicable, Stage, Trap


class HarmfulSurrogate(Trap):
    """A protein moves the structure traits toward health, and shortens life."""

    id = "T8"
    reserved_place = 4

    on_traits: NegativeFloat = -0.25
    """One SD of the protein moves the traits as this much liability would."""
    on_hazard: PositiveFloat = 0.40
    """On the log hazard, for one SD of the protein."""

    def plant(self, stage: Stage) -> None:
        if not stage.visits[0].traits:
            raise NotApplicable("the model has no structure traits")
        surrogate = stage.protein()
        for visit in stage.visits:
            for trait, loading in visit.traits.items():
                stage.add(trait, surrogate.level(visit), self.strength * self.on_traits * loading)
        stage.add(stage["hazard"], surrogate.level(), self.strength * self.on_hazard)
        stage.surrogate(surrogate)
        stage.ask(surrogate.level(), stage["hazard"])
