from pydantic import NonNegativeFloat, PositiveFloat

from causalworld import NotApplicable, Stage
from causalworld.traps.pair import PairTrap


class SlowEffect(PairTrap):
    """A pair whose driver does next to nothing at baseline, and more than any other by visit 2.

    Args:
        balanced: Adds the hidden cause that makes all data symmetric in the two. Without it the twin is rejected.
        swapped: Makes the other member the driver.
        late_multiple: The range of its later weight, as a multiple of the largest ordinary driver's.
        early_share: The range of its weight at baseline, as a share of its later one.
        strength: Multiplies both of the driver's weights.
        name: Its label, which a second trap of this kind needs.
    """

    id = "A9"
    reserved_place = 1

    late_multiple: tuple[PositiveFloat, PositiveFloat] = (1.15, 1.45)
    early_share: tuple[NonNegativeFloat, NonNegativeFloat] = (0.04, 0.10)

    def weights(self, stage: Stage) -> tuple[float, float]:
        if len(stage.visits) < 2:
            raise NotApplicable("the model has no second visit")
        largest = max(map(abs, stage.ordinary_weights), default=stage.weight_range[1])
        late_weight = stage.rng.choice([-1.0, 1.0]) * stage.rng.uniform(*self.late_multiple) * largest
        return stage.rng.uniform(*self.early_share) * late_weight, late_weight
