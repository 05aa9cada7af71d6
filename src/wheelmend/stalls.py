"""Keeps track of what the process is waiting for, so that a long wait can be reported."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Wait(NamedTuple):
    """One request that has no answer yet."""

    since: float
    """By time.monotonic."""
    where: str


_waits: dict[object, Wait] = {}
_last_answer = 0.0


@contextmanager
def waiting_for(where: str) -> Iterator[None]:
    """Wraps one request. `where` is shown to the user, so it must hold no secret."""
    global _last_answer
    _waits[token := object()] = Wait(time.monotonic(), where)
    try:
        yield
    finally:
        del _waits[token]
        _last_answer = time.monotonic()


def watched(where: str, items: Iterable[T]) -> Iterator[T]:
    """Passes on the chunks of a body. Each is a wait of its own, so a slow body is no stall."""
    remaining = iter(items)
    while True:
        with waiting_for(where):
            try:
                item = next(remaining)
            except StopIteration:
                return
        yield item


def longer_than(seconds: float) -> list[Wait]:
    """The requests that have waited for longer than this, oldest first."""
    now = time.monotonic()
    return sorted(wait for wait in _waits.copy().values() if now - wait.since > seconds)


def last_answer() -> float:
    """When a request last ended, by time.monotonic."""
    return _last_answer
