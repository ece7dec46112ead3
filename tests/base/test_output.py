import platform
import subprocess
import sys

import pytest

from causalworld.base.output import new_path

WRITER = """
import sys
from causalworld.base.output import new_path
with new_path(sys.argv[1]) as draft:
    draft.write_text("theirs")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def writer(tmp_path):
    """Another command, in the middle of writing `theirs`."""
    command = [sys.executable, "-c", WRITER, tmp_path / "theirs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def write(path):
    with new_path(path) as draft:
        draft.touch()
    return sorted(each.name for each in path.parent.iterdir())


def test_a_rerun_clears_what_a_killed_command_left(writer, tmp_path):
    writer.kill()
    writer.wait()
    assert list(tmp_path.glob(".partial-*/theirs"))
    assert write(tmp_path / "theirs") == ["theirs"]


def test_what_a_live_command_is_writing_is_left_alone(writer, tmp_path):
    with new_path(tmp_path / "slow") as draft:
        draft.touch()
        write(tmp_path / "quick")
    writer.communicate()
    assert (tmp_path / "theirs").read_text() == "theirs"
    assert write(tmp_path / "last") == ["last", "quick", "slow", "theirs"]


def test_another_machines_folder_is_left_alone_since_its_lock_may_not_show(writer, tmp_path, monkeypatch):
    writer.kill()
    writer.wait()
    monkeypatch.setattr(platform, "node", lambda: "elsewhere")
    write(tmp_path / "ours")
    assert list(tmp_path.glob(".partial-*/theirs"))
