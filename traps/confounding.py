from causalworld import Stage, Trap


class Confounding(Trap):
    """A measured risk factor raises both the decoy and the disease."""

    id = "T1"
    reserved_place = 0

    on_decoy: float = 0.55
    """For one SD of the risk factor."""

    def plant(self, stage: Stage) -> None:
        decoy = stage.protein()
        for visit in stage.visits:
            stage.add(decoy.level(visit), stage.z(visit["risk_factor"]), self.strength * self.on_decoy)
            stage.standardise(decoy.level(visit))
        stage.decoy(decoy, "confounding")
        stage.ask(decoy.level(), stage["liability"])
