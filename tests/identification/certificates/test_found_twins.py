"""A trap that offers no twin, and leaves an analyst no way in."""

import json

import pytest
from testing.commands import run
from testing.literature import NoWayIn

import causalworld as cw
from causalworld.identification import certify, twin_world

DISEASE = cw.models.cardiac(drivers=1, proteins=100, variants=512)


@pytest.fixture(scope="module")
def no_way_in():
    return cw.World(cw.compose(DISEASE, NoWayIn()), 3)


def test_no_covariate_is_an_instrument_and_a_twin_proves_it(no_way_in):
    (certificate,) = certify(no_way_in, "no-way-in")
    assert (certificate.status, certificate.proof, certificate.cis_instrument) == (
        "unidentified",
        "twin",
        None,
    )
    assert certificate.verdict.complete and certificate.experiment
    assert {(site, "liability") for site in ("male", "factors", "master_variants")} <= set(
        certificate.graph.edges
    )
    assert (certificate.witness.effect, certificate.witness.twin_effect) == (0, pytest.approx(0.3))

    found = certificate.sensitivity
    assert found.true_effect == 0 and found.estimate > 10 * found.se
    assert found.bias(*found.true_confounding) == pytest.approx(found.estimate, abs=5 * found.se)


def test_the_command_writes_a_found_twin_that_loads_with_another_answer_key(no_way_in, tmp_path, monkeypatch):
    monkeypatch.setattr(cw.traps.registry, "_from_other_packages", lambda: [NoWayIn])
    no_way_in.save(tmp_path / "world", participants=1_100)
    assert json.loads(run("twin", tmp_path / "world", tmp_path / "twin", "--trap", "no-way-in", "--json"))[
        "same_release"
    ]

    twin, (decoy,) = cw.load(tmp_path / "twin"), no_way_in.truth.decoys
    weights = {driver.molecule: driver.weight for driver in twin.truth.drivers}
    assert not twin.truth.decoys and weights[decoy.molecule] == pytest.approx(0.3)
    assert any(twin.knockdown(decoy.molecule)["delta"].values())
    assert not any(no_way_in.knockdown(decoy.molecule)["delta"].values())


def test_no_trap_that_has_a_strategy_gets_a_twin(world):
    for trap in {trap.label for trap in world.traps} - {"T4", "A9"}:
        with pytest.raises(cw.InputError, match="offers no twin, and none was found"):
            twin_world(world, trap)
