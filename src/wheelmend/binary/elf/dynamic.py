"""What the dynamic loader sees in an ELF file.

Like the loader, this reads program headers only. pyelftools starts from the section headers at
the file's end, which would cost a stream one more pass.
"""

import io
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import BinaryIO, NamedTuple

from wheelmend.binary.elf.stream import Rewindable
from wheelmend.binary.native import (
    MAX_NAMES,
    Format,
    Image,
    MalformedBinaryError,
    Native,
    Read,
    largest_page,
)

MAGIC = b"\x7fELF"
ET_EXEC, ET_DYN = 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_GNU_STACK = 1, 2, 3, 0x6474E551
PF_X, PF_W, PF_R = 1, 2, 4
DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 5, 10, 14, 15, 29
DT_FLAGS_1, DF_1_PIE = 0x6FFFFFFB, 0x8000000
EM_X86_64, EM_AARCH64 = 62, 183

_SMALLEST_PAGE = 4096
_MAX_DYNAMIC = 1 << 20
_MAX_STRING = 1 << 16
_GPU_CODE = ("machine 190", "machine 205", "machine 224")  # CUDA, Intel and AMD.
# By machine, bits and byte order; spelled as in a wheel's platform tag.
ARCHITECTURES = {
    (3, 32, "<"): "i686",
    (21, 64, "<"): "ppc64le",
    (21, 64, ">"): "ppc64",
    (22, 64, ">"): "s390x",
    (40, 32, "<"): "armv7l",
    (EM_X86_64, 64, "<"): "x86_64",
    (EM_AARCH64, 64, "<"): "aarch64",
    (243, 64, "<"): "riscv64",
    (258, 64, "<"): "loongarch64",
}


class MalformedElfError(MalformedBinaryError):
    """An ELF file is cut off or damaged."""

    def __init__(self, label: str, problem: str) -> None:
        super().__init__(label, Format.ELF, problem)


@dataclass(frozen=True)
class Dynamic:
    """The headers of an ELF file that decide whether it loads, and with what."""

    architecture: str
    """As in a platform tag, or `machine N` for any other, such as a GPU's."""
    bits: int
    file_type: int
    """ET_DYN, ET_EXEC, or another `e_type`."""
    executable_stack: bool | None
    """None without a PT_GNU_STACK header, which glibc on x86 takes as a request for one."""
    is_dynamic: bool = False
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: str | None = None
    runpath: str | None = None
    can_start: bool = False
    """Whether the kernel can run it as a program."""
    largest_page: int | None = field(default=None, compare=False)
    """The largest page size that maps its segments. An edit may move them."""

    @property
    def search_path(self) -> tuple[str, ...]:
        """The folders that the loader searches: those of RUNPATH if there is one, else RPATH."""
        path = self.rpath if self.runpath is None else self.runpath
        return tuple(path.split(":")) if path else ()

    def as_native(self) -> Native | None:
        """The same facts in the form that all formats share; None for object files and GPU code."""
        if self.file_type not in (ET_EXEC, ET_DYN) or self.architecture in _GPU_CODE:
            return None
        image = Image(
            "Linux",
            self.architecture,
            is_program=self.can_start and not self.soname,
            own_name=self.soname,
            needed=self.needed,
            search_path=self.search_path,
            largest_page=self.largest_page,
        )
        return Native(Format.ELF, (image,))


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int
    alignment: int


def architecture_of(platform: str) -> str | None:
    """The processor of a Linux platform tag, or of several joined by dots; None if unclear."""
    tags = [tag for tag in platform.split(".") if "linux" in tag]
    found = {name for name in ARCHITECTURES.values() for tag in tags if tag.endswith(f"_{name}")}
    return found.pop() if len(found) == 1 else None


def ranges_of(file: BinaryIO) -> Read:
    """Reads an open file by ranges."""

    def read(start: int, stop: int) -> bytes:
        file.seek(start)
        return file.read(stop - start)

    return read


def read_ranges(read: Read, size: int, label: str) -> Dynamic:
    """Reads the headers. Raises MalformedElfError if they are cut off or damaged."""
    return _Parser(read, size, label).parse()


def read_file(file: BinaryIO, label: str) -> Dynamic:
    """Does what `read_ranges` does, for an open file."""
    return read_ranges(ranges_of(file), file.seek(0, io.SEEK_END), label)


def read_stream(open_chunks: Callable[[], Iterator[bytes]], size: int, label: str) -> Dynamic:
    """Reads the headers from a stream, in bounded memory.

    It stops once it has what it needs, and rarely opens the stream twice.
    """
    return read_ranges(Rewindable(open_chunks).read, size, label)


