"""The ZIP compression methods that pip reads, each in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED

from zlib_ng import zlib_ng

from wheelmend.wheel.limits import MIB

if TYPE_CHECKING:
    from bz2 import BZ2Decompressor
    from lzma import LZMADecompressor

_CHUNK = 4 * MIB
_BITE = MIB // 4  # What this inflates to stays in the processor's cache, and needs no fresh pages.
_LZMA_MEMORY = 256 * MIB
UNUSUAL_METHODS = (ZIP_BZIP2, ZIP_LZMA)
"""pip reads these, but PyPI takes only stored and deflated members."""


class DamagedStreamError(Exception):
    """The bytes are not what their compression method writes."""


@dataclass
class Inflation:
    """How far a deflated stream has been read. A copy goes on from there."""

    taken: int = 0
    inflater: Any = field(default_factory=lambda: zlib_ng.decompressobj(-zlib_ng.MAX_WBITS))

    def copy(self) -> "Inflation":
        return Inflation(self.taken, self.inflater.copy())

    def of(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Inflates the bytes that follow those it has taken."""
        bites = (each[at : at + _BITE] for each in chunks for at in range(0, len(each), _BITE))
        inflater = self.inflater
        try:
            for bite in chain([b""], bites):
                self.taken, rest = self.taken + len(bite), bite or inflater.unconsumed_tail
                while not inflater.eof and (data := inflater.decompress(rest, _CHUNK)):
                    yield data
                    rest = inflater.unconsumed_tail
        except zlib_ng.error as error:  # type: ignore[misc]  # Its stub has no class.
            raise DamagedStreamError(error) from None


def _from_bzip2(chunks: Iterator[bytes]) -> Iterator[bytes]:
    import bz2

    return _drained(bz2.BZ2Decompressor(), chunks, OSError)


def _from_lzma(chunks: Iterator[bytes]) -> Iterator[bytes]:
    import lzma

    # ZIP has four bytes of its own before the properties; a .lzma file has a size after them.
    first = next(chunks)
    alone = chain([first[4:9] + b"\xff" * 8 + first[9:]], chunks)
    return _drained(lzma.LZMADecompressor(lzma.FORMAT_ALONE, _LZMA_MEMORY), alone, lzma.LZMAError)


def _drained(
    decoder: "BZ2Decompressor | LZMADecompressor", chunks: Iterator[bytes], damage: type[Exception]
) -> Iterator[bytes]:
    for chunk in chunks:
        try:
            while not decoder.eof and (data := decoder.decompress(chunk, _CHUNK)):
                yield data
                chunk = b""
        except damage as error:
            raise DamagedStreamError(error) from None


Decompressor = Callable[[Iterator[bytes]], Iterator[bytes]]
DECOMPRESSORS: dict[int, Decompressor] = {
    ZIP_STORED: iter,
    ZIP_DEFLATED: lambda chunks: Inflation().of(chunks),
    ZIP_BZIP2: _from_bzip2,
    ZIP_LZMA: _from_lzma,
}
