"""`world.explain` names each trap's own mechanism, and its parts are those of the algebra."""

import numpy as np
import pytest
from testing.toy import TOY

import causalworld as cw
from causalworld import traps
from causalworld.core.truth.explaining import explain
from causalworld.core.truth.explanation import ANALYSES
from causalworld.core.world import plan_of, simulator_of

PEOPLE = 54_000
ASSAY_VARIANCE = 1 + 0.15**2


@pytest.fixture(scope="module")
def explained(world):
    return {
        each.protein: each
        for each in explain(simulator_of(world), [*world.cast, *world.proteins[:10]], PEOPLE)
    }


def test_each_decoys_trap_is_named_with_its_mechanism(world, explained):
    for decoy in world.truth.decoys:
        found = explained[decoy.molecule]
        assert found.effect == 0
        assert decoy.mechanism in {path.mechanism for path in found.paths if path.trap == decoy.trap}
        assert decoy.mechanism in found.mechanisms[:2]


def test_a_drivers_effect_is_its_weight(world, explained):
    for driver in world.truth.drivers:
        assert explained[driver.molecule].effect == pytest.approx(driver.weight, abs=1e-5)


def test_the_paths_leave_no_more_than_chance(explained):
    for found in explained.values():
        for name in ANALYSES:
            if estimate := getattr(found, name):
                left = estimate.value - found.effect - sum(getattr(path, name) for path in found.paths)
                assert abs(left) < 5 * estimate.se, f"{name}\n{found}"


def test_a_protein_with_no_role_follows_nothing_but_shared_causes(world, explained):
    for protein in set(explained) - set(world.cast):
        # An assay that responds to drugs follows the disease, since the diagnosed are treated.
        paths = [path for path in explained[protein].paths if path.site != "treated"]
        assert not {"reverse_causation", "measurement_artifact"} & {path.mechanism for path in paths}


def test_a_protein_that_shares_a_pleiotropic_variant_is_explained():
    disease = cw.models.cardiac(drivers=3, proteins=2_000, variants=512)
    world = cw.World(cw.compose(disease, *(trap() for trap in traps.PAPER)), seed=7)
    proteome = plan_of(world).layout.proteome
    (decoy,) = (each.molecule for each in world.truth.decoys if each.trap == "T7")
    sharing = proteome.cis_variant == proteome.cis_variant[proteome.row[decoy]]
    sharing[proteome.row[decoy]] = False
    found = world.explain(proteome.ids[np.argmax(sharing * proteome.cis_variance)])
    path = max(found.paths, key=lambda path: abs(path.cis))
    assert (path.site, path.mechanism, path.trap) == (world.cast[decoy].variant, "pleiotropy", "T7")
    assert abs(found.cis.z) > 10 and found.effect == 0
    assert f"pleiotropy, by {path.site} (T7)" in str(found)


def test_the_parts_are_those_of_the_algebra_within_five_errors():
    world = cw.World(cw.compose(TOY, traps.Confounding(), traps.Pleiotropy(strength=2)), seed=1)
    confounded, pleiotropic = (world.explain(decoy.molecule) for decoy in world.truth.decoys)
    (path,) = confounded.paths
    expected = 0.55 / np.hypot(1, 0.55) * 0.3 / ASSAY_VARIANCE
    assert (path.site, path.association) == (
        "weight",
        pytest.approx(expected, abs=5 * confounded.association.se),
    )
    (path,) = pleiotropic.paths
    assert path.association == pytest.approx(
        0.2 * 0.15**0.5 / ASSAY_VARIANCE, abs=5 * pleiotropic.association.se
    )
    assert path.cis == pytest.approx(0.2 / 0.15**0.5, abs=5 * pleiotropic.cis.se)
    assert world.explain(next(each for each in world.proteins if each not in world.cast)).paths == ()


def test_refusals(world):
    with pytest.raises(cw.InputError, match="unknown protein"):
        world.explain("bmi")
    with pytest.raises(cw.InputError, match="left alone"):
        world.do({"bmi": 20}).explain(world.proteins[0])


def test_enrolment_is_put_down_to_its_trap_for_any_protein():
    world = cw.World(cw.compose(TOY, traps.SurvivorBias(strength=2)), seed=0)
    paths = world.explain(world.truth.drivers[0].molecule, people=200_000).paths
    assert [(path.mechanism, path.trap) for path in paths if path.site in world.enrolment] == [
        ("selection", "X6")
    ]
