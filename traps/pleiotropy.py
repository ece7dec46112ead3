from causalworld import NotApplicable, Stage, Trap


class Pleiotropy(Trap):
    """The decoy's cis variant also acts on the disease directly, so it is no valid instrument.

    Args:
        on_liability: What one SD of the cis variant adds to the liability.
        on_progression: What it adds to the drive of later visits.
        shared: Makes decoys of two proteins that share the variant, so that they pass for a pair.
        strength: Multiplies both of the variant's effects.
        name: Its label, which a second trap of this kind needs.
    """

    id = "T7"
    reserved_place = 3

    on_liability: float = 0.10
    on_progression: float = 0.0
    shared: bool = False

    def plant(self, stage: Stage) -> None:
        decoys = stage.pair() if self.shared else (stage.protein(),)
        variant = stage.z(decoys[0].variant)
        stage.add(stage["liability"], variant, self.strength * self.on_liability)
        if self.on_progression:
            if len(stage.visits) < 2:
                raise NotApplicable("the model has no second visit")
            for visit in stage.visits[1:]:
                stage.add(visit["drive"], variant, self.strength * self.on_progression)
        for decoy in decoys:
            stage.decoy(decoy, "pleiotropy")
            stage.ask(decoy.level(), stage["liability"], naive="cis_instrument")
