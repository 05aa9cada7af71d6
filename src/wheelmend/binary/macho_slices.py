"""The load commands of a Mach-O file, in a form that can be edited without the rest of it."""

import io
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from macholib import mach_o
from macholib.MachO import MachOHeader
from macholib.ptypes import sizeof

from wheelmend.binary.macho_hashes import signature_fault
from wheelmend.binary.native import Format, MalformedBinaryError, Read

_LIBRARIES = (
    mach_o.LC_LOAD_DYLIB,
    mach_o.LC_LOAD_WEAK_DYLIB,
    mach_o.LC_REEXPORT_DYLIB,
    mach_o.LC_LOAD_UPWARD_DYLIB,
    mach_o.LC_LAZY_LOAD_DYLIB,
)
_SEGMENTS = (mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64)
_PREFIX = sizeof(mach_o.load_command)
_SIGNATURE_COMMAND = _PREFIX + sizeof(mach_o.linkedit_data_command)
_LARGEST_ALIGNMENT = 16
_MOST_BLOBS = 64
_DIRECTORY_SLOT, _RESOURCES_SLOT, _ENTITLEMENT_SLOTS = 0, 3, {5, 7}
_AD_HOC = 0x2

# As macholib has it: the kind and size, the fixed fields, and the text or the sections.
_Command = tuple[Any, Any, Any]


class NoRoomError(Exception):
    """The load commands would run into the code. The argument is the number of bytes too many."""


@dataclass(frozen=True)
class Slice:
    """One processor's part of a file, or all of a thin one."""

    offset: int
    size: int
    head: bytes
    """The header and the load commands, then zeros where they were longer before an edit."""

    def _parse(self) -> Any:
        order = ">" if self.head.startswith(b"\xfe") else "<"
        [magic] = struct.unpack_from(f"{order}I", self.head)
        kind = mach_o.mach_header_64 if magic == mach_o.MH_MAGIC_64 else mach_o.mach_header
        # macholib reads each section too, and is content to find them empty.
        return MachOHeader(None, io.BytesIO(self.head), 0, self.size, magic, kind, order, True)

    @cached_property
    def _parsed(self) -> Any:
        """Never changed: an edit parses the head anew."""
        return self._parse()

    def _commands(self, *kinds: int) -> list[_Command]:
        return [command for command in self._parsed.commands if command[0].cmd in kinds]

    @property
    def search_path(self) -> list[str]:
        """The LC_RPATH folders, in order."""
        return list(map(_text, self._commands(mach_o.LC_RPATH)))

    @property
    def libraries(self) -> list[str]:
        """All that it loads, weak and re-exported ones included."""
        return list(map(_text, self._commands(*_LIBRARIES)))

    @property
    def signature(self) -> range | None:
        """Where the signature lies, from the start of the slice."""
        for _, fields, _ in self._commands(mach_o.LC_CODE_SIGNATURE):
            return range(fields.dataoff, fields.dataoff + fields.datasize)
        return None

    def is_validly_signed(self, read: Read) -> bool:
        """Whether it has a signature that the audit finds no fault with."""
        if not self.signature or self.signature.stop > self.size:
            return False
        place = range(self.offset + self.signature.start, self.offset + self.signature.stop)
        return signature_fault(read, self.offset, place) is None

    def beyond_ad_hoc(self, read: Read) -> Iterator[str]:
        """What its signature holds that a new ad-hoc one would lack."""
        if not self.signature:
            return
        start = self.offset + self.signature.start

        def word(at: int) -> int:
            return int.from_bytes(read(start + at, start + at + 4))

        offsets = {word(12 + 8 * n): word(16 + 8 * n) for n in range(min(word(8), _MOST_BLOBS))}
        if (directory := offsets.get(_DIRECTORY_SLOT)) is not None:
            if not word(directory + 12) & _AD_HOC:
                yield "publisher's signature"
            # The special slots lie backwards from the hashes of the pages.
            hashes, size = directory + word(directory + 16), word(directory + 36) >> 24
            has_slot = word(directory + 24) >= _RESOURCES_SLOT
            if has_slot and word(max(hashes - _RESOURCES_SLOT * size, 0)):
                yield "seal on the bundle's resources"
        if offsets.keys() & _ENTITLEMENT_SLOTS:
            yield "entitlements"

    @property
    def body(self) -> range:
        """What no edit may change: all between the room for load commands and the signature."""
        start = min(self._starts_of_content(), default=self.size)
        return range(start, self.size if self.signature is None else self.signature.start)

    def _starts_of_content(self) -> Iterator[int]:
        for _, segment, sections in self._commands(*_SEGMENTS):
            yield from (each.offset for each in sections if each.offset and each.size)
            if segment.fileoff and segment.filesize:
                yield segment.fileoff

    def obstacle(self) -> str | None:
        """What would make a new signature damage the slice, as a clause."""
        if unknown := {command[0].cmd for command in self._parsed.commands} - {*mach_o.LC_REGISTRY}:
            return f"it has a load command of the unknown kind {min(unknown):#x}"
        ends = [
            segment.fileoff + segment.filesize
            for _, segment, _ in self._commands(*_SEGMENTS)
            if segment.segname.rstrip(b"\0") == b"__LINKEDIT"
        ]
        if ends != [self.size] or (self.signature is not None and self.signature.stop != self.size):
            return "it does not end with its __LINKEDIT segment, or that not with the signature"
        if self._parsed.low_offset > self.body.start:  # macholib writes zeros up to there.
            return "its first section is of an unusual kind"
        return None

    def with_search_path(self, folders: Sequence[str]) -> Self:
        """A copy with these LC_RPATH commands in place of all others."""
        if list(folders) == self.search_path:
            return self
        parsed = self._parse()
        parsed.commands = [each for each in parsed.commands if each[0].cmd != mach_o.LC_RPATH]
        for folder in folders:
            prefix = mach_o.load_command(cmd=mach_o.LC_RPATH, _endian_=parsed.endian)
            fields = mach_o.rpath_command(_endian_=parsed.endian)
            fields.path = _PREFIX + sizeof(fields)
            parsed.commands.append(_with_text((prefix, fields, b""), folder))
        return self._written(parsed)

    def with_replaced(self, old: str, new: str) -> Self:
        """A copy that loads `new` wherever this one loads `old`."""
        if old not in self.libraries or old == new:
            return self
        parsed = self._parse()
        parsed.commands = [
            _with_text(each, new) if each[0].cmd in _LIBRARIES and _text(each) == old else each
            for each in parsed.commands
        ]
        return self._written(parsed)

    def require_room(self, growth: int = 0) -> None:
        """Raises NoRoomError unless the load commands can grow so, and hold a signature's too."""
        signing = _SIGNATURE_COMMAND if self.signature is None else 0
        if (excess := self._parsed.total_size + growth + signing - self._parsed.low_offset) > 0:
            raise NoRoomError(excess)

    def _written(self, parsed: Any) -> Self:
        parsed.header.ncmds = len(parsed.commands)
        parsed.sizediff = sum(each[0].cmdsize for each in parsed.commands)
        parsed.sizediff -= parsed.header.sizeofcmds
        self.require_room(parsed.sizediff)
        parsed.low_offset = max(len(self.head), parsed.total_size + parsed.sizediff)
        parsed.write(head := io.BytesIO())
        return replace(self, head=head.getvalue())


