import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from importlib.metadata import version
from types import SimpleNamespace

import numpy as np
import pytest

import causalworld as cw

SMALL = ["--proteins", "100", "--variants", "512", "--participants", "300"]


@pytest.fixture
def copy(saved_world, tmp_path):
    return shutil.copytree(saved_world, tmp_path / "copy")


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def test_generate_verify_experiment_and_score(cli, tmp_path):
    folder = tmp_path / "new" / "world"
    written = json.loads(
        cli("generate", folder, *SMALL, "--traps", "t1, T4", "--drivers", 1, "--json").stdout
    )
    assert json.loads(cli("verify", folder, "--json").stdout) == {
        "id": written["id"],
        "ok": True,
        "differences": [],
    }
    world = cw.load(folder)
    assert world.seed > 2**64 and [trap.id for trap in world.traps] == ["T1", "T4"]

    causal = world.truth.pairs[0].causal
    printed = cli("experiment", folder, "--kind", "knockdown", "--protein", causal.lower()).stdout
    assert json.loads(printed) == world.knockdown(causal)
    (tmp_path / "audit.jsonl").write_text(json.dumps(json.loads(printed)))
    answer = {
        "drivers": [each.model_dump() for each in world.truth.drivers],
        "rejected_decoys": [dict(world.truth.decoys[0])],
    }
    (tmp_path / "answer.json").write_text(json.dumps(answer))
    scored = cli("score", folder, tmp_path / "answer.json", "--audit", tmp_path / "audit.jsonl", "--json")
    assert json.loads(scored.stdout)["TOTAL"] == 90


def test_traps_lists_the_catalogue(cli):
    listed = json.loads(cli("traps", "--json").stdout)
    assert [trap["id"] for trap in listed][:10] == [*(f"T{number}" for number in range(1, 10)), "A9"]
    assert "ReverseCausation" in cli("traps").stdout


