"""Reads the signature of one slice of a Mach-O file, and checks it against the code."""

import hashlib
import struct
from collections.abc import Iterator

from wheelmend.binary.macho_slices import Slice
from wheelmend.binary.native import Read

_LARGEST_SIGNATURE = 128 << 20
_BLOCK = 1 << 20
_EMBEDDED_SIGNATURE = 0xFADE0CC0
_DIRECTORY_SLOTS = (0, *range(0x1000, 0x1005))
_ENTITLEMENT_SLOTS = (5, 7)
_AD_HOC = 0x2
_ALGORITHMS = {1: "sha1", 2: "sha256", 3: "sha256", 4: "sha384"}
# Of a code directory: flags, where the hashes are, their number, how much they cover,
# the size and kind of one, and the page size as a power of two.
_DIRECTORY = struct.Struct(">12xII8xIIBBxB")


def beyond_ad_hoc(read: Read, part: Slice) -> set[str]:
    """What the signature holds that a new ad-hoc one would lack."""
    blobs = _blobs(read, part)
    found = {"entitlements" for slot in _ENTITLEMENT_SLOTS if slot in blobs}
    if (
        len(blobs.get(0, b"")) >= _DIRECTORY.size
        and not _DIRECTORY.unpack_from(blobs[0])[0] & _AD_HOC
    ):
        found.add("publisher's signature")
    return found


def is_validly_signed(read: Read, part: Slice) -> bool:
    """Whether each code directory covers all before the signature, with the right hashes."""
    blobs = _blobs(read, part)
    directories = [blobs[slot] for slot in _DIRECTORY_SLOTS if slot in blobs]
    return 0 in blobs and all(_matches(each, read, part) for each in directories)


def _blobs(read: Read, part: Slice) -> dict[int, memoryview]:
    """By slot, each to the end of the signature. Empty if there is none, or it is misshapen."""
    place = part.signature
    if not place or place.stop > part.size or len(place) > _LARGEST_SIGNATURE:
        return {}
    data = memoryview(read(part.offset + place.start, part.offset + place.stop))
    try:
        magic, _, count = struct.unpack_from(">III", data)
        index = struct.iter_unpack(">II", data[12 : 12 + 8 * min(count, 64)])
        return {slot: data[at:] for slot, at in index} if magic == _EMBEDDED_SIGNATURE else {}
    except struct.error:
        return {}


def _matches(directory: memoryview, read: Read, part: Slice) -> bool:
    if len(directory) < _DIRECTORY.size:
        return False
    _, start, count, limit, length, kind, page_bits = _DIRECTORY.unpack_from(directory)
    if kind not in _ALGORITHMS or not 12 <= page_bits <= 20 or length < 20:
        return False
    if limit != part.body.stop or count != -(-limit >> page_bits):
        return False
    return all(
        hashlib.new(_ALGORITHMS[kind], page).digest()[:length]
        == directory[start + number * length : start + (number + 1) * length]
        for number, page in enumerate(_pages(read, part.offset, limit, 1 << page_bits))
    )


def _pages(read: Read, offset: int, limit: int, page_size: int) -> Iterator[bytes]:
    for start in range(offset, offset + limit, _BLOCK):
        block = read(start, min(start + _BLOCK, offset + limit))
        yield from (block[at : at + page_size] for at in range(0, len(block), page_size))
