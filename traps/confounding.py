from causalworld import Stage, Trap


class Confounding(Trap):
    """A measured risk factor raises both the decoy and the disease.

    Args:
        on_decoy: What one SD of the risk factor adds to the decoy.
        strength: Multiplies that.
        name: Its label, which a second trap of this kind needs.
    """

    id = "T1"
    reserved_place = 0

    on_decoy: float = 0.55

    def plant(self, stage: Stage) -> None:
        decoy = stage.protein()
        for visit in stage.visits:
            stage.add(decoy.level(visit), stage.z(visit["risk_factor"]), self.strength * self.on_decoy)
            stage.standardise(decoy.level(visit))
        stage.decoy(decoy, "confounding")
        stage.ask(decoy.level(), stage["liability"])
