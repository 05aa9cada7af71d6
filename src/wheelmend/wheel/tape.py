"""One forward pass over the old file that hashes it, and hashes and hands on the new one."""

import hashlib
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack

from wheelmend.progress import Advance
from wheelmend.threads import Pool
from wheelmend.wheel.head_start import HeadStart
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.segments import Segment, Segments, Spool
from wheelmend.wheel.source import Digest, Piece, Source

Sink = Callable[[Piece], object]


class _Lane:
    """Feeds one sink in order from a thread of its own; hashing and writing release the GIL."""

    _BACKLOG = 12

    def __init__(self, sink: Sink, stack: ExitStack) -> None:
        self._sink = sink
        self._thread = stack.enter_context(Pool(1))
        self._queued: deque[Future[None]] = deque()

    def _consume(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            self._sink(piece)

    def feed(self, pieces: list[Piece]) -> None:
        self._queued.append(self._thread.submit(self._consume, pieces))
        self.drain(self._BACKLOG)

    def drain(self, leave: int = 0) -> None:
        while len(self._queued) > leave:
            self._queued.popleft().result()


class Tape(ExitStack):
    """Builds the new file from ranges of the old one and new bytes, and hashes both files.

    Calls must move forward: each starts no earlier than the last `peek` or kept range's end.
    """

    def __init__(
        self,
        source: Source,
        sinks: Sequence[Sink],
        advance: Advance,
        head_start: HeadStart | None = None,
    ) -> None:
        super().__init__()
        self._source = source
        self._advance = advance
        self._chunks = source.stream(0, source.size)
        self._window, self._window_start = b"", 0
        self._segments: list[Segment] = []
        self._kept_start = self._kept_stop = self._sent = 0
        self._batch: list[Piece] = []
        self._new_hash: Digest = head_start or hashlib.sha256()
        # While the files agree, the new file's hash is the old one's too.
        self._old_hash: Digest = self._new_hash
        self._old_lane: _Lane | None = None
        self._lanes = [_Lane(sink, self) for sink in (self._new_hash.update, *sinks)]
        if head_start:
            self.callback(head_start.close)  # After a failure, a lane may be waiting for it.
        self.position = 0
        """The size of the new file so far."""

    def peek(self, start: int, stop: int) -> bytes:
        """Reads these bytes of the old file, without adding them to the new one."""
        while self._window_start + len(self._window) < stop:
            self._load(start)
        return self._window[start - self._window_start : stop - self._window_start]

    def keep(self, start: int, stop: int) -> None:
        """Adds these bytes of the old file to the new one."""
        if start == stop:
            return
        if start != self._kept_stop:
            self._cut()
            self._kept_start = self._sent = start
        self._kept_stop = stop
        self.position += stop - start

    def write(self, data: bytes | Spool) -> None:
        """Adds new bytes to the new file."""
        if not len(data):
            return
        self._cut()
        self._segments.append(data)
        self.position += len(data)
        for start in range(0, len(data), 4 * MIB):
            if start:
                self._dispatch()
            self._batch.append(data[start : start + 4 * MIB])

    def _cut(self) -> None:
        """Ends the kept range: from here on the files differ."""
        self._close_range()
        if self._old_lane is None:
            self._dispatch()
            self._lanes[0].drain()
            self._old_hash = self._new_hash.copy()
            self._old_lane = _Lane(self._old_hash.update, self)
            self._old_lane.feed([memoryview(self._window)[self._sent - self._window_start :]])

    def finish(self) -> tuple[Segments, str, str]:
        """The new file, the old file's SHA-256 and the new one's."""
        if self._kept_stop != self._source.size:
            self._cut()
        self._close_range()
        self.peek(self._source.size, self._source.size)
        self._dispatch()
        for lane in filter(None, [*self._lanes, self._old_lane]):
            lane.drain()
        segments = Segments(self._source, self._segments)
        return segments, self._old_hash.hexdigest(), self._new_hash.hexdigest()

    def _close_range(self) -> None:
        if self._kept_start < self._kept_stop:
            self.peek(self._kept_stop, self._kept_stop)
            self._send_kept()
            self._segments.append(range(self._kept_start, self._kept_stop))
            self._kept_start = self._kept_stop

    def _send_kept(self) -> None:
        stop = min(self._kept_stop, self._window_start + len(self._window))
        if self._sent < stop:
            base = self._window_start
            self._batch.append(memoryview(self._window)[self._sent - base : stop - base])
            self._sent = stop

    def _load(self, needed_from: int) -> None:
        self._send_kept()
        if self._old_lane is None and self._sent == self._kept_stop < needed_from:
            self._cut()  # Bytes are about to be skipped, and the old hash needs them.
        self._dispatch()
        chunk = next(self._chunks)
        if self._old_lane is not None:
            self._old_lane.feed([chunk])
        self._advance(len(chunk))
        carried = self._window[needed_from - self._window_start :]
        self._window_start += len(self._window) - len(carried)
        self._window = carried + chunk

    def _dispatch(self) -> None:
        if self._batch:
            for lane in self._lanes:
                lane.feed(self._batch)
            self._batch = []
