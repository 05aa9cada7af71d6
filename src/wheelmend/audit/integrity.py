"""Checks the ZIP file, and its members against their CRCs and RECORD."""

import posixpath
import struct
from collections import defaultdict
from collections.abc import Iterator
from zipfile import ZIP_STORED, ZipInfo

from wheelmend.audit import mends
from wheelmend.audit.findings import Check, Finding, Severity
from wheelmend.audit.scan import Scanned
from wheelmend.audit.subject import Subject
from wheelmend.binary.elf.search import bare_name, is_library_name
from wheelmend.errors import BadWheelError, LimitError
from wheelmend.spelling import some
from wheelmend.wheel import zip_records
from wheelmend.wheel.archive import UNLISTED_BYTES
from wheelmend.wheel.directory import BACKSLASH, Fault
from wheelmend.wheel.record import Row, encode_digest
from wheelmend.wheel.wheel import RECORD_ALGORITHMS, Wheel
from wheelmend.wheel.zip_records import LocalHeader

_ZIP64, _IN_ZIP64 = 1, 0xFFFFFFFF
_LONGEST_DESCRIPTOR = 24
_HARMLESS = "needless ZIP64 extra"
_CONSEQUENCES = {
    _HARMLESS: "uv and PyPI accept it",
    BACKSLASH: "a wheel's folders are separated by slashes, and installers differ on this",
}


def record_algorithms(wheel: Wheel) -> dict[str, str]:
    """The hash algorithm that RECORD names for each member, if it is a usable one."""
    try:
        rows = wheel.record.rows.values()
    except BadWheelError:
        return {}
    return {row.path: name for row in rows if (name := _algorithm(row)) in RECORD_ALGORITHMS}


def _algorithm(row: Row) -> str:
    return row.hash.partition("=")[0]


def corrupt_members(subject: Subject) -> Iterator[Finding]:
    """Finds members whose content can't be read."""
    for path, scanned in subject.members.items():
        if damage := scanned.damage:
            check = Check.UNREADABLE if isinstance(damage, LimitError) else Check.CORRUPT_MEMBER
            yield Finding(check, Severity.ERROR, path, str(damage))


def record(subject: Subject) -> Iterator[Finding]:
    """Finds wrong, missing and stray rows in RECORD."""
    wheel = subject.wheel
    own_path = f"{wheel.dist_info}/RECORD"

    def finding(path: str, message: str, severity: Severity = Severity.ERROR) -> Finding:
        return Finding(Check.RECORD, severity, path, message, (mends.REPAIR,))

    try:
        rows = wheel.record.rows
    except BadWheelError as error:
        yield finding(own_path, error.cause)
        return
    for path in wheel.files():
        unhashed = path in (own_path, f"{own_path}.jws", f"{own_path}.p7s")
        if not unhashed and (problem := _mismatch(subject.members[path], rows.get(path))):
            yield finding(path, problem)
    for path in rows:
        if path not in wheel and f"{path}/" not in wheel:
            yield finding(path, "is in RECORD, but not in the wheel")
    if own_path not in rows:
        yield finding(own_path, "does not list itself", Severity.WARNING)


def _mismatch(scanned: Scanned, row: Row | None) -> str | None:
    if row is None:
        return "is not in RECORD"
    algorithm, size = _algorithm(row), scanned.member.file_size
    if algorithm not in RECORD_ALGORITHMS:
        return f"has no usable hash in RECORD ({row.hash[:80] or 'none'})"
    actual = scanned.digest and f"{algorithm}={encode_digest(scanned.digest)}"
    if actual and actual != row.hash.rstrip("="):
        return f"hashes to {actual}, but RECORD has {row.hash[:200]}"
    if row.size not in ("", str(size)):
        return f"has {size} bytes, but RECORD has {row.size[:80]}"
    return None


def zip_structure(subject: Subject) -> Iterator[Finding]:
    """Finds what uv or PyPI rejects in a ZIP file."""
    members_by_problem: dict[str, list[str]] = defaultdict(list)
    for problem, member in _faults(subject):
        members_by_problem[problem].append(member)
    for problem, members in members_by_problem.items():
        where = f" ({some(members, 3)})" if members[0] else ""
        verdict = _CONSEQUENCES.get(problem, "uv or PyPI rejects this")
        yield Finding(
            Check.ZIP_STRUCTURE,
            Severity.NOTE if problem == _HARMLESS else Severity.ERROR,
            members[0] if len(members) == 1 else "",
            f"{problem}{where}: {verdict}",
            (mends.REPAIR,),
        )


def _faults(subject: Subject) -> Iterator[Fault]:
    """Finds ZIP faults in the headers that the scan kept, so a remote wheel is fetched once."""
    archive = subject.wheel.archive
    yield from archive.directory_faults
    if next(iter(archive.members.values())).header_offset:
        yield Fault(UNLISTED_BYTES)
    for path, scanned in subject.members.items():
        member, header = scanned.member, scanned.header
        if header is None:
            continue
        if problem := zip_records.local_fault(header, member):
            yield Fault(_HARMLESS if _has_harmless_zip64(header, member) else problem, path)
        stop = member.header_offset + header.length + member.compress_size
        allowed = _LONGEST_DESCRIPTOR if header.flags & zip_records.FLAG_DESCRIPTOR else 0
        if archive.boundary_after(member) - stop > allowed:
            yield Fault(UNLISTED_BYTES)


def _has_harmless_zip64(header: LocalHeader, member: ZipInfo) -> bool:
    """Whether the header's only oddity is one of the three forms that uv and PyPI both accept."""
    fields, rest = zip_records.split_extra(header.extra)
    size, packed = member.file_size, member.compress_size
    accepted = [([b""], size), ([struct.pack("<QQ", size, packed)], size)]
    if member.compress_type == ZIP_STORED:
        accepted.append(([struct.pack("<Q", size)], _IN_ZIP64))
    zip64 = [data for kind, data in fields if kind == _ZIP64]
    without = header._replace(extra=b"", size=size)
    return (zip64, header.size) in accepted and not (
        rest or zip_records.local_fault(without, member)
    )


def symlinks(subject: Subject) -> Iterator[Finding]:
    """Finds symlinks, which installers turn into text files."""
    by_bare_path = {
        posixpath.join(posixpath.dirname(binary.path), bare_name(binary.path)): binary
        for binary in subject.binaries
    }
    for path, scanned in subject.members.items():
        text = scanned.link_text
        if subject.wheel.is_symlink(path):
            message = (
                f"is a symlink entry, which pip and uv install as a text file holding {text!r}"
            )
        elif is_library_name(path) and text != bare_name(text) == bare_name(path):
            message = f"was a symlink, and is now a text file holding {text!r}"
        else:
            continue
        is_bare_name = path in by_bare_path and bare_name(text) == bare_name(path)
        fixes = mends.alias(by_bare_path[path], subject.binaries) if is_bare_name else ()
        yield Finding(Check.SYMLINK, Severity.ERROR, path, message, fixes)
