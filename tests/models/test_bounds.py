"""However strong a trap is, nothing impossible is released or returned by an experiment."""

import json
import shutil

import numpy as np
import pytest

import causalworld as cw
from causalworld.formats.recipe import PROBE, PROBED_PEOPLE
from causalworld.traps.registry import BUILT_IN

# Wide, but each end is beyond any living person.
POSSIBLE = {
    "ef": (0, 1),
    "edv": (20, 800),
    "esv": (5, 800),
    "cavity_r": (10, 60),
    "wall_t": (1, 30),
    "regional_motion": (-0.5, 2.5),
    "diastolic_lag": (-0.2, 0.4),
    "native_t1": (600, 1300),
    "hr": (15, 200),
    "pr": (40, 400),
    "qrs": (25, 250),
    "qt": (200, 800),
    "lvh_voltage_mv": (0.1, 25),
    "egfr": (5, 350),
    "albuminuria": (0, 5_000),
    "urea": (0.5, 60),
    "urate": (40, 1_500),
    "haemoglobin": (5, 25),
    "systolic_bp": (60, 300),
    "years": (0, 10),
    "surv5y": (0, 1),
}
SMALL = {"drivers": 1, "proteins": 100, "variants": 512}


def assert_possible(values):
    for name in POSSIBLE.keys() & set(values):
        least, most = POSSIBLE[name]
        assert least <= np.min(values[name]) <= np.max(values[name]) <= most, name


def save_and_check(world, folder):
    world.save(folder, participants=1_000)
    release = cw.Release(folder)
    for name in release.tables:
        table = release.table(name)
        assert_possible(table)
        assert not np.isinf(table.select_dtypes("number").to_numpy(float)).any(), name
    for protein in world.cast:
        payload = world.knockdown(protein)
        assert_possible(payload["control"])
        assert_possible(payload["knockdown"])


@pytest.fixture(scope="module")
def strongest(world, tmp_path_factory):
    """The paper's ten traps, all at the greatest strength."""
    traps = [trap.replace(strength=100) for trap in world.traps]
    return cw.World(cw.compose(world.disease, *traps), world.seed), tmp_path_factory.mktemp(
        "strong"
    ) / "world"


def test_the_papers_traps_together(strongest):
    save_and_check(*strongest)


@pytest.mark.slow
@pytest.mark.parametrize("disease", cw.models.DISEASES)
@pytest.mark.parametrize("trap", BUILT_IN)
def test_each_trap_alone(disease, trap, tmp_path):
    try:
        world = cw.World(cw.compose(cw.models.DISEASES[disease](**SMALL), trap(strength=100)), seed=1)
    except cw.NotApplicable as error:
        pytest.skip(str(error))
    save_and_check(world, tmp_path / "world")


def test_a_world_stored_without_the_bounds_opens_and_damage_is_still_seen(strongest, saved_world, tmp_path):
    def with_probe(folder, change):
        probe = json.loads((folder / PROBE).read_text())
        (folder / PROBE).write_text(json.dumps(probe | change))
        return folder

    world = strongest[0]
    world.save(tmp_path / "old", participants=PROBED_PEOPLE)
    edv, esv = world.draw(PROBED_PEOPLE, sites=["edv_z", "esv_z"]).values()
    unbounded = 1 - 56.5 * np.exp(0.26 * esv) / (141 * np.exp(0.20 * edv))
    assert unbounded.min() < 0
    assert cw.load(with_probe(tmp_path / "old", {"ef": unbounded.tolist()})).truth == world.truth

    sane = shutil.copytree(saved_world, tmp_path / "sane")
    with pytest.raises(cw.InputError, match="ef is not what was stored"):
        cw.load(with_probe(sane, {"ef": unbounded.tolist()}))
