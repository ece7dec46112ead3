"""ACDC is gated, so these tests make up patients in its layout."""

import nibabel
import numpy as np
import pytest

import causalworld as cw
from causalworld.base.errors import InputError
from causalworld.formats.sums import listed_sums
from causalworld.models.heart.imaging.acdc import find_donors, load_donor
from causalworld.models.heart.imaging.mri import render_scan
from causalworld.models.heart.imaging.reading import read_scan
from causalworld.models.heart.imaging.ventricle import HeartState

SPACING = (1.4, 1.6, 10.0)


def write_patient(root, number, turn=0.0, apex_first=False, suffix=".nii.gz"):
    """An off-centre oval heart with a thick wall, whose right ventricle lies in the direction `turn`."""
    name = f"patient{number:03d}"
    folder = root / "training" / name
    folder.mkdir(parents=True)
    x, y = np.meshgrid((np.arange(150) - 85) * SPACING[0], (np.arange(130) - 60) * SPACING[1], indexing="ij")
    for frame, base in (("01", 31), ("12", 20)):
        radii = base * np.sqrt(1 - np.linspace(0, 0.9, 9) ** 2)[:: -1 if apex_first else 1]
        depth = np.hypot(x * 1.1, y / 1.1)[..., None] - radii
        right = np.hypot(x - 32 * np.cos(turn), y - 32 * np.sin(turn))[..., None] < radii
        labels = np.select([depth < 0, depth < 10, right], [3, 2, 1]).astype(np.uint8)
        image = np.array([480, 620, 110, 500], np.int16)[labels]
        for tail, voxels in (("", image), ("_gt", labels)):
            nibabel.save(
                nibabel.Nifti1Image(voxels, np.diag([*SPACING, 1])),
                folder / f"{name}_frame{frame}{tail}{suffix}",
            )
    return folder / f"{name}_frame01_gt{suffix}"


def test_donors_are_the_end_diastolic_frames(tmp_path, monkeypatch):
    monkeypatch.delenv("DTB_ACDC_ROOT", raising=False)
    with pytest.raises(InputError, match="set DTB_ACDC_ROOT"):
        find_donors()
    expected = (
        write_patient(tmp_path / "database", 1),
        write_patient(tmp_path / "database", 2, suffix=".nii"),
    )
    for root in (tmp_path, tmp_path / "database", tmp_path / "database" / "training"):
        monkeypatch.setenv("DTB_ACDC_ROOT", str(root))
        assert find_donors() == expected


@pytest.mark.parametrize(("turn", "apex_first"), [(0.0, False), (2.2, True)])
def test_a_donor_takes_on_the_persons_traits(tmp_path, turn, apex_first):
    donors = [write_patient(tmp_path, 1, turn, apex_first)]
    assert (np.diff(load_donor(donors[0]).endo.mean(axis=1)) < 0).all()
    for radius, ef, wall in ((25, 0.68, 9.0), (31, 0.33, 5.0)):
        scan = render_scan(HeartState(radius, ef, wall, 1, 0.1, 957, 0, np.zeros(6)), 1, donors=donors)
        reading = read_scan(*scan)
        assert reading.cavity_r == pytest.approx(radius, rel=0.02)
        assert reading.ef == pytest.approx(ef, abs=0.02)
        assert reading.wall_t == pytest.approx(wall, abs=0.7)

    # The donor's brightest tissue is its right ventricle, which must end up beside the septum.
    ring_row, ring_column = np.argwhere(~np.isnan(scan.t1map[0])).mean(axis=0)
    row, column = np.argwhere(scan.cine[0, 0] > np.percentile(scan.cine[0, 0], 99)).mean(axis=0)
    assert ring_column - column > max(15, abs(ring_row - row))
    assert scan.cine[..., 30:36, 92:98].mean() > 100  # the donor's chest, where the phantom has lung


def test_a_saved_world_remembers_whether_its_anatomy_is_real(world, saved_world, tmp_path, monkeypatch):
    write_patient(tmp_path, 1)
    write_patient(tmp_path, 2, turn=1.0)
    monkeypatch.setenv("DTB_ACDC_ROOT", str(tmp_path))
    disease = cw.models.cardiac(**world.disease.model_dump(exclude={"real_anatomy"}))
    cw.World(cw.compose(disease, *world.traps), world.seed).save(tmp_path / "real", 15, imaging="pixels")
    file, real = min((tmp_path / "real/release/imaging").iterdir()), cw.load(tmp_path / "real")
    np.testing.assert_array_equal(real.images(file.stem)["cine"], np.load(file)["cine"])
    assert (cw.load(saved_world).images(file.stem)["cine"] != np.load(file)["cine"]).mean() > 0.5
    assert tmp_path.name not in (tmp_path / "real/sealed/recipe.json").read_text()

    monkeypatch.delenv("DTB_ACDC_ROOT")
    elsewhere = cw.load(tmp_path / "real")
    with pytest.raises(InputError, match="set DTB_ACDC_ROOT"):
        elsewhere.images(file.stem)


def test_without_pixels_a_world_is_the_same_with_acdc_or_without(world, tmp_path, monkeypatch):
    monkeypatch.setenv("DTB_ACDC_ROOT", str(tmp_path))
    disease = cw.models.cardiac(**world.disease.model_dump(exclude={"real_anatomy"}))
    assert disease.real_anatomy
    cw.World(cw.compose(disease, *world.traps), world.seed).save(tmp_path / "with", 15)
    world.save(tmp_path / "without", 15)
    assert listed_sums(tmp_path / "with") == listed_sums(tmp_path / "without")


def test_a_wrong_root_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("DTB_ACDC_ROOT", str(tmp_path))
    with pytest.raises(InputError, match=r"DTB_ACDC_ROOT is .* holds no file like"):
        find_donors()


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: b"<html>" * 100, lambda data: data[: len(data) // 2]]
)
def test_a_damaged_file_is_named(tmp_path, damage):
    labels = write_patient(tmp_path, 1)
    labels.write_bytes(damage(labels.read_bytes()))
    with pytest.raises(InputError, match=r"cannot read .*patient001_frame01_gt"):
        load_donor(labels)


def test_empty_labels_are_refused(tmp_path):
    labels = write_patient(tmp_path, 1)
    nibabel.save(nibabel.Nifti1Image(np.zeros((150, 130, 9), np.uint8), np.eye(4)), labels)
    with pytest.raises(InputError, match="needs label"):
        load_donor(labels)
