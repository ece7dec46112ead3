import json
import shutil

import pytest
from benchmark.panel import small

from causalworld.base.errors import InputError
from causalworld.benchmark import panel
from causalworld.benchmark.panel.layout import working_on
from causalworld.formats.sums import listed_sums


def test_an_interrupted_build_resumes_to_the_same_worlds(built, copied):
    kept, _, lost = copied.worlds()
    shutil.move(lost, lost.with_name(".partial-killed"))
    before = (kept / "sha256sums.txt").stat().st_ino
    with pytest.raises(InputError, match="is missing; `causalworld panel build` finishes"):
        copied.worlds()
    panel.build(copied.path)
    assert list(map(listed_sums, copied.worlds())) == list(map(listed_sums, built.worlds()))
    assert (kept / "sha256sums.txt").stat().st_ino == before
    assert len(list((copied.path / "worlds").iterdir())) == 3


def test_the_master_seed_is_random_by_default_and_only_in_one_private_file(tmp_path):
    made = small.build(tmp_path / "panel", seed=None, worlds=1)
    secret = made.path / "secret.json"
    seed = json.loads(secret.read_text())["seed"]
    assert int(seed) > 2**64
    assert secret.stat().st_mode & 0o077 == 0
    assert [
        file for file in made.path.rglob("*") if file.is_file() and seed.encode() in file.read_bytes()
    ] == [secret]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"seed": 6}, "another seed"),
        ({"worlds": 4}, "another number"),
        ({"recipe": {"messy": True}}, "other settings"),
    ],
)
def test_resuming_with_other_settings_is_refused(copied, change, said):
    small.build(copied.path)
    with pytest.raises(InputError, match=said):
        small.build(copied.path, **change)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"worlds": 0}, "worlds = 0"),
        ({"seed": -1}, "seed = -1"),
        ({"recipe": {"seed": 1}}, "has no seed"),
        ({"recipe": {"imaging": "xray"}}, "unknown imaging"),
        ({"recipe": {"model": {"proteins": 3}}}, "proteins"),
    ],
)
def test_bad_settings_leave_nothing(tmp_path, options, said):
    with pytest.raises(InputError, match=said):
        small.build(tmp_path / "panel", **options)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_is_no_panel_and_a_panel_in_use_are_refused(copied, tmp_path):
    with pytest.raises(InputError, match="already exists"):
        panel.build(tmp_path)
    with working_on(copied), pytest.raises(InputError, match="another command is working"):
        panel.build(copied.path)
