import multiprocessing
from _thread import interrupt_main
from threading import Barrier, Event

import pytest

from lsqlearn.core.threads import interruptibly, map_on_threads


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr("lsqlearn.core.threads.thread_count", lambda: 2)


def side_by_side():
    meeting = Barrier(2, timeout=20)
    assert sorted(map_on_threads(lambda _: meeting.wait(), range(2))) == [0, 1]


def test_work_that_itself_uses_threads_does_not_wait_for_a_busy_helper(two_threads):
    def row(i):
        return map_on_threads(lambda j: i * j, range(9))

    assert map_on_threads(row, range(9)) == [[i * j for j in range(9)] for i in range(9)]


def test_the_helpers_outlive_an_error(two_threads):
    with pytest.raises(ZeroDivisionError):
        map_on_threads(lambda i: 1 / (i % 2), range(8))
    side_by_side()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_a_forked_process_has_helpers_of_its_own(two_threads):
    side_by_side()
    (child := multiprocessing.get_context("fork").Process(target=side_by_side)).start()
    child.join(60)
    assert child.exitcode == 0


def test_work_on_a_thread_gives_its_result_or_its_error():
    assert interruptibly(lambda: 7) == 7
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0)


def test_ctrl_c_does_not_wait_for_it():
    released, finished = Event(), Event()

    def slow():
        interrupt_main()
        released.wait(20)
        finished.set()

    with pytest.raises(KeyboardInterrupt):
        interruptibly(slow)
    assert not finished.is_set()
    released.set()