def _text_offset(command: _Command) -> int:
    prefix, fields, _ = command
    offset = fields.path if prefix.cmd == mach_o.LC_RPATH else fields.name
    return int(offset - _PREFIX - sizeof(fields))


def _text(command: _Command) -> str:
    data: bytes = command[2][_text_offset(command) :]
    return data.partition(b"\0")[0].decode(errors="backslashreplace")


def _with_text(command: _Command, text: str) -> _Command:
    """Newer linkers put flags before a library's name, and those stay."""
    prefix, fields, old = command
    data = old[: _text_offset(command)] + text.encode() + b"\0"
    data += bytes(-(_PREFIX + sizeof(fields) + len(data)) % 8)
    prefix.cmdsize = _PREFIX + sizeof(fields) + len(data)
    return prefix, fields, data


def read_slices(read: Read, size: int, label: str) -> tuple[Slice, ...]:
    """Reads the heads of a file that `read_native` has found to be a program or a library."""
    try:
        slices = tuple(_read_slice(read, *place) for place in _places(read, size))
        for each in slices:
            each.obstacle()  # It parses all that an edit relies on.
    except (ValueError, OSError, struct.error) as error:
        raise MalformedBinaryError(label, Format.MACH_O, str(error)) from None
    return slices


def _places(read: Read, size: int) -> Iterator[tuple[int, int]]:
    header = mach_o.fat_header.from_str(read(0, 8))
    entry = {mach_o.FAT_MAGIC: mach_o.fat_arch, mach_o.FAT_MAGIC_64: mach_o.fat_arch64}.get(
        header.magic
    )
    if entry is None:
        yield 0, size
        return
    table = io.BytesIO(read(8, end := 8 + header.nfat_arch * sizeof(entry)))
    for _ in range(header.nfat_arch):
        each = entry.from_fileobj(table)
        if each.offset < end or each.align > _LARGEST_ALIGNMENT:
            raise ValueError("its slices overlap, or are out of order or alignment")
        end = each.offset + each.size
        yield int(each.offset), int(each.size)


def _read_slice(read: Read, offset: int, size: int) -> Slice:
    start = read(offset, offset + sizeof(mach_o.mach_header_64))
    order = ">" if start.startswith(b"\xfe") else "<"
    header = mach_o.mach_header.from_str(start[: sizeof(mach_o.mach_header)], _endian_=order)
    if header.filetype not in (mach_o.MH_EXECUTE, mach_o.MH_DYLIB, mach_o.MH_BUNDLE):
        raise ValueError("one of its slices is no program or library")
    length = sizeof(mach_o.mach_header_64 if header.magic == mach_o.MH_MAGIC_64 else header)
    return Slice(offset, size, read(offset, offset + length + header.sizeofcmds))
