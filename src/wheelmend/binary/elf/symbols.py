"""What an ELF file imports and exports, and which libraries its code may open by name.

pyelftools builds an object for each symbol, which takes seconds on one of torch's libraries.
"""

import io
import re
import struct
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from wheelmend.binary.elf.dynamic import MalformedElfError

MAX_TABLE = 256 << 20
_MAX_NAME = 1 << 16
_MAX_VERSIONS = 1 << 15
_MAX_MENTIONS = 10_000
_CHUNK = 4 << 20
_LONGEST_FILE_NAME = 255

_PROGBITS, _NOTE, _DYNSYM, _VERNEED, _VERSYM = 1, 7, 11, 0x6FFFFFFE, 0x6FFFFFFF
_LOCAL, _GLOBAL = 0, 1
_X86_ISA_NEEDED = struct.pack("<II", 0xC0008002, 4)
_DATA_SECTIONS = (".rodata", ".lrodata", ".data")
# Starts with a literal, so that the search runs at the speed of memchr.
_SUFFIX = re.compile(rb"\.so(?:\.(?:\d{1,9}|%[dus])){0,4}\.?\0")
_VERSION_FORMAT = re.compile(rb"%s\.%[du]\.%[du](?:\.%[du])?\0")
_REVERSED_STEM = re.compile(rb"[\w+.-]*")


class Version(NamedTuple):
    """A symbol version, such as GLIBC_2.28, and the library that has to provide it."""

    library: str
    name: str


class Mention(NamedTuple):
    """A library's file name among a file's strings."""

    name: str
    alone: bool
    """False at the end of a longer string, which the linker may have merged with it."""


@dataclass(frozen=True)
class Symbols:
    """The symbols that one ELF file imports and exports."""

    imports: dict[str, Version | None]
    """Without the weak ones, which may stay undefined."""
    export_hashes: "array[int]"
    """Python's `hash` of each name: the names themselves run to hundreds of megabytes."""
    versions: tuple[Version, ...]
    """Those that it asks of other libraries."""
    mentions: frozenset[Mention]
    """Empty unless it imports dlopen."""
    formats_versions: bool
    """Whether it also holds a format such as `%s.%d.%d`, to append a version to a name."""
    x86_level: int
    """The x86-64 level that the linker marked as needed; 1 is the baseline."""


class _Section(NamedTuple):
    name: int
    kind: int
    offset: int
    size: int
    link: int
    info: int


def read_symbols(file: BinaryIO, label: str) -> Symbols | None:
    """Reads the symbols of a file that `dynamic.read_file` accepts.

    None if no section holds them.
    """
    return _Reader(file, label).symbols()


