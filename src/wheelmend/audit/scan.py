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
from typing import BinaryIO, Literal
from zipfile import ZipInfo

from wheelmend.binary.elf import dynamic
from wheelmend.binary.elf.dynamic import Dynamic, MalformedElfError
from wheelmend.binary.elf.symbols import Mention, Symbols, read_symbols
from wheelmend.disk import require_room
from wheelmend.errors import BadWheelError
from wheelmend.progress import Advance, Reporter
from wheelmend.threads import ahead, in_parallel
from wheelmend.wheel.archive import Archive
from wheelmend.wheel.limits import MIB
from wheelmend.wheel.source import Source
from wheelmend.wheel.wheel import Wheel
from wheelmend.wheel.zip_records import LocalHeader

WORKERS = min(os.cpu_count() or 1, 4)
_BATCH = 4 * MIB
_READS_AHEAD = 4
_IN_MEMORY_UP_TO = 8 * MIB
_LONGEST_LINK_TEXT = 255
_CPUS = {machine for machine, _, _ in dynamic.ARCHITECTURES}
_NAME_IN_PYTHON = re.compile(rb"lib[\w+-]{1,100}\.so")


@dataclass(frozen=True, eq=False)
class Binary:
    """A program or a library for a CPU. GPU code and object files are only data."""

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
    member: ZipInfo
    header: LocalHeader | None = None
    digest: bytes | None = None
    """By the algorithm asked for. None where the content can't be read."""
    damage: BadWheelError | None = None
    binary: Binary | None = None
    malformed: MalformedElfError | None = None
    link_text: str = ""
    """The content, where it is short enough to be a symlink's target."""
    named_libraries: tuple[str, ...] = ()
    """Bare library names in Python source, which may load them ahead of time."""


def scan(wheel: Wheel, algorithms: dict[str, str], reporter: Reporter) -> dict[str, Scanned]:
    """`algorithms` has the members to be hashed with another than SHA-256."""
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

    def _read(self, archive: Archive, scanned: Scanned) -> None:
        member = scanned.member
        digest = hashlib.new(self._algorithms.get(member.filename, "sha256"))
        chunks = archive.inflated(member)
        first = next(chunks, b"")
        if not _is_binary(first):
            for chunk in chain([first], chunks):
                digest.update(chunk)
            scanned.digest = digest.digest()
            if member.file_size <= _LONGEST_LINK_TEXT:
                scanned.link_text = first.decode(errors="replace").strip()
            if member.filename.endswith(".py") and b".so" in first:
                scanned.named_libraries = tuple(map(bytes.decode, _NAME_IN_PYTHON.findall(first)))
            return

        with _scratch_file(self._wheel, member) as file:
            for chunk in chain([first], chunks):
                digest.update(chunk)
                file.write(chunk)
            scanned.digest = digest.digest()
            symbols = facts = None
            try:
                facts = dynamic.read_file(file, member.filename)
                symbols = read_symbols(file, member.filename) if facts.is_dynamic else None
            except MalformedElfError as error:
                scanned.malformed = error.with_traceback(None)
            if facts and facts.architecture in dynamic.ARCHITECTURES.values():
                scanned.binary = Binary(member.filename, facts, symbols, scanned.digest)


def _scratch_file(wheel: Wheel, member: ZipInfo) -> BinaryIO:
    if member.file_size <= _IN_MEMORY_UP_TO:
        return io.BytesIO()
    folder = wheel.work_dir or Path(tempfile.gettempdir())
    require_room(folder, member.file_size, f"reading {member.filename}")
    # It has no name, so not even a killed process leaves it behind.
    return tempfile.TemporaryFile(dir=folder)


def _is_binary(start: bytes) -> bool:
    if not start.startswith(dynamic.MAGIC):
        return False
    order: Literal["little", "big"] = "big" if start[5:6] == b"\2" else "little"
    file_type, machine = (int.from_bytes(start[at : at + 2], order) for at in (16, 18))
    return file_type in (dynamic.ET_EXEC, dynamic.ET_DYN) and machine in _CPUS
