from pydantic import PositiveFloat

from causalworld import Stage, Trap


class Linkage(Trap):
    """A neighbour in LD with the decoy's cis variant causes the disease, so the instrument only tags it.

    Args:
        on_liability: The neighbour's effect, as seen through one SD of the cis variant.
        correlation: The neighbour is the variant whose correlation with the cis variant is closest to this.
        most_on_liability: The most that one SD of the neighbour may add, however weak the LD.
        strength: Multiplies the neighbour's effect.
        name: Its label, which a second trap of this kind needs.
    """

    id = "X3"
    reserved_place = 8

    on_liability: PositiveFloat = 0.10
    correlation: float = 0.7
    most_on_liability: PositiveFloat = 0.35

    def plant(self, stage: Stage) -> None:
        decoy = stage.protein()
        neighbour, correlation = stage.neighbour(decoy, correlation=self.correlation)
        effect = self.on_liability / max(abs(correlation), self.on_liability / self.most_on_liability)
        stage.add(stage["liability"], stage.z(neighbour), self.strength * effect)
        stage.decoy(decoy, "pleiotropy")
        stage.ask(decoy.level(), stage["liability"], naive="cis_instrument")
