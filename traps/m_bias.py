from causalworld import Stage, Trap
from causalworld.traps.on_sites import standard_normal


class MBias(Trap):
    """A covariate shares one hidden cause with the exposure and another with the outcome. Adjusting for it adds bias.

    Args:
        exposure, outcome: Sites of any model.
        on_exposure, on_outcome: What one SD of each hidden cause adds to its site.
        on_covariate: What each adds to the covariate, whose own noise has an SD of 1.
        strength: Multiplies all three weights.
        name: Its label, which a second trap of this kind needs.
    """

    id = "MBias"

    exposure: str
    outcome: str
    on_exposure: float = 1.0
    on_outcome: float = 1.0
    on_covariate: float = 1.0

    def plant(self, stage: Stage) -> None:
        covariate = stage.site("covariate", standard_normal)
        ends = ("first", self.exposure, self.on_exposure), ("second", self.outcome, self.on_outcome)
        for name, site, weight in ends:
            cause = stage.site(f"{name}_cause", standard_normal)
            stage.add(site, cause, self.strength * weight, link=True)
            stage.add(covariate, cause, self.strength * self.on_covariate)
        stage.release(covariate, "A covariate, measured before the exposure")
        stage.ask(self.exposure, self.outcome, naive="covariate_adjustment")
