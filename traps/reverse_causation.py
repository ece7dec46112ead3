from causalworld import Stage, Trap


class ReverseCausation(Trap):
    """The disease raises the decoy.

    Args:
        on_decoy: What one SD of the liability adds to the decoy.
        strength: Multiplies that.
        name: Its label, which a second trap of this kind needs.
    """

    id = "T2"
    reserved_place = 1

    on_decoy: float = 0.50

    def plant(self, stage: Stage) -> None:
        decoy = stage.protein()
        for visit in stage.visits:
            stage.add(decoy.level(visit), visit["liability"], self.strength * self.on_decoy)
            stage.standardise(decoy.level(visit))
        stage.decoy(decoy, "reverse_causation")
        stage.ask(decoy.level(), stage["liability"])
