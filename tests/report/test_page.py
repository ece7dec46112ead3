import os
import re
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence
from report.html_page import Page

import causalworld as cw
from causalworld.core.world import plan_of
from causalworld.formats.recipe import Recipe
from causalworld.recipes import build
from causalworld.report import write_report

MARKUP = "<script>alert(1)<b>&amp; {{ 7 * 7 }}"
KEY_SECTIONS = ["truth", "graph", "certificates"]
SMALL = {"proteins": 100, "variants": 512}


def report(folder, out_folder, **options):
    write_report(folder, out_folder / "report.html", **options)
    return Page(out_folder / "report.html")


@pytest.fixture(scope="module")
def keyed(saved_world, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("keyed")
    shutil.copytree(saved_world, scratch / MARKUP)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cw.traps.Confounding, "__doc__", f"Confounds {MARKUP}")
        return report(scratch / MARKUP, scratch)


@pytest.fixture(scope="module")
def public_file(saved_world, tmp_path_factory):
    file = tmp_path_factory.mktemp("public") / "report.html"
    write_report(saved_world, file, release_only=True)
    return file


def test_the_keyed_page_warns_first_and_has_every_section(keyed):
    assert keyed.text.index("reveals the answer key") < keyed.text.index("participants")
    assert keyed.sections == ["cohort", "scans", "ecg", "associations", "survival", *KEY_SECTIONS, "realism"]
    assert [link["href"][1:] for link in keyed.all("a") if link["href"][0] == "#"] == keyed.sections


def test_the_keyed_page_tells_the_truth(keyed, world):
    for driver in world.truth.drivers:
        assert re.search(
            rf"{driver.molecule} driver (\w+ ){{1,2}}{driver.direction.capitalize()}", keyed.text
        )
    for decoy in world.truth.decoys:
        assert f"{decoy.molecule} decoy {decoy.trap}" in keyed.text
    for pair in world.truth.pairs:
        assert f"{pair.trap} {pair.causal} on liability unidentified" in keyed.text
    assert len(keyed.all("details")) == len(world.questions)


def test_the_page_asks_for_nothing_outside_itself(keyed):
    addresses = [value for _, each in keyed.tags for name, value in each.items() if name in ("src", "srcset")]
    addresses += [link["href"] for link in keyed.all("link")]
    assert len(addresses) > 15
    assert all(address.startswith("data:") for address in addresses)


def test_users_text_stays_text(keyed):
    assert f"causalworld · {MARKUP}" in keyed.text
    assert f"Confounds {MARKUP}" in keyed.text
    assert not keyed.all("script")


def test_the_hearts_beat(keyed):
    hearts = keyed.pictures("beating heart")
    assert len(set(hearts)) == 3
    frames = [
        np.asarray(frame.convert("L"), int)
        for frame in ImageSequence.Iterator(Image.open(BytesIO(hearts[0])))
    ]
    assert len(frames) == 25
    moved = [(np.abs(frame - frames[0]) > 60).sum() for frame in frames]
    assert moved[9] > 100 > moved[24]  # End-systole differs from the start, and the loop closes.


def test_the_release_only_page_has_nothing_of_the_key(public_file, world):
    page = Page(public_file)
    assert page.sections == ["cohort", "ecg", "associations", "survival", "realism"]
    words = page.text + "".join(re.findall(r">([^<]+)</text>", b"".join(page.pictures("")).decode()))
    assert "Chromosome" in words
    archetype = plan_of(world).layout.facts["archetype"]
    assert not re.findall(rf"(?i)PROT_|\b(?:seed|tier|archetype|trap|driver|decoy|{archetype})", words)


def test_the_release_only_page_comes_from_the_release_alone(saved_world, public_file, cli, tmp_path):
    shutil.copytree(saved_world / "release", tmp_path / "hard-hcm-seed-7")
    two_threads = os.environ | {"OPENBLAS_NUM_THREADS": "2"}  # This process has one.
    done = cli("report", "hard-hcm-seed-7", "--release-only", cwd=tmp_path, env=two_threads)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "report.html").read_bytes() == public_file.read_bytes()


@pytest.mark.parametrize("participants", [1, 40])
def test_a_tiny_world_leaves_out_what_it_cannot_support(world, tmp_path, participants):
    world.save(tmp_path / "tiny", participants=participants, messy=True)
    page = report(tmp_path / "tiny", tmp_path, release_only=True)
    assert page.sections == ["cohort", "ecg", "realism"]
    assert "too few" in page.text
    assert not re.search(r"\bnan\b", page.text)


def test_without_imaging_the_rows_about_scans_have_no_data(world, tmp_path):
    world.save(tmp_path / "plain", participants=600, imaging="none")
    page = report(tmp_path / "plain", tmp_path, release_only=True)
    assert page.text.count("no data") == 7
    assert "associations" in page.sections


def test_mistakes_are_refused_and_leave_nothing(saved_world, public_file, tmp_path):
    before = public_file.read_bytes()
    for folder, out, message in [
        (tmp_path, tmp_path / "a.html", "is not a release"),
        (saved_world / "release", tmp_path / "a.html", "use --release-only"),
        (saved_world, saved_world / "release" / "a.html", "would become part of the world"),
        (saved_world, public_file, "already exists"),
    ]:
        with pytest.raises(cw.InputError, match=message):
            write_report(folder, out)
    assert not list(tmp_path.iterdir())
    assert public_file.read_bytes() == before


def test_a_partial_copy_shows_the_scans_that_it_has_and_names_what_is_damaged(saved_world, world, tmp_path):
    release = shutil.copytree(saved_world / "release", tmp_path / "release")
    imaged = cw.Release(release).table("covariates").query("imaged == 1").index
    (release / "imaging").mkdir()
    for subject in imaged[:3]:
        np.savez(release / "imaging" / f"{subject}.npz", **world.images(subject))
    (release / "imaging" / f"{imaged[0]} (1).npz").touch()
    assert len(report(release, tmp_path, release_only=True).pictures("beating heart")) == 3

    (release / "ecg").mkdir()
    for damaged in ("proteomics.parquet", f"ecg/{imaged[0]}.hea"):
        (release / damaged).write_bytes(b"")
        with pytest.raises(cw.InputError, match=f"cannot read .*{Path(damaged).stem}"):
            write_report(release, tmp_path / "damaged.html", release_only=True)


@pytest.mark.slow
def test_a_release_with_pixels_shows_its_own_scans_and_measures_them(world, tmp_path):
    world.save(tmp_path / "pixels", participants=400, imaging="pixels")
    page = report(tmp_path / "pixels", tmp_path, release_only=True)
    assert len(page.pictures("beating heart")) == 3
    assert "no data" not in page.text
    assert "holds no" not in page.text


@pytest.mark.slow
def test_a_kidney_world_has_no_heart(tmp_path):
    build(Recipe(seed=1, disease="kidney", model=SMALL)).save(tmp_path / "kidney", participants=3_000)
    page = report(tmp_path / "kidney", tmp_path)
    assert page.sections == ["cohort", "associations", "survival", *KEY_SECTIONS, "realism"]
    assert not re.findall(r"(?i)heart|cardiac|ejection", page.text)


@pytest.mark.slow
def test_a_null_world_with_no_traps_says_so(tmp_path):
    build(Recipe(seed=1, traps="none", model=SMALL | {"null": True})).save(tmp_path / "null", participants=3)
    page = report(tmp_path / "null", tmp_path)
    assert "No protein drives this disease" in page.text
    assert not page.all("details")
