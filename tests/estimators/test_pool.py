import os
import subprocess
import sys
import time

import psutil
import pytest

from causalworld import InputError
from causalworld.estimators.pool import run_tasks


@pytest.fixture(params=["processes", "cluster"])
def elsewhere(request):
    return (
        {"workers": 2}
        if request.param == "processes"
        else {"scheduler": request.getfixturevalue("scheduler")}
    )


def test_every_task_runs_in_another_process_and_comes_back_with_its_result(elsewhere):
    tasks = [("seed", number) for number in range(5)]
    results = dict(run_tasks(lambda task: (task[1] ** 2, os.getpid()), tasks, **elsewhere))
    assert [results[task][0] for task in tasks] == [0, 1, 4, 9, 16]
    assert os.getpid() not in {process for _, process in results.values()}


def test_a_worker_that_grows_is_replaced_with_no_task_lost_and_no_warning():
    script = """
import builtins, os, time
from causalworld.estimators.pool import run_tasks
def grow(task):
    vars(builtins).setdefault("held", []).append(b"x" * 320_000_000 if task in (2, 3) else b"")
    time.sleep(1.1 if task < 4 else 0.3)
    return os.getpid()
results = dict(run_tasks(grow, range(8), workers=2))
print(sorted(results) == list(range(8)), len(set(results.values())) > 2)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (run.stdout, run.stderr) == ("True True\n", "")


def test_the_error_of_a_task_reaches_the_caller(elsewhere):
    with pytest.raises(ZeroDivisionError):
        list(run_tasks(lambda task: 1 / task, [1, 0], **elsewhere))


def test_a_scheduler_without_dask_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"install .\.\[dask\]"):
        list(run_tasks(abs, [1], scheduler="unused"))


def test_workers_end_with_a_parent_that_is_killed_outright():
    script = """
import time
from causalworld.estimators.pool import run_tasks
for _ in run_tasks(time.sleep, [0, 600, 600], workers=2):
    print(flush=True)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(children) >= 2
    deadline = time.monotonic() + 60
    while (alive := list(filter(runs, children))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for child in alive:
        child.kill()
    assert not alive


def runs(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_dead_worker_says_to_run_again():
    with pytest.raises(OSError, match=r"^a worker died.* run the command again"):
        list(run_tasks(os._exit, [1], workers=2))


@pytest.mark.slow
def test_a_dead_scheduler_says_to_run_again_and_nothing_else(tmp_path):
    pytest.importorskip("distributed")
    cluster = """
import time, distributed
with distributed.LocalCluster(
    n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
) as cluster:
    print(cluster.scheduler_address, flush=True)
    time.sleep(600)
"""
    script = """
import sys, time
from causalworld.estimators.pool import run_tasks
try:
    for _ in run_tasks(time.sleep, [0, 0, 0, 600], scheduler=sys.argv[1]):
        print(flush=True)
except OSError as error:
    sys.exit(str(error))
"""
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", cluster], **piped) as scheduler:
        client = subprocess.Popen(
            [sys.executable, "-c", script, scheduler.stdout.readline().strip()], **piped
        )
        client.stdout.readline()
        scheduler.kill()
    _, said = client.communicate(timeout=120)
    assert said == "the Dask scheduler was lost; start it, and run the command again to go on\n"
