"""The two shapes of concurrency that wheelmend uses."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

REQUESTS_AT_ONCE = 32
DIRECTORIES_AT_ONCE = 4  # Each takes tens of megabytes.

# A signal reaches only the main thread. This carries it to pools that workers have started.
_interrupted = threading.Event()


def _unless_interrupted(work: Callable[[T], R], item: T) -> R:
    if _interrupted.is_set():
        raise KeyboardInterrupt
    return work(item)


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], workers: int = REQUESTS_AT_ONCE
) -> list[R]:
    """Results in order. On a failure, work under way ends first and the rest is cancelled."""
    with ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(lambda item: _unless_interrupted(work, item), items))
        except KeyboardInterrupt:
            if threading.current_thread() is threading.main_thread():
                _interrupted.set()
                pool.shutdown(cancel_futures=True)
                # For the clean-up that follows. A second signal skips this, and so that too.
                _interrupted.clear()
            raise


def ahead(work: Callable[[T], R], items: Iterable[T], window: int) -> Generator[R, None, None]:
    """Results in order, with no more than `window` of them under way or waiting."""
    with ThreadPoolExecutor(window) as pool:
        started: deque[Future[R]] = deque()
        for item in items:
            started.append(pool.submit(_unless_interrupted, work, item))
            if len(started) == window:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
