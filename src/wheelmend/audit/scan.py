"""The one pass over a wheel's bytes. The checks work from what it gathers."""

import copy
import hashlib
import io
import os
import posixpath
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast
from zipfile import ZIP_DEFLATED, ZipInfo

from wheelmend.binary.elf import dynamic
from wheelmend.binary.elf.dynamic import Dynamic
from wheelmend.binary.elf.symbols import Mention, Symbols, read_symbols
from wheelmend.binary.formats import format_of, read_native_file
from wheelmend.binary.macho_hashes import signature_fault
from wheelmend.binary.native import Format, MalformedBinaryError, Native
from wheelmend.disk import require_room
from wheelmend.errors import BadWheelError
from wheelmend.progress import Advance, Reporter
from wheelmend.threads import ahead, in_parallel
from wheelmend.wheel.archive import Archive
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.revisit import Revisitable
from wheelmend.wheel.source import LocalFile, Source
from wheelmend.wheel.wheel import Wheel
from wheelmend.wheel.zip_records import LocalHeader

WORKERS = min(os.cpu_count() or 1, 4)
MAX_SOURCE = MIB
MAX_SOURCES = 128 * MIB
_BATCH = 4 * MIB
_READS_AHEAD = 4
_IN_MEMORY_UP_TO = 8 * MIB
_LONGEST_LINK_TEXT = 255
_NAME_IN_PYTHON = re.compile(rb"lib[\w+-]{1,100}(?=\.so|[\d.]{0,20}\.dylib)")
_DLL_IN_PYTHON = re.compile(rb"""["'/\\]([\w+.-]{1,100})\.dll""")
_WIDENS_DLL_SEARCH = re.compile(rb"add_dll_directory|(?:Add|Set)DllDirectory")
_USES_PATH = re.compile(rb"""\[["']PATH["']\]""")
_WORD = re.compile(rb"[\w.-]{1,100}")
_OBJECT_FILES = "object files, static libraries and GPU code"
_UNREAD_BY_MAGIC = {
    b"!<arch>\n": _OBJECT_FILES,
    b"\x50\xed\x55\xba": _OBJECT_FILES,  # CUDA's fat binaries
    b"__CLANG_OFFLOAD_BUNDLE__": _OBJECT_FILES,
    b"MTLB": _OBJECT_FILES,
    b"\0asm": "WebAssembly modules",
    b"PK\3\4": "ZIP files inside the wheel",
}


@dataclass(frozen=True, eq=False)
class Binary:
    """An ELF program or library, with the symbols that only this format is read for."""

    path: str
    dynamic: Dynamic
    symbols: Symbols | None
    digest: bytes

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def architecture(self) -> str:
        return self.dynamic.architecture

    @property
    def export_hashes(self) -> Sequence[int]:
        return self.symbols.export_hashes if self.symbols else ()

    @property
    def mentions(self) -> frozenset[Mention]:
        return self.symbols.mentions if self.symbols else frozenset()

    @cached_property
    def is_extension(self) -> bool:
        return hash(f"PyInit_{self.name.partition('.')[0]}") in self.export_hashes

    @property
    def is_program(self) -> bool:
        return not self.dynamic.soname and ".so" not in self.name


@dataclass(slots=True)
class Scanned:
    """What the scan keeps of one member."""

    member: ZipInfo
    header: LocalHeader | None = None
    digest: bytes | None = None
    """By the algorithm asked for. None where the content can't be read."""
    damage: BadWheelError | None = None
    native: Native | None = None
    """Its headers, if it is a program or a library of any format."""
    binary: Binary | None = None
    """More of it, if that format is ELF."""
    signature_faults: dict[str, str] | None = None
    """By processor, why a Mach-O signature does not match."""
    malformed: MalformedBinaryError | None = None
    unread: str = ""
    """What kind of file it is, if it may hold code that the audit does not read."""
    is_script: bool = False
    source: bytes | None = None
    """The content, where it is Python source within the limits."""
    link_text: str = ""
    """The content, where it is short enough to be a symlink's target."""
    named_libraries: tuple[str, ...] = ()
    """The stems of the libraries that Python source names, and so may load ahead of time."""
    dll_search_words: frozenset[str] = frozenset()
    """The words of Python source that adds folders to Windows' search for DLLs."""
    uses_path: bool = False
    """Whether it is Python source that reads or sets the variable PATH."""


def scan(wheel: Wheel, algorithms: dict[str, str], reporter: Reporter) -> dict[str, Scanned]:
    """Reads each member once. `algorithms` has those whose hash is not to be SHA-256."""
    archive = wheel.archive
    with reporter.task(f"audit {wheel.name}", archive.source.size) as advance:
        scanner = _Scanner(wheel, algorithms, advance)
        # The largest first, so that no worker is left alone with one at the end.
        batches = sorted(_batches(archive), key=lambda batch: -sum(m.file_size for m in batch))
        results = in_parallel(scanner.batch, batches, WORKERS)
    found = {scanned.member.filename: scanned for scanned in chain.from_iterable(results)}
    return {path: found[path] for path in archive.members}


def _batches(archive: Archive) -> Iterator[list[ZipInfo]]:
    """Runs of neighbours, since each read of a remote wheel costs a request."""
    batch: list[ZipInfo] = []
    for member in archive.members.values():
        if batch and archive.boundary_after(member) - batch[0].header_offset > _BATCH:
            yield batch
            batch = []
        batch.append(member)
    yield batch


def _sources_to_keep(archive: Archive) -> set[str]:
    """They stay in memory, since it is known only after the scan which of them need parsing."""
    kept, room = set(), MAX_SOURCES
    for path, member in archive.members.items():
        if path.endswith(".py") and member.file_size <= min(MAX_SOURCE, room):
            kept.add(path)
            room -= member.file_size
    return kept


