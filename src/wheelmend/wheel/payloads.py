"""Turns an edited wheel's entries into ZIP members, and writes the RECORD that lists them."""

import copy
import hashlib
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipInfo

from wheelmend.wheel.compression import UNUSUAL_METHODS
from wheelmend.wheel.edits import Put
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.record import Row
from wheelmend.wheel.segments import Spool
from wheelmend.wheel.wheel import Entry, Wheel
from wheelmend.wheel.zip_records import UNIX

# Deflate's output differs between zlib builds; stored bytes are the same on every machine.
_STORED_UP_TO = MIB


class Payload(NamedTuple):
    """One member of the new file."""

    member: ZipInfo
    data: Spool | None
    """None where the input's compressed bytes stay where they are."""


class Payloads(NamedTuple):
    """All members of the new file."""

    in_place: dict[str, Payload]
    """By the name of the input's member whose place it takes."""
    appended: list[Payload]


def prepare(wheel: Wheel) -> Payloads:
    """Compresses the new content, and makes the new RECORD."""
    payloads = Payloads({}, [])
    record_path = f"{wheel.dist_info}/RECORD"
    new_rows: dict[str, Row] = {}
    for path, entry in wheel.entries.items():
        if path == record_path:
            continue
        payload, row = _payload(wheel, path, entry)
        if entry.in_place:
            payloads.in_place[entry.like.filename] = payload
        else:
            payloads.appended.append(payload)
        if row:
            new_rows[path] = row

    rows = []
    taken = {record_path, *wheel.archive.members, *wheel.entries}
    for row in wheel.record.rows.values():
        successor = payloads.in_place.get(row.path)
        if successor and successor.member.filename in new_rows:
            rows.append(new_rows.pop(successor.member.filename))
        elif row.path not in taken:
            # A row for no member is a fault of the input, which only a repair may touch.
            rows.append(row)
    record = wheel.record.render([*rows, *new_rows.values(), Row(record_path, "", "")])
    entry = wheel.with_edits([Put(record_path, record)]).entries[record_path]
    payloads.appended.append(_encode(wheel, record_path, entry, [record], ZIP_STORED)[0])
    return payloads


def _payload(wheel: Wheel, path: str, entry: Entry) -> tuple[Payload, Row | None]:
    content = entry.content
    if not isinstance(content, ZipInfo):
        small = isinstance(content, bytes) and len(content) <= _STORED_UP_TO
        method = ZIP_STORED if small else ZIP_DEFLATED
        return _encode(wheel, path, entry, wheel.chunks(path), method)
    if wheel.repaired and content.compress_type in UNUSUAL_METHODS:
        return _encode(wheel, path, entry, wheel.chunks(path), ZIP_DEFLATED)
    data = None
    if not entry.in_place:
        for _ in wheel.checked(content):
            pass
        data = Spool(wheel.archive.compressed(content), wheel.work_dir)
    row = wheel.record.rows.get(content.filename)
    if path != content.filename:
        content = copy.copy(content)
        content.filename = path
        row = row and row._replace(path=path)
    return Payload(content, data), row


def _encode(
    wheel: Wheel, path: str, entry: Entry, chunks: Iterable[bytes], method: int
) -> tuple[Payload, Row]:
    member = copy.copy(entry.like)
    member.filename, member.compress_type, member.extract_version = path, method, 20
    member.create_system, member.external_attr = UNIX, entry.mode << 16
    member.flag_bits = member.internal_attr = member.file_size = member.CRC = 0
    digest = hashlib.sha256()

    def encoded() -> Iterator[bytes]:
        deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
        for chunk in chunks:
            digest.update(chunk)
            member.CRC = zlib.crc32(chunk, member.CRC)
            member.file_size += len(chunk)
            yield chunk if method == ZIP_STORED else deflater.compress(chunk)
        if method == ZIP_DEFLATED:
            yield deflater.flush()

    data = Spool(encoded(), wheel.work_dir)
    member.compress_size = len(data)
    return Payload(member, data), Row.of(path, digest.digest(), member.file_size)
