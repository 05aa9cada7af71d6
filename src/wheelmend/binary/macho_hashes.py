"""Whether the code signature of a Mach-O file still matches its bytes.

The hashes are checked, as the kernel does for each page. Certificates are not.
"""

import hashlib
import struct
from typing import NamedTuple

from wheelmend.binary.native import Read

_MAX_SIGNATURE = 64 << 20
_MAX_BLOBS = 64
_CHUNK = 4 << 20
_SIGNATURE_MAGIC, _DIRECTORY_MAGIC = 0xFADE0CC0, 0xFADE0C02
_DIRECTORY_SLOTS = (0, *range(0x1000, 0x1005))
# The other special slots hold the hashes of files outside this one.
_EMBEDDED_SLOTS = {2: "requirements", 5: "entitlements", 7: "entitlements"}
# By type, from the weakest to the strongest: the algorithm, and the bytes of it that are kept.
_HASHES = {1: ("sha1", 20), 3: ("sha256", 20), 2: ("sha256", 32), 4: ("sha384", 48)}
_PAGE_SHIFTS = range(12, 17)
_DIRECTORY = struct.Struct(">I12xI4xIIIxBxB")


class _Directory(NamedTuple):
    """The fixed fields of a code directory that matter here."""

    magic: int
    hashes_at: int
    special_slots: int
    pages: int
    covered: int
    hash_type: int
    page_shift: int


def signature_fault(read: Read, start: int, signature: range) -> str | None:
    """What is wrong with the signature of the image at `start`, as a clause; None if nothing.

    `signature` is where it lies in the file.
    """
    if len(signature) > _MAX_SIGNATURE:
        return f"it has over {_MAX_SIGNATURE >> 20} MiB, more than any signer writes"
    try:
        blobs = _blobs(read(signature.start, signature.stop))
        candidates = [
            (_Directory(*_DIRECTORY.unpack_from(blobs[slot])), blobs[slot])
            for slot in _DIRECTORY_SLOTS
            if slot in blobs
        ]
        # The kernel takes only the strongest.
        directory, blob = max(candidates, key=lambda each: list(_HASHES).index(each[0].hash_type))
    except (struct.error, ValueError):
        return "it is damaged"
    if directory.magic != _DIRECTORY_MAGIC or directory.page_shift not in _PAGE_SHIFTS:
        return "it is damaged"
    if directory.covered != signature.start - start:
        return f"it is for {directory.covered:,} bytes, and there are {signature.start - start:,}"
    if directory.pages != -(-directory.covered >> directory.page_shift):
        return "it is damaged"
    for slot, name in _EMBEDDED_SLOTS.items():
        is_sealed = slot in blobs and slot <= directory.special_slots
        if is_sealed and not _matches(directory, blob, -slot, blobs[slot]):
            return f"its {name} differ from their hash"
    changed = _changed_pages(read, start, directory, blob)
    return f"the hash differs for {changed:,} of {directory.pages:,} pages" if changed else None


def _blobs(data: bytes) -> dict[int, memoryview]:
    """By slot."""
    magic, _, count = struct.unpack_from(">III", data)
    if magic != _SIGNATURE_MAGIC or count > _MAX_BLOBS:
        raise ValueError("It is no embedded signature.")
    blobs = {}
    for slot, offset in struct.iter_unpack(">II", data[12 : 12 + 8 * count]):
        [length] = struct.unpack_from(">I", data, offset + 4)
        blobs[slot] = memoryview(data)[offset : offset + length]
    return blobs


def _matches(directory: _Directory, blob: memoryview, slot: int, content: memoryview) -> bool:
    algorithm, size = _HASHES[directory.hash_type]
    at = directory.hashes_at + slot * size
    return hashlib.new(algorithm, content).digest()[:size] == blob[at : at + size]


def _changed_pages(read: Read, start: int, directory: _Directory, blob: memoryview) -> int:
    page, changed = 1 << directory.page_shift, 0
    for low in range(0, directory.covered, _CHUNK):
        chunk = memoryview(read(start + low, start + min(low + _CHUNK, directory.covered)))
        for offset in range(0, len(chunk), page):
            slot = (low + offset) // page
            content = chunk[offset : offset + page]
            changed += not _matches(directory, blob, slot, content)
    return changed
