"""Whether the process was told to stop, and what it must still do before it ends."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SECONDS_TO_STOP = 7.0
"""From the first signal to the end. GitHub sends its second signal after 7.5 s."""

requested = threading.Event()
_deadline = 0.0
_duties: list[Callable[[], None]] = []
_this_thread = threading.local()


def request() -> None:
    """Tells the process to stop. From now on, only exempt threads begin new work."""
    global _deadline
    _deadline = time.monotonic() + SECONDS_TO_STOP
    requested.set()


def seconds_left(but_for: float = 0) -> float:
    """The time until the process has to exit, less `but_for` seconds for later steps."""
    return max(0, _deadline - but_for - time.monotonic())


def is_exempt() -> bool:
    """Whether this thread goes on after a stop."""
    return getattr(_this_thread, "is_exempt", False)


def set_exempt(value: bool) -> None:
    """Sets whether the calling thread goes on working after a stop."""
    _this_thread.is_exempt = value


def is_cancelled() -> bool:
    """Whether this thread should give up what it is doing."""
    return requested.is_set() and not is_exempt()


def raise_if_cancelled() -> None:
    """Raises if this thread should stop. Workers call it, since signals do not reach them."""
    if is_cancelled():
        raise KeyboardInterrupt


@contextmanager
def last_duty(duty: Callable[[], None]) -> Iterator[None]:
    """If the process is told to stop during this block, `duty` is done before it ends."""
    _duties.append(duty)
    try:
        yield
    finally:
        if not requested.is_set():
            _duties.remove(duty)


def do_last_duty() -> None:
    """Does the duty of the outermost `last_duty` block, which covers those inside it."""
    for duty in _duties[:1]:
        duty()