class _Parser:
    def __init__(self, read: Read, size: int, label: str) -> None:
        self._read, self._size, self._label = read, size, label
        ident = read(0, min(size, 6))
        self._require(ident.startswith(MAGIC), "it does not start with the ELF magic number")
        self._require(set(ident[4:]) <= {1, 2} and size > 6, "unknown class or byte order")
        self._bits = 32 * ident[4]
        self._order = "<" if ident[5] == 1 else ">"

    def _require(self, holds: object, problem: str) -> None:
        if not holds:
            raise MalformedElfError(self._label, problem)

    def _bytes(self, start: int, size: int, what: str) -> bytes:
        data = self._read(start, start + size) if size and start + size <= self._size else b""
        self._require(len(data) == size, f"{what} lies past the end of the file")
        return data

    def _layout(self, for_32_bits: str, for_64_bits: str) -> struct.Struct:
        return struct.Struct(self._order + (for_32_bits if self._bits == 32 else for_64_bits))

    def parse(self) -> Dynamic:
        layout = self._layout("16xHH8xI10xHH6x", "16xHH12xQ14xHH6x")
        file_type, machine, *table = layout.unpack(self._bytes(0, layout.size, "its header"))
        segments = self._segments(*table)
        last_of_kind = {segment.kind: segment for segment in segments}
        stack, dynamic = last_of_kind.get(PT_GNU_STACK), last_of_kind.get(PT_DYNAMIC)
        loads = [each for each in segments if each.kind == PT_LOAD]
        # glibc before 2.35 also wants the stated alignment to be a multiple of the page size.
        offsets = [each for load in loads for each in (load.address - load.offset, load.alignment)]
        found = Dynamic(
            ARCHITECTURES.get((machine, self._bits, self._order), f"machine {machine}"),
            self._bits,
            file_type,
            None if stack is None else bool(stack.flags & PF_X),
            can_start=file_type == ET_EXEC,
            largest_page=largest_page(offsets),
        )
        # A file of debug information keeps the header and drops the content.
        if dynamic is None or not dynamic.size:
            return found if dynamic is None else replace(found, can_start=False, largest_page=None)
        self._require(
            (machine, self._bits, self._order) not in ARCHITECTURES
            or not any((load.address - load.offset) % _SMALLEST_PAGE for load in loads),
            "a segment's address and offset are not aligned alike",
        )
        entries = self._entries(dynamic, loads)
        is_pie = PT_INTERP in last_of_kind or bool(dict(entries).get(DT_FLAGS_1, 0) & DF_1_PIE)
        names = self._names(entries, loads)
        last = dict(names)
        return replace(
            found,
            is_dynamic=True,
            can_start=found.can_start or is_pie,
            soname=last.get(DT_SONAME),
            needed=tuple(name for tag, name in names if tag == DT_NEEDED),
            rpath=last.get(DT_RPATH),
            runpath=last.get(DT_RUNPATH),
        )

    def _segments(self, start: int, entry_size: int, count: int) -> list[_Segment]:
        layout = self._layout("III4xI4xII", "IIQQ8xQ8xQ")
        self._require(not count or entry_size == layout.size, "its program headers are misshapen")
        segments: list[_Segment] = []
        for fields in layout.iter_unpack(
            self._bytes(start, count * entry_size, "a program header")
        ):
            if self._bits == 32:
                fields = (fields[0], fields[4], *fields[1:4], fields[5])
            segment = _Segment(*fields)
            self._require(
                not (segment.kind and segment.size) or segment.offset + segment.size <= self._size,
                f"segment {len(segments)} lies past the end of the file",
            )
            segments.append(segment)
        return segments

    def _entries(self, dynamic: _Segment, loads: list[_Segment]) -> list[tuple[int, int]]:
        layout = self._layout("iI", "qQ")
        size = min(dynamic.size, _MAX_DYNAMIC) // layout.size * layout.size
        start = self._offset_of(dynamic.address, size, loads, "its dynamic section")
        entries = []
        for tag, value in layout.iter_unpack(self._bytes(start, size, "its dynamic section")):
            if not tag:
                break
            entries.append((tag, value))
        return entries

    def _names(
        self, entries: list[tuple[int, int]], loads: list[_Segment]
    ) -> list[tuple[int, str]]:
        named = [
            each for each in entries if each[0] in (DT_NEEDED, DT_SONAME, DT_RPATH, DT_RUNPATH)
        ]
        if not named:
            return []
        self._require(len(named) <= MAX_NAMES, f"it names over {MAX_NAMES:,} libraries")
        values = dict(entries)
        self._require(DT_STRTAB in values and DT_STRSZ in values, "it has no string table")
        table = self._offset_of(values[DT_STRTAB], values[DT_STRSZ], loads, "its string table")
        strings = {}
        for index in sorted({index for _, index in named}):  # In order, so as not to rewind.
            length = max(0, min(_MAX_STRING, values[DT_STRSZ] - index))
            text, terminator, _ = self._bytes(table + index, length, "a name").partition(b"\0")
            self._require(terminator, "a name lies outside its string table")
            strings[index] = text.decode(errors="backslashreplace")
        return [(tag, strings[index]) for tag, index in named]

    def _offset_of(self, address: int, size: int, loads: list[_Segment], what: str) -> int:
        """The table may run on into the next segment, as some versions of patchelf leave it."""
        for load in reversed(loads):
            if load.address <= address < load.address + load.size:
                offset = load.offset + address - load.address
                self._require(offset + size <= self._size, f"{what} lies past the end of the file")
                return offset
        raise MalformedElfError(self._label, f"{what} lies outside its segments")