class _Window:
    """One range of a source: in memory if it is short, and else with a short read-ahead."""

    def __init__(self, source: Source, start: int, stop: int) -> None:
        self.label, self.size = source.label, source.size
        self._source, self._start = source, start
        self._data = source.read(start, stop) if stop - start <= _BATCH else None

    def read(self, start: int, stop: int) -> bytes:
        if self._data is None:
            return self._source.read(start, stop)
        return self._data[start - self._start : stop - self._start]

    def stream(self, start: int, stop: int) -> Iterator[bytes]:
        if self._data is not None:
            return iter([self.read(start, stop)])
        # A remote source's own read-ahead is sized for one reader that does not inflate.
        offsets = range(start, stop, _BATCH)
        return ahead(lambda low: self.read(low, min(low + _BATCH, stop)), offsets, _READS_AHEAD)


class _Scanner:
    def __init__(self, wheel: Wheel, algorithms: dict[str, str], advance: Advance) -> None:
        self._wheel, self._algorithms, self._advance = wheel, algorithms, advance
        self._sources = _sources_to_keep(wheel.archive)

    def batch(self, members: list[ZipInfo]) -> list[Scanned]:
        archive = copy.copy(self._wheel.archive)
        start, stop = members[0].header_offset, archive.boundary_after(members[-1])
        archive.source = _Window(archive.source, start, stop)
        results = [Scanned(member) for member in members]
        for scanned in results:
            try:
                scanned.header = archive.local_header(scanned.member, archive.source.read)
                self._read(archive, scanned)
            except BadWheelError as error:
                scanned.damage = error.with_traceback(None)
        self._advance(stop - start)
        return results

    def _can_revisit(self, member: ZipInfo) -> bool:
        """Reading parts of a local file again costs less than writing all of it to disk."""
        is_large = member.compress_type == ZIP_DEFLATED and member.file_size > _IN_MEMORY_UP_TO
        return is_large and isinstance(self._wheel.archive.source, LocalFile)

    def _read(self, archive: Archive, scanned: Scanned) -> None:
        member = scanned.member
        digest = hashlib.new(self._algorithms.get(member.filename, "sha256"))
        revisitable = Revisitable(archive, member) if self._can_revisit(member) else None
        chunks = revisitable.chunks() if revisitable else archive.inflated(member)
        first = next(chunks, b"")
        file_format = format_of(first)
        if file_format is None:
            if member.filename in self._sources:
                scanned.source = first = b"".join([first, *chunks])
            for chunk in chain([first], chunks):
                digest.update(chunk)
            scanned.digest = digest.digest()
            _note_start(scanned, first)
            return

        with cast(BinaryIO, revisitable) or _scratch_file(self._wheel, member) as file:
            for chunk in chain([first], chunks):
                digest.update(chunk)
                if not revisitable:
                    file.write(chunk)
            scanned.digest = digest.digest()
            try:
                if file_format == Format.ELF:
                    _read_elf(scanned, file, scanned.digest)
                else:
                    scanned.native = read_native_file(file_format, file, member.filename)
                    scanned.signature_faults = _signature_faults(scanned.native, file)
            except MalformedBinaryError as error:
                scanned.malformed = error.with_traceback(None)
        if not (scanned.native or scanned.malformed):
            scanned.unread = _OBJECT_FILES


def _note_start(scanned: Scanned, start: bytes) -> None:
    """Keeps what the checks need of a member that is no program or library."""
    scanned.is_script = start.startswith(b"#!")
    if scanned.member.file_size <= _LONGEST_LINK_TEXT:
        scanned.link_text = start.decode(errors="replace").strip()
    if not scanned.member.filename.endswith((".py", ".pth")):
        kinds = (kind for magic, kind in _UNREAD_BY_MAGIC.items() if start.startswith(magic))
        scanned.unread = next(kinds, "")
        return
    names = _NAME_IN_PYTHON.findall(start) if b".so" in start or b".dylib" in start else []
    names += _DLL_IN_PYTHON.findall(start) if b".dll" in start else []
    scanned.named_libraries = tuple(map(bytes.decode, names))
    scanned.uses_path = b"PATH" in start and _USES_PATH.search(start) is not None
    is_hinted = b"dll_dir" in start or b"DllDir" in start
    if is_hinted and _WIDENS_DLL_SEARCH.search(start):
        scanned.dll_search_words = frozenset(map(bytes.decode, _WORD.findall(start.lower())))


def _read_elf(scanned: Scanned, file: BinaryIO, digest: bytes) -> None:
    path = scanned.member.filename
    facts = dynamic.read_file(file, path)
    if facts.architecture not in dynamic.ARCHITECTURES.values() or not facts.as_native():
        return
    # The loader needs no sections, so the file still counts if those are damaged.
    scanned.native, scanned.binary = facts.as_native(), Binary(path, facts, None, digest)
    if facts.is_dynamic:
        scanned.binary = Binary(path, facts, read_symbols(file, path), digest)


def _signature_faults(native: Native | None, file: BinaryIO) -> dict[str, str]:
    faults = {}
    for image in native.images if native else ():
        if image.mach_o and image.mach_o.signature is not None:
            place = image.mach_o.start, image.mach_o.signature
            if fault := signature_fault(dynamic.ranges_of(file), *place):
                faults[image.processor] = fault
    return faults


def _scratch_file(wheel: Wheel, member: ZipInfo) -> BinaryIO:
    if member.file_size <= _IN_MEMORY_UP_TO:
        return io.BytesIO()
    folder = wheel.work_dir or Path(tempfile.gettempdir())
    require_room(folder, member.file_size, f"reading {member.filename}")
    # It has no name, so not even a killed process leaves it behind.
    return tempfile.TemporaryFile(dir=folder)
