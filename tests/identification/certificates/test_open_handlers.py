from numpyro import handlers

import causalworld as cw
from causalworld.core.world import plan_of


def test_a_handler_that_is_open_does_not_reach_the_graph_that_worlds_share():
    disease = cw.models.cardiac(drivers=1, proteins=103, variants=512)  # a structure that is not cached yet
    world = cw.World(disease, seed=1)
    driver = plan_of(world).drivers[0].protein
    with handlers.do(data={driver: -1.645}):
        cw.identification.world_graph(world)
    assert cw.identification.world_graph(world).to_networkx().has_edge(driver, "liability")
