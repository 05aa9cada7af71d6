"""The parts in which a new wheel is sent to a bucket."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from wheelmend.wheel.limits import MIB
from wheelmend.wheel.source import Piece

# Equal parts, as R2 demands. 10,000 of them hold more than limits.MAX_WHEEL.
PART_SIZE = 8 * MIB


class PartDigests:
    """A splice sink that notes the MD5 of each part: the ETag that the store must report."""

    def __init__(self, receivers: Sequence[Callable[[bytes, bytes], None]] = ()) -> None:
        """Each receiver gets every whole part with its MD5, and the last one at `flush`."""
        self._receivers = receivers
        self._pieces: list[Piece] = []
        self._digests: list[Any] = []
        self._room = 0

    def __call__(self, piece: Piece) -> None:
        rest = memoryview(piece)
        while rest:
            if not self._room:
                self._digests.append(hashlib.md5(usedforsecurity=False))
                self._room = PART_SIZE
            taken, rest = rest[: self._room], rest[self._room :]
            self._digests[-1].update(taken)
            self._room -= len(taken)
            if self._receivers:
                self._pieces.append(taken)
            if not self._room:
                self.flush()

    def flush(self) -> None:
        """Hands the bytes that are left to the receivers, as the last part."""
        if self._pieces:
            part, self._pieces = b"".join(self._pieces), []
            for receiver in self._receivers:
                receiver(part, self[-1])

    def __getitem__(self, index: int) -> bytes:
        return bytes(self._digests[index].digest())


class HashedFile(NamedTuple):
    """A local file as one pass saw it. A store takes no part that differs from those bytes."""

    opened_as: tuple[int, int]
    sha256: str
    digests: PartDigests
