"""A new file, described as ranges of the old one and new bytes."""

import os
import tempfile
import weakref
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path

from wheelmend.wheel.limits import MIB
from wheelmend.wheel.source import Source


class Spool:
    """Holds new bytes: in memory while they are few, and then in a temporary file."""

    _IN_MEMORY = 16 * MIB

    def __init__(self, chunks: Iterable[bytes], work_dir: Path | None) -> None:
        folder = str(work_dir) if work_dir else None
        self._file = tempfile.SpooledTemporaryFile(self._IN_MEMORY, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size = sum(self._file.write(chunk) for chunk in chunks)
        self._file.seek(0)
        self._data = None
        if self._size <= self._IN_MEMORY:
            self._data = self._file.read()
            self._file.close()

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        if self._data is not None:
            return self._data[span]
        start, stop, _ = span.indices(self._size)
        return os.pread(self._file.fileno(), stop - start, start)


Segment = range | bytes | Spool


class Segments:
    """The new file, of which any range can be read without writing it."""

    def __init__(self, source: Source, segments: list[Segment]) -> None:
        self._source = source
        self._segments = segments
        self.label = source.label
        self._starts = list(accumulate(map(len, segments), initial=0))
        self.size = self._starts[-1]

    def _slices(self, start: int, stop: int) -> Iterator[range | bytes]:
        index = bisect_right(self._starts, start) - 1
        while self._starts[index] < stop:
            base = self._starts[index]
            yield self._segments[index][max(0, start - base) : stop - base]
            index += 1

    def source_range(self, start: int, stop: int) -> range | None:
        """Where these bytes lie in the old file, if they lie there in one piece."""
        first = next(self._slices(start, stop))
        return first if isinstance(first, range) and len(first) == stop - start else None

    def stream(self, start: int, stop: int) -> Iterator[bytes]:
        """The same bytes as `read`, in chunks."""
        for offset in range(start, stop, 8 * MIB):
            yield self.read(offset, min(offset + 8 * MIB, stop))

    def read(self, start: int, stop: int) -> bytes:
        """These bytes of the new file."""
        pieces = list(self._slices(start, stop))
        # Rebuilt headers cut a part into thousands of near ranges: fetch those as one.
        spans: list[range] = []
        for piece in pieces:
            if isinstance(piece, range):
                near = spans and piece.start - spans[-1].stop < 4096
                spans.append(range(spans.pop().start, piece.stop) if near else piece)
        unfetched = iter(spans)
        span, data = range(0), memoryview(b"")
        views: list[bytes | memoryview] = []
        for piece in pieces:
            if isinstance(piece, range):
                if piece.start not in span:
                    span = next(unfetched)
                    data = memoryview(self._source.read(span.start, span.stop))
                views.append(data[piece.start - span.start : piece.stop - span.start])
            else:
                views.append(piece)
        return b"".join(views)
