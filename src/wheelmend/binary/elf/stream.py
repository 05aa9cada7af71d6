"""Random access to content that can only be streamed, such as a deflated member."""

from collections import deque
from collections.abc import Callable, Iterator

# An ELF file's tables lie near its start or, after patchelf, near its end.
_KEPT_AT_EACH_END = 32 << 20


class Rewindable:
    """Keeps the first and the latest bytes; a read of any others starts the stream again."""

    def __init__(
        self, open_chunks: Callable[[], Iterator[bytes]], kept: int = _KEPT_AT_EACH_END
    ) -> None:
        self._open_chunks = open_chunks
        self._kept = kept
        self._head = bytearray()
        self._restart()

    def _restart(self) -> None:
        self._chunks = self._open_chunks()
        self._window: deque[bytes] = deque()
        self._start = self._stop = 0

    def read(self, start: int, stop: int) -> bytes:
        """Fewer bytes than asked for only where the content ends."""
        if stop <= len(self._head):
            return bytes(self._head[start:stop])
        if start < self._start:
            self._restart()
        while self._stop < stop and (chunk := next(self._chunks, None)) is not None:
            if self._stop == len(self._head) < self._kept:
                self._head += chunk
            self._window.append(chunk)
            self._stop += len(chunk)
            while self._start + len(self._window[0]) < min(start, self._stop - self._kept):
                self._start += len(self._window.popleft())
        pieces, offset = [], self._start
        for chunk in self._window:
            pieces.append(chunk[max(0, start - offset) : max(0, stop - offset)])
            offset += len(chunk)
        return b"".join(pieces)
