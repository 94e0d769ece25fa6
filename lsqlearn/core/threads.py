"""Running kernels side by side. They release the GIL, so plain threads are enough."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import lru_cache
from os import getpid
from threading import Event, Thread
from typing import Any, TypeVar

from numba import config

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """One for each core, unless NUMBA_NUM_THREADS says otherwise."""
    settings: Any = config
    return int(settings.NUMBA_NUM_THREADS)


def map_on_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """``[work(item) for item in items]``, on all cores.

    Split a job into items by its size alone, never by the number of threads, and the result is
    the same on every machine. Ctrl-C waits only for the items in hand, so keep each one short.
    """
    helpers = min(thread_count(), len(items)) - 1
    if helpers < 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    queue, stop = iter(range(len(items))), Event()

    def drain() -> None:
        try:
            for index in queue:
                if stop.is_set():
                    return
                results[index] = work(items[index])
        except BaseException:
            stop.set()
            raise

    futures = []
    try:
        futures += [_pool(getpid(), thread_count()).submit(drain) for _ in range(helpers)]
        drain()
    finally:
        stop.set()
        # A helper that is still busy with another caller's work is not waited for.
        wait(futures := [future for future in futures if not future.cancel()])
    for future in futures:
        future.result()
    return results


@lru_cache(maxsize=1)
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """It is kept, as starting a thread takes longer than a small fit. A fork gets its own."""
    return ThreadPoolExecutor(threads - 1, "lsqlearn")


def interruptibly(work: Callable[[], Result]) -> Result:
    """``work()``, for a library's call that cannot be stopped. Ctrl-C leaves it to finish alone."""
    result: Future[Result] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    (thread := Thread(target=run, daemon=True)).start()
    while thread.is_alive():
        thread.join(0.1)  # on Windows, a wait with no limit is deaf
    return result.result()
