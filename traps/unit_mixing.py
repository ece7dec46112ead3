import numpy as np

from causalworld import Stage, Trap


class UnitMixing(Trap):
    """The centre with the most disease reports the decoy in other units.

    Args:
        factor: What that centre multiplies the assay by.
        offset: What it then adds.
        strength: Multiplies the offset, and the factor's distance from 1.
        name: Its label, which a second trap of this kind needs.
    """

    id = "T9"
    reserved_place = 5

    factor: float = 2.2
    offset: float = 1.1

    def plant(self, stage: Stage) -> None:
        centre, disease_by_centre = stage["centre"], stage.fact("centre_effects")
        at_worst = self.strength * np.eye(len(disease_by_centre))[np.argmax(disease_by_centre)]
        decoy = stage.protein()
        for visit in stage.visits:
            stage.scale_by(decoy.assay(visit), centre, 1 + (self.factor - 1) * at_worst)
            stage.add_by(decoy.assay(visit), centre, self.offset * at_worst)
        stage.decoy(decoy, "measurement_artifact")
        stage.ask(decoy.level(), stage["liability"])