def test_all_means_the_traps_that_apply(cli, tmp_path):
    cli("generate", tmp_path / "null", *SMALL, "--null")
    assert [trap.id for trap in cw.load(tmp_path / "null").traps] == [
        "T1",
        "T2",
        "T3",
        "T5",
        "T6",
        "T7",
        "T8",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--traps", "T1,T11"], "unknown trap 'T11'; known: T1, T2"),
        (["--traps", "T1,T1"], "2 traps are called T1"),
        (["--proteins", 8], "too few proteins for the cast"),
        (["--null", "--traps", "T4"], "a null world has none"),
        (["--null", "--drivers", 2], "a null world has no drivers"),
        (["--participants", 0], "participants = 0"),
        (["--participants", 10**9], "less than or equal to 5000000"),
        (["--imaging", "xray"], "unknown imaging 'xray'"),
        (["--disease", "gout"], "unknown disease 'gout'"),
        (["--recipe", "absent.toml"], "absent.toml"),
    ],
)
def test_generate_names_a_mistake_and_writes_nothing(cli, tmp_path, flags, message):
    done = cli("generate", tmp_path / "world", *flags)
    assert done.returncode and message in done.stderr and len(done.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_generate_leaves_a_folder_that_exists_alone(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    done = cli("generate", tmp_path, *SMALL)
    assert done.returncode and "already exists" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_generate_checks_the_free_space_first(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=100e6))
    done = cli("generate", tmp_path / "world")
    assert done.returncode and "not enough disk space" in done.stderr and not list(tmp_path.iterdir())


def test_a_disk_that_fills_midway_leaves_nothing(tmp_path):
    limited = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (150_000, 150_000));"
    command = [sys.executable, "-c", limited + "from causalworld.cli import main; main()"]
    done = subprocess.run(
        [*command, "generate", tmp_path / "w", *SMALL, "--traps", "none"], capture_output=True, text=True
    )
    assert done.returncode == 1 and "File too large" in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_ctrl_c_leaves_nothing(tmp_path):
    # A test run in the background inherits an ignored SIGINT, which a terminal's process does not have.
    as_in_a_terminal = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    command = [sys.executable, "-c", as_in_a_terminal + "from causalworld.cli import main; main()"]
    command += ["generate", tmp_path / "world", "--traps", "none"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(tmp_path.glob("*/*/release/proteomics.parquet")):
            time.sleep(0.1)
        os.kill(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130 and not list(tmp_path.iterdir())


def test_verify_names_each_file_that_differs(cli, copy):
    (copy / "release/genotypes.bim").write_text("")
    (copy / "sealed/eval_mask.npy").unlink()
    (copy / "release/extra.txt").touch()
    done = cli("verify", copy)
    assert done.returncode
    for line in (
        "release/genotypes.bim differs",
        "sealed/eval_mask.npy is missing",
        "release/extra.txt is not listed",
    ):
        assert line in done.stderr


def flip_direction(manifest):
    driver = manifest["drivers"][0]
    driver["direction"] = "inhibit" if driver["direction"] == "activate" else "activate"


def strengthen_t8(recipe):
    next(trap for trap in recipe["traps"] if trap["trap"] == "T8")["strength"] = 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda sealed: edit_json(sealed / "manifest.json", lambda it: it.update(format_version=99)),
            "has format 99",
        ),
        (lambda sealed: (sealed / "manifest.json").write_text("{"), "manifest.json is damaged"),
        (lambda sealed: edit_json(sealed / "manifest.json", flip_direction), "the opposite of its weights"),
        (lambda sealed: (sealed / "recipe.json").unlink(), "recipe.json is missing"),
        (lambda sealed: edit_json(sealed / "recipe.json", lambda it: it.update(seed="8")), "other equations"),
        (lambda sealed: edit_json(sealed / "recipe.json", strengthen_t8), "other equations"),
        (
            lambda sealed: edit_json(sealed / "recipe.json", lambda it: it.update(traps=["os"])),
            "unknown trap 'os'",
        ),
        (lambda sealed: (sealed / "latent_L.npy").write_bytes(b"\x93NUMPY"), "latent_L.npy is damaged"),
        (
            lambda sealed: np.save(sealed / "latent_L.npy", np.zeros(4_000)),
            "liability is not what was stored",
        ),
        (lambda sealed: np.save(sealed / "latent_L.npy", np.full(4_000, None)), "latent_L.npy is damaged"),
        (shutil.rmtree, "is not a world"),
    ],
)
def test_the_oracle_does_not_answer_from_a_damaged_world(cli, copy, damage, message):
    damage(copy / "sealed")
    done = cli("experiment", copy, "--protein", "PROT_0001")
    assert done.returncode and message in done.stderr and not done.stdout


def test_experiment_names_an_unknown_protein(cli, saved_world):
    done = cli("experiment", saved_world, "--protein", "PROT_0100")
    assert done.returncode and "unknown protein 'PROT_0100'; known: PROT_0000" in done.stderr


def test_an_episode_does_not_start_on_a_release_with_a_stray_file(cli, copy, tmp_path):
    shutil.copy(copy / "sealed/manifest.json", copy / "release")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        model = ["--model", "m", "--endpoint", f"http://127.0.0.1:{ours.getsockname()[1]}", "--unisolated"]
        for command, flags in {"episode": ["--policy", "random"], "agent": model}.items():
            done = cli(command, copy, tmp_path / "out", *flags, "--budget", "observational")
            assert done.returncode and "release/manifest.json is not listed" in done.stderr


def test_the_version_is_the_packages(cli):
    assert cli("--version").stdout == f"causalworld {version('causalworld')}\n"


@pytest.mark.parametrize("half", ["release", "sealed"])
def test_nothing_is_written_into_a_world(cli, copy, half):
    assert "would become part of the world" in cli("twin", copy, copy / half / "twin", "--trap", "T4").stderr
    assert not cli("verify", copy).returncode
