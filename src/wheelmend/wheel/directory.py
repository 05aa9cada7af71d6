"""Finds a ZIP file's central directory, checks it against the limits, and has zipfile read it."""

import io
import re
import struct
import zipfile
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from wheelmend.errors import BadWheelError
from wheelmend.wheel import limits, zip_records
from wheelmend.wheel.compression import UNUSUAL_METHODS
from wheelmend.wheel.source import Source
from wheelmend.wheel.zip_records import END, END64, LOCATOR

TAIL = 512 * 1024
BACKSLASH = "backslash in a name"
UNUSUAL_METHOD = "compression other than deflate"
_PLAIN_NAME = re.compile(r"(?!/|[A-Za-z]:)[^\x00-\x1f\x7f\\\ud800-\udfff]{1,4096}")


class Fault(NamedTuple):
    """Something that uv or PyPI rejects, and that a splice or a repair mends."""

    problem: str
    member: str = ""


class Directory(Struct, frozen=True):
    """A ZIP file's list of members, where it starts, and what is wrong with it."""

    start: int
    members: list[zipfile.ZipInfo]
    faults: list[Fault]


class _End(NamedTuple):
    member_count: int
    start: int
    size: int
    trailing: int
    leading: int
    """Bytes before the ZIP file, which its offsets do not count."""


def corrupt(source: Source, problem: str) -> BadWheelError:
    """The error for a file whose bytes can't be trusted."""
    return BadWheelError(
        f"{source.label} is truncated or corrupt: {problem}.",
        "Fetch it again and compare its SHA-256 with the published one.",
    )


def read_directory(source: Source) -> Directory:
    """Reads only the end of the file. Raises BadWheelError if it is unsound or too large."""
    limits.require_within(limits.MAX_WHEEL, source.size, f"The size of {source.label}")
    end = _find_end(source)
    member_count = f"The number of members in {source.label}"
    limits.require_within(limits.MAX_MEMBERS, end.member_count, member_count)
    limits.require_within(limits.MAX_DIRECTORY, end.size, f"The directory size of {source.label}")
    records = source.read(end.start, end.start + end.size)
    # The stated count may lie.
    limits.require_within(
        limits.MAX_MEMBERS, records.count(zip_records.CENTRAL_MAGIC), member_count
    )
    try:
        # With the directory at offset 0, zipfile leaves the members' offsets as they are.
        alone = io.BytesIO(records + zip_records.end_records(zip_records.MAX_COUNT, 0, end.size))
        members = zipfile.ZipFile(alone).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError, struct.error) as error:
        raise corrupt(source, f"its ZIP directory can't be read ({error})") from None

    faults = []
    if end.trailing:
        faults.append(Fault("bytes after the end record"))
    if end.member_count != len(members):
        faults.append(Fault("wrong entry count"))
    for member in members:
        member.filename = _name_of(member, source)
        member.header_offset += end.leading
        if "\\" in member.orig_filename:
            faults.append(Fault(BACKSLASH, member.filename))
        if member.compress_type in UNUSUAL_METHODS:
            faults.append(Fault(UNUSUAL_METHOD, member.filename))
        if member.flag_bits & zip_records.FLAG_ENCRYPTED:
            raise corrupt(source, f"{member.filename} is encrypted")
        if member.header_offset + zip_records.LOCAL.size + member.compress_size > end.start:
            raise corrupt(source, f"{member.filename} lies past the end of the data")
        if member.comment:
            faults.append(Fault("comment on an entry", member.filename))
    return Directory(end.start, members, faults)


def is_safe_name(name: str) -> bool:
    """Whether the name stays inside the wheel, and has no backslash or control character."""
    return _PLAIN_NAME.fullmatch(name) is not None and "/../" not in f"/{name}/"


def _name_of(member: zipfile.ZipInfo, source: Source) -> str:
    name = member.orig_filename
    if not name.isascii():
        # Info-ZIP writes UTF-8 without saying so, and RECORD then has the UTF-8 spelling.
        with suppress(UnicodeDecodeError):
            name = zip_records.raw_name(member).decode()
    path = name.replace("\\", "/")
    if not is_safe_name(path):
        raise BadWheelError(
            f"{source.label} has a member named {name[:200]!r}, which is not a plain path "
            "inside the wheel.",
            "Do not install this wheel; find out how it was built.",
        )
    return path


def _is_stored(source: Source, start: int) -> bool:
    """Whether a ZIP file that starts here lies inside another, which was cut off after it."""
    return source.read(0, min(start, 4)) == zip_records.LOCAL_MAGIC


def _find_end(source: Source) -> _End:
    base = max(0, source.size - TAIL)
    tail = source.read(base, source.size)
    position = max(0, len(tail) - END.size + len(zip_records.END_MAGIC))
    while (position := tail.rfind(zip_records.END_MAGIC, 0, position)) >= 0:
        *_, count, size, start, comment_length = END.unpack_from(tail, position)
        trailing = len(tail) - position - END.size - comment_length
        directory_stop = position
        end64 = position - LOCATOR.size - END64.size
        if (
            end64 >= 0
            and tail.startswith(zip_records.END64_MAGIC, end64)
            and tail.startswith(zip_records.LOCATOR_MAGIC, position - LOCATOR.size)
        ):
            *_, count, size, start = END64.unpack_from(tail, end64)
            directory_stop = end64
        leading = base + directory_stop - start - size
        # Any other end record belongs to a ZIP file stored inside this one.
        if leading == 0 or (leading > 0 and not trailing and not _is_stored(source, leading)):
            return _End(count, start + leading, size, trailing, leading)
    raise corrupt(source, "it has no ZIP end record")
