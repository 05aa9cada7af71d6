"""Whether two wheels with other bytes differ only in how their members are compressed."""

import copy
import zlib
from collections.abc import Iterator
from zipfile import ZIP_DEFLATED, ZipInfo

from wheelmend.errors import BadWheelError
from wheelmend.wheel import zip_records
from wheelmend.wheel.archive import Archive
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.source import sha256_of_chunks
from wheelmend.wheel.splice import structure_faults

THE_ZIP = "(the ZIP file)"
_UP_TO_THE_CRC = 14


def differences(ours: Archive, theirs: Archive) -> Iterator[tuple[str, str]]:
    """Each member with what differs in it. `ours` is sound, and nothing in `theirs` is trusted."""
    found = False
    for name in dict.fromkeys((*ours.members, *theirs.members)):
        if problem := _of_member(ours, theirs, name):
            found = True
            yield name, problem
    if found:
        return
    if list(ours.members) != list(theirs.members):
        yield THE_ZIP, "has its members in another order"
    for problem in dict.fromkeys(each.problem for each in structure_faults(theirs)):
        yield THE_ZIP, f"has {problem}"
    if _framing(theirs) != _framing(ours):
        yield THE_ZIP, "has bytes outside its members"
    elif theirs.source.read(theirs.directory_start, theirs.source.size) != _directory(theirs):
        yield THE_ZIP, "has other bytes in its directory"


def _directory(archive: Archive) -> bytes:
    """As a splice would write it. zipfile forgives damage there that uv does not."""
    members = archive.members.values()
    records = b"".join(zip_records.central_record(each, each.header_offset) for each in members)
    return records + zip_records.end_records(len(members), archive.directory_start, len(records))


def _framing(archive: Archive) -> int:
    return archive.source.size - sum(each.compress_size for each in archive.members.values())


def _of_member(ours: Archive, theirs: Archive, name: str) -> str | None:
    one, other = ours.members.get(name), theirs.members.get(name)
    if not (one and other):
        return "is missing" if one else "is not in the reproduced wheel"
    try:
        is_as_it_was = sha256_of_chunks(ours.compressed(one)) == sha256_of_chunks(
            theirs.compressed(other)
        )
        if not is_as_it_was and (
            one.file_size != other.file_size or ours.sha256(one) != theirs.sha256(other)
        ):
            return "has other content"
        if _header(ours, one, one) != _header(theirs, other, one):
            return "has another mode, time or header"
        return None if is_as_it_was or _ends_with_its_stream(theirs, other) else "has stray bytes"
    except BadWheelError as error:
        return f"can't be read: {error.cause}"


def _header(archive: Archive, member: ZipInfo, like: ZipInfo) -> tuple[bytes, ...]:
    """All that is said of a member, apart from where it lies and how much room it takes."""
    placed = copy.copy(member)
    placed.compress_size = like.compress_size
    local = archive.local_header(member, archive.source.read)
    return (
        zip_records.central_record(placed, 0),
        zip_records.local_record(placed, local.extra),
        archive.source.read(member.header_offset, member.header_offset + _UP_TO_THE_CRC),
    )


def _ends_with_its_stream(archive: Archive, member: ZipInfo) -> bool:
    if member.compress_type != ZIP_DEFLATED:
        return False
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    for chunk in filter(None, archive.compressed(member)):
        if inflater.eof:
            return False
        while not inflater.eof and inflater.decompress(chunk, 4 * MIB):
            chunk = inflater.unconsumed_tail
    return inflater.eof and not inflater.unused_data
