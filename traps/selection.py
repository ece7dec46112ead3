from causalworld import Stage
from causalworld.traps.on_sites import DecoyTrap, even_odds


class Selection(DecoyTrap):
    """The disease and the decoy both get people examined, so among the examined they go together.

    Args:
        liability_on_selection: What one SD of the liability adds to the score that decides who is examined.
        decoy_on_selection: What one SD of the decoy adds to it.
        exposure, outcome: Sites of any model. The score is then the log odds of being in the cohort at all.
        strength: Multiplies both.
        name: Its label, which a second trap of this kind needs.
    """

    id = "T3"
    reserved_place = 2

    liability_on_selection: float = 0.55
    decoy_on_selection: float = 0.55

    def plant(self, stage: Stage) -> None:
        exposure, outcome = self._sites(stage, "selection")
        score = stage.site("enrolled", even_odds) if self.exposure else stage["selection"]
        causes = map(stage.z, (outcome, exposure)) if self.exposure else (stage._in_sds(outcome), exposure)
        for cause, weight in zip(causes, (self.liability_on_selection, self.decoy_on_selection), strict=True):
            stage.add(score, cause, self.strength * weight)
        if self.exposure:
            stage.enrol(score)
        stage.ask(exposure, outcome, "association" if self.exposure else "association_among_selected")
