"""The ZIP records that the splice checks and writes, as uv and PyPI demand them."""

import struct
from typing import NamedTuple
from zipfile import ZipInfo

LOCAL = struct.Struct("<4sHHHHHLLLHH")
CENTRAL = struct.Struct("<4sBBHHHHHLLLHHHHHLL")
END = struct.Struct("<4sHHHHLLH")
END64 = struct.Struct("<4sQHHLLQQQQ")
LOCATOR = struct.Struct("<4sLQL")
LOCAL_MAGIC, CENTRAL_MAGIC = b"PK\x03\x04", b"PK\x01\x02"
END_MAGIC, END64_MAGIC, LOCATOR_MAGIC = b"PK\x05\x06", b"PK\x06\x06", b"PK\x06\x07"

FLAG_ENCRYPTED, FLAG_DESCRIPTOR, FLAG_UTF8 = 0x1, 0x8, 0x800
UNIX = 3  # The system that made an entry; uv reads the mode of no other.
_ZIP64, _UNICODE_PATH = 0x0001, 0x7075
_ZIP64_VERSION = 45
_MAX16, _MAX32 = 0xFFFF, 0xFFFFFFFF
MAX_COUNT = _MAX16  # From here on, the count needs a ZIP64 end record.

NAME_NOT_UTF8 = "name not marked as UTF-8"
HEADER_DIFFERS = "local header disagrees with the directory"


class LocalHeader(NamedTuple):
    """The header in front of a member's data."""

    flags: int
    method: int
    crc: int
    compressed_size: int
    size: int
    name: bytes
    extra: bytes

    @property
    def length(self) -> int:
        """Its size in bytes."""
        return LOCAL.size + len(self.name) + len(self.extra)


def raw_name(member: ZipInfo) -> bytes:
    """The member's name as the input's directory spells it."""
    name = member.orig_filename
    return name.encode() if name.isascii() or member.flag_bits & FLAG_UTF8 else name.encode("cp437")


def split_extra(extra: bytes) -> tuple[list[tuple[int, bytes]], bytes]:
    """The well-formed fields, and whatever follows them."""
    fields, offset = [], 0
    while offset + 4 <= len(extra):
        kind, length = struct.unpack_from("<HH", extra, offset)
        if offset + 4 + length > len(extra):
            break
        fields.append((kind, extra[offset + 4 : offset + 4 + length]))
        offset += 4 + length
    return fields, extra[offset:]


def local_fault(header: LocalHeader, member: ZipInfo) -> str | None:
    """Why a strict reader would reject this header, if it would."""
    if (header.flags | member.flag_bits) & FLAG_DESCRIPTOR:
        return "data descriptor"
    if not header.name.isascii() and not header.flags & member.flag_bits & FLAG_UTF8:
        return NAME_NOT_UTF8
    sizes = (header.size, header.compressed_size)
    if header.extra:
        fields, rest = split_extra(header.extra)
        if rest or any(kind == _UNICODE_PATH and data[5:] != header.name for kind, data in fields):
            return "malformed extra field"
        if zip64 := [data for kind, data in fields if kind == _ZIP64]:
            if len(zip64) > 1 or len(zip64[0]) != 16 or sizes != (_MAX32, _MAX32):
                return "leftover ZIP64 extra"
            sizes = struct.unpack("<QQ", zip64[0])
    expected = (member.compress_type, member.CRC, member.file_size, member.compress_size)
    if header.name != raw_name(member):
        return HEADER_DIFFERS
    if (header.method, header.crc, *sizes) != expected or header.flags & FLAG_ENCRYPTED:
        return HEADER_DIFFERS
    return None


def _portable_extra(extra: bytes, zip64: list[int]) -> bytes:
    """The extra fields that hold wherever the member moves, after a fresh ZIP64 one if needed."""
    if not extra and not zip64:
        return b""
    fields = [field for field in split_extra(extra)[0] if field[0] not in (_ZIP64, _UNICODE_PATH)]
    if sum(4 + len(data) for _, data in fields) > _MAX16 - 28:
        fields = []
    if zip64:
        fields.insert(0, (_ZIP64, struct.pack(f"<{len(zip64)}Q", *zip64)))
    return b"".join(struct.pack("<HH", kind, len(data)) + data for kind, data in fields)


def _shared_fields(member: ZipInfo, name: bytes, zip64: list[int]) -> tuple[int, ...]:
    year, month, day, hour, minute, second = member.date_time
    return (
        max(member.extract_version, _ZIP64_VERSION if zip64 else 0),
        member.flag_bits & ~FLAG_DESCRIPTOR | (0 if name.isascii() else FLAG_UTF8),
        member.compress_type,
        hour << 11 | minute << 5 | second // 2,
        (year - 1980) << 9 | month << 5 | day,
        member.CRC,
    )


def _sizes(member: ZipInfo) -> tuple[tuple[int, int], list[int]]:
    if max(member.file_size, member.compress_size) >= _MAX32:
        return (_MAX32, _MAX32), [member.file_size, member.compress_size]
    return (member.compress_size, member.file_size), []


def local_record(member: ZipInfo, extra: bytes) -> bytes:
    """A sound local header for the member."""
    name = member.filename.encode()
    sizes, zip64 = _sizes(member)
    extra = _portable_extra(extra, zip64)
    fields = _shared_fields(member, name, zip64)
    return LOCAL.pack(LOCAL_MAGIC, *fields, *sizes, len(name), len(extra)) + name + extra


def central_record(member: ZipInfo, offset: int) -> bytes:
    """The directory's entry for a member whose local header is at `offset`."""
    name = member.filename.encode()
    sizes, zip64 = _sizes(member)
    if offset >= _MAX32:
        zip64.append(offset)
    extra = _portable_extra(member.extra, zip64)
    fixed = CENTRAL.pack(
        CENTRAL_MAGIC,
        member.create_version,
        member.create_system,
        *_shared_fields(member, name, zip64),
        *sizes,
        len(name),
        len(extra),
        0,  # PyPI rejects a comment on an entry.
        0,
        member.internal_attr,
        member.external_attr,
        min(offset, _MAX32),
    )
    return fixed + name + extra


def end_records(count: int, start: int, size: int) -> bytes:
    """What follows a directory of `size` bytes at `start`, with ZIP64 where needed."""
    short_count = min(count, _MAX16)
    end = END.pack(
        END_MAGIC, 0, 0, short_count, short_count, min(size, _MAX32), min(start, _MAX32), 0
    )
    if count < MAX_COUNT and max(start, size) < _MAX32:
        return end
    version = _ZIP64_VERSION
    end64 = END64.pack(
        END64_MAGIC, END64.size - 12, version, version, 0, 0, count, count, size, start
    )
    return end64 + LOCATOR.pack(LOCATOR_MAGIC, 0, start + size, 1) + end
