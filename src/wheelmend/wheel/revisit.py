"""Random access to a large deflated member, with no copy of it in memory or on disk."""

import io
from bisect import bisect_right
from collections.abc import Iterator
from zipfile import ZipInfo

from wheelmend.wheel.archive import Archive
from wheelmend.wheel.compression import Inflation
from wheelmend.wheel.limits import MIB

_SHORTEST_BLOCK, _MOST_BLOCKS, _BLOCKS_KEPT = 2 * MIB, 512, 3


class Revisitable(io.RawIOBase):
    """After one pass through `chunks`, a read inflates only the blocks that it touches."""

    def __init__(self, archive: Archive, member: ZipInfo) -> None:
        self._archive, self._member, self._position = archive, member, 0
        self._starts, self._inflations = [0], [Inflation()]
        self._blocks: dict[int, bytes] = {}

    def chunks(self) -> Iterator[bytes]:
        """All of its content, checked as by `Archive.inflated`."""
        inflation, given = Inflation(), 0
        spacing = max(_SHORTEST_BLOCK, self._member.file_size // _MOST_BLOCKS)
        for chunk in self._archive.inflated(self._member, inflation.of):
            given += len(chunk)
            if given - self._starts[-1] >= spacing and not inflation.inflater.eof:
                self._starts.append(given)
                self._inflations.append(inflation.copy())
            yield chunk

    def _inflated_again(self, index: int) -> bytes:
        source, member, inflation = self._archive.source, self._member, self._inflations[index]
        first = member.header_offset + self._archive.local_header(member, source.read).length
        taken = [*(each.taken for each in self._inflations), member.compress_size][index + 1]
        size = [*self._starts, member.file_size][index + 1] - self._starts[index]
        packed = source.read(first + inflation.taken, first + taken)
        block, chunks = bytearray(), inflation.copy().of(iter([packed]))
        while len(block) < size:
            block += next(chunks)
        return bytes(block[:size])

    def _block(self, index: int) -> bytes:
        if index not in self._blocks:
            if len(self._blocks) == _BLOCKS_KEPT:
                del self._blocks[next(iter(self._blocks))]
            self._blocks[index] = self._inflated_again(index)
        return self._blocks[index]

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._member.file_size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end, pieces = self._member.file_size, []
        stop = end if size < 0 else min(self._position + size, end)
        while self._position < stop:
            index = bisect_right(self._starts, self._position) - 1
            start = self._starts[index]
            pieces.append(self._block(index)[self._position - start : stop - start])
            self._position += len(pieces[-1])
        return b"".join(pieces)
