from _thread import interrupt_main
from threading import Event

import pytest

from lsqlearn.core.threads import interruptibly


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
