"""The shapes of concurrency that wheelmend uses."""

import sysconfig
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from wheelmend import stopping

T = TypeVar("T")
R = TypeVar("R")

REQUESTS_AT_ONCE = 32
DIRECTORIES_AT_ONCE = 4  # Each takes tens of megabytes.

_THREAD_NAME = "wheelmend-worker"

# Python 3.11 shows other threads this table while it is half filled, and they look for programs.
sysconfig.get_config_vars()


class Pool(ThreadPoolExecutor):
    """A thread pool that neither begins nor waits for work once the process is told to stop."""

    def __init__(self, workers: int) -> None:
        super().__init__(workers, _THREAD_NAME, stopping.set_exempt, (stopping.is_exempt(),))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if stopping.is_cancelled():  # A worker may be stuck in a read, which nothing can end.
            wait, cancel_futures = False, True
        super().shutdown(wait, cancel_futures=cancel_futures)


class Once:
    """Works each thing out once, however many threads ask for it. A failure is not kept."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __call__(self, identity: Hashable, work: Callable[[], R]) -> R:
        with self._locks.setdefault(identity, threading.Lock()):
            if identity not in self._known:
                self._known[identity] = work()
        known: R = self._known[identity]
        return known

    def keep_only(self, stays: Callable[[Hashable], bool]) -> None:
        self._known = {identity: its for identity, its in self._known.items() if stays(identity)}


def wait_for_workers(seconds: float) -> None:
    """After a stop, gives the work that was under way this long to end."""
    deadline = time.monotonic() + seconds
    for thread in threading.enumerate():
        if thread.name.startswith(_THREAD_NAME) and thread.is_alive():
            thread.join(max(0, deadline - time.monotonic()))


def _unless_interrupted(work: Callable[[T], R], item: T) -> R:
    stopping.raise_if_cancelled()
    return work(item)


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], workers: int = REQUESTS_AT_ONCE
) -> list[R]:
    """Calls `work` on each item in threads, and returns the results in order.

    On a failure, work under way ends first and the rest is cancelled.
    """
    with Pool(workers) as pool:
        return list(pool.map(lambda item: _unless_interrupted(work, item), items))


def beside(chore: Callable[[], object], work: Callable[[], R]) -> R:
    """Does both at once, and returns the result of `work` when both have ended."""
    with Pool(1) as pool:
        done, result = pool.submit(chore), work()
        done.result()
    return result


def ahead(work: Callable[[T], R], items: Iterable[T], window: int) -> Generator[R, None, None]:
    """Yields the result of `work` for each item in order, at most `window` items ahead."""
    with Pool(window) as pool:
        started: deque[Future[R]] = deque()
        for item in items:
            started.append(pool.submit(_unless_interrupted, work, item))
            if len(started) == window:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def in_background(work: Callable[[], R]) -> Future[R]:
    """Starts work that the caller may stop waiting for."""
    pool = Pool(1)
    result = pool.submit(work)
    pool.shutdown(wait=False)
    return result
