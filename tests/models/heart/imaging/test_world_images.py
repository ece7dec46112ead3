import json
import shutil
import sys

import nibabel
import numpy as np
import pytest
import torch
import wfdb

import causalworld as cw
from causalworld.models.heart.imaging import ScanDataset, export_nifti, read_scan, read_scans
from causalworld.models.release.phenotype import built_in_phenotype

PEOPLE = 200


@pytest.fixture(scope="module")
def folder(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pixels") / "world"
    world.save(folder, participants=PEOPLE, imaging="pixels")
    return folder


@pytest.fixture(scope="module")
def people(world):
    return world.sample(PEOPLE).rename(index=lambda person: f"SUBJ_{person + 1:05d}")


@pytest.fixture(scope="module")
def subject(people):
    return people.index[people.returned == 1][-1]


@pytest.fixture(scope="module")
def clean_hfpef(world):
    return cw.World(world.disease.replace(archetype="hfpef"), seed=7)


def reading(images):
    return read_scan(images["cine"], images["t1map"])


def test_the_release_has_a_scan_for_each_visit_and_no_measurements(folder, people):
    for name, flag in (("imaging", "imaged"), ("imaging_visit2", "returned"), ("angiograms", "imaged")):
        files = sorted(path.stem for path in (folder / "release" / name).iterdir())
        assert files == list(people.index[people[flag] == 1])
    assert "mri_measurements" not in cw.Release(folder).tables


def test_images_on_demand_equal_the_files(folder, subject):
    world, release = cw.load(folder), folder / "release"
    first = {
        **np.load(release / "imaging" / f"{subject}.npz"),
        "ecg": wfdb.rdrecord(release / "ecg" / subject).p_signal,
        "angiogram": np.load(release / "angiograms" / f"{subject}.npz")["frame"],
    }
    np.testing.assert_equal(world.images(subject), first)
    second = dict(np.load(release / "imaging_visit2" / f"{subject}.npz"))
    np.testing.assert_equal(world.images(subject, visit=2), second)


@pytest.mark.parametrize(("visit", "suffix"), [(1, ""), (2, ".visit2")])
def test_released_pixels_give_back_each_persons_traits(folder, people, visit, suffix):
    measured = read_scans(folder, visit)
    for name in ("edv", "esv", "ef", "cavity_r", "wall_t", "regional_motion", "diastolic_lag", "native_t1"):
        assert measured[name].corr(people[name + suffix]) > 0.9, name
    assert measured.t1_heterogeneity.corr(people[f"t1_z{suffix}.reading"]) > 0.95


def test_the_built_in_phenotype_is_read_from_the_pixels(folder, people, tmp_path):
    release = cw.Release(shutil.copytree(folder / "release", tmp_path / "release"))
    phenotype = built_in_phenotype(release, cw.models.cardiac.tables)
    evaluated = people.liability[np.load(folder / "sealed" / "eval_mask.npy")]
    sealed = json.loads((folder / "sealed" / "phenotype_baseline.json").read_text())
    assert sealed["built_in_correlation"] == pytest.approx(abs(phenotype.corr(evaluated)))
    first, second, *_ = sorted((release.path / "imaging").iterdir())
    shutil.copy(first, second)
    after = built_in_phenotype(release, cw.models.cardiac.tables)
    assert after.iloc[0] == after.iloc[1] != phenotype.iloc[1]


def test_in_hfpef_the_pattern_of_t1_says_more_than_its_mean(clean_hfpef):
    # The pixels give back these two sites, as a test above shows. Five standard errors are under 0.025.
    people = clean_hfpef.sample(20_000)
    assert people.liability.corr(people.native_t1) == pytest.approx(0.57, abs=0.025)
    assert people.liability.corr(people["t1_z.reading"]) == pytest.approx(0.80, abs=0.025)


@pytest.mark.slow
def test_the_pixels_of_an_hfpef_world_have_the_stated_correlations(clean_hfpef, tmp_path):
    clean_hfpef.save(tmp_path / "world", participants=7_500, imaging="pixels")
    measured = read_scans(tmp_path / "world")
    shutil.rmtree(tmp_path)
    people = clean_hfpef.sample(7_500).query("imaged == 1").set_axis(measured.index)
    with_liability = measured.corrwith(people.liability)
    print(measured.corrwith(people[measured.columns.intersection(people.columns)]), with_liability, sep="\n")
    for name, stated in (("native_t1", 0.57), ("t1_heterogeneity", 0.80)):
        standard_error = (1 - stated**2) / len(people) ** 0.5
        assert with_liability[name] == pytest.approx(stated, abs=5 * standard_error)


def test_do_changes_the_same_persons_images(world, subject):
    before = world.images(subject)
    bystander = next(protein for protein in world.proteins if protein not in world.cast)
    np.testing.assert_equal(world.do({bystander: -1.645}).images(subject), before)

    driver = max(world.truth.drivers, key=lambda driver: abs(driver.weight)).molecule
    for change in ({driver: lambda level: level + 3}, {"edv": 220.0}, {"wall_t": 10.0}):
        changed = world.do(change)
        after, truth = changed.images(subject), changed.sample(PEOPLE).iloc[int(subject[5:]) - 1]
        assert (after["cine"] != before["cine"]).any()
        assert reading(after).ef == pytest.approx(truth.ef, abs=0.015)
        assert reading(after).wall_t == pytest.approx(truth.wall_t, rel=0.12)


@pytest.mark.parametrize("label", ["T4", "A9"])
def test_a_twins_images_equal_the_originals(world, subject, label):
    traps = [trap.twin() if trap.label == label else trap for trap in world.traps]
    twin = cw.World(cw.compose(world.disease, *traps), world.seed)
    assert twin.truth != world.truth
    for visit in (1, 2):
        theirs = twin.images(subject, visit=visit)
        for name, pixels in world.images(subject, visit=visit).items():
            rounding = 1 if pixels.dtype == np.uint8 else 1e-3
            np.testing.assert_allclose(theirs[name].astype(float), pixels, rtol=0, atol=rounding)


def test_t5_gives_each_centre_a_field_of_its_own(world, clean_hfpef, subject):
    def shading(world):
        one, other = (
            world.do({"centre": centre, "liability": 0}).images(subject)["cine"] for centre in (0, 1)
        )
        return np.abs(one.astype(float) - other).mean()

    assert shading(world) > 2
    assert shading(clean_hfpef) == 0


@pytest.mark.parametrize(
    ("subject_id", "options", "message"),
    [
        ("SUBJ_00000", {}, "not a subject id"),
        (12, {}, "not a subject id"),
        ("SUBJ_00001", {"visit": 3}, "no visit 3"),
    ],
)
def test_a_bad_request_for_images_is_named(world, subject_id, options, message):
    with pytest.raises(cw.InputError, match=message):
        world.images(subject_id, **options)


def test_pixels_that_cannot_fit_are_refused_before_any_work(world, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(cw.InputError, match=r"not enough disk space: this needs about 30,\d+ MB"):
        world.save(tmp_path / "world", participants=54_000, imaging="pixels")
    assert not list(tmp_path.iterdir())


def test_nifti_export_keeps_the_pixels_and_their_true_sizes(folder, subject, cli, tmp_path):
    result = cli("export-nifti", folder, tmp_path / "out", "--subject", subject, "--visit", 2)
    assert result.returncode == 0, result.stderr
    scan = np.load(folder / "release" / "imaging_visit2" / f"{subject}.npz")
    cine, t1map = map(nibabel.load, sorted((tmp_path / "out").iterdir()))
    assert cine.header.get_zooms()[:3] == t1map.header.get_zooms() == pytest.approx((1.8, 1.8, 20))
    assert cine.header.get_xyzt_units()[0] == "mm"
    np.testing.assert_array_equal(cine.dataobj[:, :, 1, 9], scan["cine"][1, 9].T)
    np.testing.assert_array_equal(t1map.dataobj[:, :, 2], scan["t1map"][2].T)


def test_a_failed_export_names_its_cause_and_leaves_nothing(folder, saved_world, subject, tmp_path):
    damaged = tmp_path / "release" / "imaging" / f"{subject}.npz"
    damaged.parent.mkdir(parents=True)
    damaged.write_bytes((folder / "release" / "imaging" / damaged.name).read_bytes()[:5000])
    for source, subjects, message in (
        (saved_world, None, "--imaging pixels"),
        (folder, ["SUBJ_99999"], "unknown scanned subject"),
        (tmp_path, None, f"cannot read the scan .*{subject}"),
    ):
        with pytest.raises(cw.InputError, match=message):
            export_nifti(source, tmp_path / "out", subjects)
    assert not (tmp_path / "out").exists()


def test_an_export_into_the_world_is_refused(folder, subject, tmp_path):
    (tmp_path / "link").symlink_to(folder / "release")
    for source in (folder, folder / "release"):
        for out in (folder / "release/imaging/nifti", folder / "sealed/nifti", tmp_path / "link/new/nifti"):
            with pytest.raises(cw.InputError, match="part of the world"):
                export_nifti(source, out, subject)
    assert not [*folder.rglob("nifti"), *folder.rglob("new")]


def test_the_dataset_batches_scans_in_order(folder, people):
    dataset = ScanDataset(folder / "release")
    assert len(dataset) == people.imaged.sum()
    batch = next(iter(torch.utils.data.DataLoader(dataset, batch_size=3)))
    assert batch["subject_id"] == list(people.index[people.imaged == 1][:3])
    scan = np.load(folder / "release" / "imaging" / f"{batch['subject_id'][2]}.npz")
    np.testing.assert_allclose(batch["cine"][2], scan["cine"] / 255, rtol=1e-6)
    np.testing.assert_array_equal(np.where(batch["myocardium"][2], batch["t1map"][2], np.nan), scan["t1map"])


def test_without_torch_the_dataset_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, ScanDataset.__module__)
    with pytest.raises(ModuleNotFoundError, match=r"install .\.\[torch\]"):
        __import__(ScanDataset.__module__)
