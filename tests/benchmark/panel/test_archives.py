import io
import json
import subprocess
import tarfile

import pytest
from benchmark.panel import small

from causalworld.base.errors import InputError
from causalworld.benchmark import panel
from causalworld.benchmark.panel import archives
from causalworld.benchmark.panel.layout import read_index
from causalworld.formats.sums import file_sum, file_sums, world_id, write_sums


@pytest.fixture
def packed(built, tmp_path):
    panel.pack(built.path, tmp_path / "packed", held_out_keys=True)
    return tmp_path / "packed"


def names(archive):
    with tarfile.open(archive) as opened:
        return opened.getnames()


def test_a_packed_panel_has_the_papers_layout_and_unpacks_to_the_same_worlds(built, packed, tmp_path):
    folder = packed / "worlds" / built.worlds()[0].name
    assert {file.name for file in folder.iterdir()} == {
        "tables.tar",
        "signals.tar",
        "oracle-state.tar",
        "metadata.json",
    }
    assert all(name.startswith("release/") for name in names(folder / "tables.tar"))
    assert "sealed/manifest.json" in names(folder / "oracle-state.tar")
    assert not list(packed.rglob("secret.json"))
    assert (
        subprocess.run(["sha256sum", "--quiet", "-c", "manifests/sha256sums.txt"], cwd=packed).returncode == 0
    )
    for asset in json.loads((packed / "manifests/assets.json").read_text())["worlds"][0]["assets"]:
        assert (asset["bytes"], asset["sha256"]) == (
            (packed / asset["path"]).stat().st_size,
            file_sum(packed / asset["path"]),
        )

    unpacked = panel.unpack(packed, tmp_path / "again")
    assert read_index(unpacked.path) == read_index(built.path)
    assert list(map(world_id, unpacked.worlds())) == list(map(world_id, built.worlds()))
    assert panel.verify(packed) == panel.verify(unpacked.path) == []
    panel.pack(unpacked.path, tmp_path / "repacked", held_out_keys=True)
    assert file_sum(tmp_path / "repacked/manifests/sha256sums.txt") == file_sum(
        packed / "manifests/sha256sums.txt"
    )


def test_held_out_worlds_are_packed_without_their_keys(built, tmp_path, cli):
    (held_out, *_), development = built.worlds("held-out"), built.worlds("development")
    assert cli("panel", "pack", built.path, tmp_path / "packed").returncode == 0
    keyed = {path.parent.name for path in tmp_path.glob("packed/worlds/*/oracle-state.tar")}
    assert development and keyed == {world.name for world in development}
    for archive in (tmp_path / "packed/worlds" / held_out.name).glob("*.tar"):
        assert all(name.startswith("release/") for name in names(archive))

    unpacked = panel.unpack(tmp_path / "packed", tmp_path / "again")
    assert panel.verify(tmp_path / "packed") == panel.verify(unpacked.path) == []
    assert file_sums(unpacked.worlds("held-out")[0]) == file_sums(held_out, ["release"])
    with pytest.raises(InputError, match=r"has no answer key; .* --split development"):
        panel.run(unpacked.path, ["random"])
    assert panel.run(unpacked.path, ["random"], ["observational"], split="development") == len(development)
    panel.pack(unpacked.path, tmp_path / "repacked", held_out_keys=True)
    assert panel.verify(panel.unpack(tmp_path / "repacked", tmp_path / "third").path) == []


def test_scans_go_into_shards_and_signals_apart(copied, tmp_path):
    world = copied.worlds()[0]
    for folder, count in {"imaging": 5, "imaging_visit2": 2, "ecg": 1}.items():
        (world / "release" / folder).mkdir()
        for number in range(count):
            (world / "release" / folder / f"SUBJ_{number}.npz").write_bytes(bytes(100))
    (world / "sha256sums.txt").unlink()
    write_sums(world)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(archives, "SHARD_BYTES", 200)
        panel.pack(copied.path, tmp_path / "packed", held_out_keys=True)
    folder = tmp_path / "packed/worlds" / world.name
    counts = {file.stem: len(names(file)) for file in folder.glob("[is]*.tar")}
    assert counts == {
        "imaging-000": 2,
        "imaging-001": 2,
        "imaging-002": 1,
        "imaging-visit2-000": 2,
        "signals": 1,
    }
    assert world_id(panel.unpack(tmp_path / "packed", tmp_path / "again").worlds()[0]) == world_id(world)


def test_a_wrong_checksum_is_named_and_stops_unpacking(packed, tmp_path, cli):
    changed, lost, _ = sorted(packed.glob("worlds/*/tables.tar"))
    changed.write_bytes(changed.read_bytes()[:-1] + b"!")
    lost.unlink()
    expected = [f"{changed.relative_to(packed)} differs", f"{lost.relative_to(packed)} is missing"]
    assert panel.verify(packed) == expected
    refused = cli("panel", "verify", packed)
    assert refused.returncode == 1
    assert expected[0] in refused.stderr
    with pytest.raises(InputError, match=r"tables\.tar differs"):
        panel.unpack(packed, tmp_path / "again")
    assert not (tmp_path / "again").exists()


def test_a_file_browsers_litter_is_no_damage(packed, tmp_path):
    for folder in packed.glob("worlds/*"):
        for name in (".DS_Store", "._tables.tar", "Thumbs.db"):
            (folder / name).write_bytes(b"\0litter")
    assert panel.verify(packed) == []
    assert panel.verify(panel.unpack(packed, tmp_path / "again").path) == []


def test_a_damaged_world_is_not_packed(copied, tmp_path):
    world = copied.worlds()[1]
    small.replace(world / "release/genotypes.bim", b"")
    assert panel.verify(copied.path) == [f"worlds/{world.name}/release/genotypes.bim differs"]
    with pytest.raises(InputError, match=r"genotypes\.bim differs"):
        panel.pack(copied.path, tmp_path / "packed")
    assert not (tmp_path / "packed").exists()


@pytest.mark.parametrize(
    ("name", "kind"), [("../../../outside", tarfile.REGTYPE), ("release/link", tarfile.SYMTYPE)]
)
def test_an_archive_holds_plain_files_inside_its_world_or_is_refused(packed, tmp_path, name, kind):
    archive, sums = next(packed.glob("worlds/*/signals.tar")), packed / "manifests/sha256sums.txt"
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "../sealed/manifest.json"
    with tarfile.open(archive, "w") as opened:
        opened.addfile(member, io.BytesIO())
    listed = archive.relative_to(packed).as_posix()
    lines = [line for line in sums.read_text().splitlines() if not line.endswith(listed)]
    sums.write_text("\n".join([*lines, f"{file_sum(archive)}  {listed}"]))
    with pytest.raises(InputError, match="cannot unpack"):
        panel.unpack(packed, tmp_path / "again")
    assert [path.name for path in tmp_path.iterdir()] == ["packed"]
