"""A remote file as a Source: ranged reads that resume, and a parallel read-ahead."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

from wheelmend.errors import StoreError
from wheelmend.stalls import watched
from wheelmend.threads import ahead
from wheelmend.wheel.directory import TAIL
from wheelmend.wheel.limits import MIB

RANGE_SIZE = 8 * MIB
RANGES_AHEAD = 10
BODY_CHUNK = MIB
_TRIES_WITHOUT_PROGRESS = 4


class BrokenReadError(Exception):
    """The connection broke in the middle of a body."""


class RangedSource(ABC):
    """A remote file that is read by range. A subclass makes the requests."""

    label: str
    size: int
    ranges_ahead = RANGES_AHEAD
    """Fewer where several files are streamed at once."""

    @abstractmethod
    def _request(self, start: int, stop: int) -> Iterator[bytes]:
        """The body of one ranged GET. It may end early, or raise BrokenReadError."""

    @cached_property
    def _tail(self) -> bytes:
        # The end record, RECORD and METADATA are usually all in here.
        return b"".join(self._fetch(max(0, self.size - TAIL), self.size))

    def _chunks(self, start: int, stop: int) -> list[bytes]:
        tail_start = max(0, self.size - TAIL)
        chunks = self._fetch(start, min(stop, tail_start))
        if stop > tail_start:
            chunks.append(self._tail[max(0, start - tail_start) : stop - tail_start])
        return chunks

    def read(self, start: int, stop: int) -> bytes:
        return b"".join(self._chunks(start, stop))

    def stream(self, start: int, stop: int) -> Iterator[bytes]:
        for chunks in ahead(
            lambda offset: self._chunks(offset, min(offset + RANGE_SIZE, stop)),
            range(start, stop, RANGE_SIZE),
            self.ranges_ahead,
        ):
            yield from chunks

    def _fetch(self, start: int, stop: int) -> list[bytes]:
        chunks = []
        fruitless = 0
        while start < stop:
            fruitless += 1
            try:
                for chunk in watched(self.label, self._request(start, stop)):
                    chunks.append(chunk)
                    start += len(chunk)
                    fruitless = 0
            except BrokenReadError:
                time.sleep(0.2 * fruitless)
            if fruitless == _TRIES_WITHOUT_PROGRESS:
                raise StoreError(
                    f"Reading {self.label} keeps breaking off at byte {start:,}.",
                    "Check the network, then run the same command again.",
                )
        return chunks
