from causalworld import Stage, Trap


class Treatment(Trap):
    """The sicker are more often given the disease's drugs, and those drugs move the decoy.

    The few assays that respond to drugs in every world then go with the disease too, though less closely. They are
    no decoys, just as the proteins that follow a risk factor a little are none beside T1's.

    Args:
        on_treatment: What one SD of the liability adds to the log odds of treatment, with a diagnosis or without.
        on_decoy: What being treated adds to the decoy.
        strength: Multiplies both.
        name: Its label, which a second trap of this kind needs.
    """

    id = "X5"
    reserved_place = 10

    on_treatment: float = 1.0
    on_decoy: float = 1.5

    def plant(self, stage: Stage) -> None:
        stage.add_log_odds(stage["treatment"], stage["liability"], self.strength * self.on_treatment)
        decoy = stage.protein()
        for visit in stage.visits:
            stage.add(decoy.level(visit), stage["treatment"], self.strength * self.on_decoy)
            stage.standardise(decoy.level(visit))
        stage.decoy(decoy, "reverse_causation")
        stage.ask(decoy.level(), stage["liability"])
