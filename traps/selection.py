from causalworld import Stage, Trap


class Selection(Trap):
    """The disease and the decoy both get people examined, so among the examined they go together."""

    id = "T3"
    reserved_place = 2

    liability_on_selection: float = 0.55
    """For one SD of the liability."""
    decoy_on_selection: float = 0.55
    """For one SD of the decoy."""

    def plant(self, stage: Stage) -> None:
        decoy = stage.protein()
        stage.add(stage["selection"], stage["liability"], self.strength * self.liability_on_selection)
        stage.add(stage["selection"], decoy.level(), self.strength * self.decoy_on_selection)
        stage.decoy(decoy, "selection")
        stage.ask(decoy.level(), stage["liability"], naive="association_among_selected")
