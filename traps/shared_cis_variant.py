from causalworld import Stage
from causalworld.traps.pair import PairTrap


class SharedCisVariant(PairTrap):
    """A driver and a partner share their cis variant, and no observation can tell which is which.

    Args:
        balanced: Adds the hidden cause that makes all data symmetric in the two. Without it the twin is rejected.
        swapped: Makes the other member the driver.
        strength: Multiplies the driver's weight.
        name: Its label, which a second trap of this kind needs.
    """

    id = "T4"
    reserved_place = 0

    def weights(self, stage: Stage) -> tuple[float, float]:
        weight = stage.rng.choice([-1.0, 1.0]) * stage.rng.uniform(*stage.weight_range)
        return weight, weight
