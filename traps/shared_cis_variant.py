from causalworld import Stage
from causalworld.traps.pair import PairTrap


class SharedCisVariant(PairTrap):
    """A driver and a partner share their cis variant, and no observation can tell which is which."""

    id = "T4"
    reserved_place = 0

    def weights(self, stage: Stage) -> tuple[float, float]:
        weight = stage.rng.choice([-1.0, 1.0]) * stage.rng.uniform(*stage.weight_range)
        return weight, weight
