import numpy as np
import pandas as pd
import pytest

from causalworld.models.heart.imaging.grid import PIXEL_MM
from causalworld.models.heart.imaging.mri import render_scan
from causalworld.models.heart.imaging.noise import salts, white_noise
from causalworld.models.heart.imaging.reading import read_scan
from causalworld.models.heart.imaging.ventricle import HeartState

TYPICAL = HeartState(27.3, 0.59, 5.8, 1.0, 0.1, 957, 0.0, np.zeros(6))
PEOPLE = 100


@pytest.fixture(scope="module")
def truth_and_reading():
    rng = np.random.default_rng(0)
    spread = {
        "cavity_r": (27.3, 1.9),
        "ef": (0.59, 0.05),
        "wall_t": (5.8, 1.1),
        "regional_motion": (1, 0.15),
        "diastolic_lag": (0.1, 0.03),
        "native_t1": (957, 30),
        "t1_heterogeneity": (0, 1),
    }
    truth = pd.DataFrame({name: rng.normal(*moments, PEOPLE) for name, moments in spread.items()})
    hearts = [HeartState(*row, np.zeros(6)) for row in truth.to_numpy()]
    return truth, pd.DataFrame(read_scan(*render_scan(heart, seed)) for seed, heart in enumerate(hearts))


@pytest.mark.parametrize(
    ("name", "bias"),
    [
        ("cavity_r", 0.2),
        ("ef", 0.01),
        ("wall_t", 0.5),
        ("regional_motion", 0.02),
        ("diastolic_lag", 0.005),
        ("native_t1", 1),
    ],
)
def test_segmentation_recovers_the_trait(truth_and_reading, name, bias):
    truth, reading = truth_and_reading
    assert truth[name].corr(reading[name]) > 0.9
    assert abs((reading[name] - truth[name]).mean()) < bias


def test_the_t1_pattern_follows_fibrosis_and_ignores_the_level():
    low, drifted, fibrotic = (
        read_scan(*render_scan(TYPICAL._replace(**change), 3))
        for change in ({}, {"native_t1": 1020}, {"t1_heterogeneity": 1.0})
    )
    assert drifted.t1_heterogeneity == pytest.approx(low.t1_heterogeneity, abs=0.01)
    assert fibrotic.t1_heterogeneity > low.t1_heterogeneity + 4
    assert fibrotic.native_t1 == pytest.approx(low.native_t1, abs=0.01)


def test_a_scan_has_the_released_form_and_a_ring_of_the_true_size():
    cine, t1map = render_scan(TYPICAL, 1)
    assert (cine.shape, cine.dtype) == ((3, 25, 128, 128), np.uint8)
    assert (t1map.shape, t1map.dtype) == ((3, 128, 128), np.float32)
    ring = ~np.isnan(t1map)
    # By Pappus, from the half-ellipsoid's radius of 27.3 mm, 35 mm below its base.
    radius = np.sqrt(27.3**2 - (35 / 3.4) ** 2)
    assert ring[1].sum() * PIXEL_MM**2 == pytest.approx(2 * np.pi * (radius + 2.9) * 5.8, rel=0.04)
    assert np.median(cine[:, 0][ring]) < 0.4 * np.percentile(cine, 95)


def test_a_changed_heart_keeps_its_noise_and_another_person_does_not():
    def air(scan):
        return scan.cine[..., :4, :4]

    scan = render_scan(TYPICAL, 5)
    np.testing.assert_array_equal(scan.cine, render_scan(TYPICAL, 5).cine)
    weaker = render_scan(TYPICAL._replace(ef=0.38), 5)
    np.testing.assert_array_equal(weaker.cine[:, 0], scan.cine[:, 0])
    np.testing.assert_array_equal(air(weaker), air(scan))
    assert (weaker.cine[:, 9] != scan.cine[:, 9]).any()
    assert (air(render_scan(TYPICAL, 6)) != air(scan)).mean() > 0.5


def test_the_second_visit_shows_the_same_chest_with_new_noise():
    first, second = (
        np.array([render_scan(TYPICAL, seed, visit).cine[1, 0].ravel() for seed in range(8)])
        for visit in (1, 2)
    )
    likeness = np.corrcoef(first, second)[:8, 8:]
    assert (likeness.argmax(axis=1) == np.arange(8)).all()
    assert (first != second).mean() > 0.5


def test_a_scanner_field_multiplies_the_cine_and_faintly_the_t1_map():
    plain = render_scan(TYPICAL, 2)
    tilted = render_scan(TYPICAL._replace(scanner_field=np.array([-0.1, 0.1, 0, 0, 0, 0])), 2)
    field = np.exp(-0.1 + 0.1 * np.linspace(-1, 1, 128))
    np.testing.assert_allclose(tilted.t1map, plain.t1map * field**0.1, rtol=1e-5)
    ratio = tilted.cine.mean(axis=(0, 1, 2)) / plain.cine.mean(axis=(0, 1, 2))
    np.testing.assert_allclose(ratio[40:100], field[40:100], atol=0.01)


@pytest.mark.parametrize(
    "change",
    [
        {"cavity_r": 18.5, "ef": 0.82, "wall_t": 14},
        {"cavity_r": 37.6, "ef": 0.13, "wall_t": 2.5},
        {"regional_motion": 0.0},
        {"regional_motion": 1.8, "ef": 0.79},
    ],
)
def test_extreme_hearts_are_still_drawn_and_read(change):
    heart = TYPICAL._replace(**change)
    reading = read_scan(*render_scan(heart, 4))
    assert np.isfinite(reading).all()
    assert reading.ef == pytest.approx(heart.ef, abs=0.06)


def test_pixel_noise_is_white():
    first, second = (np.asarray(white_noise(salt, (75, 128, 128))) for salt in salts(0, 1, 2))
    limit = 5 / np.sqrt(first.size)  # five standard errors
    assert abs(first.mean()) < limit
    assert abs(first.std() - 1) < limit
    for other in (second, *(np.roll(first, 1, axis) for axis in range(3))):
        assert abs((first * other).mean()) < limit
