import numpyro.distributions as dist

from causalworld import Stage, Trap


class HiddenConfounder(Trap):
    """An unmeasured cause of the disease moves the decoy and no other protein, so no component reveals it.

    Args:
        on_decoy: What one SD of the confounder adds to the decoy.
        on_liability: What it adds to the liability.
        strength: Multiplies both.
        name: Its label, which a second trap of this kind needs.
    """

    id = "X1"
    reserved_place = 6

    on_decoy: float = 0.60
    on_liability: float = 0.30

    def plant(self, stage: Stage) -> None:
        decoy, confounder = stage.protein(), stage.site("confounder", _standard_normal)
        stage.add(stage["liability"], confounder, self.strength * self.on_liability)
        for visit in stage.visits:
            stage.add(decoy.level(visit), confounder, self.strength * self.on_decoy)
            stage.standardise(decoy.level(visit))
        stage.decoy(decoy, "confounding")
        stage.ask(decoy.level(), stage["liability"])


def _standard_normal() -> dist.Distribution:
    return dist.Normal()
