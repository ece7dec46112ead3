from causalworld import Stage, Trap


class Pleiotropy(Trap):
    """The decoy's cis variant also acts on the disease directly, so it is no valid instrument.

    Args:
        on_liability: What one SD of the cis variant adds to the liability.
        strength: Multiplies that.
        name: Its label, which a second trap of this kind needs.
    """

    id = "T7"
    reserved_place = 3

    on_liability: float = 0.10

    def plant(self, stage: Stage) -> None:
        decoy = stage.protein()
        stage.add(stage["liability"], stage.z(decoy.variant), self.strength * self.on_liability)
        stage.decoy(decoy, "pleiotropy")
        stage.ask(decoy.level(), stage["liability"], naive="cis_instrument")
