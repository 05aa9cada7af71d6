"""Where a wheel's bytes come from."""

import hashlib
import os
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from wheelmend.errors import ConflictError
from wheelmend.progress import Advance, Reporter
from wheelmend.wheel.limits import MIB

Piece = bytes | memoryview


class Digest(Protocol):
    """The part of a hashlib object that the splice uses."""

    def update(self, piece: Piece, /) -> None: ...

    def copy(self) -> "Digest": ...

    def hexdigest(self) -> str: ...


class Source(Protocol):
    """Bytes that stay the same while they are read. Any thread may read."""

    label: str
    size: int

    def read(self, start: int, stop: int) -> bytes: ...

    def stream(self, start: int, stop: int) -> Iterator[bytes]:
        """Yields the same bytes as `read`, in chunks of at most a few megabytes."""


class LocalFile:
    """A Source on disk. A read raises ConflictError once the file has changed."""

    _CHUNK = 2 * MIB

    def __init__(self, file: Path | int, label: str | None = None) -> None:
        """`file` is a path, or an open descriptor."""
        self.label = label or str(file)
        self._descriptor = os.dup(file) if isinstance(file, int) else os.open(file, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.opened_as = self._stamp()
        self.size = self.opened_as[0]

    def _stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_ctime_ns  # `cp -p` puts mtime back, but not ctime.

    def read(self, start: int, stop: int) -> bytes:
        """Reads a range. Raises ConflictError if the file has changed since it was opened."""
        data = os.pread(self._descriptor, stop - start, start)
        if self._stamp() != self.opened_as:
            raise ConflictError(
                f"{self.label} changed while it was being read.",
                "Wait until whatever writes it has finished, then try again.",
            )
        return data

    def stream(self, start: int, stop: int) -> Iterator[bytes]:
        for offset in range(start, stop, self._CHUNK):
            yield self.read(offset, min(offset + self._CHUNK, stop))


def sha256_of_chunks(chunks: Iterable[bytes], advance: Advance = lambda _: None) -> bytes:
    """Hashes the chunks, and reports the size of each to `advance`."""
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
        advance(len(chunk))
    return digest.digest()


def sha256_of(source: Source, reporter: Reporter, label: str = "") -> str:
    """Hashes a whole file, and shows the progress under `label` or its own."""
    with reporter.task(f"hash {label or source.label}", source.size) as advance:
        return sha256_of_chunks(source.stream(0, source.size), advance).hex()
