from causalworld import Stage
from causalworld.traps.on_sites import DecoyTrap


class ReverseCausation(DecoyTrap):
    """The disease raises the decoy.

    Args:
        on_decoy: What one SD of the liability adds to the decoy.
        exposure, outcome: Sites of any model, of which the outcome is drawn first. The weight is then per unit.
        strength: Multiplies that.
        name: Its label, which a second trap of this kind needs.
    """

    id = "T2"
    reserved_place = 1

    on_decoy: float = 0.50

    def plant(self, stage: Stage) -> None:
        exposure, outcome = self._sites(stage, "reverse_causation")
        self._add_to_exposure(
            stage, exposure, lambda at: self.outcome or stage._in_sds(at["liability"]), self.on_decoy
        )
        stage.ask(exposure, outcome)
