"""What dyld sees in a Mach-O file.

This uses macholib's structures but not its `MachO` class, which reads every section into memory.
"""

from collections.abc import Iterator
from typing import Any

from macholib import mach_o
from macholib.ptypes import sizeof

from wheelmend.binary.native import (
    MAX_NAMES,
    Format,
    Image,
    MalformedBinaryError,
    Read,
    largest_page,
)

_MAX_COMMANDS_SIZE = 1 << 20
_MAX_COMMANDS = 2 * MAX_NAMES
_PROCESSORS = {7: "i386", 0x1000007: "x86_64", 0x100000C: "arm64", 18: "ppc", 0x1000012: "ppc64"}
# These run only on some of the machines that the plain processor stands for.
_SUBTYPES = {("arm64", 2): "arm64e", ("x86_64", 8): "x86_64h"}
_SYSTEMS = {1: "macOS", 2: "iOS", 3: "tvOS", 4: "watchOS", 6: "Mac Catalyst", 7: "iOS"}
_OLDER_VERSION_COMMANDS = {
    mach_o.LC_VERSION_MIN_MACOSX: "macOS",
    mach_o.LC_VERSION_MIN_IPHONEOS: "iOS",
}
_NEEDED = (mach_o.LC_LOAD_DYLIB, mach_o.LC_REEXPORT_DYLIB, mach_o.LC_LOAD_UPWARD_DYLIB)
_NAMING = (*_NEEDED, mach_o.LC_LOAD_WEAK_DYLIB, mach_o.LC_ID_DYLIB, mach_o.LC_RPATH)
_LOADABLE = (mach_o.MH_EXECUTE, mach_o.MH_DYLIB, mach_o.MH_BUNDLE)
_ARCHIVE = b"!<ar"


def read_images(read: Read, size: int, label: str) -> list[Image]:
    """Reads each processor's code. Object files, archives and debug information have none."""
    parser = _Parser(read, label)
    images = (parser.image(start, stop) for start, stop in parser.slices(size))
    return [image for image in images if image]


class _Parser:
    def __init__(self, read: Read, label: str) -> None:
        self._read, self._label = read, label
        self._order = ">"

    def _require(self, holds: object, problem: str) -> None:
        if not holds:
            raise MalformedBinaryError(self._label, Format.MACH_O, problem)

    def _unpack(self, structure: Any, data: bytes) -> Any:
        self._require(len(data) >= sizeof(structure), "a header or load command is cut off")
        return structure.from_str(data[: sizeof(structure)], _endian_=self._order)

    def slices(self, size: int) -> list[tuple[int, int]]:
        header = self._unpack(mach_o.fat_header, self._read(0, 8))
        if header.magic not in (mach_o.FAT_MAGIC, mach_o.FAT_MAGIC_64):
            return [(0, size)]
        entry = mach_o.fat_arch if header.magic == mach_o.FAT_MAGIC else mach_o.fat_arch64
        step = sizeof(entry)
        starts = range(8, 8 + step * header.nfat_arch, step)
        entries = [self._unpack(entry, self._read(start, start + step)) for start in starts]
        slices = sorted((int(each.offset), each.offset + each.size) for each in entries)
        self._require(
            all(stop <= size for _, stop in slices), "a slice lies past the end of the file"
        )
        return slices

    def image(self, start: int, stop: int) -> Image | None:
        data = self._read(start, min(start + sizeof(mach_o.mach_header_64), stop))
        if data.startswith(_ARCHIVE):
            return None
        self._order = ">" if data.startswith(b"\xfe") else "<"
        header = self._unpack(mach_o.mach_header, data)
        self._require(header.magic in (mach_o.MH_MAGIC, mach_o.MH_MAGIC_64), "a slice has no magic")
        if header.filetype not in _LOADABLE:
            return None
        is_64_bits = header.magic == mach_o.MH_MAGIC_64
        first = start + sizeof(mach_o.mach_header_64 if is_64_bits else mach_o.mach_header)
        self._require(
            header.sizeofcmds <= min(_MAX_COMMANDS_SIZE, stop - first),
            "its load commands lie past the end of the file",
        )
        self._require(header.ncmds <= _MAX_COMMANDS, f"it has over {_MAX_COMMANDS:,} load commands")
        commands = list(self._commands(self._read(first, first + header.sizeofcmds), header.ncmds))
        names = [(kind, self._name(body)) for kind, body in commands if kind in _NAMING]
        self._require(len(names) <= MAX_NAMES, f"it names over {MAX_NAMES:,} libraries")
        system, oldest = self._system(commands)
        processor = _PROCESSORS.get(header.cputype, f"processor {header.cputype:d}")
        return Image(
            system,
            _SUBTYPES.get((processor, header.cpusubtype & 0xFF), processor),
            is_program=header.filetype == mach_o.MH_EXECUTE,
            own_name=dict(names).get(mach_o.LC_ID_DYLIB),
            needed=tuple(name for kind, name in names if kind in _NEEDED),
            optional=tuple(name for kind, name in names if kind == mach_o.LC_LOAD_WEAK_DYLIB),
            search_path=tuple(name for kind, name in names if kind == mach_o.LC_RPATH),
            oldest_system=oldest,
            largest_page=largest_page(list(self._segment_offsets(commands, stop - start))),
        )

    def _commands(self, data: bytes, count: int) -> Iterator[tuple[int, bytes]]:
        """Yields each command's kind, and what follows its kind and size."""
        position, prefix = 0, sizeof(mach_o.load_command)
        for _ in range(count):
            command = self._unpack(mach_o.load_command, data[position : position + prefix])
            self._require(
                prefix <= command.cmdsize <= len(data) - position, "a load command is misshapen"
            )
            yield int(command.cmd), data[position + prefix : position + command.cmdsize]
            position += command.cmdsize

    def _name(self, body: bytes) -> str:
        start = self._unpack(mach_o.lc_str, body) - sizeof(mach_o.load_command)
        text, terminator, _ = body[start:].partition(b"\0")
        self._require(start > 0 and terminator, "a name lies outside its load command")
        return text.decode(errors="backslashreplace")

    def _system(self, commands: list[tuple[int, bytes]]) -> tuple[str, tuple[int, int] | None]:
        versions = {}
        for kind, body in commands:
            if kind == mach_o.LC_BUILD_VERSION:
                build = self._unpack(mach_o.build_version_command, body)
                versions[_SYSTEMS.get(build.platform, "another Apple system")] = build.minos
            elif kind in _OLDER_VERSION_COMMANDS:
                minimum = self._unpack(mach_o.version_min_command, body)
                versions[_OLDER_VERSION_COMMANDS[kind]] = minimum.version
        if not versions:
            return "macOS", None
        # A library may serve macOS and Mac Catalyst at once.
        system = "macOS" if "macOS" in versions else next(iter(versions))
        return system, (versions[system] >> 16, versions[system] >> 8 & 0xFF)

    def _segment_offsets(self, commands: list[tuple[int, bytes]], size: int) -> Iterator[int]:
        for kind, body in commands:
            if kind in (mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64):
                segment = self._unpack(mach_o.LC_REGISTRY[kind], body)
                if segment.filesize and segment.vmsize:
                    self._require(
                        segment.fileoff + segment.filesize <= size,
                        "a segment lies past the end of the file",
                    )
                    yield from (int(segment.fileoff), int(segment.vmaddr))
