import pytest

import causalworld as cw


@pytest.fixture(scope="session")
def world_of():
    def build(program, observed, outcome="y"):
        disease = cw.models.custom(
            function=program, roles={"liability": outcome}, observed=observed, drivers=0
        )
        return cw.World(disease, seed=1)

    return build