class _Reader:
    def __init__(self, file: BinaryIO, label: str) -> None:
        self._file, self._label = file, label
        self._size = file.seek(0, io.SEEK_END)
        ident = self._bytes(0, 6)
        self._is_32_bits = ident[4] == 1
        self._order = "<" if ident[5] == 1 else ">"
        # Names may overlap, so a small table could spell gigabytes.
        self._name_budget = 8 * min(self._size, MAX_TABLE) + _MAX_NAME

        header = self._layout("32xI10xHHH", "40xQ10xHHH")
        start, entry_size, count, self._names_index = header.unpack(self._bytes(0, header.size))
        entry = self._layout("II8xIIII8x", "II16xQQII16x")
        self._require(not count or entry_size == entry.size, "its section headers are misshapen")
        table = self._bytes(start, count * entry.size) if count else b""
        self._sections = [_Section(*fields) for fields in entry.iter_unpack(table)]

    def _require(self, holds: object, problem: str) -> None:
        if not holds:
            raise MalformedElfError(self._label, problem)

    def _layout(self, for_32_bits: str, for_64_bits: str) -> struct.Struct:
        return struct.Struct(self._order + (for_32_bits if self._is_32_bits else for_64_bits))

    def _bytes(self, start: int, size: int) -> bytes:
        self._require(start + size <= self._size, "a section lies past the end of the file")
        self._require(size <= MAX_TABLE, f"a table is past the limit of {MAX_TABLE >> 20} MiB")
        self._file.seek(start)
        return self._file.read(size)

    def _content(self, section: _Section) -> bytes:
        return self._bytes(section.offset, section.size)

    def _first(self, kind: int) -> _Section | None:
        return next((section for section in self._sections if section.kind == kind), None)

    def _strings(self, index: int) -> bytes:
        self._require(index < len(self._sections), "a section has no string table")
        return self._content(self._sections[index])

    def _name(self, strings: bytes, start: int) -> str:
        stop = strings.find(b"\0", start)
        self._name_budget -= stop - start
        if stop < 0 or self._name_budget < 0:
            raise MalformedElfError(self._label, "its names do not fit their string table")
        return strings[start:stop].decode(errors="backslashreplace")

    def symbols(self) -> Symbols | None:
        table = self._first(_DYNSYM)
        if table is None:
            return None
        entry = self._layout("I8xBxH", "IBxH16x")
        self._require(table.size % entry.size == 0, "its symbol table is misshapen")
        strings = self._strings(table.link)
        versions = self._needed_versions(strings)
        version_table = self._first(_VERSYM)
        version_numbers = self._content(version_table) if version_table else b""
        imports: dict[str, Version | None] = {}
        exports = array("q")
        for index, (name, info, section) in enumerate(entry.iter_unpack(self._content(table))):
            binding = info >> 4
            if section and binding != _LOCAL:
                exports.append(hash(self._name(strings, name)))
            elif name and binding == _GLOBAL:
                field = version_numbers[2 * index : 2 * index + 2].ljust(2, b"\0")
                [number] = struct.unpack(f"{self._order}H", field)
                imports[self._name(strings, name)] = versions.get(number & 0x7FFF)
        mentions, formats_versions = self._mentions(
            opens="dlopen" in imports or "dlmopen" in imports
        )
        needed = tuple(versions.values())
        return Symbols(imports, exports, needed, mentions, formats_versions, self._x86_level())

    def _needed_versions(self, strings: bytes) -> dict[int, Version]:
        section = self._first(_VERNEED)
        if section is None:
            return {}
        data = self._content(section)
        steps = iter(range(_MAX_VERSIONS))

        def chain(start: int, layout: str) -> Iterator[tuple[int, int, int]]:
            while True:
                fits = start + 16 <= len(data) and next(steps, None) is not None
                self._require(fits, "its table of symbol versions is misshapen")
                first, second, to_next = struct.unpack_from(self._order + layout, data, start)
                yield start, first, second
                if not to_next:
                    return
                start += to_next

        return {
            number & 0x7FFF: Version(self._name(strings, library), self._name(strings, name))
            for start, library, to_versions in (chain(0, "4xIII") if data else ())
            for _, number, name in chain(start + to_versions, "6xHII")
        }

    def _named(self, kind: int, prefixes: tuple[str, ...]) -> list[_Section]:
        names = self._strings(self._names_index)
        wanted = tuple(prefix.encode() for prefix in prefixes)
        found = [s for s in self._sections if s.kind == kind and names.startswith(wanted, s.name)]
        self._require(sum(s.size for s in found) <= self._size, "its sections overlap")
        return sorted(found, key=lambda section: section.offset)  # Going back may be slow.

    def _mentions(self, *, opens: bool) -> tuple[frozenset[Mention], bool]:
        found: set[Mention] = set()
        formats_versions = False
        margin = _LONGEST_FILE_NAME + 1
        for section in self._named(_PROGBITS, _DATA_SECTIONS) if opens else ():
            for start in range(0, section.size, _CHUNK):
                before = min(start, margin)
                size = min(before + _CHUNK + margin, section.size - start + before)
                data = self._bytes(section.offset + start - before, size)
                formats_versions |= _VERSION_FORMAT.search(data) is not None
                for suffix in _SUFFIX.finditer(data, before):
                    if suffix.start() < before + _CHUNK and len(found) < _MAX_MENTIONS:
                        found.add(_mention(data, suffix))
        return frozenset(found), formats_versions

    def _x86_level(self) -> int:
        for section in self._named(_NOTE, (".note.gnu.property",)):
            mask = self._content(section).partition(_X86_ISA_NEEDED)[2][:1]
            if mask:
                return max(1, (mask[0] & 0xF).bit_length())
        return 1


def _mention(data: bytes, suffix: re.Match[bytes]) -> Mention:
    before = data[max(0, suffix.start() - _LONGEST_FILE_NAME) : suffix.start()][::-1]
    stem = _REVERSED_STEM.match(before)
    assert stem is not None
    neighbour = before[stem.end() : stem.end() + 1]
    name = (stem[0][::-1] + suffix[0][:-1]).decode()
    return Mention(name, alone=not b" " <= neighbour <= b"~")
