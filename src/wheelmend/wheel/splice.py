"""Writes an edited wheel around the compressed bytes of the old one, in one pass."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from zipfile import ZipInfo

from wheelmend.progress import SILENT, Reporter
from wheelmend.wheel import zip_records
from wheelmend.wheel.archive import UNLISTED_BYTES, Archive
from wheelmend.wheel.directory import UNUSUAL_METHOD, Fault
from wheelmend.wheel.head_start import HeadStart
from wheelmend.wheel.payloads import Payload, Payloads, prepare
from wheelmend.wheel.segments import Segments
from wheelmend.wheel.source import Source
from wheelmend.wheel.tape import Sink, Tape
from wheelmend.wheel.wheel import Wheel


@dataclass(frozen=True)
class Spliced:
    """The new file, both hashes, and the ZIP faults that were mended on the way."""

    segments: Segments
    old_sha256: str
    sha256: str
    mended: tuple[Fault, ...] = ()


def splice(
    wheel: Wheel,
    sinks: Sequence[Sink] = (),
    reporter: Reporter = SILENT,
    head_start: HeadStart | None = None,
) -> Spliced:
    """Writes the edited wheel to each sink, copying unchanged members still compressed.

    A wheel without edits comes out exactly as it went in.
    """
    archive = wheel.archive
    if not wheel.edited:
        return verbatim(archive.source, sinks, reporter, head_start)
    payloads = prepare(wheel)
    with (
        reporter.task(f"splice {wheel.name}", archive.source.size) as advance,
        Tape(archive.source, sinks, advance, head_start) as tape,
    ):
        mended = _write_archive(archive, payloads, tape)
        # Only a repair compresses a member anew, and it says so itself.
        faults = [fault for fault in archive.directory_faults if fault.problem != UNUSUAL_METHOD]
        return Spliced(*tape.finish(), (*faults, *mended))


def verbatim(
    source: Source,
    sinks: Sequence[Sink] = (),
    reporter: Reporter = SILENT,
    head_start: HeadStart | None = None,
) -> Spliced:
    """Hashes a file and hands it to each sink unchanged."""
    with (
        reporter.task(f"hash {source.label}", source.size) as advance,
        Tape(source, sinks, advance, head_start) as tape,
    ):
        tape.keep(0, source.size)
        return Spliced(*tape.finish())


def describe_mended(faults: Iterable[Fault]) -> tuple[str, ...]:
    """One line for each kind of fault that a splice mended."""
    counts = Counter(fault.problem for fault in faults)
    return tuple(f"mend ZIP structure: {problem} ({count:,}×)" for problem, count in counts.items())


def structure_faults(archive: Archive) -> list[Fault]:
    """Lists the ZIP faults that a splice would mend.

    It reads the whole file once, and inflates nothing.
    """
    faults = list(archive.directory_faults)
    with Tape(archive.source, (), lambda _: None) as tape:
        for _ in _walk(archive, tape, faults):
            pass
    return faults


def _walk(
    archive: Archive, tape: Tape, faults: list[Fault]
) -> Iterator[tuple[ZipInfo, zip_records.LocalHeader, str | None]]:
    expected = 0
    longest_descriptor = 0
    for member in archive.members.values():
        if member.header_offset - expected > longest_descriptor:
            faults.append(Fault(UNLISTED_BYTES))
        header = archive.local_header(member, tape.peek)
        if problem := zip_records.local_fault(header, member):
            faults.append(Fault(problem, member.filename))
        yield member, header, problem
        expected = member.header_offset + header.length + member.compress_size
        longest_descriptor = 24 if header.flags & zip_records.FLAG_DESCRIPTOR else 0
    if archive.directory_start - expected > longest_descriptor:
        faults.append(Fault(UNLISTED_BYTES))


def _write_archive(archive: Archive, payloads: Payloads, tape: Tape) -> list[Fault]:
    directory = bytearray()
    mended: list[Fault] = []

    def write_new(payload: Payload) -> None:
        assert payload.data is not None
        directory.extend(zip_records.central_record(payload.member, tape.position))
        tape.write(zip_records.local_record(payload.member, b""))
        tape.write(payload.data)

    for member, header, problem in _walk(archive, tape, mended):
        payload = payloads.in_place.get(member.filename)
        if payload is None:
            continue
        if payload.data is not None:
            write_new(payload)
            continue
        if problem == zip_records.HEADER_DIFFERS:
            archive.sha256(member)  # Proves that it is the directory that tells the truth.
        directory.extend(zip_records.central_record(payload.member, tape.position))
        start = member.header_offset
        data_start = start + header.length
        if problem or payload.member is not member or header.name != member.filename.encode():
            tape.write(zip_records.local_record(payload.member, header.extra))
            start = data_start
        tape.keep(start, data_start + member.compress_size)

    for payload in payloads.appended:
        write_new(payload)
    count = len(payloads.in_place) + len(payloads.appended)
    tape.write(bytes(directory) + zip_records.end_records(count, tape.position, len(directory)))
    return mended
