from causalworld import Stage, Trap


class Selection(Trap):
    """The disease and the decoy both get people examined, so among the examined they go together.

    Args:
        liability_on_selection: What one SD of the liability adds to the score that decides who is examined.
        decoy_on_selection: What one SD of the decoy adds to it.
        strength: Multiplies both.
        name: Its label, which a second trap of this kind needs.
    """

    id = "T3"
    reserved_place = 2

    liability_on_selection: float = 0.55
    decoy_on_selection: float = 0.55

    def plant(self, stage: Stage) -> None:
        decoy = stage.protein()
        stage.add(stage["selection"], stage["liability"], self.strength * self.liability_on_selection)
        stage.add(stage["selection"], decoy.level(), self.strength * self.decoy_on_selection)
        stage.decoy(decoy, "selection")
        stage.ask(decoy.level(), stage["liability"], naive="association_among_selected")
