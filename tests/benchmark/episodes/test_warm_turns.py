"""Turns are forked from a process that keeps the libraries loaded. Nothing else may pass from one to the next."""

import os
import subprocess
import sys
import tempfile
import threading

import pytest
from benchmark.oracle import toy

from causalworld.base.output import scratch_folder

pytestmark = toy.needs_bubblewrap

PARENT = "import os, sys\nprint('numpy' in sys.modules)\n"


@pytest.mark.parametrize("isolated", [True, False])
def test_libraries_stay_loaded_and_changes_to_them_do_not(start, isolated):
    episode = start(isolated=isolated)
    draw = "import os, numpy.random\nprint(numpy.random.rand(), numpy.pi, os.getcwd(), os.getenv('X'))\n"
    first = episode.step(f"{draw}numpy.pi = 3\nos.environ['X'] = '1'\nos.chdir('/')").output.split()
    assert episode.step(PARENT).output == "True\n"
    second = episode.step(draw).output.split()
    assert first[0] != second[0] and first[1:] == second[1:]


@pytest.mark.parametrize("files", [2, 50])
def test_temporary_files_do_not_last(start, files):
    episode = start()
    episode.step(f"for n in range({files}): open(f'/tmp/left{{n}}', 'w').close()")
    assert episode.step("import glob\nprint(glob.glob('/tmp/left*'))").output == "[]\n"


def test_a_file_left_open_is_flushed_and_exit_handlers_run(start):
    episode = start()
    code = (
        "import atexit, numpy\natexit.register(print, 'bye')\nfile = open('notes', 'w')\nfile.write('kept')"
    )
    assert episode.step(code).output == "bye\n"
    assert episode.step("print(open('notes').read())").output == "kept\n"


def test_a_turn_that_ends_its_parent_costs_that_turn_only(start):
    episode = start()
    assert "exit status" in episode.step("import os, time\nos.kill(os.getppid(), 9)\ntime.sleep(60)").output
    assert episode.step(toy.SUBMIT).done and episode.result.score.TOTAL == toy.UNTESTED


def test_the_sandbox_outlives_the_thread_that_started_it(start):
    episode = start()
    thread = threading.Thread(target=episode.step, args=["import numpy"])
    thread.start()
    thread.join()
    assert episode.step(PARENT).output == "True\n"


def test_the_scratch_of_a_killed_process_is_cleared_and_a_living_ones_is_not(tmp_path, monkeypatch):
    code = (
        "import os, shutil\nfrom causalworld.base.output import scratch_folder\n"
        "with scratch_folder(shutil.rmtree): os._exit(1)"
    )
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    removed = []
    with scratch_folder(lambda folder: None) as living:
        subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)})
        (abandoned,) = set(tmp_path.iterdir()) - {living}
        with scratch_folder(removed.append):
            assert removed == [abandoned]
