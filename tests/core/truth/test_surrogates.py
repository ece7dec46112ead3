import pytest

import causalworld as cw


class Surrogate(cw.Trap):
    id = "surrogate"
    on_hazard: float

    def plant(self, stage):
        protein = stage.protein()
        for trait, loading in stage.visits[0].traits.items():
            stage.add(trait, protein.level(), -0.3 * loading)
        stage.add(stage["hazard"], protein.level(), self.on_hazard)
        stage.surrogate(protein)


def truth(on_hazard):
    disease = cw.models.kidney(drivers=1, proteins=60, variants=256)
    return cw.World(cw.compose(disease, Surrogate(on_hazard=on_hazard)), 1).truth


def test_a_users_surrogate_is_in_the_key_only_if_it_harms_survival():
    assert len(truth(0.4).surrogates) == 1
    with pytest.raises(cw.InputError, match=r"the log hazard by -0\.4"):
        truth(-0.4)
