import threading

import pytest

from causalworld.base.threads import in_order


def test_results_come_in_order_though_a_later_one_is_finished_first():
    later_is_done, results = threading.Event(), []

    def work(item):
        if item == 1:
            assert later_is_done.wait(60)
        if item == 2:
            later_is_done.set()
        return item

    in_order(work, range(20), results.append)
    assert results == list(range(20))


def test_after_an_error_little_more_is_started_and_nothing_is_left_running():
    started, before = [], set(threading.enumerate())

    def work(item):
        started.append(item)
        if item == 5:
            raise OSError("the disk is full")

    with pytest.raises(OSError, match="the disk is full"):
        in_order(work, range(1_000))
    assert max(started) < 10 and set(threading.enumerate()) <= before
